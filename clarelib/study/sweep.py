"""The jobs in one output folder as one table and one plot, by what differed, with the spread over seeds."""

import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from clarelib.errors import ClareError
from clarelib.quality.intervals import point_estimates
from clarelib.quality.scores import PAPER_METRICS
from clarelib.study import datasets, tables
from clarelib.study.exports import Run
from clarelib.study.folders import PLUMBING, SAMPLE_SIZES, flat
from clarelib.study.presentation import Figures, Table

# Seeds are what a line averages over, and the data set has a column of its own.
_NOT_SHOWN = PLUMBING | SAMPLE_SIZES | {"seed", "victim_seed", "focus", "main_datasets", "extra_datasets"}


def gather(root: Path) -> Table:
    runs, lines, keys = [], [], []
    for job in sorted(root.glob("data/results/*/job.json")):
        values = json.loads(job.read_bytes())["profile"]
        for path in sorted(job.parent.glob("*/*.jsonl")):
            if run := Run.read(path):
                runs.append(run)
                names = {"Data set": datasets.title(path.parent.name), "Run": path.stem + " (drafted)" * run.drafted}
                seeds = f"{values['seed']}" + ("" if values["victim_seed"] is None else f"/{values['victim_seed']}")
                lines.append({**names, "Seeds": seeds, "Rows": len(run.scores), **point_estimates(run.scores)})
                keys.append(
                    {k: str(v) for k, v in flat(values).items() if k.partition(".")[0] not in _NOT_SHOWN and v != {}}
                )
    if not runs:
        raise ClareError(f"{root} holds no job's results; give the jobs' output_dir")
    settings = pd.DataFrame(keys).fillna("default")
    differed = [key for key in settings if settings[key].nunique() > 1]
    by = ["Data set", "Run", *map(str, differed)]
    # Jobs that share a run, such as one with two focuses, count it once.
    groups = (
        pd.concat([pd.DataFrame(lines), settings[differed]], axis=1)
        .drop_duplicates([*by, "Seeds"])
        .sort_values("Seeds")
        .groupby(by)
    )
    table = groups.agg({"Seeds": ", ".join, "Rows": "sum"})
    for metric in PAPER_METRICS:
        table[metric] = groups[metric].apply(_spread, tables.DIGITS.get(metric, 1))
    note = f"Means over the seeds (sample/victim), with the least and the most. {tables.provenance(runs)}"
    rates, figure = groups["A-rate"].agg(list), Figure(figsize=(9, 1.5 + 0.35 * len(table)), layout="constrained")
    axes = figure.subplots()
    for place, own in enumerate(rates):
        axes.plot(own, [place] * len(own), "o-", color="#0173b2", alpha=0.6)
    ticks = [
        ", ".join([*key[:2], *(f"{n} = {v}" for n, v in zip(differed, key[2:], strict=True))]) for key in rates.index
    ]
    axes.set_yticks(range(len(ticks)), ticks, parse_math=False)
    axes.set(xlabel="A-rate (%); a point for each seed", xlim=(-2, 102), ylim=(len(ticks) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figures = Figures(root / "figures" / "sweep")
    figures.figure("sweep", figure, note)
    return figures.table("sweep", "The sweep", table.reset_index(), note)


def _spread(values: pd.Series, digits: int) -> str:
    if not values.count():
        return "none"
    mean, least, most = (f"{value:,.{digits}f}" for value in (values.mean(), values.min(), values.max()))
    return mean if values.count() == 1 else f"{mean} [{least}, {most}]"
