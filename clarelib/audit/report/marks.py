"""A person's marks on a run's successes, as the report saves them."""

import json
from pathlib import Path

from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import digest
from clarelib.results import Result, Results


def mark_key(result: Result) -> str:
    """A mark is on these very texts, so it holds in any run that finds them again."""
    return digest([result.original, result.final])


def read_marks(path: Path, successes: Results) -> dict[int, str]:
    """Each marked success's mark, "accepted" or "rejected", by its row's number."""
    try:
        marks = dict(json.loads(path.read_bytes())["marks"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ClareError(
            f"{path} is not a file of marks saved from a report ({one_line(error)})"
        ) from error
    found = {one.index: marks[mark_key(one)] for one in successes if mark_key(one) in marks}
    if not found:
        raise ClareError(f"{path} marks none of this run's successes")
    return found


def accepted_successes(results: Results, marks_path: Path | None) -> Results:
    """A run's successes. With a file of marks, only those that were accepted."""
    successes = results.successes
    if marks_path is None:
        return successes
    marks = read_marks(marks_path, successes)
    return Results(result for result in successes if marks.get(result.index) == "accepted")
