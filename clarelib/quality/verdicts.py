"""The rule that turns intervals into a verdict on a claim. It is fixed before a run, and not changed after one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scipy import stats

from clarelib.quality.intervals import Interval, Z

LEAST_ROWS = 10  # below this, a bootstrap interval is too often a single point to decide anything
ALPHA = 0.05


class Part(NamedTuple):
    """One comparison: the claim that a figure lies between `above` and `below`. It has no interval if untested."""

    interval: Interval | None
    above: float = -math.inf
    below: float = math.inf
    least_p: float = 0.0  # that of another finding, if it too is needed to contradict the claim

    @property
    def supported(self) -> bool:
        found = self.interval
        return bool(found and found.rows >= LEAST_ROWS and self.above < found.low and found.high < self.below)

    @property
    def p_value(self) -> float:
        """Against the claim, taking the interval's nearer arm as normal: under 0.05 just when it lies outside."""
        if not self.interval or self.interval.rows < LEAST_ROWS:
            return 1.0
        value, low, high, _ = self.interval
        gap, arm = (self.above - value, high - value) if value < self.above else (value - self.below, value - low)
        if not gap > 0:
            return 1.0
        return max(self.least_p, float(2 * stats.norm.sf(Z * gap / arm)) if arm > 0 else 0.0)


def judge_parts(parts: Sequence[Part]) -> list[str]:
    """Supported, contradicted, open or untested, for each part of one claim. Holm's correction guards the second."""
    found = ["supported" if part.supported else "open" if part.interval else "untested" for part in parts]
    for passed, number in enumerate(sorted(range(len(parts)), key=lambda number: parts[number].p_value)):
        if parts[number].p_value >= ALPHA / (len(parts) - passed):
            break
        found[number] = "contradicted"
    return found


def judge_claim(verdicts: Sequence[str]) -> str:
    counts = Counter(verdicts)
    supported, contradicted = counts["supported"], counts["contradicted"]
    if counts["untested"] == len(verdicts):
        return "untested"
    if contradicted:
        return "fails" if contradicted > supported else "holds in part"
    return "holds" if supported > len(verdicts) / 2 else "open"
