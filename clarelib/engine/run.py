"""One run from start to end: check the victim, match the labels, resume, attack what is left."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NoReturn

from tqdm.auto import tqdm

from clarelib.engine.cluster import Cluster
from clarelib.engine.engine import Checked, Engine
from clarelib.errors import ClareError
from clarelib.files.records import Recorder, row_digest
from clarelib.files.rows import (
    Examples,
    Row,
    check_numbering,
    label_key,
    match_labels,
    target_number,
)
from clarelib.models.victims.victim import gap
from clarelib.requests import predicted
from clarelib.results import Label, Result, Results, Stop, on_evidence
from clarelib.search import Search
from clarelib.settings import Settings

# A resumed run asks the victim again about this many of the recorded rows.
ASKED_AGAIN = 8
# Another machine may move a log-probability this far, or turn a tie that is this near.
LEAST_CHANGE = 0.05
MOVABLE_GAP = 0.02
# On this many rows or more, an accuracy this close to guessing gets a warning.
LEAST_ROWS_TO_WARN = 10
NEAR_CHANCE = 0.1


Engines = Engine | Cluster


def run_attack(
    engines: Engines,
    examples: Examples,
    method: str | Search,
    settings: Settings,
    out: Path | None = None,
    progress: bool | None = None,
) -> Results:
    checked = engines.check(examples.rows, settings)
    # If no row will reach a function, its classes stay unknown, and the labels only pass through.
    classes = checked.classes or list(dict.fromkeys(examples.labels or []))
    rows = labelled_rows(examples, classes)
    if checked.classes:
        target_number(settings.target_label, classes)  # so that an unknown one is named now
    identity = engines.identity(method, settings)
    identity["first_row"] = row_digest(rows[0].text, rows[0].text_pair)

    finished: list[Result] = []
    answers = checked.answers
    with ExitStack() as stack:
        recorder = stack.enter_context(Recorder(out, identity)) if out else None
        if recorder:
            recorder.check_same_texts(rows, examples.is_all)
            _check_same_labels(recorder, rows, classes)
            check_same_victim(recorder, engines, checked)
            recorder.results = [_as_given(one, rows, examples, classes) for one in recorder.results]
            recorder.begin(len(rows), engines.hardware(), checked.answers)
            finished = [result for result in recorder.results if result.index < len(rows)]
            answers = recorder.manifest["answers"]

        done = {result.index for result in finished}
        left = [row for row in rows if row.number not in done]
        bar = stack.enter_context(progress_bar(identity["method"], len(done), len(rows), progress))
        try:
            for result in engines.attack(left, method, settings):
                result = _as_given(result, rows, examples, classes)
                if recorder:
                    recorder.append(result)
                finished.append(result)
                bar.update()
        except ClareError as error:
            error.results = on_evidence(finished, identity, answers.values())
            raise

    _warn_near_chance(finished, len(classes))
    return on_evidence(finished, identity, answers.values())


def _as_given(result: Result, rows: list[Row], examples: Examples, classes: list[Label]) -> Result:
    """With what its source says of it. A row that never reached the victim has its label too."""
    if result.index >= len(rows):  # it was recorded under a larger limit
        return result
    row = rows[result.index]
    if examples.numbers[row.number] != row.number:
        result = replace(result, source_row=examples.numbers[row.number])
    if row.label is None or examples.labels is None:
        return result
    label = classes[row.label]
    given = label_key(examples.labels[row.number])
    is_named_otherwise = isinstance(given, int) and given != label_key(label)
    return replace(result, label=label, given_label=given if is_named_otherwise else None)


def progress_bar(title: str, done: int, total: int, progress: bool | None) -> "tqdm[NoReturn]":
    """With `progress=None`, it shows only where a person is watching."""
    is_hidden = None if progress is None else not progress
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit="row",
        disable=done == total or is_hidden,
        leave=False,
    )


def labelled_rows(examples: Examples, classes: list[Label]) -> list[Row]:
    rows = examples.rows
    if examples.labels is None:
        second_texts = {label_key(row.text_pair) for row in rows if row.text_pair}
        if second_texts and second_texts <= set(map(label_key, classes)):
            raise ClareError(
                "each row's second text is the name of a class; give labels as labels= "
                "(--label-column)"
            )
        return rows
    numbers = match_labels(examples.labels, classes, examples.places, examples.label_names)
    check_numbering(examples.labels_in_source, classes, examples.label_names)
    return [row._replace(label=number) for row, number in zip(rows, numbers, strict=True)]


def _check_same_labels(recorder: Recorder, rows: list[Row], classes: list[Label]) -> None:
    label_of = {row.number: None if row.label is None else classes[row.label] for row in rows}
    for result in recorder.results:
        recorded = result.label if result.labelled else None
        if label_of.get(result.index, recorded) != recorded:
            raise recorder.refusal(f"a run on other data: row {result.index} differs")


def check_same_victim(recorder: Recorder, engines: Engines, checked: Checked) -> None:
    """It must answer the check as it did at first, and give recorded rows their recorded labels."""
    refusal = recorder.refusal("a run against another victim: this one answers its rows otherwise")
    tolerance = max(LEAST_CHANGE, 4 * checked.noise)
    for text, then in recorder.manifest.get("answers", {}).items():
        if text in checked.answers and gap([then], [checked.answers[text]]) > tolerance:
            raise refusal

    if not gives_same_labels(recorder.results, engines, checked.classes):
        raise refusal


def gives_same_labels(results: Sequence[Result], engines: Engines, classes: list[Label]) -> bool:
    """Whether the victim answers the first few of these rows as their results say."""
    answered = (result for result in results if result.predicted is not None)
    recorded = list(islice(answered, ASKED_AGAIN))
    answers = engines.predict([result.final for result in recorded])
    for result, now in zip(recorded, answers, strict=True):
        if result.predicted not in classes:
            return False
        then = classes.index(result.predicted)
        if predicted(now) != then and abs(now[predicted(now)] - now[then]) >= MOVABLE_GAP:
            return False
    return True


def _warn_near_chance(results: Sequence[Result], class_count: int) -> None:
    asked = [result for result in results if result.labelled and result.predicted is not None]
    if not asked or len(results) < LEAST_ROWS_TO_WARN:
        return
    accuracy = sum(result.stop is not Stop.SKIPPED for result in asked) / len(asked)
    if accuracy < 1 / class_count + NEAR_CHANCE:
        warnings.warn(
            f"clean accuracy is {accuracy:.0%}, no better than chance: the victim's label order "
            "may differ from the data's; give the labels by name, or name the victim's classes "
            "with class_names (--class-names)",
            stacklevel=5,
        )
