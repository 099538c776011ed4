"""A run's successes as extra training rows: all of them, or those that a judge or the owner accepts."""

import json
from pathlib import Path

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest
from clarelib.files.outputs import check_output, spreadsheet_csv, write_output
from clarelib.files.records import manifest_path, read_run
from clarelib.models import INVALID_FROM
from clarelib.results import Json, Result, Results


def judge_successes(manifest: Json, results: Results) -> tuple[dict[int, float], str]:
    """The scoring judge's doubt of each success, by the row's index, and that judge's name."""
    if not (successes := [result for result in results if result.status == "success"]):
        return {}, ""
    from clarelib.models.helpers import JUDGE, SCORING_JUDGE, Helpers, shared_runner

    victim = manifest["identity"].get("victim_fingerprint", "")
    judge = Helpers(shared_runner("auto", "fp32"), victim, judge=SCORING_JUDGE)[JUDGE]
    return dict(zip((result.index for result in successes), judge.doubts(successes), strict=True)), judge.name


def mark_key(result: Result) -> str:
    """An owner's mark is on these very texts, so it holds in any run that finds them again."""
    return digest([result.original, result.final])


def accepted_successes(results: Results, accepted: Path | None) -> Results:
    """A run's successes. With a file of marks saved from its report, only the accepted ones."""
    successes = Results(result for result in results if result.status == "success")
    if accepted is None:
        return successes
    try:
        marks = dict(json.loads(accepted.read_bytes())["marks"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ClareError(f"{accepted} is not a file of marks saved from a report ({one_line(error)})") from error
    if not marks.keys() & set(map(mark_key, successes)):
        raise ClareError(f"{accepted} marks none of this run's successes")
    return Results(result for result in successes if marks.get(mark_key(result)) == "accepted")


def write_training_rows(records: Path, out: Path, valid_only: bool, accepted: Path | None = None) -> int:
    inputs = [records, manifest_path(records), *filter(None, [accepted])]
    check_output(out, inputs)
    if out.suffix not in (".jsonl", ".parquet", ".csv"):
        raise ClareError(f"{out} must end in .jsonl, .parquet or .csv")
    manifest, run = read_run(records)
    results = accepted_successes(run, accepted)
    if valid_only:
        doubts, _ = judge_successes(manifest, results)
        results = Results(result for result in results if doubts[result.index] < INVALID_FROM)
    rows = results.training_rows()
    if not any(result.text_pair for result in run):
        rows = rows.drop(columns="text_pair")
    if out.suffix == ".parquet":
        content = rows.to_parquet(index=False)
    else:
        content = (
            spreadsheet_csv(rows) if out.suffix == ".csv" else rows.to_json(orient="records", lines=True)
        ).encode()
    write_output(out, content, inputs)
    return len(rows)
