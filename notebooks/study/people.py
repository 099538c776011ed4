"""The judges, tried on edits that people rated or wrote.

The originals are cut in two halves. One was there to tune thresholds on, and the other is reported.
"""

import csv
import os
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from clarelib import Attacker, Edit, Result, Stop
from clarelib.audit import judges
from clarelib.audit.presets import NATURAL, TOPICS
from clarelib.files import digest
from clarelib.language import ENGLISH
from clarelib.quality import SCORING_JUDGE
from clarelib.requests import INVALID_FROM, Opinion, predicted
from clarelib.results import Json
from clarelib.search import Goal, Judge
from clarelib.text import Text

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


class Test(NamedTuple):
    """One of the library's judges, with the doubt over which it flags an edit."""

    judge: type[Judge]
    threshold: float
    sources: tuple[str, ...] = MEANING
    model: str | None = None  # if it is not the usual one


TESTS = {
    "two-way entailment": Test(judges.Entails, round(1 - NATURAL["least_entailment"], 2)),
    "rise in loss": Test(
        judges.ReadsWell, NATURAL["max_loss_rise"], ("rated attacks", "rated reviews")
    ),
    "no contradiction": Test(judges.DoesNotContradict, judges.MAX_CONTRADICTION),
    "task judge": Test(judges.KeepsClass, TOPICS["max_task_doubt"]),
    "scoring judge": Test(judges.DoesNotContradict, INVALID_FROM, model=SCORING_JUDGE),
}


def _doubt(test: Test, attacker: Attacker, success: Result) -> float:
    target = attacker.target(success.text, success.text_pair, side="text")
    if test.judge is judges.KeepsClass:
        # Where the source gives no label, the judge's own reading of the original stands in.
        classes = target.victim.classes
        [opinion] = attacker.run(Opinion([(target.victim_input(), classes, None)]))
        target.goal = Goal(classes.index(success.label) if success.label else predicted(opinion))
    return attacker.run(test.judge(target).doubt(success.edits))


def measure(name: str, place: Path, device: str, precision: str) -> Json:
    """For each item of the reported half, without its text: what people said, and the doubt."""
    test = TESTS[name]

    def attacker_of(classes: tuple[str, ...]) -> Attacker:
        """No judge reads the victim's answers, so it gives every text the first class."""
        options: Json = {"device": device, "precision": precision, "judge": test.model}
        return Attacker(lambda texts: [classes[0]] * len(texts), class_names=classes, **options)

    of_texts, of_pairs = attacker_of(SENTIMENT), attacker_of(ENTAILMENT)
    lines = []
    for source, success, is_good in _items(place, test.sources):
        if int(digest(success.text), 16) % 2 == 1:
            doubt = _doubt(test, of_pairs if success.text_pair else of_texts, success)
            lines.append((source, is_good, round(doubt, 4)))

    items = pd.DataFrame(lines, columns=["source", "good", "doubt"])
    model = test.model or ENGLISH.models[test.judge.models[0]]
    return {"model": model, "items": items.to_csv(index=False)}
