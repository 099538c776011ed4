"""Runs as the lines of a table, and the note that says what made them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from clarelib.files.identity import is_superseded
from clarelib.quality.intervals import estimate
from clarelib.quality.scores import PAPER_METRICS
from clarelib.results import Json

from . import datasets
from .exports import Run, Runs, broken_by_all, on_same_rows

DIGITS = {"PPL": 0, "GErr": 2, "Sim": 3, "Cosine": 3, "Queries": 0, "Edits": 2}  # else 1
WITHOUT_INTERVAL = ("Cosine", "Queries")
NOT_RUN = "not run"
CAP = 10  # percent of a row's words
CAPPED_RATE = f"A-rate at {CAP}%"


def short(name: str) -> str:
    """A model's name without its owner, or a file's without its hash."""
    return name.rstrip("/").rpartition("/")[2].partition("#")[0]


def run_title(title: str, run: Run) -> str:
    return f"{title} (drafted)" if run.drafted else title


def cell(run: Run, metric: str, rows: Sequence[int] | None = None) -> str:
    """One metric with its interval, on all the run's rows or on some."""
    if metric == "GErr" and run.manifest["grammar_failure"]:
        return "unavailable"
    if metric == "Queries" and run.drafted:
        return "not counted"
    scores = run.scores if rows is None else run.scores.loc[list(rows)]
    if metric == CAPPED_RATE:
        return estimate(run.broken_within(CAP).loc[scores.index]).text()
    if metric == "Broken":
        return str(scores.Edits.count())
    text = estimate(scores[metric]).text(DIGITS.get(metric, 1))
    return text.partition(" ")[0] if metric in WITHOUT_INTERVAL else text


def compare(
    runs: Runs, metrics: Sequence[str] = PAPER_METRICS, common: bool = False
) -> pd.DataFrame:
    """A line for each run, on the rows that all have. With `common`, on those that all break."""
    by_dataset: dict[str, dict[str, Run | None]] = defaultdict(dict)
    for (dataset, title), run in on_same_rows(runs).items():
        by_dataset[dataset][title] = run

    lines = []
    for dataset, own in by_dataset.items():
        has_enough = all(own.values()) if common else any(own.values())
        rows = broken_by_all(filter(None, own.values())) if common else None
        for title, run in own.items() if has_enough else [("all", None)]:
            line: Json = {"Data set": datasets.title(dataset), "Method": title, "Rows": NOT_RUN}
            if run:
                line["Method"] = run_title(title, run)
                line["Rows"] = len(run.scores if rows is None else rows)
                line |= {metric: cell(run, metric, rows) for metric in metrics}
            lines.append(line)
    columns = ["Data set", "Method", "Rows", *metrics]
    return pd.DataFrame(lines, columns=columns, dtype=object).fillna("")


def correct(victim: Json) -> pd.Series:
    """100 for each scored test row that the victim gets right, and 0 for the others."""
    return pd.Series([100.0 * int(digit) for digit in victim["correct"]], name="Accuracy")


def setting(run: Run | None, name: str) -> object:
    return run.manifest["identity"][name] if run else NOT_RUN


def _by_dataset(runs: Runs, key: str) -> list[str]:
    """The runs' values of one part of their identity. Where they differ, each names its data."""
    titles_of: dict[str, list[str]] = defaultdict(list)
    for (dataset, _), run in runs.items():
        if run and key in run.manifest["identity"]:
            titles_of[short(run.manifest["identity"][key])].append(datasets.title(dataset))
    if len(titles_of) < 2 or len({dataset for dataset, _ in runs}) < 2:
        return list(titles_of)
    return [f"{name} ({_distinct(titles)})" for name, titles in titles_of.items()]


def _of_earlier_revision(runs: Runs) -> list[str]:
    return [
        f"{title} on {datasets.title(dataset)}"
        for (dataset, title), run in runs.items()
        if run and is_superseded(run.manifest["identity"])
    ]


def _distinct(values: Iterable[object]) -> str:
    return ", ".join(map(str, dict.fromkeys(values)))


def provenance(
    runs: Runs | Iterable[Run | None],
    judges: bool = False,
    hardware: bool = False,
    whole: bool = False,
) -> str:
    """What made the runs, by their own manifests. Unless `whole`, they are cut as in `compare`."""
    listed = (runs if whole else on_same_rows(runs)).values() if isinstance(runs, dict) else runs
    found = [run for run in listed if run]
    if not found:
        return "Not run."

    by_name = runs if isinstance(runs, dict) else {}

    def names(part: str, key: str) -> list[str]:
        return [short(str(run.manifest[part][key])) for run in found if key in run.manifest[part]]

    def with_data(key: str) -> list[str]:
        return _by_dataset(by_name, key) or names("identity", key)

    facts: dict[str, Sequence[object]] = {
        "Victim": with_data("victim"),
        "Filter": with_data("encoder"),
        "Sim": names("metrics", "encoder"),
        "PPL": names("metrics", "language_model"),
        "Synonyms": names("identity", "synonyms"),
        "Words tried at a mask": names("identity", "top_k"),
        "Drafted": [run.manifest["identity"]["method"] for run in found if run.drafted],
        "Run with an earlier, slower revision": _of_earlier_revision(by_name),
        "Precision": with_data("precision"),
        "Rows sampled": sorted(len(run.rows) for run in found),
        "Hardware": names("noted", "hardware") if hardware else [],
        "Search judge": names("identity", "judge") if judges else [],
        "Task judge": names("identity", "task_judge") if judges else [],
        "Scoring judge": names("metrics", "judge") if judges else [],
        "GErr unavailable": list(filter(None, (run.manifest["grammar_failure"] for run in found))),
    }
    return " ".join(f"{name}: {_distinct(values)}." for name, values in facts.items() if values)
