"""Estimates with 95% intervals: Wilson's for a rate, and a bootstrap over rows for a mean."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 10_000
Z = float(stats.norm.ppf(0.975))
RATES = ("A-rate", "Valid A-rate", "Accepted", "Accuracy")  # columns in which each row is 0 or 100


class Interval(NamedTuple):
    """An estimate with its 95% interval, from `rows` rows."""

    value: float
    low: float
    high: float
    rows: int

    def text(self, digits: int = 1) -> str:
        if math.isnan(self.value):
            return "none"
        value, low, high = (f"{round(number, digits) + 0.0:,.{digits}f}" for number in self[:3])
        # Every resample of one row is that row, which would read as certainty.
        return value if self.rows == 1 and low == high else f"{value} [{low}, {high}]"


def _means(column: pd.Series, sizes: pd.Series | None = None) -> np.ndarray:
    """The weighted mean, blanks left out: first of the rows as they are, then of each resample."""
    values, rng = np.asarray(column, dtype=float), np.random.default_rng(0)
    weights = np.where(np.isnan(values), 0.0, 1.0 if sizes is None else np.asarray(sizes, dtype=float))
    totals, size = np.nan_to_num(values) * weights, len(values)
    # In parts, to bound memory. The seed is fixed, so columns of one length are resampled alike, which pairs them.
    picks = [np.arange(size)[None]], (rng.integers(max(size, 1), size=(500, size)) for _ in range(RESAMPLES // 500))
    with np.errstate(invalid="ignore"):
        return np.concatenate([totals[p].sum(axis=1) / weights[p].sum(axis=1) for part in picks for p in part])


def _interval(means: np.ndarray, rows: int) -> Interval:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanpercentile(means[1:], [2.5, 97.5])
    return Interval(float(means[0]), float(low), float(high), rows)


def _metric(values: pd.Series) -> np.ndarray:
    """Perplexity is the exponential of the mean loss, as in the authors' code."""
    return np.exp(_means(values)) if values.name == "PPL" else _means(values)


def wilson(hits: int, rows: int) -> Interval:
    low, high = stats.binomtest(hits, rows).proportion_ci(method="wilson")
    return Interval(100 * hits / rows, 100 * float(low), 100 * float(high), rows)


def estimate(values: pd.Series) -> Interval:
    if values.name in RATES and values.count():
        return wilson(round(values.sum() / 100), int(values.count()))
    return _interval(_metric(values), int(values.count()))


def point_estimates(scores: pd.DataFrame) -> pd.Series:
    """Each metric's value, without the cost of an interval."""
    means = scores.mean()
    means["PPL"] = math.exp(means["PPL"])
    return means


def share(percentages: pd.Series, sizes: pd.Series, least: float = 0) -> Interval:
    """A rate over things that come in groups, such as a row's edits. `least` is -100 for a difference of rates."""
    interval = _interval(_means(percentages, sizes), len(percentages))
    if not math.isclose(interval.low, interval.high):
        return interval
    # Groups that all agree show no spread, which is not to say that there is none.
    reach = 100 - wilson(len(percentages), len(percentages)).low
    return interval._replace(low=max(least, interval.value - reach), high=min(100, interval.value + reach))


def difference(first: pd.Series, second: pd.Series) -> Interval:
    """The first mean less the second, in the rows that both have. Each mean leaves out its own blanks."""
    first, second = first.align(second, join="inner")
    rows = int(min(first.count(), second.count()))
    if first.name not in RATES or not 0 < rows == len(first):
        return _interval(_metric(first) - _metric(second), rows)
    # Agresti and Min (2005): half a row is added to each of the four outcomes of a pair.
    gained, lost, total = (first > second).sum() + 0.5, (first < second).sum() + 0.5, rows + 2
    middle, half = (
        100 * (gained - lost) / total,
        100 * Z * math.sqrt(gained + lost - (gained - lost) ** 2 / total) / total,
    )
    return Interval(float((first - second).mean()), max(-100, middle - half), min(100, middle + half), rows)


def common_difference(first: pd.Series, second: pd.Series) -> Interval:
    """The same on the rows where neither is blank: for a metric of quality, the rows that both runs break."""
    return difference(first.dropna(), second.dropna())
