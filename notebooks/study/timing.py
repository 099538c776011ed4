"""Stopwatches for `08_speed`. They look inside the engine, to say where the time goes."""

import json
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import transformers
from huggingface_hub.constants import HF_HUB_CACHE

from clarelib import Attacker, ClareError
from clarelib.files import match_labels
from clarelib.language import ENGLISH
from clarelib.models.public import (
    DTYPES,
    Infiller,
    LanguageModel,
    Runner,
    TransformerClassifier,
    TransformerEncoder,
    describe,
    make_linear,
)
from clarelib.results import Json

from .attacks import Attack
from .paths import home

TEXTATTACK_SECONDS = 300  # after which it takes no further step in a row


def least_seconds(work: Callable[[], object]) -> float:
    """Of a few tries. The least is warmed up, and has met the least of others' work."""
    return min(timeit.repeat(work, repeat=4, number=1))


def matrix_rate(runner: Runner) -> float:
    """The operations a second of one large product, in the runner's precision."""
    multiply = make_linear(torch.randn(3072, 768).to(runner.device), None, runner.precision)
    batch = torch.randn(runner.token_budget, 768).to(runner.device, DTYPES[runner.precision])
    return 2 * batch.numel() * 3072 / least_seconds(lambda: multiply(batch)[0, 0].item())


def _operations(model: str, tokens: int) -> int:
    """Of the model's layers. The last is left out, since few tokens go through all of it."""
    config = transformers.AutoConfig.from_pretrained(model)
    return int(2 * 12 * config.hidden_size**2 * (config.num_hidden_layers - 1) * tokens)


def time_attack(attack: Attack) -> Json:
    """With a runner of its own, and so with empty caches. Loading the models is not timed."""
    runner = Runner(attack.models["device"], attack.models["precision"])
    alone: Json = {"workers": None, "ray_address": None, "runner": runner}
    attacker = Attacker(attack.victim.model, **attack.models | alone)
    options = {"method": attack.method, "progress": False, **attack.settings}
    attacker.attack(["A short text warms up every model."], **options)

    runner.reset_counts()
    began = time.perf_counter()
    results = attacker.attack(attack.rows, **options)
    seconds = time.perf_counter() - began

    identity = attacker.identity(attack.method, **attack.settings)
    models = identity | dict.fromkeys(["victim", "drafts"], attack.victim.facts["recipe"]["base"])
    can_count = runner.tokens.keys() <= models.keys() and models["victim"] != "textcnn"
    operations = (_operations(models[role], tokens) for role, tokens in runner.tokens.items())
    return {
        "rows": len(results),
        "broken": len(results.successes),
        "seconds": seconds,
        "stages": dict(runner.seconds),
        "share_of_rate": sum(operations) / seconds / matrix_rate(runner) if can_count else None,
        "precision": runner.precision,
        "hardware": describe(runner.device),
    }


def time_textattack(attack: Attack, python: str) -> Json:
    """The same rows in TextAttack's CLARE, which runs in an environment of its own."""
    if attack.models["encoder"] == "use":
        raise ClareError("TextAttack is timed with a sentence-transformers model as `encoder`")
    rows = attack.rows
    golds = match_labels(list(rows.label), attack.victim.facts["labels"], [""] * len(rows))
    with tempfile.TemporaryDirectory() as folder:
        # The victim is saved whole, since TextAttack reads no adapter.
        classifier = TransformerClassifier.load(attack.victim.model, Runner("cpu", "fp32"))
        classifier.model.save_pretrained(folder)
        classifier.tokenizer.save_pretrained(folder)
        job = {
            "victim": folder,
            "infiller": ENGLISH.models["infiller"],
            "encoder": attack.models["encoder"],
            "hub_cache": HF_HUB_CACHE,
            "rows": list(zip(rows.text, golds, strict=True)),
            "top_k": attack.wanted["top_k"],
            "stop_words": sorted(ENGLISH.stop_words),
            "seconds_a_row": TEXTATTACK_SECONDS,
        }
        program = Path(python).absolute() if Path(python).exists() else home() / python
        # Isolated, or our datasets.py beside the script would hide the library of that name.
        command = [str(program), "-I", str(Path(__file__).with_name("time_textattack.py"))]
        printed = subprocess.check_output(command, input=json.dumps(job), text=True)
    timed = pd.DataFrame(json.loads(printed.splitlines()[-1])["rows"])
    return {
        "rows": len(timed),
        "broken": int((timed.status == "success").sum()),
        "stopped": int((timed.status == "stopped").sum()),
        "seconds": float(timed.seconds.sum()),
        "precision": "fp32",
        "hardware": describe(torch.device("cpu")),
    }


def time_infiller(name: str, texts: list[str], device: str, precision: str) -> float:
    """How many masks it fills in a second, with a mask on each word of these texts."""
    infiller = Infiller(name, Runner(device, precision))
    masks = [
        (" ".join([*words[:place], ""]), " ".join(["", *words[place + 1 :]]), 50)
        for words in map(str.split, texts)
        for place in range(len(words))
    ]
    return len(masks) / least_seconds(lambda: infiller.fill(masks)())


def time_fast_paths(texts: list[str], encoder: str) -> Json:
    """On the CPU: how many times as fast each is as the library call that it stands in for."""
    fast, plain = Runner("cpu"), Runner("cpu", fast_paths=False)

    def encoding(runner: Runner) -> float:
        return least_seconds(partial(TransformerEncoder(encoder, runner).vectors, texts))

    def scoring(runner: Runner) -> float:
        return least_seconds(
            partial(LanguageModel(ENGLISH.models["language_model"], runner).loss, texts)
        )

    tokenize = TransformerEncoder(encoder, fast).tokenize
    spliced = least_seconds(partial(tokenize, texts))
    tokenize.splicer = None
    return {
        f"the packed forward pass, in {fast.precision}": encoding(plain) / encoding(fast),
        f"int8, against packed {fast.precision}": encoding(fast) / encoding(Runner("cpu", "int8")),
        f"GPT-2 on shared beginnings, in {fast.precision}": scoring(plain) / scoring(fast),
        "the token splicer": least_seconds(partial(tokenize, texts)) / spliced,
    }
