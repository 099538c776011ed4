"""The rule that turns intervals into a verdict on a claim. `09_claims` states it in words."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scipy import stats

from clarelib.quality import Interval, Z

LEAST_ROWS = 10  # below this, a bootstrap interval is too often a single point to decide anything
ALPHA = 0.05
PART_VERDICTS = ("supported", "contradicted", "leaning against", "open", "untested")


class Part(NamedTuple):
    """One comparison: the claim that a figure lies between `above` and `below`."""

    interval: Interval | None  # None if it is untested
    above: float = -math.inf
    below: float = math.inf
    least_p: float = 0.0  # that of another finding, if it too is needed to contradict the claim
    least_rows: int = LEAST_ROWS

    @property
    def supported(self) -> bool:
        found = self.interval
        if not found or found.rows < self.least_rows:
            return False
        return self.above < found.low and found.high < self.below

    @property
    def p_value(self) -> float:
        """Against the claim. It is under 0.05 just when the interval lies outside the range."""
        found = self.interval
        if not found or found.rows < self.least_rows:
            return 1.0
        # The arm of the interval that points to the range is taken as that of a normal one.
        if found.value < self.above:
            gap = self.above - found.value
            arm = found.high - found.value
        else:
            gap = found.value - self.below
            arm = found.value - found.low
        if not gap > 0:
            return 1.0
        own_p = float(2 * stats.norm.sf(Z * gap / arm)) if arm > 0 else 0.0
        return max(self.least_p, own_p)


def judge_parts(parts: Sequence[Part]) -> list[str]:
    """One of `PART_VERDICTS` for each part of one claim."""
    verdicts = [_alone(part) for part in parts]
    # Among many parts, some will lie outside by chance. Holm's correction allows for that.
    strongest_first = sorted(range(len(parts)), key=lambda number: parts[number].p_value)
    for passed, number in enumerate(strongest_first):
        if parts[number].p_value >= ALPHA / (len(parts) - passed):
            break
        verdicts[number] = "contradicted"
    return verdicts


def _alone(part: Part) -> str:
    if not part.interval:
        return "untested"
    if part.supported:
        return "supported"
    return "leaning against" if part.p_value < ALPHA else "open"


def judge_claim(verdicts: Sequence[str]) -> str:
    counts = Counter(verdicts)
    if counts["untested"] == len(verdicts):
        return "untested"
    if counts["contradicted"] > counts["supported"]:
        return "fails"
    if not counts["supported"]:
        return "open"
    if counts["contradicted"] or counts["leaning against"]:
        return "mixed"
    return "holds where decided" if counts["open"] else "holds"
