"""A run's successes as extra training rows."""

import re
from pathlib import Path
from typing import Any

from clarelib.errors import ClareError
from clarelib.models import SCORING_JUDGE
from clarelib.records import check_not_a_run, read_manifest, read_results, write_whole
from clarelib.results import Results

_FORMULA = re.compile(r"\s*[=+@]|\s*-(?![\d.,]+( \[[-\d., ]+\])?$)|[\t\r]")


def spreadsheet_csv(frame: Any) -> str:
    """CSV in which a text that a spreadsheet would run as a formula has an apostrophe put before it."""
    guarded = frame.map(lambda cell: "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell)
    return str(guarded.to_csv(index=False, lineterminator="\n"))


def judge_successes(records: Path) -> tuple[dict[int, bool], str]:
    """Whether the scoring judge accepts each success, by the row's index, and that judge's name."""
    successes = [result for result in read_results(records) if result.status == "success"]
    if not successes:
        return {}, SCORING_JUDGE
    from clarelib import engine

    victim = read_manifest(records)["identity"]["victim_fingerprint"]
    judge = engine.load_judge(SCORING_JUDGE, victim, engine.shared_runner("auto", "fp32"))
    return {result.index: valid for result, valid in zip(successes, judge.valid(successes), strict=True)}, judge.name


def write_training_rows(records: Path, out: Path, valid_only: bool) -> int:
    if out.suffix not in (".jsonl", ".parquet", ".csv"):
        raise ClareError(f"{out} must end in .jsonl, .parquet or .csv")
    check_not_a_run(out)
    results = read_results(records)
    if valid_only:
        valid, _ = judge_successes(records)
        results = Results(result for result in results if valid.get(result.index))
    rows = results.training_rows()
    if not any(result.text_pair for result in results):
        rows = rows.drop(columns="text_pair")
    if out.suffix == ".parquet":
        out.parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(out, index=False)
    else:
        write_whole(out, spreadsheet_csv(rows) if out.suffix == ".csv" else rows.to_json(orient="records", lines=True))
    return len(rows)
