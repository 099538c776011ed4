"""What each `clare` command does and prints. A command that is a gate returns whether it failed."""

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import clarelib
from clarelib.errors import ClareError, one_line
from clarelib.results import Json, Result, Results
from clarelib.settings import make_settings


def _victim(name: str, allow_pickle: bool) -> object:
    if not (allow_pickle and Path(name).is_file()):
        return name
    try:
        import joblib

        return joblib.load(name)
    except Exception as error:
        raise ClareError(f"cannot load {name} ({one_line(error)})") from error


def _print_rows(results: Sequence[Result], outcome: str, most: int) -> None:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for result in [result for result in results if result.outcome == outcome][: max(most, 0)]:
        said = f", {result.diff(colour)}\n" if result.edits else f" was {outcome}: {result.reason}"
        print(f"row {result.index}{said}")


def _gate(results: Results, fail_above: float | None) -> bool:
    counts = Counter(result.outcome for result in results)
    outcomes = ("broken", "held", "inconclusive", "already wrong", "refused")
    print(f"{len(results):,} rows: " + ", ".join(f"{counts[name]:,} {name}" for name in outcomes))
    attacked = counts["broken"] + counts["held"] + counts["inconclusive"]
    at_most = 100 * (attacked - counts["held"]) / attacked if attacked else 100
    if counts["inconclusive"]:
        print(f"An inconclusive row ran out of queries or had no candidate; with those, A-rate may be {at_most:.1f}%.")
    if fail_above is None:
        return False
    figure = f"the A-rate is at most {at_most:.1f}%" if attacked else "no row was attacked"
    print(f"{'FAILED' if at_most > fail_above else 'Passed'}: {figure}, and the limit is {fail_above:g}%")
    return at_most > fail_above


def attack(file: Path, victim: str, show: int, allow_pickle: bool, fail_above: float | None, **options: Json) -> bool:
    began, settings = time.perf_counter(), dict(options.pop("set"))
    make_settings(**settings)
    given: Json = settings | {name: value for name, value in options.items() if value is not None}
    results = clarelib.attack(file, _victim(victim, allow_pickle), **given)
    _print_rows(results, "broken", show)
    _print_rows(results, "refused", 5)
    if not results[0].labelled:
        print("There are no labels (see --label-column), so the victim's own predictions were attacked.")
    summary, figures = results.summary(), {"a_rate": "A-rate {:.1f}%", "mod": "Mod {:.1f}%"}
    figures["queries"] = "{:,.0f} queries a row" + " after drafts (not a black-box count)" * bool(given.get("draft"))
    shown = [form.format(summary[name]) for name, form in figures.items() if summary[name] is not None]
    print(", ".join([*shown, f"{time.perf_counter() - began:,.0f} s in all"]) + f"; the records are in {given['out']}")
    return _gate(results, fail_above)


def retest(
    records: Path,
    victim: str,
    out: Path,
    accepted: Path | None,
    show: int,
    allow_pickle: bool,
    fail_above: float | None,
    class_names: list[str] | None,
    on_label: str | None,
) -> bool:
    from clarelib.files.outputs import check_output
    from clarelib.files.records import read_run
    from clarelib.report.export import accepted_successes

    check_output(out, [records])
    manifest, run = read_run(records)
    if not (successes := accepted_successes(run, accepted)):
        raise ClareError(f"{records} has no {'accepted ' * bool(accepted)}successes to try again")
    from clarelib.engine import Engine
    from clarelib.report.retest import retest

    on_label = on_label or manifest["identity"].get("on_label")
    engine = Engine(_victim(victim, allow_pickle), class_names=class_names, on_label=on_label, precision="fp32")
    results = retest(manifest, successes, engine, out)
    _print_rows(results, "broken", show)
    print(f"Only the old edits were tried, and a new search may find others; the records are in {out}")
    return _gate(results, fail_above)


def compare(old: Path, new: Path, show: int, fail_above: float | None) -> bool:
    from clarelib.report.compare import compare

    found = compare(old, new)
    for before, after in sorted(found.changed, key=lambda pair: pair[1].outcome == "held")[: max(show, 0)]:
        text = (after if after.edits else before).diff().partition("\n")[2]
        print(f"row {after.index}, {before.outcome} → {after.outcome}\n{text}\n")
    for change, count in Counter((a.outcome, b.outcome) for a, b in found.changed).most_common():
        print(f"{' → '.join(change)}: {count:,}")
    if found.differences:
        print(f"The runs differ in more than their victims: {'; '.join(found.differences[:4])}")
    print(f"A-rate, new less old, on {found.a_rate_rise.rows:,} rows that both attacked: {found.a_rate_rise.text()}")
    print(
        f"Broken or already wrong: {found.rates[0]:.1f}% → {found.rates[1]:.1f}% of {found.rise.rows:,} rows, a change "
        f"of {found.rise.text()}\nBrackets hold paired 95% intervals. Rows left out, as inconclusive, refused or in "
        f"one run only: {found.left_out:,}"
    )
    if fail_above is not None:
        print(f"{'FAILED' if found.rise.low > fail_above else 'Passed'}: the limit is a sure rise of {fail_above:g}")
    return fail_above is not None and found.rise.low > fail_above


def report(records: Path, out: Path, no_judge: bool) -> None:
    from clarelib.report.page import write_report

    write_report(records, out, judged=not no_judge)
    print(f"The report is in {out}")


def export(records: Path, out: Path, valid_only: bool, accepted: Path | None) -> None:
    from clarelib.report.export import write_training_rows

    print(f"{write_training_rows(records, out, valid_only, accepted):,} training rows are in {out}")


def reproduce(notebooks: list[str], profile: str, replay: bool, **options: Json) -> None:
    from clarelib.study.reproduce import reproduce

    reproduce(notebooks, {"profile": profile, "replay": replay, **dict(options["set"])})


def gather(output_dir: Path) -> None:
    from clarelib.study.sweep import gather

    print(f"{gather(output_dir)}\nThe table and its plot are in {output_dir / 'figures' / 'sweep'}")
