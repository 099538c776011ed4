"""The blinded items of the human evaluation, and the forms that judges get."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from clarelib import Result
from clarelib.files import digest, file_digest, render, spreadsheet_csv, write_whole
from clarelib.requests import texts_of
from clarelib.results import Json

from .escapes import as_read

JUDGES = 5  # for each item
PREFERENCES = {
    "meaning": "Which is closer in meaning to the original?",
    "fluency": "Which is more fluent and correct?",
}
SIDES = ("A", "B", "neutral")

Item = Json  # one question on a form, together with what the judge must not see
Versions = Mapping[str, Result]  # of one row, by the title of its run


def _text(versions: Versions, version: str) -> str:
    if version == "original":
        result, *_ = versions.values()
        return "\n".join(filter(None, [result.text, result.text_pair]))
    return "\n".join(texts_of(versions[version].final))


def item_of(seed: int, form: str, versions: Versions, order: Sequence[str]) -> Item:
    """`order` is the two sides of a comparison, or the one version that is to be labelled."""
    result, *_ = versions.values()
    item: Item = {"form": form, "row": result.index, "label": result.label}
    if len(order) == 1:
        [version] = order
        item |= {"text": _text(versions, version), "version": version}
    else:
        side_a, side_b = order
        item["original"] = _text(versions, "original")
        item |= {"a": _text(versions, side_a), "b": _text(versions, side_b)}
        item |= {"A": side_a, "B": side_b}
    # The letter keeps a spreadsheet from reading the name as a number.
    name = "i" + digest([seed, item])
    lines_of_first = result.text.count("\n") + 1 if result.text_pair else 0
    return item | {"item": name, "lines_of_first": lines_of_first}


def handed_out(folder: Path, rows: Mapping[int, Versions], seed: int) -> list[Item]:
    """The items in the key whose texts are still those of the runs.

    An item's name is the hash of all the rest of it, so making it again shows whether they are.
    """
    key = folder / "key.csv"
    lines = key.read_text(encoding="utf-8-sig").splitlines() if key.is_file() else []
    items = []
    for line in csv.DictReader(lines):
        versions = rows.get(int(line["row"]))
        task = "label" if line["version"] else "compare"
        order = [line["version"]] if line["version"] else [line["A"], line["B"]]
        if not versions or not set(order) <= {"original", *versions}:
            continue
        # Format 1 did not note the form, so each of its forms is tried.
        forms = [line["form"]] if "form" in line else [f"{task}-{n:02}" for n in range(1, 37)]
        made = (item_of(seed, form, versions, order) for form in forms)
        items += [item for item in made if item["item"] == line["item"]]
    return items


def _as_shown(item: Item) -> Item:
    def shown(text: str) -> str:
        lines = text.split("\n")
        if first := item.get("lines_of_first"):
            lines[0] = f"First text: {lines[0]}"
            second = min(first, len(lines) - 1)
            lines[second] = f"Second text: {lines[second]}"
        return as_read("\n".join(lines))

    return item | {key: shown(item[key]) for key in ("text", "original", "a", "b") if key in item}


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
    # Forms may be out with the judges, and only their key says what the answers mean.
    path = folder / "key.csv"
    old_lines = set(path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else [])
    if not old_lines <= set(spreadsheet_csv(key).splitlines()):
        path.rename(folder / f"key-{file_digest(path)}.csv")
    write_whole(path, spreadsheet_csv(key))
    (folder / "answers").mkdir(exist_ok=True)
