"""The larger figures. Each comes with a note on its runs, and is None if those are missing."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from clarelib.quality.intervals import point_estimates

from . import datasets, tables
from .exports import Runs

COLOURS = {
    "clare": "#0173b2",
    "clare-released": "#56b4e9",
    "clare-frugal": "#029e73",
    "textfooler": "#de8f05",
    "textfooler-lm": "#8c564b",
    "bert-attack": "#cc78bc",
}
METHODS = tuple(COLOURS)
PART_COLOURS = {
    "supported": "#0173b2",
    "open": "#c7c7c7",
    "leaning against": "#f2b672",
    "contradicted": "#d55e00",
    "untested": "#f0f0f0",
}
EXACT = ", exact"  # ends the title of a run without drafts

Drawn = tuple[Figure | None, str]


def _datasets_with(runs: Runs, titles: Sequence[str]) -> list[str]:
    names = dict.fromkeys(name for name, _ in runs)
    return [name for name in names if all(runs.get((name, title)) for title in titles)]


def _grid(
    rows: int, columns: int, size: tuple[float, float], **shared: str
) -> tuple[Figure, np.ndarray]:
    figure = plt.figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]


def _finish(figure: Figure, methods: Iterable[str], drawn: Runs) -> Drawn:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    keys = [Line2D([], [], color=COLOURS[name], marker="o", label=name) for name in methods]
    figure.legend(
        handles=keys, loc="outside upper center", ncols=len(keys), frameon=False, columnspacing=1
    )
    return figure, tables.provenance(drawn, whole=True)


def equal_budgets(runs: Runs, methods: Sequence[str]) -> Drawn:
    """The share of the rows broken, against the share of a row's words that may be changed."""
    names = _datasets_with(runs, methods)
    if not names:
        return None, ""
    percents = range(1, 51)
    figure, [panels] = _grid(1, len(names), (4 + 1.75 * len(names), 3.6), sharey="all")
    for axes, name in zip(panels, names, strict=True):
        for method in methods:
            if run := runs[name, method]:
                rates = [run.broken_within(percent).mean() for percent in percents]
                axes.plot(percents, rates, color=COLOURS[method])
        axes.axvline(tables.CAP, color="grey", linestyle=":")
        victim = tables.short(str(tables.setting(runs[name, methods[0]], "victim")))
        axes.set_title(f"{datasets.title(name)}\n{victim}", fontsize="medium", parse_math=False)
        axes.set(xlabel="words that may be changed (%)", xlim=(0, 50), ylim=(0, 103))
    panels[0].set_ylabel("rows broken (%)")
    drawn = {(name, method): runs[name, method] for name in names for method in methods}
    return _finish(figure, methods, drawn)


def trade_off(runs: Runs, methods: Sequence[str]) -> Drawn:
    """Figure 2. A line can turn back on itself, so the shape of each point gives its threshold."""
    curves: dict[str, dict[str, pd.Series]] = {}  # by method and threshold
    for (_, title), run in runs.items():
        method, _, threshold = title.rpartition(" at ")
        if run:
            curves.setdefault(method, {})[threshold] = point_estimates(run.scores)
    if not curves:
        return None, ""
    thresholds = sorted({threshold for curve in curves.values() for threshold in curve}, key=float)
    shapes = dict(zip(thresholds, cycle("os^DXvP*")))

    figure, [panels] = _grid(1, 2, (9, 4.2), sharey="all")
    for axes, metric in zip(panels, ["Sim", "PPL"], strict=True):
        for method, curve in curves.items():
            points = pd.DataFrame(curve).T
            axes.plot(points[metric], points["A-rate"], color=COLOURS[method])
            for threshold, means in curve.items():
                style = {"marker": shapes[threshold], "color": COLOURS[method]}
                axes.plot(means[metric], means["A-rate"], **style)
        axes.set(xlabel=metric, ylim=(-3, 103))
    panels[0].set_ylabel("A-rate (%)")
    keys = [
        Line2D([], [], color="grey", linestyle="", marker=shape, label=threshold)
        for threshold, shape in shapes.items()
    ]
    panels[0].legend(handles=keys, title="threshold")
    return _finish(figure, [method for method in methods if method in curves], runs)


def query_budget(runs: Runs) -> Drawn:
    """The share of rows broken within each number of queries, for the runs that had no drafts."""
    counted = {
        (name, title.removesuffix(EXACT)): run
        for (name, title), run in runs.items()
        if run and not run.drafted
    }
    names = _datasets_with(dict(counted), ["clare", "clare-frugal"])
    if not names:
        return None, ""
    figure, [panels] = _grid(1, len(names), (5 + 2 * len(names), 3.8))
    drawn: Runs = {}
    for axes, name in zip(panels, names, strict=True):
        clare = counted[name, "clare"]
        budgets = np.geomspace(3, 1.3 * np.nanmax([10, clare.scores.Queries.max()]), 200)
        for method in METHODS:
            if (name, method) not in counted:
                continue
            run = counted[name, method].head(len(clare.rows))
            drawn[name, method] = run
            rates = [
                (run.scores["A-rate"] * (run.scores.Queries <= most)).mean() for most in budgets
            ]
            axes.plot(budgets, rates, color=COLOURS[method])
        axes.set(title=datasets.title(name), xscale="log", xlabel="query budget")
        axes.set(ylabel="A-rate (%)", ylim=(-3, 103))
    shown = {method for _, method in drawn}
    return _finish(figure, [method for method in METHODS if method in shown], drawn)


def claims(verdicts: pd.DataFrame, parts: pd.DataFrame) -> Figure:
    """A bar for each claim, divided by how its parts came out."""
    counts = pd.crosstab(parts.Claim, parts.Verdict)
    counts = counts.reindex(columns=list(PART_COLOURS), fill_value=0)
    shares = 100 * counts.div(counts.sum(axis=1), axis=0)
    figure, [[axes]] = _grid(1, 1, (11, 1.2 + 0.36 * len(verdicts)))
    shares.plot.barh(stacked=True, color=[*PART_COLOURS.values()], width=0.7, legend=False, ax=axes)
    sentences = verdicts.Claim.astype(str) + ". " + verdicts["The paper says"]
    axes.set_yticks(range(len(verdicts)), sentences)
    axes.secondary_yaxis("right").set_yticks(range(len(verdicts)), verdicts.Verdict)
    axes.set(xlabel="the claim's parts (%)", ylabel=None, xlim=(0, 100))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(PART_COLOURS), frameon=False)
    return figure
