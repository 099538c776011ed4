"""A run's successes as extra training rows. A row that may have the wrong label is left out."""

from pathlib import Path
from typing import NamedTuple

from clarelib.audit import doubts
from clarelib.audit.report.marks import accepted_successes, read_marks
from clarelib.audit.report.outputs import write_output
from clarelib.errors import ClareError
from clarelib.files.manifests import manifest_path
from clarelib.files.outputs import check_output, spreadsheet_csv
from clarelib.files.records import read_run
from clarelib.results import Results


class Exported(NamedTuple):
    written: int
    doubted: int  # left out by the judge
    turned_down: int  # left out by a person's marks
    has_labels: bool


def write_training_rows(
    records: Path,
    out: Path,
    valid_only: bool = True,
    marks: Path | None = None,
    accepted: Path | None = None,
) -> Exported:
    """A person's `marks` overrule the judge. With `accepted`, no unmarked row is written."""
    inputs = [records, manifest_path(records), *filter(None, [marks, accepted])]
    check_output(out, inputs)
    if out.suffix not in (".jsonl", ".parquet", ".csv"):
        raise ClareError(f"{out} must end in .jsonl, .parquet or .csv")
    _, run = read_run(records)

    mark_of = read_marks(marks, run.successes) if marks else {}
    wanted = [
        one for one in accepted_successes(run, accepted) if mark_of.get(one.index) != "rejected"
    ]
    unmarked = [] if accepted else [one for one in wanted if one.index not in mark_of]
    doubted = doubts.doubted(unmarked) if valid_only else set()

    # The other rows stay in, without their edits, so that the columns are those of the whole run.
    kept = {one.index for one in wanted} - doubted
    chosen = Results(one for one in run if one.index in kept or not one.edits)
    rows = doubts.training_rows(chosen, valid_only=False)
    rows["source_row"] = [one.source for one in chosen.successes]
    if not any(result.text_pair for result in run):
        rows = rows.drop(columns="text_pair")
    if out.suffix == ".parquet":
        content = rows.to_parquet(index=False)
    elif out.suffix == ".csv":
        content = spreadsheet_csv(rows).encode()
    else:
        content = rows.to_json(orient="records", lines=True).lstrip().encode()
    write_output(out, content, inputs)
    return Exported(len(rows), len(doubted), len(run.successes) - len(wanted), "label" in rows)
