"""The larger figures. Each comes with a note on the runs that it shows, and is None if its runs are missing."""

from collections.abc import Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from clarelib.quality.intervals import estimate, point_estimates
from clarelib.quality.scores import PAPER_METRICS
from clarelib.study import datasets, tables
from clarelib.study.exports import Runs

METHODS = ("clare", "clare-released", "clare-frugal", "textfooler", "textfooler-lm", "bert-attack")
COLOURS = dict(zip(METHODS, ("#0173b2", "#56b4e9", "#029e73", "#de8f05", "#8c564b", "#cc78bc"), strict=True))

Drawn = tuple[Figure | None, str]


def _complete(runs: Runs, titles: Sequence[str]) -> list[str]:
    return [
        name for name in dict.fromkeys(name for name, _ in runs) if all(runs.get((name, title)) for title in titles)
    ]


def _finish(figure: Figure, panels: Sequence[Axes], methods: Sequence[str], drawn: Runs) -> Drawn:
    for axes in panels:
        axes.grid(alpha=0.3)
    keys = [Line2D([], [], color=COLOURS[method], marker="o", label=method) for method in methods]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False, columnspacing=1)
    return figure, tables.provenance(drawn, whole=True)


def overview(runs: Runs) -> Drawn:
    """A-rate against queries and against Sim. A drafted run has no queries, so clare's are those of its exact run."""
    if not (names := _complete(runs, ["clare", "textfooler"])):
        return None, ""
    size = (9, 1.3 + 2.2 * len(names))
    figure, panels = plt.subplots(
        len(names), 2, figsize=size, sharex="col", sharey="row", squeeze=False, layout="constrained"
    )
    drawn: Runs = {}
    for line, name in zip(panels, names, strict=True):
        for axes, metric in zip(line, ["Queries", "Sim"], strict=True):
            title = datasets.title(name)
            for method in METHODS:
                run = runs.get(key := (name, method))
                if run and run.drafted and metric == "Queries":
                    run = runs.get(key := (name, f"{method}, exact"))
                if run:
                    drawn[key] = run
                    title += f"; exact {method} on {len(run.rows)} rows" * (key[1] != method)
                    x, y = estimate(run.scores[metric]), estimate(run.scores["A-rate"])
                    across, up = ([[max(0, one.value - one.low)], [max(0, one.high - one.value)]] for one in (x, y))
                    axes.errorbar(x.value, y.value, up, across, "o", color=COLOURS[method], elinewidth=1)
            axes.set(title=title)
        line[0].set(xscale="log", ylabel="rows broken (%)")
    panels[-1, 0].set_xlabel("queries a row (fewer is better)")
    panels[-1, 1].set_xlabel("Sim to the original (higher is better)")
    shown = {title.removesuffix(", exact") for _, title in drawn}
    return _finish(figure, list(panels.flat), [method for method in METHODS if method in shown], drawn)


def edit_cap(runs: Runs, methods: Sequence[str]) -> Drawn:
    if not (names := _complete(runs, methods)):
        return None, ""
    caps, size = range(1, 16), (13, 1.2 + 2.1 * len(names))
    figure, panels = plt.subplots(len(names), 5, figsize=size, sharex=True, squeeze=False, layout="constrained")
    for line, name in zip(panels, names, strict=True):
        for method in methods:
            if run := runs[name, method]:
                means = pd.DataFrame([point_estimates(run.capped(cap)) for cap in caps], index=caps)
                for axes, metric in zip(line, PAPER_METRICS, strict=True):
                    axes.plot(means[metric], color=COLOURS[method])
                    axes.set(title=f"{datasets.title(name)}: {metric}", xticks=[1, 5, 10, 15])
        line[0].set_ylim(0, 103)
    for axes in panels[-1]:
        axes.set_xlabel("$T$, the most edits allowed")
    return _finish(figure, list(panels.flat), methods, {key: run for key, run in runs.items() if key[0] in names})


def trade_off(runs: Runs, methods: Sequence[str]) -> Drawn:
    """A line can turn back on itself, so the shape of each point gives its threshold."""
    curves: dict[str, dict[str, pd.Series]] = {}
    for (_, title), run in runs.items():
        method, _, threshold = title.rpartition(" at ")
        if run:
            curves.setdefault(method, {})[threshold] = point_estimates(run.scores)
    if not curves:
        return None, ""
    thresholds = sorted({threshold for curve in curves.values() for threshold in curve}, key=float)
    shapes = dict(zip(thresholds, cycle("os^DXvP*")))
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True, layout="constrained")
    for axes, metric in zip(panels, ["Sim", "PPL"], strict=True):
        for method, curve in curves.items():
            points = {threshold: (means[metric], means["A-rate"]) for threshold, means in curve.items()}
            axes.plot(*zip(*points.values(), strict=True), color=COLOURS[method])
            for threshold, point in points.items():
                axes.plot(*point, marker=shapes[threshold], color=COLOURS[method])
        axes.set(xlabel=metric, ylim=(-3, 103))
    panels[0].set_ylabel("A-rate (%)")
    keys = [Line2D([], [], color="grey", linestyle="", marker=shape, label=name) for name, shape in shapes.items()]
    panels[0].legend(handles=keys, title="threshold")
    return _finish(figure, panels, [method for method in methods if method in curves], runs)


def query_budget(runs: Runs) -> Drawn:
    """The share of rows broken within each number of queries, for the runs that had no drafts."""
    counted = {
        (name, title.removesuffix(", exact")): run for (name, title), run in runs.items() if run and not run.drafted
    }
    if not (names := _complete(dict(counted), ["clare", "clare-frugal"])):
        return None, ""
    figure, panels = plt.subplots(1, len(names), figsize=(5 + 2 * len(names), 3.8), squeeze=False, layout="constrained")
    methods = [method for method in METHODS if any((name, method) in counted for name in names)]
    drawn: Runs = {}
    for axes, name in zip(panels[0], names, strict=True):
        budgets = np.geomspace(3, 1.3 * np.nanmax([10, counted[name, "clare"].scores.Queries.max()]), 200)
        for method in (method for method in methods if (name, method) in counted):
            run = drawn[name, method] = counted[name, method].head(len(counted[name, "clare"].rows))
            scores = run.scores
            axes.plot(
                budgets, [(scores["A-rate"] * (scores.Queries <= b)).mean() for b in budgets], color=COLOURS[method]
            )
        axes.set(xscale="log", xlabel="query budget", ylabel="A-rate (%)", ylim=(-3, 103), title=datasets.title(name))
    return _finish(figure, panels[0], methods, drawn)
