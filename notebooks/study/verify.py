"""Checks exported runs against their victims: `make verify`.

Every success is given to its victim under plain transformers and peft, with none of our engine.
Then a few rows are attacked again.
"""

import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd
import peft
import transformers

import clarelib
from clarelib.api import HELPER_ROLES
from clarelib.files import is_superseded, label_key
from clarelib.results import Json, Result
from clarelib.settings import Settings

from .runs import Run
from .study import Study
from .victims import find_model

ROWS_AGAIN = 3
METHODS_AGAIN = ("textfooler", "textfooler-lm", "bert-attack", "clare")


def plain_pipeline(model: str, classes: list[str]) -> transformers.Pipeline:
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    if not (Path(model) / "adapter_config.json").is_file():
        return transformers.pipeline("text-classification", load(model), tokenizer=model)
    base = peft.PeftConfig.from_pretrained(model).base_model_name_or_path
    whole = load(base, num_labels=len(classes), ignore_mismatched_sizes=True)
    merged = peft.PeftModel.from_pretrained(whole, model).merge_and_unload()
    return transformers.pipeline("text-classification", merged, tokenizer=base)


def edited(result: Result) -> tuple[str, ...]:
    texts = {"text": result.text, "text_pair": result.text_pair or ""}
    for _, start, end, new in sorted(result.edits, key=lambda edit: edit[1:3], reverse=True):
        text = texts[result.attacked]
        texts[result.attacked] = text[:start] + new + text[end:]
    return tuple(filter(None, texts.values()))


def false_successes(successes: list[Result], model: str, classes: list[str]) -> list[Result]:
    """Those to which the victim gives the gold label after all."""
    pipeline = plain_pipeline(model, classes)
    texts = sorted(set(map(edited, successes)), key=lambda text: len("".join(text)))
    answers: dict[tuple[str, ...], int] = {}
    for start in range(0, len(texts), 16):
        batch = texts[start : start + 16]
        inputs = pipeline.tokenizer(*zip(*batch, strict=True), padding=True, return_tensors="pt")
        logits = pipeline.forward(inputs)["logits"]
        # A model with a single output gives the second class where that is above zero.
        numbers = logits.argmax(dim=1) if logits.shape[1] > 1 else (logits[:, 0] > 0).long()
        answers |= dict(zip(batch, numbers.tolist(), strict=True))
    return [
        one for one in successes if label_key(classes[answers[edited(one)]]) == label_key(one.label)
    ]


def attacked_again(run: Run, data: pd.DataFrame, model: str, options: Json) -> tuple[int, int, int]:
    """Of its first rows: how many there are, end alike, and have the very same edits."""
    identity = run.identity
    options = options | {key: identity[key] for key in identity if key in Settings.model_fields}
    options |= {role: identity[role] for role in HELPER_ROLES if role in identity.keys() - options}
    options["precision"] = "fp32" if identity["precision"] == "fp32" else "auto"
    before = run.with_text(data)[:ROWS_AGAIN]
    rows = pd.DataFrame(
        [(one.label, one.text, one.text_pair or "") for one in before], columns=data.columns
    )
    after = clarelib.attack(rows, model, method=identity["method"], progress=False, **options)
    pairs = list(zip(before, after, strict=True))
    alike = sum(old.status == new.status for old, new in pairs)
    return len(pairs), alike, sum(old.edits == new.edits for old, new in pairs)


def verify(profile: str = "cpu", output_dir: object = None, **changes: object) -> bool:
    """Whether every success is real, and every fp32 row that is attacked again is the same."""
    study = Study(profile, True, output_dir, **changes)
    with_data = Study(profile, False, study.folders.work / "verify", **changes)
    config = study.profile
    is_sound = True
    total = 0
    for dataset in [name for name in config.datasets if name in config.trained_victims]:
        victim = study.victim(dataset)
        model = find_model(config.trained_victims[dataset].model)
        paths = [
            path for shelf in study.folders.shelves for path in shelf.glob(f"{dataset}/*.jsonl")
        ]
        by_split = defaultdict(list)
        for run in map(Run.read, sorted(paths)):
            if run.identity["victim_fingerprint"] == victim.facts.get("fingerprint"):
                by_split[run.manifest["split"]].append(run)
        data = {split: with_data.rows(dataset, config.n_examples, split) for split in by_split}
        runs = [(run, data[split]) for split, own in by_split.items() for run in own]

        successes = [one for run, rows in runs for one in run.with_text(rows).successes]
        false = false_successes(successes, model, victim.facts["labels"]) if successes else []
        print(f"{dataset}: {len(successes) - len(false):,} of {len(successes):,} successes flip it")
        is_sound &= not false
        total += len(successes)

        options = {"synonyms": config.synonyms, "class_names": victim.facts.get("labels")}
        for run, rows in runs if dataset == config.focus else []:
            is_fp32 = run.identity["precision"] == "fp32"
            is_main = run.manifest.get("title") in METHODS_AGAIN
            if (is_main or is_fp32) and not (
                run.manifest.get("code") or is_superseded(run.identity)
            ):
                count, alike, same = attacked_again(run, rows, model, options)
                print(
                    f"  {run.manifest.get('title', run.identity['method'])}, made in "
                    f"{run.identity['precision']}: of {count} rows attacked again, {alike} end "
                    f"alike, and {same} have the same edits"
                )
                is_sound &= same == count or not is_fp32
    return is_sound and total > 0


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sys.exit(0 if verify(*sys.argv[1:]) else "The records do not all agree with their victims.")
