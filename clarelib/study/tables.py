"""Runs as the lines of a table, and the note that says what made them."""

from collections.abc import Iterable, Sequence

import pandas as pd

from clarelib.quality.intervals import estimate
from clarelib.quality.scores import PAPER_METRICS
from clarelib.results import Json
from clarelib.study import datasets
from clarelib.study.exports import Run, Runs, broken_by_all, on_same_rows

DIGITS = {"PPL": 0, "GErr": 2, "Sim": 3, "Cosine": 3, "Queries": 0, "Edits": 2}
NOT_RUN = "not run"


def cell(run: Run, metric: str, rows: Sequence[int] | None = None) -> str:
    if metric == "GErr" and run.manifest["grammar_failure"]:
        return "unavailable"
    if metric == "Queries" and run.drafted:
        return "white box"
    scores = run.scores if rows is None else run.scores.loc[list(rows)]
    if metric == "Broken":
        return str(scores.Edits.count())
    interval, digits = estimate(scores[metric]), DIGITS.get(metric, 1)
    return interval.text(digits).partition(" ")[0] if metric in ("Cosine", "Queries") else interval.text(digits)


def compare(runs: Runs, metrics: Sequence[str] = PAPER_METRICS, common: bool = False) -> pd.DataFrame:
    """A line for each run, on the rows that all have, with 95% intervals. With `common`, on those that all break."""
    lines, runs = [], on_same_rows(runs)
    for dataset in dict.fromkeys(dataset for dataset, _ in runs):
        own = {title: run for (name, title), run in runs.items() if name == dataset}
        rows = broken_by_all(filter(None, own.values())) if common else None
        enough = all(own.values()) if common else any(own.values())
        for title, run in own.items() if enough else [("all", None)]:
            line: dict[str, object] = {"Data set": datasets.title(dataset), "Method": title, "Rows": NOT_RUN}
            if run:
                line["Method"] = title + " (drafted)" * run.drafted
                line["Rows"] = len(run.scores if rows is None else rows)
                line |= {metric: cell(run, metric, rows) for metric in metrics}
            lines.append(line)
    return pd.DataFrame(lines, columns=["Data set", "Method", "Rows", *metrics], dtype=object).fillna("")


def short(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2].partition("#")[0]


def correct(victim: Json) -> pd.Series:
    """100 for each scored test row that the victim gets right, and 0 for the others."""
    return pd.Series([100.0 * int(mark) for mark in victim["correct"]], name="Accuracy")


def setting(run: Run | None, name: str) -> object:
    return run.manifest["identity"][name] if run else NOT_RUN


def _precisions(runs: Runs) -> list[str]:
    """Where they differ, each names its data sets: a long study is run on more than one machine."""
    names: dict[str, dict[str, None]] = {}
    for (dataset, _), run in runs.items():
        if run:
            names.setdefault(run.manifest["identity"]["precision"], {})[datasets.title(dataset)] = None
    several = len(names) > 1 and len({dataset for dataset, _ in runs}) > 1
    return [f"{precision} ({', '.join(own)})" if several else precision for precision, own in names.items()]


def provenance(
    runs: Runs | Iterable[Run | None], judges: bool = False, hardware: bool = False, whole: bool = False
) -> str:
    """From the runs' own manifests, never from the profile at hand. Unless `whole`, they are cut as in `compare`."""
    listed = (runs if whole else on_same_rows(runs)).values() if isinstance(runs, dict) else runs
    found = [run for run in listed if run]
    if not found:
        return "Not run."
    manifests = [run.manifest for run in found]
    facts = {
        "Victim": [short(m["identity"]["victim"]) for m in manifests],
        "Filter": [short(m["identity"]["encoder"]) for m in manifests],
        "Sim": [short(m["metrics"]["encoder"]) for m in manifests],
        "PPL": [short(m["metrics"]["language_model"]) for m in manifests],
        "Synonyms": [short(m["identity"]["synonyms"]) for m in manifests if "synonyms" in m["identity"]],
        "Top k": [m["identity"]["top_k"] for m in manifests],
        "Drafted": [m["identity"]["method"] for m in manifests if m["identity"].get("draft")],
        "Precision": _precisions(runs) if isinstance(runs, dict) else [m["identity"]["precision"] for m in manifests],
        "Rows sampled": sorted(len(run.rows) for run in found),
        "Hardware": [m["noted"]["hardware"] for m in manifests if hardware],
        "Search judge": [short(m["identity"]["judge"]) for m in manifests if judges and "judge" in m["identity"]],
        "Task judge": [short(m["identity"]["task_judge"]) for m in manifests if "task_judge" in m["identity"]],
        "Scoring judge": [short(m["metrics"]["judge"]) for m in manifests if judges],
        "GErr unavailable": [m["grammar_failure"] for m in manifests if m["grammar_failure"]],
    }
    return " ".join(
        f"{name}: {', '.join(map(str, dict.fromkeys(values)))}." for name, values in facts.items() if values
    )
