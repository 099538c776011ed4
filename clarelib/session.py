"""One run from start to end: match the labels, resume the records, attack what is left."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from clarelib.digest import digest
from clarelib.errors import ClareError
from clarelib.inputs import Examples
from clarelib.records import recording
from clarelib.results import Result, Results
from clarelib.rows import Row, match_labels
from clarelib.settings import Settings

LEAST_ROWS_TO_WARN, NEAR_CHANCE = 10, 0.1


class Attacker(Protocol):
    """An engine, or a cluster of them."""

    def identity(self, method: str, settings: Settings) -> dict[str, Any]: ...
    def hardware(self) -> str: ...
    def labels(self, probes: Iterable[Row] = ()) -> list[Any]: ...
    def attack(self, rows: Iterable[Row], method: str, settings: Settings) -> Iterator[Result]: ...


def _rows(attacker: Attacker, examples: Examples, settings: Settings) -> tuple[list[Row], list[Any]]:
    rows = [Row(number, *pair) for number, pair in enumerate(zip(examples.texts, examples.pairs, strict=True))]
    if examples.labels is None:
        return rows, []
    classes = attacker.labels(rows if settings.query_budget != 0 else ())
    # No row will reach a function victim, so its classes stay unknown and the labels are only passed through.
    classes = classes or list(dict.fromkeys(examples.labels))
    numbers = match_labels(examples.labels, classes, examples.places, examples.label_names)
    return [row._replace(label=number) for row, number in zip(rows, numbers, strict=True)], classes


def _check_same_rows(recorded: Results, rows: list[Row], classes: list[Any], out: Path | None) -> None:
    for result, row in ((result, rows[result.index]) for result in recorded if result.index < len(rows)):
        was = result.text, result.text_pair, result.label if result.labelled else None
        if was != (row.text, row.text_pair, None if row.label is None else classes[row.label]):
            raise ClareError(f"{out} holds a run on other data: row {row.number} differs; choose another output file")


def _warn_near_chance(results: Results, classes: int) -> None:
    accuracy = results.summary()["clean_accuracy"]
    if accuracy is not None and len(results) >= LEAST_ROWS_TO_WARN and accuracy / 100 < 1 / classes + NEAR_CHANCE:
        warnings.warn(
            f"clean accuracy is {accuracy:.0f}%, no better than chance: the victim's label order may differ from the "
            "data's; give the labels by name, or name the victim's classes with class_names (--class-names)",
            stacklevel=4,
        )


def run_attack(
    attacker: Attacker,
    examples: Examples,
    method: str,
    settings: Settings,
    out: Path | None = None,
    progress: bool | None = None,
) -> Results:
    from tqdm.auto import tqdm

    identity = attacker.identity(method, settings) | {"first_row": digest([examples.texts[0], examples.pairs[0]])}
    rows, classes = _rows(attacker, examples, settings)
    records = recording(out, identity, attacker.hardware()) if out else nullcontext((Results(), lambda _: None))
    with records as (recorded, append):
        _check_same_rows(recorded, rows, classes, out)
        done = {result.index: result for result in recorded if result.index < len(rows)}
        left = [row for row in rows if row.number not in done]
        hidden = True if not left else None if progress is None else not progress
        try:
            with tqdm(total=len(rows), initial=len(done), desc=method, unit="row", disable=hidden, leave=False) as bar:
                for result in attacker.attack(left, method, settings):
                    if (label := rows[result.index].label) is not None:
                        result = replace(result, label=classes[label])
                    append(result)
                    done[result.index] = result
                    bar.update()
        except ClareError as error:
            error.results = Results(done[index] for index in sorted(done))
            raise
    results = Results(done[index] for index in sorted(done))
    _warn_near_chance(results, len(classes))
    return results
