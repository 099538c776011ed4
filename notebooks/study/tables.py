"""The one comparison table: any runs, side by side, with a note that says what made them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from clarelib import ClareError
from clarelib.errors import check_names
from clarelib.files import is_superseded
from clarelib.quality import PAPER_METRICS, Interval, difference, estimate
from clarelib.results import Json

from . import datasets
from .presentation import Table
from .runs import CAPPED_RATE, Run

METRICS = (*PAPER_METRICS, "Queries")
DIGITS = {"PPL": 0, "GErr": 2, "Sim": 3, "Cosine": 3, "Queries": 0, "Edits": 2}  # else 1
# 1 where more is better, and -1 where less is.
BETTER = {"A-rate": 1, CAPPED_RATE: 1, "Sim": 1, "Mod": -1, "PPL": -1, "GErr": -1}
WITHOUT_INTERVAL = ("Cosine", "Queries")
NOT_RUN = "not run"


def short(name: object) -> str:
    """A model's name without its owner, or a file's without its hash."""
    return str(name).rstrip("/").rpartition("/")[2].partition("#")[0]


def text(found: Interval, metric: str) -> str:
    written = found.text(DIGITS.get(metric, 1))
    return written.partition(" ")[0] if metric in WITHOUT_INTERVAL else written


def compare(
    runs: Mapping[Any, Run],
    metrics: Sequence[str] = METRICS,
    against: str | None = None,
    common: bool = False,
    title: str = "Comparison",
) -> Table:
    """A line for each run, on the rows that all of its data set's runs have.

    Args:
        runs: By title, or by (data set, title).
        metrics: Columns of the runs' `scores`.
        against: A title. Each other run gets a second line: its paired difference from that one.
        common: Keep to the rows that all the runs break.
    """
    by_dataset: dict[str, dict[str, Run]] = defaultdict(dict)
    for key, run in runs.items():
        by_dataset[run.dataset][key[-1] if isinstance(key, tuple) else key] = run

    lines: list[Json] = []
    best: set[tuple[int, str]] = set()
    for dataset, own in by_dataset.items():
        scores = _on_same_rows(own, common)
        names = {name: f"{name} (drafted)" for name in scores if own[name].identity.get("draft")}
        found: dict[str, dict[int, Interval]] = defaultdict(dict)  # by metric and line
        for name, run in own.items():
            line: Json = {"Data set": datasets.title(dataset), "Method": names.get(name, name)}
            line["Rows"] = len(scores[name]) if name in scores else NOT_RUN
            for metric in metrics if name in scores else []:
                check_names([metric], scores[name].columns, "metric")
                found[metric][len(lines)] = value = estimate(scores[name][metric])
                lacks_grammar = metric == "GErr" and run.manifest["grammar_failure"]
                line[metric] = "unavailable" if lacks_grammar else text(value, metric)
            lines.append(line)
        best |= {(line, metric) for metric in found for line in _best(found[metric], metric)}

        check_names(filter(None, [against]), own, "run")
        for name in [name for name in scores if name != against and against in scores]:
            ours, theirs = scores[name], scores[str(against)]
            line = {"Data set": datasets.title(dataset), "Method": f"{name} less {against}"}
            gaps = {metric: difference(ours[metric], theirs[metric]) for metric in metrics}
            lines.append(line | {"Rows": len(ours)} | {m: text(gaps[m], m) for m in metrics})

    frame = pd.DataFrame(lines, columns=["Data set", "Method", "Rows", *metrics], dtype=object)
    return Table(frame.fillna(""), title, provenance(runs.values()), best)


def _on_same_rows(runs: dict[str, Run], common: bool) -> dict[str, pd.DataFrame]:
    """The scores of each run that was made."""
    made = {name: run for name, run in runs.items() if run}
    if not made or (common and len(made) < len(runs)):
        return {}
    size = min(len(run.rows) for run in made.values())
    if len({str([row["hash"] for row in run.rows[:size]]) for run in made.values()}) > 1:
        raise ClareError(
            f"the runs {', '.join(made)} are not on the same rows: one has another seed, split or "
            "copy of the data"
        )
    scores = {name: run.scores[run.scores.index < size] for name, run in made.items()}
    if not common:
        return scores
    broken = pd.concat([own.Edits for own in scores.values()], axis=1).dropna().index
    return {name: own.loc[broken] for name, own in scores.items()}


def _best(by_line: dict[int, Interval], metric: str) -> list[int]:
    if metric not in BETTER or len(by_line) < 2:
        return []
    values = pd.Series({line: BETTER[metric] * found.value for line, found in by_line.items()})
    return list(values.index[values == values.max()])


def provenance(runs: Iterable[Run]) -> str:
    """What made the runs, by their own manifests. A fact that differs names its data sets."""
    facts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for name, value in _facts(run).items():
            if value:
                facts[name][str(value)].append(datasets.title(run.dataset))

    sentences = []
    for name, titles_of in facts.items():
        places = [", ".join(dict.fromkeys(titles)) for titles in titles_of.values()]
        with_places = [f"{value} ({place})" for value, place in zip(titles_of, places, strict=True)]
        sentences.append(
            f"{name}: {', '.join(with_places if len(set(places)) > 1 else titles_of)}."
        )
    return " ".join(sentences)


def _facts(run: Run) -> Json:
    if not run:
        return {"Not run; the nearest stored run": run.missing}
    identity = defaultdict(str, run.identity)
    metrics = run.manifest["metrics"]
    return {
        "Victim": short(identity["victim"]),
        "Filter": short(identity["encoder"]),
        "Sim": short(metrics["encoder"]),
        "PPL": short(metrics["language_model"]),
        "Synonyms": short(identity["synonyms"]),
        "Search judge": short(identity["judge"]),
        "Task judge": short(identity["task_judge"]),
        "Words tried at a mask": identity["top_k"],
        "Precision": identity["precision"],
        "Rows sampled": len(run.rows),
        "Drafted, and so reading the victim's weights": identity["draft"] and identity["method"],
        "Run with an earlier revision": is_superseded(run.identity) and identity["method"],
        "GErr unavailable": run.manifest["grammar_failure"],
    }
