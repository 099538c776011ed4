"""The judges, tried on edits that people rated or wrote.

The originals are cut in two halves. One was there to tune thresholds on, and the other is reported.
"""

import csv
import os
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from clarelib import Edit, Result, Stop
from clarelib.files.digest import digest
from clarelib.language import ENGLISH
from clarelib.requests import INVALID_FROM
from clarelib.results import Json
from clarelib.search.editor import MAX_DOUBT, Editor
from clarelib.settings import NATURAL, TOPICS, Settings
from clarelib.text import Text, detokenise

if TYPE_CHECKING:
    from clarelib.models.helpers import Helpers

MAX_WORDS = 130  # near the study's rows; longer ones would take most of the time
SENTIMENT = ("negative", "positive")
ENTAILMENT = ("entailment", "neutral", "contradiction")
MEANING = ("rated attacks", "flipped reviews", "flipped pairs")


class Item(NamedTuple):
    """One edited text, and what people made of it."""

    source: str
    success: Result  # its label is None if the source gives none
    is_good: bool


def folder() -> Path | None:
    found = Path(os.environ.get("CLARE_DATA", "")) / "human"
    return found if os.environ.get("CLARE_DATA") and found.is_dir() else None


def _edits(original: Text, edited: Text) -> list[Edit]:
    matcher = SequenceMatcher(None, original.words, edited.words, autojunk=False)
    edits = []
    for kind, first, last, new_first, new_last in matcher.get_opcodes():
        new = ""
        if new_first < new_last:
            new = edited.string[edited.spans[new_first][0] : edited.spans[new_last - 1][1]]
        if kind == "insert" and first == 0:
            start, _ = original.spans[0]
            edits.append(Edit("insert", start, start, f"{new} "))
        elif kind == "insert":
            _, end = original.spans[first - 1]
            edits.append(Edit("insert", end, end, f" {new}"))
        elif kind != "equal":
            start, end = original.spans[first][0], original.spans[last - 1][1]
            edits.append(Edit("replace", start, end, new))
    return edits


def _rows(place: Path, name: str) -> list[Json]:
    def read(file: str) -> pd.DataFrame:
        path = place / f"{file.replace(' ', '_')}.tsv.gz"
        return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)

    rows = read(name)
    if name == "rated reviews":  # each review stands once as it was, and once for each editor
        originals = rows[rows.editor == "none"].set_index("review").text
        rows = rows.assign(original=rows.review.map(originals), edited=rows.text)
    return [{str(key): cell for key, cell in row.items()} for row in rows.to_dict("records")]


def _items(place: Path, names: tuple[str, ...]) -> Iterator[Item]:
    for name in names:
        for row in _rows(place, name):
            before = " ".join(row["original"].replace("<br />", " ").split())
            after = " ".join(row["edited"].replace("<br />", " ").split())
            edits = _edits(Text(before), Text(after))
            if len(before.split()) > MAX_WORDS or not edits:
                continue
            pair = row.get("text_pair")
            success = Result(0, Stop.SUCCESS, before, pair, label=row.get("label"), edits=edits)
            if name == "rated attacks":
                yield Item(f"rated, {row['dataset']}", success, row["mean_rating"] > 2.5)
            elif name == "rated reviews":
                naturalness = fmean(map(float, str(row["naturalness"]).split()))
                yield Item("naturalness", success, naturalness >= 3)
            else:
                yield Item(name, success, is_good=False)


def _windows(success: Result, size: int | None = None) -> list[tuple[str, str]]:
    row = Editor(success.text, None, Settings())
    windows = []
    for edit in success.edits:
        position = max(0, row.text.position_of(edit))
        [(before, after)] = row.windows(position, [edit], size=size)
        windows.append((detokenise(before), detokenise(after)))
    return windows


def _not_entailed(helpers: "Helpers", success: Result) -> float:
    windows = [pair for size in ENGLISH.entailed_windows for pair in _windows(success, size)]
    both_ways = windows + [(after, before) for before, after in windows]
    return float(1 - min(helpers.of("judge").entailment(both_ways)))


def _rise_in_loss(helpers: "Helpers", success: Result) -> float:
    texts = [text for window in _windows(success) for text in window]
    losses = helpers.of("language_model").loss(texts)()
    return float(max(new - old for old, new in zip(losses[::2], losses[1::2], strict=True)))


def _fall_in_opinion(helpers: "Helpers", success: Result) -> float:
    classes = ENTAILMENT if success.text_pair else SENTIMENT
    original = (success.text, success.text_pair) if success.text_pair else success.text
    questions = [(text, classes, None) for text in (original, success.final)]
    old, new = helpers.of("task_judge").opinions(questions)
    # Where the source gives no label, the judge's own reading of the original stands in.
    gold = classes.index(success.label) if success.label else old.index(max(old))
    return float(old[gold] - new[gold])


def _contradicted(helpers: "Helpers", success: Result) -> float:
    [doubt] = helpers.of("judge").doubts([success])
    return float(doubt)


class Test(NamedTuple):
    """One way to doubt an edit."""

    role: str  # of the model that it asks
    doubt: "Callable[[Helpers, Result], float]"
    threshold: object
    sources: tuple[str, ...] = MEANING


TESTS = {
    "two-way entailment": Test("judge", _not_entailed, round(1 - NATURAL["least_entailment"], 2)),
    "rise in loss": Test(
        "language_model",
        _rise_in_loss,
        NATURAL["max_loss_rise"],
        ("rated attacks", "rated reviews"),
    ),
    "no contradiction": Test("judge", _contradicted, MAX_DOUBT),
    "task judge": Test("task_judge", _fall_in_opinion, TOPICS["max_task_doubt"]),
    "scoring judge": Test("judge", _contradicted, INVALID_FROM),
}


def measure(name: str, place: Path, device: str, precision: str) -> Json:
    """For each item of the reported half, without its text: what people said, and the doubt."""
    from clarelib.models.helpers import SCORING_JUDGE, Helpers, shared_runner

    test = TESTS[name]
    judge = SCORING_JUDGE if name == "scoring judge" else None
    helpers = Helpers(shared_runner(device, precision), judge=judge)
    lines = [
        (item.source, item.is_good, round(test.doubt(helpers, item.success), 4))
        for item in _items(place, test.sources)
        if int(digest(item.success.text), 16) % 2 == 1
    ]
    items = pd.DataFrame(lines, columns=["source", "good", "doubt"])
    return {"model": helpers.name(test.role), "items": items.to_csv(index=False)}
