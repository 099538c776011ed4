"""How well the judges' verdicts agree with labels given to real successes."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from clarelib.models import INVALID_FROM
from clarelib.search.target import MAX_DOUBT
from clarelib.study.folders import home
from clarelib.study.tables import short


def _share(hits: Sequence[bool]) -> str:
    return f"{100 * sum(hits) / len(hits):.0f} ({sum(hits)} of {len(hits)})" if hits else "none"


def precision_and_recall() -> tuple[pd.DataFrame, str]:
    """A table and its note. A line of the file has each judge's doubt."""
    items: list[Any] = list(map(json.loads, (home() / "data" / "judge_check.jsonl").read_bytes().splitlines()))
    lines = []
    for judge in items[0]["doubt"]:
        threshold = MAX_DOUBT if "deberta" in judge else INVALID_FROM
        for dataset in [*dict.fromkeys(item["dataset"] for item in items), "all"]:
            own = [item for item in items if dataset in (item["dataset"], "all")]
            marks = [(item["doubt"][judge] >= threshold, not item["keeps_label"]) for item in own]
            precision = _share([changed for flagged, changed in marks if flagged])
            recall = _share([flagged for flagged, changed in marks if changed])
            lines.append((short(judge), threshold, dataset, len(own), precision, recall))
    columns = ["Judge", "Flags from", "Data set", "Successes", "Precision (%)", "Recall (%)"]
    victims = ", ".join(dict.fromkeys(short(item["victim"]) for item in items))
    return pd.DataFrame(lines, columns=columns), f"Of flagging a changed label. Model-labelled. Victims: {victims}."
