"""Blinded forms for the two human tasks, and Table 3 from the answers that come back."""

import csv
import random
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from clarelib.errors import ClareError
from clarelib.files.digest import digest
from clarelib.files.outputs import spreadsheet_csv, write_whole
from clarelib.files.reading import read_records
from clarelib.files.tables import Layout
from clarelib.quality import intervals
from clarelib.quality.intervals import Interval
from clarelib.report.page import render
from clarelib.results import Json, Result
from clarelib.study import Study
from clarelib.study.exports import Runs

JUDGES, MAX_ROWS, ITEMS_A_FORM = 5, 300, 25
METHODS = ("clare", "textfooler")
VERSIONS = ("original", *METHODS)
PREFERENCES = {"meaning": "Which is closer in meaning to the original?", "fluency": "Which is more fluent and correct?"}
SIDES = ("A", "B", "neutral")

Item = Json
Versions = Mapping[str, Result]  # of one row, by method


def _shown(versions: Versions, version: str) -> str:
    result = versions.get(version) or versions["clare"]
    text = result.final if version in versions else (result.text, result.text_pair or "")
    return text if isinstance(text, str) else "\n".join(filter(None, text))


def _item(seed: int, form: str, versions: Versions, order: Sequence[str]) -> Item:
    """`order` is the two sides of a comparison, or the one version that is labelled."""
    item: Item = {"form": form, "row": versions["clare"].index, "label": versions["clare"].label}
    if len(order) == 1:
        item |= {"text": _shown(versions, order[0]), "version": order[0]}
    else:
        item |= {
            name: _shown(versions, version)
            for name, version in zip(("original", "a", "b"), ("original", *order), strict=True)
        }
        item |= dict(zip("AB", order, strict=True))
    # The letter keeps a spreadsheet from reading the name as a number.
    return item | {"item": "i" + digest([seed, item])}


def _handed_out(folder: Path, rows: Mapping[int, Versions], seed: int) -> list[Item]:
    """The items in the key whose texts are still those of the runs. An item's name is the digest of all the rest."""
    items, key = list[Item](), folder / "key.csv"
    for line in csv.DictReader(key.read_text(encoding="utf-8-sig").splitlines() if key.is_file() else []):
        task, order = ("label", [line["version"]]) if line["version"] else ("compare", [line["A"], line["B"]])
        # Format 1 did not note the form.
        forms = [line["form"]] if "form" in line else [f"{task}-{number:02}" for number in range(1, 37)]
        made = (_item(seed, form, rows[int(line["row"])], order) for form in forms if int(line["row"]) in rows)
        items += [item for item in made if item["item"] == line["item"]]
    return items


def make_items(
    clare: Sequence[Result], textfooler: Sequence[Result], seed: int, folder: Path | None = None
) -> tuple[list[Item], list[Item]]:
    """The items of both tasks, with what the judges must not see. Forms in `folder` stay; new rows get new forms."""
    rng, others = random.Random(seed), {result.index: result for result in textfooler if result.status == "success"}
    both = (one for one in clare if one.status == "success" and one.index in others)
    rows = {one.index: {"clare": one, "textfooler": others[one.index]} for one in both}
    items = _handed_out(folder, rows, seed) if folder else []
    old = {item["row"] for item in items}
    first = max((int(item["form"].partition("-")[2]) for item in items if "A" in item), default=0)
    new = [versions for row, versions in rows.items() if row not in old]
    for number, versions in enumerate(rng.sample(new, min(len(new), MAX_ROWS - len(old)))):
        form = first + number // ITEMS_A_FORM
        items.append(_item(seed, f"compare-{form + 1:02}", versions, rng.sample(METHODS, 2)))
        # A row's three versions go to three forms, so that no form gives a label away.
        for offset, version in enumerate(rng.sample(VERSIONS, 3), 1):
            items.append(_item(seed, f"label-{3 * form + offset:02}", versions, [version]))
    label = sorted((item for item in items if "version" in item), key=lambda item: (item["form"], item["item"]))
    return [item for item in items if "A" in item], label


