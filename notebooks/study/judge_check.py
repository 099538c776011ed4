"""How well the judges' verdicts agree with labels given to real successes."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from clarelib.models import INVALID_FROM
from clarelib.quality.intervals import wilson
from clarelib.search.target import MAX_DOUBT

from . import datasets
from .folders import home
from .tables import short


def counted(hits: Sequence[bool]) -> str:
    return f"{100 * sum(hits) / len(hits):.0f} ({sum(hits)} of {len(hits)})" if hits else ""


def precision_and_recall() -> tuple[pd.DataFrame, str]:
    """A table and its note. A line of the file has each judge's doubt."""
    items: list[Any] = list(
        map(json.loads, (home() / "data" / "judge_check.jsonl").read_bytes().splitlines())
    )
    lines = []
    for judge in items[0]["doubt"]:
        threshold = MAX_DOUBT if "deberta" in judge else INVALID_FROM
        for dataset in [*dict.fromkeys(item["dataset"] for item in items), "all"]:
            own = [item for item in items if dataset in (item["dataset"], "all")]
            marks = [(item["doubt"][judge] >= threshold, not item["keeps_label"]) for item in own]
            precision = counted([changed for flagged, changed in marks if flagged])
            recall = counted([flagged for flagged, changed in marks if changed])
            lines.append((short(judge), threshold, dataset, len(own), precision, recall))
    columns = ["Judge", "Flags from", "Data set", "Successes", "Precision (%)", "Recall (%)"]
    victims = ", ".join(dict.fromkeys(short(item["victim"]) for item in items))
    return pd.DataFrame(
        lines, columns=columns
    ), f"Of flagging a changed label. Model-labelled. Victims: {victims}."


def believable() -> tuple[pd.DataFrame, str]:
    """A table and its note, of the successes that were labelled as fluent or not, and as keeping their label or not."""
    items, lines = pd.read_json(home() / "data" / "natural_check.jsonl", lines=True), []
    for dataset in [*items.dataset.unique(), "all"]:
        for settings, own in items[(items.dataset == dataset) | (dataset == "all")].groupby(
            "settings"
        ):
            both = wilson(sum(own.fluent & own.keeps_label), len(own)).text(0)
            lines.append(
                (
                    datasets.title(dataset),
                    settings,
                    len(own),
                    sum(own.fluent),
                    sum(own.keeps_label),
                    both,
                )
            )
    victims = ", ".join(map(short, items.victim.unique()))
    frame = pd.DataFrame(
        lines, columns=["Data set", "Settings", "Successes", "Fluent", "Label kept", "Both (%)"]
    )
    return (
        frame,
        f"Model-labelled, blind to the settings. By clare-frugal. Victims: {victims}. Filter: all-MiniLM-L6-v2.",
    )
