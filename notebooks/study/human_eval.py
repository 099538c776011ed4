"""The answers that judges have sent back."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from clarelib import ClareError
from clarelib.audit.reading import Layout, read_records
from clarelib.quality import Interval, intervals
from clarelib.results import Json

from .forms import PREFERENCES, SIDES, Item, write_forms
from .study import Study

NO_ANSWERS: Json = {"answers": [], "judges": 0, "files": 0}


def exported(study: Study) -> Json:
    """The answers that have been exported for the profile's focus."""
    return NO_ANSWERS | (study.measured("human_eval", None, study.profile.focus) or {})


def collect(study: Study, folder: Path, to_compare: list[Item], to_label: list[Item]) -> None:
    """Reads the answers that have come back, exports them, and writes the forms."""
    labels = study.profile.sources[study.profile.focus].labels
    found = read_answers(folder, to_compare + to_label, labels)
    write_forms(folder, to_compare, to_label, labels)
    # A fresh clone has no files of answers, and must not wipe out those that were exported.
    if found["files"]:
        (folder / "counted").touch()
    if (folder / "counted").exists():
        study.measured("human_eval", lambda: found, study.profile.focus, key=found)


def read_answers(folder: Path, items: Sequence[Item], labels: Sequence[str]) -> Json:
    """The answers in every file under `answers/`, unblinded and without the judges' names."""
    item_named = {item["item"]: item for item in items}
    everything = sorted((folder / "answers").rglob("*"))
    # Hidden files are the operating system's own.
    files = [path for path in everything if path.is_file() and not path.name.startswith(".")]

    answers: dict[tuple[str, str, str], tuple[Json, str]] = {}
    for path in files:
        for place, cells in read_records(path, Layout(text="item")):
            where = f"{place} of {path}"
            item = item_named.get(cells["item"].strip())
            judge = _judge_name(cells.get("judge", ""))
            if item is None:
                raise ClareError(f"{where} answers an item of another sample")
            if not judge:
                raise ClareError(f"{where} names no judge")
            for question, answer in _answers(item, cells, labels, where):
                first, first_where = answers.setdefault(
                    (item["item"], judge, question), (answer, where)
                )
                if first != answer:
                    raise ClareError(
                        f"{where}: {judge} has answered this item before, and differently, in "
                        f"{first_where}"
                    )
    return {
        "answers": [answer for answer, _ in answers.values()],
        "judges": len({judge for _, judge, _ in answers}),
        "files": len(files),
    }


def _judge_name(typed: str) -> str:
    """One spelling for each person. The form puts an apostrophe before some names."""
    return " ".join(unicodedata.normalize("NFKC", typed).casefold().lstrip("'").split())


def _answers(
    item: Item, cells: Json, labels: Sequence[str], where: str
) -> Iterator[tuple[str, Json]]:
    """Each question that the line answers, with that answer unblinded."""
    is_labelling = "version" in item
    allowed = labels if is_labelling else SIDES
    for question in ["choice"] if is_labelling else PREFERENCES:
        typed = cells.get(question, "?").strip().casefold()
        if not typed:
            continue
        choice = next((choice for choice in allowed if choice.casefold() == typed), None)
        if choice is None:
            raise ClareError(f"{where}: {question} must be one of {', '.join(allowed)}")
        if is_labelling:
            agreement = "agrees" if choice == item["label"] else "differs"
            answer = {"question": item["version"], "answer": agreement}
        else:
            answer = {"question": question, "answer": item.get(choice, "neutral")}
        yield question, answer | {"row": item["row"]}


def share(
    answers: Sequence[Json], question: str, answer: str, minus: str | None = None
) -> Interval | None:
    """The percentage of responses that give this answer, minus that of those that give another."""
    asked = pd.DataFrame([given for given in answers if given["question"] == question])
    if asked.empty:
        return None
    points = 100.0 * (asked.answer == answer) - 100.0 * (asked.answer == minus)
    # Five answers about one item are not five independent facts.
    by_item = points.groupby(asked.row)
    return intervals.share(by_item.mean(), by_item.size(), least=-100 if minus else 0)