def form_html(name: str, items: Sequence[Item], labels: Sequence[str]) -> str:
    task = name.partition("-")[0]
    questions: Mapping[str, object] = {question: (wording, SIDES) for question, wording in PREFERENCES.items()}
    questions = questions if task == "compare" else {"choice": ("Which label fits?", labels)}
    return render(Path(__file__).parent, "form.html", name=name, task=task, items=items, questions=questions)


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
    key = pd.DataFrame(compare + label, columns=["item", "row", "label", "A", "B", "version", "form"])
    write_whole(folder / "key.csv", spreadsheet_csv(key))
    (folder / "answers").mkdir(exist_ok=True)


def read_answers(folder: Path, items: Sequence[Item], labels: Sequence[str]) -> Json:
    """The answers in every file under `answers/`, unblinded and without the judges' names, and the counts of both."""
    known = {item["item"]: item for item in items}
    answers: dict[tuple[str, str, str], tuple[Json, str]] = {}
    # Hidden files are the operating system's own.
    files = [path for path in sorted((folder / "answers").rglob("*")) if path.is_file() and path.name[0] != "."]
    for path in files:
        for place, cells in read_records(path, Layout("item")):
            where, item = f"{place} of {path}", known.get(cells["item"].strip())
            judge = " ".join(unicodedata.normalize("NFKC", cells.get("judge", "")).casefold().lstrip("'").split())
            if item is None or not judge:
                raise ClareError(f"{where} " + ("names no judge" if item else "answers an item of another sample"))
            for question in ["choice"] if "version" in item else PREFERENCES:
                choices = {choice.casefold(): choice for choice in ("", *(labels if question == "choice" else SIDES))}
                if (choice := choices.get(cells.get(question, "?").strip().casefold())) is None:
                    raise ClareError(f"{where}: {question} must be one of {', '.join(filter(None, choices.values()))}")
                if question == "choice":
                    answer = {"question": item["version"], "answer": "agrees" if choice == item["label"] else "differs"}
                else:
                    answer = {"question": question, "answer": item.get(choice, "neutral")}
                given = answer | {"row": item["row"]}, where
                if choice and (before := answers.setdefault((item["item"], judge, question), given))[0] != given[0]:
                    raise ClareError(f"{where}: {judge} has answered this item before, and differently, in {before[1]}")
    judges = {judge for _, judge, _ in answers}
    return {"answers": [answer for answer, _ in answers.values()], "judges": len(judges), "files": len(files)}


def collect(study: Study, runs: Runs) -> Json:
    """Writes the forms, reads what has come back, and exports it."""
    dataset, folder = study.profile.focus, study.own_work / "human_eval"
    if study.computes(dataset):
        labels, data = study.profile.sources[dataset].labels, study.data(dataset)
        clare, textfooler = (run.with_text(data) for run in runs.values() if run)
        compare, label = make_items(clare, textfooler, study.profile.seed, folder)
        sample = {"rows": [item["row"] for item in compare], **read_answers(folder, compare + label, labels)}
        write_forms(folder, compare, label, labels)
        # Exported answers are kept unless they were counted from this very folder: a fresh clone has no files.
        if sample["files"]:
            (folder / "counted").touch()
        if (folder / "counted").exists() or not (study.measured("human_eval") or {}).get("answers"):
            study.measured("human_eval", lambda: sample, key=sample)
    return {"rows": [], "answers": [], "judges": "?", "files": "?"} | (
        study.measured("human_eval") or {"judges": 0, "files": 0}
    )


def share(answers: Sequence[Json], question: str, answer: str, less: str | None = None) -> Interval | None:
    """The percentage of responses that give this answer, less those that give another. Items are resampled whole."""
    asked = pd.DataFrame([given for given in answers if given["question"] == question])
    if asked.empty:
        return None
    by_item = (100.0 * (asked.answer == answer) - 100.0 * (asked.answer == less)).groupby(asked.row)
    return intervals.share(by_item.mean(), by_item.size(), -100 if less else 0)


def table(answers: Sequence[Json]) -> pd.DataFrame:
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
