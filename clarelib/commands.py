"""What each `clare` command does and prints. A command that is a gate returns whether it failed."""

import os
import sys
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import clarelib
from clarelib.api import prepare_augmenting, read_rows
from clarelib.audit.doubts import was_judged
from clarelib.audit.reading.hub import HUB, load_from_hub
from clarelib.audit.report import gates
from clarelib.errors import ClareError, check_names, one_line
from clarelib.files.manifests import read_manifest
from clarelib.files.outputs import check_output
from clarelib.files.records import read_run
from clarelib.files.values import is_import_name
from clarelib.results import NEAR_TIE, OUTCOMES, Results, counted
from clarelib.settings import SETTING_NAMES

REFUSALS_SHOWN = 5

Assignments = list[tuple[str, Any]]


def attack(
    file: Path | str,
    victim: str,
    out: Path,
    show: int,
    allow_pickle: bool,
    fail_above: float | None,
    assignments: Assignments,
    **flags: Any,
) -> bool:
    """attack a classifier on the rows of a file"""
    began = time.perf_counter()
    options = _options(assignments, flags)
    if fail_above is not None:
        _check_gate_may_resume(out, victim, allow_pickle)
    rows = _rows(file, options)
    if fail_above is not None:
        gates.check_labelled(read_rows(rows, options).labels is not None)
    results = clarelib.attack(rows, _victim(victim, allow_pickle), out=out, **options)

    _print_rows(results, "broken", show)
    _print_rows(results, "refused", REFUSALS_SHOWN)
    if not results[0].labelled:
        print(
            "There are no labels (see --label-column), so the victim's own answers were attacked."
        )
    figures = _figures(results)
    figures.append(f"{time.perf_counter() - began:,.0f} s in all")
    print(f"{', '.join(figures)}; the records are in {out}")
    _print_counts(results)
    if was_judged(results[0].run):
        print("Only believable failures count. A row has held if none was found.")
    return fail_above is not None and _fails(gates.on_rows(results, fail_above))


def augment(
    file: Path | str, out: Path, per_row: int, assignments: Assignments, **flags: Any
) -> None:
    """write new rows that say what a file's rows say, with no victim"""
    from clarelib.audit.report.variants import write_variants

    if out.suffix != ".jsonl":
        raise ClareError(f"the new rows are JSON Lines, so name the output .jsonl, and not {out}")
    check_output(out, [file] if isinstance(file, Path) else [])
    options = _options(assignments, flags)
    rows = _rows(file, options)
    augmenter, examples = prepare_augmenting(rows, per_row, **options)
    written = write_variants(augmenter, examples, out)
    print(f"{out} has {counted(written.total(), 'variant')} of {counted(len(written), 'row')}")
    if without := len(examples.texts) - len(written):
        print(f"{without:,} rows have none: no word may be touched, or they are long or foreign.")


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
    """try a run's successes on another model, with no search"""
    check_output(out, [records])
    manifest, run = read_run(records)
    if fail_above is not None:
        gates.check_labelled(all(result.labelled for result in run))
        _check_gate_may_resume(out, victim, allow_pickle)
    attacker = clarelib.Attacker(
        _victim(victim, allow_pickle),
        class_names=class_names,
        language=manifest["identity"]["language"],
        on_label=on_label or manifest["identity"]["on_label"],
        precision="fp32",
    )
    results = attacker.retest(records, out, accepted)

    _print_rows(results, "broken", show)
    print(f"Only the old edits were tried; a new search may find others. The records are in {out}")
    _print_counts(results)
    unfinished = manifest["rows"] - len(run)
    return fail_above is not None and _fails(gates.on_rows(results, fail_above, unfinished))


def compare(old: Path, new: Path, show: int, fail_above: float | None) -> bool:
    """compare two runs on the same rows"""
    from clarelib.audit.report.compare import Comparison

    comparison = Comparison.of(old, new)
    changed = comparison.changed()
    for before, after in changed[: max(show, 0)]:
        _, _, edited = (after if after.edits else before).diff().partition("\n")
        print(f"row {after.index}, {before.outcome} → {after.outcome}\n{edited}\n")
    kinds = Counter(f"{before.outcome} → {after.outcome}" for before, after in changed)
    for kind, count in kinds.most_common():
        print(f"{kind}: {count:,}")
    if comparison.differences:
        print(
            f"The runs differ in more than their victims: {'; '.join(comparison.differences[:4])}"
        )

    for title, shift in comparison.shifts().items():
        print(f"{title}: {shift.text()}")
    print("Brackets hold paired 95% intervals.")
    return fail_above is not None and _fails(gates.on_comparison(comparison, fail_above))


def report(records: Path, out: Path, no_judge: bool) -> None:
    """turn a run's records into one HTML page"""
    from clarelib.audit.report.page import write_report

    write_report(records, out, judged=not no_judge)
    print(f"The report is in {out}")


def export(
    records: Path, out: Path, valid_only: bool, marks: Path | None, accepted: Path | None
) -> None:
    """write a run's successes as training rows"""
    from clarelib.audit.report.export import write_training_rows

    exported = write_training_rows(records, out, valid_only, marks, accepted)
    print(f"{out} has {counted(exported.written, 'training row')}")
    if exported.doubted:
        print(
            f"{exported.doubted:,} are left out, since a judge doubts that they keep their label. "
            "Accept them in the report and give --marks, or give --no-valid-only."
        )
    if exported.turned_down:
        print(f"{exported.turned_down:,} are left out by your marks.")
    if not exported.has_labels:
        print("The run had no gold labels, so the column victim_label holds the victim's guesses.")


