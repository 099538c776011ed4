"""Two runs on the same rows: the paired difference in A-rate, and the rows that changed."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from clarelib.errors import ClareError
from clarelib.files.identity import differences
from clarelib.files.records import read_run
from clarelib.quality.intervals import Interval, difference
from clarelib.results import Result


class Comparison(NamedTuple):
    rise: Interval  # in the share of rows that the victim gets wrong, clean or attacked
    rates: tuple[float, float]
    a_rate_rise: Interval  # on the rows that both runs could decide
    changed: list[tuple[Result, Result]]
    left_out: int
    differences: list[str]  # besides the victim


def compare(old: Path, new: Path) -> Comparison:
    (before, first), (after, second) = read_run(old), read_run(new)
    earlier = {result.index: result for result in first}
    pairs = [(earlier[result.index], result) for result in second if result.index in earlier]
    if (other := next((a.index for a, b in pairs if (a.text, a.text_pair) != (b.text, b.text_pair)), None)) is not None:
        raise ClareError(f"{old} and {new} are not on the same rows: row {other} differs")

    def shares(counted: tuple[str, ...]) -> list[pd.Series]:
        both = [pair for pair in pairs if all(result.outcome in (*counted, "held") for result in pair)]
        sides = ([100.0 * (pair[side].outcome != "held") for pair in both] for side in (0, 1))
        return [pd.Series(side, name="A-rate", dtype=float) for side in sides]

    # A new model must not look better for getting a row wrong before any edit.
    wrong, broken = shares(("broken", "already wrong")), shares(("broken",))
    if wrong[0].empty:
        raise ClareError(f"{old} and {new} have no row that both could decide")
    victim = {key: after["identity"].get(key) for key in ("victim", "victim_fingerprint", "first_row")}
    return Comparison(
        difference(wrong[1], wrong[0]),
        (wrong[0].mean(), wrong[1].mean()),
        difference(broken[1], broken[0]),
        [(a, b) for a, b in pairs if a.outcome != b.outcome],
        len(earlier.keys() | {result.index for result in second}) - len(wrong[0]),
        differences(before["identity"] | victim, after["identity"] | victim),
    )
