"""Whether a model passes, for its CI. There is one rule: it passes only on evidence.

The only evidence for a model is a row that was searched and held. Every other row counts against
it: one that it got wrong before any edit, and one that was refused, unfinished or never run.
"""

from typing import TYPE_CHECKING, NamedTuple

from clarelib.errors import ClareError
from clarelib.results import Results, Stop

if TYPE_CHECKING:
    from clarelib.audit.report.compare import Comparison


class Verdict(NamedTuple):
    passed: bool
    grounds: str


def check_labelled(has_labels: bool) -> None:
    if not has_labels:
        raise ClareError(
            "a gate needs labels, or a model that is wrong on every row could pass; attack rows "
            "that have them (see --label-column)"
        )


def on_rows(results: Results, limit: float, never_run: int = 0) -> Verdict:
    """It passes if at most `limit` percent of the rows have not held."""
    # A row that already has the target label is no test of the model, for better or worse.
    counted = [result for result in results if result.stop is not Stop.HAS_TARGET]
    total = len(counted) + never_run
    if not total:
        return Verdict(False, "no row could be attacked")
    against = total - sum(result.outcome == "held" for result in counted)
    share = 100 * against / total
    return Verdict(
        share <= limit,
        f"{against:,} of {total:,} rows ({share:.1f}%) are broken, already wrong or untested, and "
        f"the limit is {limit:g}%",
    )


def on_comparison(comparison: "Comparison", limit: float) -> Verdict:
    """It passes unless the new model is surely worse by over `limit` points.

    An untested row counts as it could at worst: as held in the old run, and as wrong in the new.
    But one that ended in the same way in both runs is no change.
    """
    check_labelled(all(result.labelled for result in comparison.new.values()))
    if comparison.differences:
        raise ClareError(
            f"for a gate only the victims may differ, but {'; '.join(comparison.differences[:4])}; "
            "attack both in the same way"
        )
    if not any(result.outcome in ("held", "broken") for result in comparison.new.values()):
        return Verdict(False, "no row of the new run has held or been broken")
    if any(result.one_class for result in comparison.new.values()):
        return Verdict(False, "the new model gave one class for every text")
    for title, shift in comparison.shifts_at_worst().items():
        if shift.rise.low > limit:
            return Verdict(False, f"{title}: {shift.text()}; the limit is a sure rise of {limit:g}")
    return Verdict(True, f"even at worst, no figure has surely risen by over {limit:g}")
