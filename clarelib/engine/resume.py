"""One run from start to end: check the victim, match the labels, resume the records, attack what is left."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Protocol

from tqdm.auto import tqdm

from clarelib.engine.engine import Checked
from clarelib.errors import ClareError
from clarelib.files.digest import digest
from clarelib.files.examples import Examples
from clarelib.files.records import Recorder
from clarelib.files.rows import Row, label_key, match_labels, target_number
from clarelib.models.victims.victim import gap
from clarelib.requests import Probabilities, VictimInput, predicted
from clarelib.results import Json, Label, Result, Results
from clarelib.search import Search
from clarelib.settings import Settings

LEAST_ROWS_TO_WARN, NEAR_CHANCE = 10, 0.1
ASKED_AGAIN = 8  # recorded rows, when a run resumes
LEAST_CHANGE, NEAR_TIE = 0.05, 0.02  # of a log-probability, and of a probability


class Attacker(Protocol):
    """An engine, or a cluster of them."""

    def check(self, rows: Iterable[Row], settings: Settings) -> Checked: ...
    def identity(self, method: str | Search, settings: Settings) -> Json: ...
    def hardware(self) -> str: ...
    def ask(self, name: str, items: Sequence[VictimInput]) -> list[Probabilities]: ...
    def attack(self, rows: Iterable[Row], method: str | Search, settings: Settings) -> Iterator[Result]: ...


def _labelled(rows: list[Row], examples: Examples, classes: list[Label]) -> list[Row]:
    if examples.labels is None:
        if classes and {label_key(row.text_pair) for row in rows} <= set(map(label_key, classes)):
            raise ClareError("each row's second text is the name of a class; give labels as labels= (--label-column)")
        return rows
    numbers = match_labels(examples.labels, classes, examples.places, examples.label_names)
    return [Row(*row[:3], number) for row, number in zip(rows, numbers, strict=True)]


def _check_same_rows(recorder: Recorder, rows: list[Row], classes: list[Label]) -> None:
    for result, row in ((result, rows[result.index]) for result in recorder.results if result.index < len(rows)):
        was = result.text, result.text_pair, result.label if result.labelled else None
        if was != (row.text, row.text_pair, None if row.label is None else classes[row.label]):
            raise recorder.refusal(f"a run on other data: row {row.number} differs")


def check_same_victim(recorder: Recorder, attacker: Attacker, checked: Checked) -> None:
    """It must answer the check as it did when the run began, and give recorded rows their recorded labels."""
    then, tolerance = recorder.manifest.get("answers", {}), max(LEAST_CHANGE, 4 * checked.noise)
    same = all(gap([then.get(text, now)], [now]) <= tolerance for text, now in checked.by_digest.items())
    asked = (result for result in recorder.results if result.predicted is not None and checked.answers)
    recorded = list(islice(asked, ASKED_AGAIN))
    for result, now in zip(recorded, attacker.ask("confirm", [result.final for result in recorded]), strict=True):
        was = now[checked.labels.index(result.predicted)] if result.predicted in checked.labels else -1
        same &= checked.labels[predicted(now)] == result.predicted or abs(now[predicted(now)] - was) < NEAR_TIE
    if not same:
        raise recorder.refusal("a run against another victim: this one answers its rows otherwise")


def _warn_near_chance(results: Results, classes: int) -> None:
    right = [result.status != "skipped" for result in results if result.labelled and result.predicted is not None]
    if right and len(results) >= LEAST_ROWS_TO_WARN and sum(right) / len(right) < 1 / classes + NEAR_CHANCE:
        warnings.warn(
            f"clean accuracy is {sum(right) / len(right):.0%}, no better than chance: the victim's label order may "
            "differ from the data's; give the labels by name, or name the victim's classes with class_names "
            "(--class-names)",
            stacklevel=4,
        )


def run_attack(
    attacker: Attacker,
    examples: Examples,
    method: str | Search,
    settings: Settings,
    out: Path | None = None,
    progress: bool | None = None,
) -> Results:
    rows = [Row(number, *pair) for number, pair in enumerate(zip(examples.texts, examples.pairs, strict=True))]
    checked = attacker.check(rows, settings)
    # If no row will reach a function victim, its classes stay unknown and the labels are only passed through.
    classes = checked.labels or list(dict.fromkeys(examples.labels or []))
    rows = _labelled(rows, examples, classes)
    if checked.labels:
        target_number(settings.target_label, classes)
    identity = attacker.identity(method, settings) | {"first_row": digest([examples.texts[0], examples.pairs[0]])}
    with Recorder(out, identity) if out else nullcontext() as recorder:
        done = {}
        if recorder:
            _check_same_rows(recorder, rows, classes)
            check_same_victim(recorder, attacker, checked)
            recorder.begin(len(rows), attacker.hardware(), checked.by_digest)
            done = {result.index: result for result in recorder.results if result.index < len(rows)}
        left = [row for row in rows if row.number not in done]
        hidden = True if not left else None if progress is None else not progress
        bar = tqdm(desc=identity["method"], total=len(rows), initial=len(done), unit="row", disable=hidden, leave=False)
        try:
            for result in attacker.attack(left, method, settings):
                if (label := rows[result.index].label) is not None:
                    result = replace(result, label=classes[label])
                if recorder:
                    recorder.append(result)
                done[result.index] = result
                bar.update()
        except ClareError as error:
            error.results = Results(done[index] for index in sorted(done))
            raise
        finally:
            bar.close()
    results = Results(done[index] for index in sorted(done))
    _warn_near_chance(results, len(classes))
    return results
