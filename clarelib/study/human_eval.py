"""Blinded forms for the two human tasks, and Table 3 from the answers that come back."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from clarelib.digest import digest
from clarelib.errors import ClareError
from clarelib.export import spreadsheet_csv
from clarelib.files import read_records
from clarelib.records import write_whole
from clarelib.report import render
from clarelib.results import Result
from clarelib.study import statistics
from clarelib.study.statistics import Interval

JUDGES, MAX_ROWS, ITEMS_A_FORM = 5, 300, 25
METHODS = ("clare", "textfooler")
VERSIONS = ("original", *METHODS)
PREFERENCES = {"meaning": "Which is closer in meaning to the original?", "fluency": "Which is more fluent and correct?"}
SIDES = ("A", "B", "neutral")

Item = dict[str, Any]


def _shown(result: Result, edited: bool) -> str:
    parts = {"text": result.text, "text_pair": result.text_pair} | (
        {result.attacked: result.adversarial} if edited else {}
    )
    return "\n".join(filter(None, parts.values()))


def make_items(clare: Sequence[Result], textfooler: Sequence[Result], seed: int) -> tuple[list[Item], list[Item]]:
    """The items of the comparing task and of the labelling task, with what the judges must not see."""
    rng, others = random.Random(seed), {result.index: result for result in textfooler if result.status == "success"}
    both = [(result, others[result.index]) for result in clare if result.status == "success" and result.index in others]
    compare, label = [], []
    for number, pair in enumerate(rng.sample(both, min(len(both), MAX_ROWS))):
        texts = dict(zip(VERSIONS, [_shown(pair[0], False), *(_shown(result, True) for result in pair)], strict=True))
        shared, form = {"row": pair[0].index, "label": pair[0].label}, number // ITEMS_A_FORM
        a, b = rng.sample(METHODS, 2)
        shown = {"original": texts["original"], "a": texts[a], "b": texts[b]}
        compare.append({"form": f"compare-{form + 1:02}", **shared, **shown, "A": a, "B": b})
        # A row's three versions go to three forms, so that no form gives a label away.
        for offset, version in enumerate(rng.sample(VERSIONS, 3), 1):
            label.append(
                {"form": f"label-{3 * form + offset:02}", **shared, "text": texts[version], "version": version}
            )
    for item in compare + label:
        # The letter keeps a spreadsheet from reading the name as a number.
        item["item"] = "i" + digest([seed, item])
    return compare, sorted(label, key=lambda item: (item["form"], item["item"]))


def form_html(name: str, items: Sequence[Item], labels: Sequence[str]) -> str:
    task = name.partition("-")[0]
    questions: Mapping[str, Any] = {question: (wording, SIDES) for question, wording in PREFERENCES.items()}
    questions = questions if task == "compare" else {"choice": ("Which label fits?", labels)}
    return render("form.html", name=name, task=task, items=items, questions=questions)


def write_forms(folder: Path, compare: list[Item], label: list[Item], labels: Sequence[str]) -> None:
    """What judges get goes under `forms/`. The key lies outside it."""
    for stale in (folder / "forms").glob("*-[0-9][0-9].html"):
        stale.unlink()
    for name in dict.fromkeys(item["form"] for item in compare + label):
        items = [item for item in compare + label if item["form"] == name]
        write_whole(folder / "forms" / f"{name}.html", form_html(name, items, labels))
    tasks = {
        "compare": pd.DataFrame(compare, columns=["item", "form", "label", "original", "a", "b"]),
        "label": pd.DataFrame(label, columns=["item", "form", "text"]).assign(choices=" | ".join(labels)),
    }
    for task, frame in tasks.items():
        write_whole(folder / "forms" / f"crowd_{task}.csv", spreadsheet_csv(frame.assign(judges=JUDGES)))
    key = pd.DataFrame(compare + label, columns=["item", "row", "label", "A", "B", "version"])
    write_whole(folder / "key.csv", spreadsheet_csv(key))
    (folder / "answers").mkdir(exist_ok=True)


def read_answers(folder: Path, items: Sequence[Item], labels: Sequence[str]) -> list[dict[str, Any]]:
    """The answers in `answers/*.csv`, unblinded, and without the judges' names."""
    known = {item["item"]: item for item in items}
    answers: dict[tuple[str, str, str], dict[str, Any]] = {}
    for path in sorted((folder / "answers").glob("*.[cC][sS][vV]")):
        for place, cells in read_records(path, "item"):
            where, item, judge = f"{place} of {path}", known.get(cells["item"].strip()), cells.get("judge", "").strip()
            if item is None or not judge:
                raise ClareError(f"{where} " + ("names no judge" if item else "answers an item of another sample"))
            for question in ["choice"] if "version" in item else PREFERENCES:
                choices = {choice.casefold(): choice for choice in (labels if question == "choice" else SIDES)}
                if (choice := choices.get(cells.get(question, "").strip().casefold())) is None:
                    raise ClareError(f"{where}: {question} must be one of {', '.join(choices.values())}")
                if question == "choice":
                    answer = {"question": item["version"], "answer": "agrees" if choice == item["label"] else "differs"}
                else:
                    answer = {"question": question, "answer": item.get(choice, "neutral")}
                answer["row"] = item["row"]
                if answers.setdefault((item["item"], judge, question), answer) != answer:
                    raise ClareError(f"{where}: {judge} has answered this item before, and differently")
    return list(answers.values())


def share(answers: Sequence[dict[str, Any]], question: str, answer: str, less: str | None = None) -> Interval | None:
    """The percentage of responses that give this answer, less those that give another. Items are resampled whole."""
    asked = pd.DataFrame([given for given in answers if given["question"] == question])
    if asked.empty:
        return None
    by_item = (100.0 * (asked.answer == answer) - 100.0 * (asked.answer == less)).groupby(asked.row)
    return statistics.share(by_item.mean(), by_item.size(), -100 if less else 0)


def table(answers: Sequence[dict[str, Any]]) -> pd.DataFrame:
    lines = [
        (f"Preferred for {question}", answer, share(answers, question, answer))
        for question in PREFERENCES
        for answer in (*METHODS, "neutral")
    ]
    lines += [(f"Lead for {name}", "clare less textfooler", share(answers, name, *METHODS)) for name in PREFERENCES]
    lines += [("Label consistency", version, share(answers, version, "agrees")) for version in VERSIONS]
    cells = [
        (*names, found.rows if found else 0, found.text() if found else "not collected") for *names, found in lines
    ]
    return pd.DataFrame(cells, columns=["Question", "Text", "Items", "Responses (%)"])
