"""How well the judges' verdicts agree with labels given to real successes."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from clarelib.study.profiles import checkout
from clarelib.study.tables import short


def _share(hits: Sequence[bool]) -> str:
    return f"{100 * sum(hits) / len(hits):.0f} ({sum(hits)} of {len(hits)})" if hits else "none"


def precision_and_recall() -> tuple[pd.DataFrame, str]:
    """A table and its note. A line of the file has each judge's doubt."""
    from clarelib.models import INVALID_FROM, SCORING_JUDGE
    from clarelib.search.target import MAX_DOUBT

    items: list[Any] = list(map(json.loads, (checkout() / "data" / "judge_check.jsonl").read_bytes().splitlines()))
    lines = []
    for judge in items[0]["doubt"]:
        threshold = INVALID_FROM if judge == SCORING_JUDGE else MAX_DOUBT
        for dataset in [*dict.fromkeys(item["dataset"] for item in items), "all"]:
            own = [item for item in items if dataset in (item["dataset"], "all")]
            marks = [(item["doubt"][judge] >= threshold, not item["keeps_label"]) for item in own]
            precision = _share([changed for flagged, changed in marks if flagged])
            recall = _share([flagged for flagged, changed in marks if changed])
            lines.append((short(judge), threshold, dataset, len(own), precision, recall))
    columns = ["Judge", "Flags from", "Data set", "Successes", "Precision (%)", "Recall (%)"]
    victims = ", ".join(dict.fromkeys(short(item["victim"]) for item in items))
    return pd.DataFrame(lines, columns=columns), f"Of flagging a changed label. Model-labelled. Victims: {victims}."
