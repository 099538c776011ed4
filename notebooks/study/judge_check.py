"""Tables from the labels that a language model gave to real successes. No person gave any."""

import json
from collections.abc import Sequence

import pandas as pd

from clarelib.quality.intervals import wilson
from clarelib.requests import INVALID_FROM
from clarelib.results import Json
from clarelib.search.editor import MAX_DOUBT

from . import datasets
from .folders import home
from .tables import short


def counted(hits: Sequence[bool]) -> str:
    return f"{100 * sum(hits) / len(hits):.0f} ({sum(hits)} of {len(hits)})" if hits else ""


def _labelled(name: str) -> list[Json]:
    return [json.loads(line) for line in (home() / "data" / name).read_bytes().splitlines()]


def _by_dataset(items: list[Json]) -> dict[str, list[Json]]:
    names = dict.fromkeys(item["dataset"] for item in items)
    groups = {name: [item for item in items if item["dataset"] == name] for name in names}
    return groups | {"all": items}


def _victims(items: list[Json]) -> str:
    return ", ".join(dict.fromkeys(short(item["victim"]) for item in items))


def precision_and_recall() -> tuple[pd.DataFrame, str]:
    """A table and its note, of how well each judge flags the successes whose label has changed."""
    items = _labelled("judge_check.jsonl")
    lines = []
    for judge in items[0]["doubt"]:
        threshold = MAX_DOUBT if "deberta" in judge else INVALID_FROM
        for dataset, own in _by_dataset(items).items():
            marks = [(item["doubt"][judge] >= threshold, not item["keeps_label"]) for item in own]
            precision = counted([changed for flagged, changed in marks if flagged])
            recall = counted([flagged for flagged, changed in marks if changed])
            lines.append((short(judge), threshold, dataset, len(own), precision, recall))
    columns = ["Judge", "Flags from", "Data set", "Successes", "Precision (%)", "Recall (%)"]
    note = f"Of flagging a changed label. Model-labelled. Victims: {_victims(items)}."
    return pd.DataFrame(lines, columns=columns), note


def believable() -> tuple[pd.DataFrame, str]:
    """A table and its note, of the successes that are fluent and keep their label."""
    items = _labelled("natural_check.jsonl")
    lines = []
    for dataset, of_dataset in _by_dataset(items).items():
        for settings in dict.fromkeys(item["settings"] for item in of_dataset):
            own = [item for item in of_dataset if item["settings"] == settings]
            # Every success of a run was labelled. Each says how many rows its run attacked.
            rows = sum({item["dataset"]: item["attacked_rows"] for item in own}.values())
            real = sum(item["fluent"] and item["keeps_label"] for item in own)
            lines.append(
                {
                    "Data set": datasets.title(dataset),
                    "Settings": settings,
                    "Rows": rows,
                    "Successes": len(own),
                    "Believable": real,
                    "Believable (%)": wilson(real, len(own)).text(0),
                    "Real failures in 100 rows": f"{100 * real / rows:.0f}",
                }
            )
    note = f"Model-labelled, shuffled and blind to the settings. Victims: {_victims(items)}."
    return pd.DataFrame(lines), note
