"""A run as one self-contained HTML page, in which its owner reads and marks the successes."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import jinja2

from clarelib.files.outputs import check_output, write_output
from clarelib.files.records import manifest_path, read_run
from clarelib.models import INVALID_FROM
from clarelib.quality.intervals import wilson
from clarelib.report.export import judge_successes, mark_key
from clarelib.results import Json, Result

TOP_WORDS = 10
MAX_ROWS, MAX_CHARACTERS = 20_000, 10_000  # in the page, so that a browser can open it; its figures count every row


def render(folder: Path, template: str, **values: object) -> str:
    loader = jinja2.FileSystemLoader(folder)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    # A refused row may hold half of a surrogate pair, which UTF-8 cannot store.
    return environment.get_template(template).render(values).encode(errors="replace").decode()


def _share(hits: int, total: int) -> tuple[str, str]:
    rate = wilson(hits, total)
    return f"{rate.value:.1f}%", f"{hits:,} of {total:,}; likely {rate.low:.0f}% to {rate.high:.0f}%"


def _within(costs: Sequence[int], steps: Sequence[int], attacked: int) -> list[tuple[int, float]]:
    """The percentage of the attacked rows that were broken at each cost or less."""
    ordered = sorted(costs)
    shown = [step for step in steps if ordered[0] <= step < ordered[-1]] + ordered[-1:]
    return [(step, 100 * bisect_right(ordered, step) / attacked) for step in shown]


def _damaging_words(successes: Sequence[Result]) -> list[tuple[tuple[str, str], ...]]:
    written, removed = defaultdict[str, float](float), defaultdict[str, float](float)
    for result in successes:
        for edit in result.edits:
            written[edit.new.strip().lower()] += 1 / len(result.edits)
            if edit.kind != "insert":
                removed[result.original[edit.start : edit.end].lower()] += 1 / len(result.edits)
    ranked = (sorted(words.items(), key=lambda item: (-item[1], item[0]))[:TOP_WORDS] for words in (written, removed))
    return list(zip_longest(*([(word, f"{damage:.1f}") for word, damage in top] for top in ranked), fillvalue=("", "")))


def _row(result: Result, doubt: float | None) -> Json:
    row = {name: getattr(result, name) for name in ("index", "outcome", "reason", "label", "predicted", "queries")}
    row["pieces"] = [(style, piece[:MAX_CHARACTERS] if not result.edits else piece) for style, piece in result.pieces()]
    if result.edits:
        verdict = "" if doubt is None else "doubted" if doubt >= INVALID_FROM else "passed"
        row |= {"key": mark_key(result), "edits": len(result.edits), "judge": verdict, "final": result.final}
    return row


def write_report(records: Path, out: Path, judged: bool = True) -> None:
    inputs = records, manifest_path(records)
    check_output(out, inputs)
    manifest, results = read_run(records)
    counts = Counter(result.outcome for result in results)
    attacked = [result for result in results if result.status in ("success", "failed")]
    successes = [result for result in attacked if result.edits]
    labelled = Counter(result.outcome for result in results if result.labelled and result.predicted is not None)
    doubts, judge = judge_successes(manifest, results) if judged else ({}, "")
    tiles = {}
    if total := labelled.total():
        tiles["Clean accuracy"] = _share(total - labelled["already wrong"], total)
        tiles["Accuracy under attack"] = _share(labelled["held"], total)
        if unsure := labelled["inconclusive"]:
            least, most = labelled["held"] / total, (labelled["held"] + unsure) / total
            tiles["Accuracy under attack"] = f"{100 * least:.1f}–{most:.1%}", f"inconclusive: {unsure:,} of {total:,}"
    if attacked:
        tiles["A-rate"] = _share(len(successes), len(attacked))
    if doubts:
        tiles["Valid A-rate"] = _share(sum(doubt < INVALID_FROM for doubt in doubts.values()), len(attacked))

    def implausibility(result: Result) -> tuple[bool, bool, int, float]:
        doubt = doubts.get(result.index, 0)
        return not result.edits, doubt >= INVALID_FROM, len(result.edits), doubt or -len(result.original)

    by_label = Counter(result.label for result in attacked)
    flips = Counter((result.label, result.predicted) for result in successes).most_common()
    costs = {
        "edits": ([len(result.edits) for result in successes], (1, 2, 3, 5, 10, 20)),
        "queries": ([result.queries for result in successes], (10, 30, 100, 300, 1000, 3000, 10_000)),
    }
    page = render(
        Path(__file__).parents[1] / "resources",
        "report.html",
        identity=manifest["identity"],
        name=records.stem,
        planned=manifest.get("rows", 1 + max((result.index for result in results), default=-1)),
        counts=counts,
        attacked=len(attacked),
        judge=judge,
        tiles=tiles,
        costs={name: _within(*cost, len(attacked)) for name, cost in costs.items() if successes},
        flips=[(label, predicted, n, f"{n / by_label[label]:.0%}") for (label, predicted), n in flips],
        words=_damaging_words(successes),
        rows=[_row(result, doubts.get(result.index)) for result in sorted(results, key=implausibility)[:MAX_ROWS]],
    )
    write_output(out, page.encode(), inputs)
