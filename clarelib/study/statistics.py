"""Bootstrap intervals over rows, and the verdict that an interval gives on a claim."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clarelib.study.exports import Run

RESAMPLES = 10_000
LEAST_ROWS = 10  # below this, a bootstrap interval is too often a single point to decide anything


class Interval(NamedTuple):
    """An estimate with its 95% percentile interval, from `rows` rows."""

    value: float
    low: float
    high: float
    rows: int

    def text(self, digits: int = 1) -> str:
        if math.isnan(self.value):
            return "none"
        value, low, high = (f"{round(number, digits) + 0.0:,.{digits}f}" for number in self[:3])
        # Every resample of one row is that row, which would read as certainty.
        return value if self.rows == 1 else f"{value} [{low}, {high}]"


def _means(values: Any, weights: Any) -> Any:
    """The weighted mean, blanks left out: first of the rows as they are, then of each resample."""
    values, rng = np.asarray(values, dtype=float), np.random.default_rng(0)
    weights = np.where(np.isnan(values), 0.0, 1.0 if weights is None else np.asarray(weights, dtype=float))
    totals, size = np.nan_to_num(values) * weights, len(values)
    # In parts, to bound memory. The seed is fixed, so columns of one length are resampled alike, which pairs them.
    picks = [np.arange(size)[None]], (rng.integers(max(size, 1), size=(500, size)) for _ in range(RESAMPLES // 500))
    with np.errstate(invalid="ignore"):
        return np.concatenate([totals[p].sum(axis=1) / weights[p].sum(axis=1) for part in picks for p in part])


def _interval(means: Any, rows: int) -> Interval:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanpercentile(means[1:], [2.5, 97.5])
    return Interval(float(means[0]), float(low), float(high), rows)


def _metric(values: pd.Series, weights: Any = None) -> Any:
    """Perplexity is the exponential of the mean loss, as in the authors' code."""
    return np.exp(_means(values, weights)) if values.name == "PPL" else _means(values, weights)


def estimate(values: pd.Series, weights: Any = None) -> Interval:
    return _interval(_metric(values, weights), int(values.count()))


def difference(first: pd.Series, second: pd.Series) -> Interval:
    """The first mean less the second, paired on the rows that both have."""
    first, second = first.align(second, join="inner")
    return _interval(_metric(first) - _metric(second), int(min(first.count(), second.count())))


def broken_by_all(runs: Iterable[Run]) -> list[int]:
    broken = [{row["index"] for row in run.rows if row["status"] == "success"} for run in runs]
    return sorted(set.intersection(*broken)) if broken else []


def verdict(interval: Interval | None, above: float = -math.inf, below: float = math.inf) -> str:
    """On the claim that the true value lies between `above` and `below`."""
    if interval is None:
        return "untested"
    if interval.rows >= LEAST_ROWS and above < interval.low and interval.high < below:
        return "supported"
    if interval.rows >= LEAST_ROWS and (interval.high < above or interval.low > below):
        return "contradicted"
    return "inconclusive"


def overall(verdicts: Iterable[str]) -> str:
    """A claim of several parts falls with any of them, and stands only with all."""
    found = set(verdicts)
    if "contradicted" in found:
        return "contradicted"
    return found.pop() if len(found) == 1 else "inconclusive" if found else "untested"
