"""The jobs in one output folder as one table and one plot, with the spread over their seeds."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from clarelib import ClareError
from clarelib.quality import PAPER_METRICS, point_estimates
from clarelib.results import Json

from . import datasets, tables
from .folders import PLUMBING, SAMPLE_SIZES, flat
from .presentation import Figures, Table
from .runs import Run

# Seeds are what a line averages over, and the data set has a column of its own.
_NOT_SHOWN = PLUMBING | SAMPLE_SIZES
_NOT_SHOWN |= {"seed", "victim_seed", "focus", "main_datasets", "extra_datasets"}


def gather(root: Path) -> Table:
    found = list(_runs(root))
    if not found:
        raise ClareError(f"{root} holds no job's results; give the jobs' output_dir")
    lines = pd.DataFrame([_line(path, run, profile) for path, run, profile in found])
    keys = pd.DataFrame([_shown_keys(profile) for _, _, profile in found]).fillna("default")
    differed = [str(key) for key in keys if keys[key].nunique() > 1]

    by = ["Data set", "Run", *differed]
    lines = pd.concat([lines, keys[differed]], axis=1)
    # Jobs that share a run, such as two that differ only in their focus, count it once.
    groups = lines.drop_duplicates([*by, "Seeds"]).sort_values("Seeds").groupby(by)
    table = groups.agg({"Seeds": ", ".join, "Rows": "sum"})
    for metric in PAPER_METRICS:
        table[metric] = groups[metric].apply(_spread, tables.DIGITS.get(metric, 1))

    provenance = tables.provenance([run for _, run, _ in found])
    note = f"Means over the seeds (sample/victim), with the least and the most. {provenance}"
    figures = Figures(root / "figures" / "sweep")
    figures.figure("sweep", _plot(groups["A-rate"].agg(list), differed), note)
    return figures.table("sweep", Table(table.reset_index(), "The sweep", note))


def _runs(root: Path) -> Iterator[tuple[Path, Run, Json]]:
    """Each run, with the profile of its job."""
    for job in sorted(root.glob("data/results/*/job.json")):
        profile = json.loads(job.read_bytes())["profile"]
        for path in sorted(job.parent.glob("*/*.jsonl")):
            yield path, Run.read(path), profile


def _line(path: Path, run: Run, profile: Json) -> Json:
    seeds = [profile["seed"], profile["victim_seed"]]
    return {
        "Data set": datasets.title(path.parent.name),
        "Run": run.manifest.get("title", path.stem) + " (drafted)" * run.identity.get("draft", 0),
        "Seeds": "/".join(str(seed) for seed in seeds if seed is not None),
        "Rows": len(run.scores),
        **point_estimates(run.scores).to_dict(),  # type: ignore[dict-item]
    }


def _shown_keys(profile: Json) -> dict[str, str]:
    shown = {key: value for key, value in profile.items() if key not in _NOT_SHOWN}
    return {key: str(value) for key, value in flat(shown).items() if value != {}}


def _spread(values: pd.Series, digits: int) -> str:
    if not values.count():
        return "none"
    mean = f"{values.mean():,.{digits}f}"
    if values.count() == 1:
        return mean
    return f"{mean} [{values.min():,.{digits}f}, {values.max():,.{digits}f}]"


def _plot(rates: pd.Series, differed: list[str]) -> Figure:
    figure = Figure(figsize=(9, 1.5 + 0.35 * len(rates)), layout="constrained")
    axes = figure.subplots()
    ticks = []
    for place, (key, own_rates) in enumerate(zip(rates.index, rates, strict=True)):
        dataset, run, *values = key
        changes = [f"{name} = {value}" for name, value in zip(differed, values, strict=True)]
        ticks.append(", ".join([dataset, run, *changes]))
        axes.plot(own_rates, [place] * len(own_rates), "o-", color="#0173b2", alpha=0.6)
    axes.set_yticks(range(len(ticks)), ticks, parse_math=False)
    axes.set(xlabel="A-rate (%); a point for each seed", xlim=(-2, 102))
    axes.set_ylim(len(ticks) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    return figure
