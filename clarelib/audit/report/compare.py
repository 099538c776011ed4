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
        planned = [manifest["rows"] for manifest in (old_manifest, new_manifest)]
        row_count = max(len(old.keys() | new.keys()), *planned)
        # The victims are meant to differ.
        same = dict.fromkeys(["victim", "victim_fingerprint", "first_row"])
        # So may the machines, and with them the precision. Only int8 weakens a search.
        if "int8" not in (one["identity"].get("precision") for one in (old_manifest, new_manifest)):
            same["precision"] = None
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

        def at_worst(wrong: Collection[str], right: Collection[str]) -> Shift:
            before, after = [], []
            for old, new in rows:
                is_against = not new or new.outcome not in right
                is_unchanged = old and new and (old.outcome, old.stop) == (new.outcome, new.stop)
                before.append(is_against if is_unchanged else bool(old and old.outcome in wrong))
                after.append(is_against)
            return Shift.of(before, after)

        return {
            "Wrong before any edit, or never asked": at_worst(
                wrong=["already wrong"], right=[*SEARCHED, "inconclusive"]
            ),
            "Broken, already wrong or untested": at_worst(wrong=WRONG, right=["held"]),
        }


def _row(result: Result) -> tuple[object, ...]:
    gold = label_key(result.label) if result.labelled else None
    return result.text, result.text_pair, gold
