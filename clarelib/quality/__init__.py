"""The paper's five metrics and their intervals, for any run. An experiment may use these names."""

from clarelib.quality.columns import PAPER_METRICS, scores
from clarelib.quality.grammar import Grammar
from clarelib.quality.intervals import (
    Interval,
    Z,
    common_difference,
    difference,
    estimate,
    point_estimates,
    share,
    wilson,
)
from clarelib.quality.metrics import SCORING_JUDGE, Metrics

__all__ = [
    "Grammar", "Interval", "Metrics", "PAPER_METRICS", "SCORING_JUDGE", "Z", "common_difference",
    "difference", "estimate", "point_estimates", "scores", "share", "wilson",
]  # fmt: skip
