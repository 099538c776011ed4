"""Estimates with 95% intervals: Wilson's for a rate, and a bootstrap over rows for a mean.

A column holds a value for each row, and may have blanks. Its name says which metric it is.
"""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 10_000
Z = float(stats.norm.ppf(0.975))
# The columns in which each row is 0 or 100.
RATES = ("A-rate", "A-rate at 10%", "Valid A-rate", "Accepted", "Accuracy")

# From columns of (resamples, rows) to a figure for each resample.
Statistic = Callable[..., np.ndarray]


class Interval(NamedTuple):
    """An estimate with its 95% interval, from so many `rows`."""

    value: float
    low: float
    high: float
    rows: int

    def text(self, digits: int = 1) -> str:
        if math.isnan(self.value):
            return "none"
        # Adding 0.0 turns a rounded -0.0 into 0.0.
        value, low, high = (f"{round(number, digits) + 0.0:,.{digits}f}" for number in self[:3])
        # Every resample of one row is that row, which would read as certainty.
        return value if self.rows == 1 and low == high else f"{value} [{low}, {high}]"


def _bootstrap(statistic: Statistic, columns: list[pd.Series], rows: int) -> Interval:
    """The columns are resampled together, row by row."""
    arrays = [column.to_numpy(dtype=float) for column in columns]
    # A resample may hold nothing but blanks. It has no mean, and is left out.
    with warnings.catch_warnings(action="ignore"):
        value = float(statistic(*arrays))
        if len(arrays[0]) < 2:
            return Interval(value, value, value, rows)
        resampled = stats.bootstrap(
            arrays,
            lambda *samples, axis: statistic(*samples),
            paired=True,
            vectorized=True,
            n_resamples=RESAMPLES,
            batch=500,
            method="percentile",
            rng=np.random.default_rng(0),
        )
        low, high = np.nanpercentile(resampled.bootstrap_distribution, [2.5, 97.5])
    return Interval(value, float(low), float(high), rows)


def _mean_of(metric: object) -> Statistic:
    """Perplexity is the exponential of the mean loss, as in the authors' code."""
    if metric == "PPL":
        return lambda losses: np.exp(np.nanmean(losses, axis=-1))
    return lambda values: np.nanmean(values, axis=-1)


def wilson(hits: int, rows: int) -> Interval:
    low, high = stats.binomtest(hits, rows).proportion_ci(method="wilson")
    return Interval(100 * hits / rows, 100 * float(low), 100 * float(high), rows)


def estimate(values: pd.Series) -> Interval:
    """The metric that the column is named for."""
    rows = int(values.count())
    if values.name in RATES and rows:
        return wilson(round(values.sum() / 100), rows)
    return _bootstrap(_mean_of(values.name), [values], rows)


def point_estimates(scores: pd.DataFrame) -> pd.Series:
    """Each metric's value, without the cost of an interval."""
    means = scores.mean()
    means["PPL"] = math.exp(means["PPL"])
    return means


def share(percentages: pd.Series, sizes: pd.Series, least: float = 0) -> Interval:
    """A rate over things that come in groups, such as a row's edits. Groups are resampled whole.

    `least` is the lowest that it can be, which is -100 for a difference of two rates.
    """

    def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray((values * weights).sum(axis=-1) / weights.sum(axis=-1))

    groups = len(percentages)
    interval = _bootstrap(weighted_mean, [percentages, pd.Series(sizes)], groups)
    if not math.isclose(interval.low, interval.high):
        return interval
    # Groups that all agree show no spread, which is not to say that there is none.
    reach = 100 - wilson(groups, groups).low
    low = max(least, interval.value - reach)
    high = min(100, interval.value + reach)
    return Interval(interval.value, low, high, groups)


def difference(first: pd.Series, second: pd.Series) -> Interval:
    """The first metric less the second, on the rows that both have. Each leaves out its blanks."""
    first, second = first.align(second, join="inner")
    rows = int(min(first.count(), second.count()))
    if first.name in RATES and 0 < rows == len(first):
        return _difference_of_rates(first, second)
    mean = _mean_of(first.name)
    return _bootstrap(lambda one, other: mean(one) - mean(other), [first, second], rows)


def _difference_of_rates(first: pd.Series, second: pd.Series) -> Interval:
    """By Agresti and Min (2005), who add half a row to each of the four outcomes of a pair."""
    gained = (first > second).sum() + 0.5
    lost = (first < second).sum() + 0.5
    total = len(first) + 2
    middle = 100 * (gained - lost) / total
    half_width = 100 * Z * math.sqrt(gained + lost - (gained - lost) ** 2 / total) / total
    low = max(-100, middle - half_width)
    high = min(100, middle + half_width)
    return Interval(float((first - second).mean()), low, high, len(first))


def common_difference(first: pd.Series, second: pd.Series) -> Interval:
    """The same, on the rows where neither is blank. For quality, those that both runs break."""
    return difference(first.dropna(), second.dropna())
