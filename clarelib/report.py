"""A run as one self-contained HTML page."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import jinja2
from scipy.stats import binomtest

from clarelib.export import judge_successes
from clarelib.models import SCORING_JUDGE
from clarelib.records import check_not_a_run, read_manifest, read_results, write_whole
from clarelib.results import Result

TOP_WORDS = 10


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("clarelib", "resources")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    # A refused row may hold half of a surrogate pair, which UTF-8 cannot store.
    return environment.get_template(template).render(values).encode(errors="replace").decode()


def _tile(name: str, hits: int, total: int, if_none: str) -> tuple[str, str, str]:
    if not total:
        return name, "none", if_none
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return name, f"{hits / total:.1%}", f"{low:.0%} to {high:.0%}; {hits:,} of {total:,}"


def _curves(successes: Sequence[Result], attacked: int) -> str:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 3), layout="constrained")
    costs = {"queries": [result.queries for result in successes], "edits": [len(result.edits) for result in successes]}
    for axes, (name, values) in zip(figure.subplots(1, 2), costs.items(), strict=True):
        rates = [100 * count / attacked for count in range(len(values) + 1)]
        axes.step([0, *sorted(values), 1.08 * max(values)], [*rates, rates[-1]], where="post", color="#0173b2")
        axes.set(xlabel=f"rows broken within this many {name}", ylabel="A-rate (%)", ylim=(0, 102), xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return base64.b64encode(picture.getvalue()).decode()


def _damaging_words(successes: Sequence[Result]) -> list[tuple[tuple[str, str], ...]]:
    written, removed = defaultdict[str, float](float), defaultdict[str, float](float)
    for result in successes:
        for edit in result.edits:
            written[edit.new.strip().lower()] += 1 / len(result.edits)
            if edit.kind != "insert":
                removed[result.original[edit.start : edit.end].lower()] += 1 / len(result.edits)
    ranked = (sorted(words.items(), key=lambda item: (-item[1], item[0]))[:TOP_WORDS] for words in (written, removed))
    return list(zip_longest(*([(word, f"{damage:.1f}") for word, damage in top] for top in ranked), fillvalue=("", "")))


def write_report(records: Path, out: Path, judged: bool = True) -> None:
    check_not_a_run(out)
    results = read_results(records)
    attacked = [result for result in results if result.status in ("success", "failed")]
    successes = [result for result in attacked if result.status == "success"]
    labelled = Counter(result.status for result in results if result.labelled and result.predicted is not None)
    valid, judge = judge_successes(records) if judged else ({}, SCORING_JUDGE)
    by_label = Counter(result.label for result in attacked)
    flips = Counter((result.label, result.predicted) for result in successes).most_common()
    page = render(
        "report.html",
        identity=read_manifest(records)["identity"],
        summary=results.summary(),
        judge=judge,
        tiles=[
            _tile("Clean accuracy", labelled.total() - labelled["skipped"], labelled.total(), "no labels"),
            _tile("Accuracy under attack", labelled["failed"], labelled.total(), "no labels"),
            _tile("A-rate", len(successes), len(attacked), "no row was attacked"),
            _tile("Valid A-rate, model-judged", sum(valid.values()), len(attacked) * judged, "not judged"),
        ],
        curves=_curves(successes, len(attacked)) if successes else "",
        flips=[(label, predicted, n, f"{n / by_label[label]:.0%}") for (label, predicted), n in flips],
        words=_damaging_words(successes),
        statuses=sorted({result.status for result in results}),
        labels=sorted({str(result.label) for result in results if result.label is not None}),
        results=results,
        valid=valid,
    )
    write_whole(out, page)
