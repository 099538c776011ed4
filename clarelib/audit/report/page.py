"""A run as one self-contained HTML page, in which its owner reads and marks the successes."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from clarelib.audit import doubts
from clarelib.audit.report.findings import read_findings
from clarelib.audit.report.marks import mark_key
from clarelib.audit.report.outputs import write_output
from clarelib.files.manifests import manifest_path
from clarelib.files.outputs import check_output
from clarelib.files.pages import render
from clarelib.files.records import read_run
from clarelib.quality.intervals import wilson
from clarelib.results import NEAR_TIE, Json, Result, Results, counted

RESOURCES = Path(__file__).parent
TOP_WORDS = 10
EDIT_STEPS = (1, 2, 3, 5, 10, 20)
QUERY_STEPS = (10, 30, 100, 300, 1000, 3000, 10_000)
# The page lists no more than this, so that a browser can open it. Its figures count every row.
MAX_ROWS = 20_000
MAX_CHARACTERS = 10_000

Doubted = set[int] | None  # the rows whose label a judge doubts, or None if no judge was asked
Tile = tuple[str, str]  # a figure, and a remark under it


def write_report(records: Path, out: Path, judged: bool = True) -> None:
    inputs = [records, manifest_path(records)]
    check_output(out, inputs)
    manifest, results = read_run(records)
    identity = manifest["identity"]
    is_natural = doubts.was_judged(identity)
    doubted = None
    if judged and results.successes and not is_natural:
        doubted = doubts.doubted(results.successes)
    findings = read_findings(records, results)
    attacked = [result for result in results if result.status in ("success", "failed")]
    successes = results.successes
    summary = results.summary()
    listed = sorted(results, key=partial(_listing_order, doubted))[:MAX_ROWS]
    page = render(
        RESOURCES,
        "report.html",
        counted=counted,
        identity=identity,
        name=records.stem,
        planned=manifest["rows"],
        counts=Counter(result.outcome for result in results),
        attacked=len(attacked),
        has_labels=all(result.labelled for result in results),
        is_natural=is_natural,
        is_judged=is_natural or doubted is not None,
        doubted=len(doubted or ()),
        findings=findings,
        slips=summary["slips"],
        near_ties=summary["near_ties"],
        near_tie=f"{NEAR_TIE:.0%}",
        has_confidence=any(result.confidence_before for result in successes),
        tiles=_tiles(identity, results, len(attacked), doubted),
        costs=_costs(successes, len(attacked)),
        flips=_flips(successes, attacked),
        words=_damaging_words(successes),
        rows=[_row(result, doubted) for result in listed],
    )
    write_output(out, page.encode(), inputs)


def _listing_order(doubted: Doubted, result: Result) -> tuple[bool, bool, float, int]:
    """Successes come first: those that the judge passed, and of those the victim's surest."""
    is_doubted = result.index in (doubted or ())
    sureness = (result.confidence_before or 0) if result.edits else 0
    return not result.edits, is_doubted, -sureness, len(result.edits)


def _share(hits: int, total: int) -> Tile:
    rate = wilson(hits, total)
    return (
        f"{rate.value:.1f}%",
        f"{hits:,} of {total:,}; likely {rate.low:.0f}% to {rate.high:.0f}%",
    )


def _tiles(identity: Json, results: Results, attacked: int, doubted: Doubted) -> dict[str, Tile]:
    if identity["method"] == "retest" and results:
        return {"Not mended": _share(sum(one.outcome != "held" for one in results), len(results))}
    tiles = {}
    asked = [result for result in results if result.labelled and result.predicted is not None]
    if asked:
        counts = Counter(result.outcome for result in asked)
        tiles["Clean accuracy"] = _share(len(asked) - counts["already wrong"], len(asked))
        tiles["Accuracy under attack"] = _share(counts["held"], len(asked))
        if counts["inconclusive"]:
            least = 100 * counts["held"] / len(asked)
            most = 100 * (counts["held"] + counts["inconclusive"]) / len(asked)
            remark = f"inconclusive: {counts['inconclusive']:,} of {len(asked):,}"
            tiles["Accuracy under attack"] = f"{least:.1f}–{most:.1f}%", remark
    if identity.get("target_label"):  # a row that held may still fall to another class
        tiles.pop("Accuracy under attack", None)
    if attacked:
        tiles["A-rate"] = _share(len(results.successes), attacked)
    if doubted is not None:
        tiles["Valid A-rate"] = _share(len(results.successes) - len(doubted), attacked)
    return tiles


def _costs(successes: Results, attacked: int) -> dict[str, list[tuple[int, float]]]:
    if not successes:
        return {}
    return {
        "edits": _broken_within([len(one.edits) for one in successes], EDIT_STEPS, attacked),
        "queries": _broken_within([one.queries for one in successes], QUERY_STEPS, attacked),
    }


def _broken_within(
    costs: list[int], steps: Sequence[int], attacked: int
) -> list[tuple[int, float]]:
    """The percentage of the attacked rows that were broken at each cost or less."""
    costs = sorted(costs)
    shown = [step for step in steps if costs[0] <= step < costs[-1]] + [costs[-1]]
    return [(step, 100 * bisect_right(costs, step) / attacked) for step in shown]


def _flips(successes: Results, attacked: Sequence[Result]) -> list[tuple[object, object, int, str]]:
    with_label = Counter(result.label for result in attacked)
    flips = Counter((result.label, result.predicted) for result in successes)
    return [
        (label, predicted, count, f"{count / with_label[label]:.0%}")
        for (label, predicted), count in flips.most_common()
    ]


def _damaging_words(successes: Results) -> list[tuple[tuple[str, str], ...]]:
    """The words written and those removed, side by side. A row counts 1, shared among its edits."""
    written: dict[str, float] = defaultdict(float)
    removed: dict[str, float] = defaultdict(float)
    for result in successes:
        for edit in result.edits:
            written[edit.word] += 1 / len(result.edits)
            if edit.kind != "insert":
                removed[result.original[edit.start : edit.end].lower()] += 1 / len(result.edits)
    return list(zip_longest(_top(written), _top(removed), fillvalue=("", "")))


def _top(damage: dict[str, float]) -> list[tuple[str, str]]:
    ranked = sorted(damage, key=lambda word: (-damage[word], word))
    return [(word, f"{damage[word]:.1f}") for word in ranked[:TOP_WORDS]]


def _row(result: Result, doubted: Doubted) -> Json:
    """What the page's script knows of a row."""
    names = ["index", "outcome", "reason", "label", "predicted", "queries", "attacked"]
    names += ["confidence_before", "confidence_after"]
    row = {name: getattr(result, name) for name in names}
    row["pieces"] = [(style, piece[:MAX_CHARACTERS]) for style, piece in result.pieces()]
    row["other"] = result.other and result.other[:MAX_CHARACTERS]
    if result.edits:
        row["key"] = mark_key(result)
        row["edits"] = len(result.edits)
        row["is_slip"] = result.is_slip
        row["final"] = result.final
        row["training_label"] = result.training_label
        row["source"] = result.source
        if doubted is not None:
            row["judge"] = "doubted" if result.index in doubted else "passed"
    return row
