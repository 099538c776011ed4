"""A run's successes as extra training rows: all, or those that a judge or a person accepts."""

from pathlib import Path

from clarelib.errors import ClareError
from clarelib.files.manifests import manifest_path
from clarelib.files.outputs import check_output, spreadsheet_csv, write_output
from clarelib.files.records import read_run
from clarelib.models import INVALID_FROM
from clarelib.report.marks import accepted_successes
from clarelib.results import Json, Results


def judge_successes(manifest: Json, results: Results) -> tuple[dict[int, float], str]:
    """The scoring judge's doubt of each success, by the row's number, and that judge's name."""
    successes = results.successes
    if not successes:
        return {}, ""
    from clarelib.models.helpers import JUDGE, SCORING_JUDGE, Helpers, shared_runner

    victim = manifest["identity"].get("victim_fingerprint", "")
    judge = Helpers(shared_runner("auto", "fp32"), barred_judge=victim, judge=SCORING_JUDGE)[JUDGE]
    doubts = zip(successes, judge.doubts(successes), strict=True)
    return {result.index: doubt for result, doubt in doubts}, judge.name


def write_training_rows(
    records: Path, out: Path, valid_only: bool, accepted: Path | None = None
) -> int:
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
    elif out.suffix == ".csv":
        content = spreadsheet_csv(rows).encode()
    else:
        content = rows.to_json(orient="records", lines=True).encode()
    write_output(out, content, inputs)
    return len(rows)
