"""The blinded items of the human evaluation, and the forms that judges get."""

import csv
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from clarelib import Result
from clarelib.files.digest import digest
from clarelib.files.outputs import spreadsheet_csv, write_whole
from clarelib.report.page import render
from clarelib.requests import texts_of
from clarelib.results import Json

from .escapes import as_read

JUDGES = 5  # for each item
MAX_ROWS = 300
ITEMS_A_FORM = 25
METHODS = ("clare", "textfooler")
VERSIONS = ("original", *METHODS)
PREFERENCES = {
    "meaning": "Which is closer in meaning to the original?",
    "fluency": "Which is more fluent and correct?",
}
SIDES = ("A", "B", "neutral")

Item = Json  # one question on a form, together with what the judge must not see
Versions = Mapping[str, Result]  # of one row, by method


def _text(versions: Versions, version: str) -> str:
    if version == "original":
        result = versions["clare"]
        return "\n".join(filter(None, [result.text, result.text_pair]))
    return "\n".join(texts_of(versions[version].final))


def _item(seed: int, form: str, versions: Versions, order: Sequence[str]) -> Item:
    """`order` is the two sides of a comparison, or the one version that is to be labelled."""
    item: Item = {"form": form, "row": versions["clare"].index, "label": versions["clare"].label}
    if len(order) == 1:
        [version] = order
        item |= {"text": _text(versions, version), "version": version}
    else:
        side_a, side_b = order
        item["original"] = _text(versions, "original")
        item |= {"a": _text(versions, side_a), "b": _text(versions, side_b)}
        item |= {"A": side_a, "B": side_b}
    # The letter keeps a spreadsheet from reading the name as a number.
    return item | {"item": "i" + digest([seed, item])}


def _handed_out(folder: Path, rows: Mapping[int, Versions], seed: int) -> list[Item]:
    """The items in the key whose texts are still those of the runs.

    An item's name is the hash of all the rest of it, so making it again shows whether they are.
    """
    key = folder / "key.csv"
    lines = key.read_text(encoding="utf-8-sig").splitlines() if key.is_file() else []
    items = []
    for line in csv.DictReader(lines):
        versions = rows.get(int(line["row"]))
        if not versions:
            continue
        task = "label" if line["version"] else "compare"
        order = [line["version"]] if line["version"] else [line["A"], line["B"]]
        # Format 1 did not note the form, so each of its forms is tried.
        forms = [line["form"]] if "form" in line else [f"{task}-{n:02}" for n in range(1, 37)]
        made = (_item(seed, form, versions, order) for form in forms)
        items += [item for item in made if item["item"] == line["item"]]
    return items


def make_items(
    clare: Sequence[Result], textfooler: Sequence[Result], seed: int, folder: Path | None = None
) -> tuple[list[Item], list[Item]]:
    """The items for comparing, and those for labelling, from the rows that both methods break.

    The forms that are already in `folder` stay as they are, and new rows get new forms.
    """
    theirs = {result.index: result for result in textfooler if result.edits}
    rows = {
        ours.index: {"clare": ours, "textfooler": theirs[ours.index]}
        for ours in clare
        if ours.edits and ours.index in theirs
    }
    items = _handed_out(folder, rows, seed) if folder else []
    old_rows = {item["row"] for item in items}
    old_forms = max((int(item["form"].split("-")[1]) for item in items if "A" in item), default=0)
    new_rows = [versions for row, versions in rows.items() if row not in old_rows]

    rng = random.Random(seed)
    sample = rng.sample(new_rows, min(len(new_rows), MAX_ROWS - len(old_rows)))
    for number, versions in enumerate(sample):
        form = old_forms + number // ITEMS_A_FORM
        items.append(_item(seed, f"compare-{form + 1:02}", versions, rng.sample(METHODS, 2)))
        # A row's three versions go to three forms, so that no form gives a label away.
        for offset, version in enumerate(rng.sample(VERSIONS, 3), 1):
            items.append(_item(seed, f"label-{3 * form + offset:02}", versions, [version]))

    to_compare = [item for item in items if "A" in item]
    to_label = [item for item in items if "version" in item]
    return to_compare, sorted(to_label, key=lambda item: (item["form"], item["item"]))


def _as_shown(item: Item) -> Item:
    return item | {key: as_read(item[key]) for key in ("text", "original", "a", "b") if key in item}


def form_html(name: str, items: Sequence[Item], labels: Sequence[str]) -> str:
    task, _, _ = name.partition("-")
    questions: dict[str, tuple[str, Sequence[str]]] = {"choice": ("Which label fits?", labels)}
    if task == "compare":
        questions = {question: (wording, SIDES) for question, wording in PREFERENCES.items()}
    shown = [_as_shown(item) for item in items]
    folder = Path(__file__).parent
    return render(folder, "form.html", name=name, task=task, items=shown, questions=questions)


def write_forms(
    folder: Path, to_compare: list[Item], to_label: list[Item], labels: Sequence[str]
) -> None:
    """What judges get goes under `forms/`. The key lies outside it."""
    forms = folder / "forms"
    items = to_compare + to_label
    for stale in forms.glob("*-[0-9][0-9].html"):
        stale.unlink()
    for name in dict.fromkeys(item["form"] for item in items):
        own = [item for item in items if item["form"] == name]
        write_whole(forms / f"{name}.html", form_html(name, own, labels))

    compare_columns = ["item", "form", "label", "original", "a", "b"]
    for_crowd = {
        "compare": pd.DataFrame(map(_as_shown, to_compare), columns=compare_columns),
        "label": pd.DataFrame(map(_as_shown, to_label), columns=["item", "form", "text"]),
    }
    for_crowd["label"]["choices"] = " | ".join(labels)
    for task, frame in for_crowd.items():
        write_whole(forms / f"crowd_{task}.csv", spreadsheet_csv(frame.assign(judges=JUDGES)))

    key = pd.DataFrame(items, columns=["item", "row", "label", "A", "B", "version", "form"])
    write_whole(folder / "key.csv", spreadsheet_csv(key))
    (folder / "answers").mkdir(exist_ok=True)
