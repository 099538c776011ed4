"""Two runs on the same rows: the rows that changed, and paired differences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from clarelib.errors import ClareError
from clarelib.files.identity import differences
from clarelib.files.records import read_run
from clarelib.files.rows import label_key
from clarelib.quality.intervals import Interval, difference
from clarelib.results import Result, Stop

WRONG = ("broken", "already wrong")
SEARCHED = ("broken", "held")
DECIDED = ("broken", "held", "already wrong")


class Shift(NamedTuple):
    """A percentage of the same rows in both runs, and its rise."""

    old: float
    new: float
    rise: Interval

    @classmethod
    def of(cls, old: Sequence[bool], new: Sequence[bool]) -> "Shift":
        before = 100 * pd.Series(old, name="A-rate", dtype=float)
        after = 100 * pd.Series(new, name="A-rate", dtype=float)
        return cls(before.mean(), after.mean(), difference(after, before))

    def text(self) -> str:
        if not self.rise.rows:
            return "no rows"
        rates = f"{self.old:.1f}% → {self.new:.1f}%"
        return f"{rates} of {self.rise.rows:,} rows, a change of {self.rise.text()}"


@dataclass(frozen=True)
class Comparison:
    old: dict[int, Result]  # by the row's number
    new: dict[int, Result]
    row_count: int  # of the longer run, once it is finished
    differences: list[str]  # between their settings and helper models

    @classmethod
    def of(cls, old_path: Path, new_path: Path) -> "Comparison":
        old_manifest, old_results = read_run(old_path)
        new_manifest, new_results = read_run(new_path)
        old = {result.index: result for result in old_results}
        new = {result.index: result for result in new_results}
        for index in sorted(old.keys() & new.keys()):
            if _row(old[index]) != _row(new[index]):
                raise ClareError(
                    f"{old_path} and {new_path} are not on the same rows with the same labels: row "
                    f"{index} differs"
                )
        planned = [manifest.get("rows", 0) for manifest in (old_manifest, new_manifest)]
        row_count = max(len(old.keys() | new.keys()), *planned)
        # The victims are meant to differ.
        same = dict.fromkeys(["victim", "victim_fingerprint", "first_row"])
        found = differences(old_manifest["identity"] | same, new_manifest["identity"] | same)
        return cls(old, new, row_count, found)

    def _pairs(self) -> list[tuple[Result, Result]]:
        return [(self.old[index], self.new[index]) for index in self.new if index in self.old]

    def changed(self) -> list[tuple[Result, Result]]:
        """The rows whose outcome changed. Those that got worse come first."""
        changed = [(old, new) for old, new in self._pairs() if old.outcome != new.outcome]
        return sorted(changed, key=lambda pair: pair[1].outcome == "held")

    def shifts(self) -> dict[str, Shift]:
        """Each figure, on the rows that both runs could decide."""
        return {
            "A-rate, on the rows that both attacked": self._shift(["broken"], among=SEARCHED),
            "Wrong before any edit": self._shift(["already wrong"], among=DECIDED),
            "Broken or already wrong": self._shift(WRONG, among=DECIDED),
        }

    def _shift(self, counted: Collection[str], among: Collection[str]) -> Shift:
        pairs = [pair for pair in self._pairs() if all(one.outcome in among for one in pair)]
        return Shift.of(
            [old.outcome in counted for old, _ in pairs],
            [new.outcome in counted for _, new in pairs],
        )

    def shifts_at_worst(self) -> dict[str, Shift]:
        """Each figure on all the rows, if each untested row had gone against the new model."""
        rows = [(self.old.get(index), self.new.get(index)) for index in self.old | self.new]
        rows += [(None, None)] * (self.row_count - len(rows))
        rows = [(old, new) for old, new in rows if not (new and new.stop is Stop.HAS_TARGET)]
        old_outcomes = [old.outcome if old else "untested" for old, _ in rows]
        new_outcomes = [new.outcome if new else "untested" for _, new in rows]
        was_right = [new is not None and new.status in ("success", "failed") for _, new in rows]
        return {
            "Wrong before any edit, or never asked": Shift.of(
                [outcome == "already wrong" for outcome in old_outcomes],
                [not is_right for is_right in was_right],
            ),
            "Broken, already wrong or untested": Shift.of(
                [outcome in WRONG for outcome in old_outcomes],
                [outcome != "held" for outcome in new_outcomes],
            ),
        }


def _row(result: Result) -> tuple[object, ...]:
    gold = label_key(result.label) if result.labelled else None
    return result.text, result.text_pair, gold