def weaknesses(
    records: Path, victim: str, rows: Path | str, allow_pickle: bool, **flags: Any
) -> None:
    """find the edits that break many rows, to say why the model fails"""
    from clarelib.audit.report import findings

    results = clarelib.read_results(records)
    of_run = {name: read_manifest(records)["identity"][name] for name in ("on_label", "language")}
    options = _given(of_run) | _given(flags)
    held_out = _rows(rows, options)
    table = results.weaknesses(_victim(victim, allow_pickle), held_out, **options)
    findings.save_findings(records, results, table)
    print(*findings.read_findings(records, results) or [], sep="\n")
    print(f"Every edit is in {findings.findings_path(records)}; `clare report` now shows them.")


def reproduce(notebooks: list[str], profile: str, replay: bool, assignments: Assignments) -> None:
    """run the notebooks through papermill"""
    _check_notebook_packages()
    from clare_study.reproduce import reproduce

    reproduce(notebooks, {"profile": profile, "replay": replay, **dict(assignments)})


def gather(output_dir: Path) -> None:
    """put the jobs of a sweep into one table and one plot"""
    _check_notebook_packages()
    from clare_study.sweep import gather

    print(gather(output_dir))
    print(f"The table and its plot are in {output_dir / 'figures' / 'sweep'}")


def _check_notebook_packages() -> None:
    if not all(map(find_spec, ["papermill", "matplotlib"])):
        raise ClareError("this needs the notebooks' packages: install clarelib's `notebooks` extra")


def _options(assignments: Assignments, flags: dict[str, Any]) -> dict[str, Any]:
    settings = dict(assignments)
    check_names(settings, SETTING_NAMES, "setting")  # and no other option
    return settings | _given(flags)


def _rows(source: Path | str, options: dict[str, Any]) -> Any:
    """A file as it is, or a data set from the hub. It takes the latter's options out."""
    split = options.pop("split", None)
    subset = options.pop("subset", None)
    if isinstance(source, str):
        return load_from_hub(source, split, subset)
    if split or subset:
        raise ClareError(f"--split and --subset are for a data set on the hub, as {HUB}owner/name")
    return source


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _is_pickle(victim: str, allow_pickle: bool) -> bool:
    return allow_pickle and Path(victim).is_file()


def _victim(name: str, allow_pickle: bool) -> object:
    if not _is_pickle(name, allow_pickle):
        return name
    try:
        import joblib

        return joblib.load(name)
    except Exception as error:
        raise ClareError(f"cannot load {name} ({one_line(error)})") from error


def _check_gate_may_resume(out: Path, victim: str, allow_pickle: bool) -> None:
    """A gate rests on what this victim answers. Only its weights can show that old rows are its."""
    is_python_object = is_import_name(victim) or _is_pickle(victim, allow_pickle)
    if is_python_object and out.is_file() and out.stat().st_size:
        read_manifest(out)  # a file that is no run at all is named as that
        raise ClareError(
            f"{out} holds an earlier run, and nothing shows that {victim} has not changed since; "
            "for --fail-above, delete it or choose another output file"
        )


def _print_rows(results: Results, outcome: str, most: int) -> None:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    matching = [result for result in results if result.outcome == outcome]
    for result in matching[: max(most, 0)]:
        if result.edits:
            print(f"row {result.index}, {result.diff(colour)}\n")
        else:
            print(f"row {result.index} was {outcome}: {result.reason}")


def _figures(results: Results) -> list[str]:
    summary = results.summary()
    figures = []
    if summary["a_rate"] is not None:
        figures.append(f"A-rate {summary['a_rate']:.1f}%")
    if summary["mod"] is not None:
        figures.append(f"Mod {summary['mod']:.1f}%")
    if summary["queries"] is not None:
        remark = " after drafts (not a black-box count)" if results[0].run["draft"] else ""
        figures.append(f"{summary['queries']:,.0f} queries a row{remark}")
    return figures


def _print_counts(results: Results) -> None:
    counts = Counter(result.outcome for result in results)
    print(
        f"{counted(len(results), 'row')}: "
        + ", ".join(f"{counts[name]:,} {name}" for name in OUTCOMES)
    )
    summary = results.summary()
    if slips := summary["slips"]:
        print(f"Of those broken, {counts['broken'] - slips:,} are by words and {slips:,} by slips.")

    if ties := summary["near_ties"]:
        print(f"In {ties:,} of those broken, the model was under {NEAR_TIE:.0%} sure at first.")

    reasons = Counter(result.reason for result in results if result.outcome == "inconclusive")
    for reason, count in reasons.most_common():
        print(f"{count:,} inconclusive, which shows nothing either way: {reason}")
    unreadable = sum(result.unreadable for result in results)
    if unreadable:
        print(f"{unreadable:,} of the victim's answers named no class. None counted as a success.")


def _fails(verdict: gates.Verdict) -> bool:
    print(f"{'Passed' if verdict.passed else 'FAILED'}: {verdict.grounds}")
    return not verdict.passed
