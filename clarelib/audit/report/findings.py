"""A run's weaknesses, in words. They are kept beside its records, where the report finds them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from clarelib.audit.report.outputs import write_output
from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import digest
from clarelib.results import Json, Results, counted

if TYPE_CHECKING:
    import pandas as pd

DOUBTED_SHOWN = 3


def findings_path(records: Path) -> Path:
    return records.with_name(f"{records.name.removesuffix('.jsonl')}.weaknesses.json")


def _key(results: Results) -> str:
    return digest([result.final for result in results.successes])


def save_findings(records: Path, results: Results, table: "pd.DataFrame") -> None:
    stored = {"successes": _key(results), "edits": table.to_dict("records")}
    write_output(findings_path(records), json.dumps(stored, indent=1).encode(), [records])


def read_findings(records: Path, results: Results) -> list[str] | None:
    """Their conclusion, or None if they have not been looked for since the run last changed."""
    path = findings_path(records)
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        return conclusion(stored["edits"]) if stored["successes"] == _key(results) else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ClareError(
            f"{path} is damaged ({one_line(error)}); delete it, and run `clare weaknesses` again"
        ) from error


def sentence(line: Json) -> str:
    flipped = line.get("flipped", line["broken"])
    return (
        f"{line['edit'].capitalize()} turns {flipped} of the {line['rows']} {line['label']} rows "
        f"where it fits, and a harmless word {line['control']:.0f}% of them. In {line['broken']}, "
        "a judge finds that the row still says the same."
    )


def conclusion(lines: list[Json]) -> list[str]:
    """A sentence for each weakness, or one that says that there is none."""
    if not lines:
        return [
            "No edit fits enough of the held-out rows to be tried on them. Give more of those: "
            "25 or more of each class, which the model gets right and was not attacked on."
        ]
    found = [sentence(line) for line in lines if line["is_weakness"]]
    doubted = [line for line in lines if line.get("flips_many") and not line["is_weakness"]]
    doubted.sort(key=lambda line: -line["flipped"] / line["rows"])
    apart = [
        f"{sentence(line)} So it may rightly change the label. If it does not, it is a weakness."
        for line in doubted[:DOUBTED_SHOWN]
    ]
    if found:
        return found + apart

    advice = "Attacking more rows would bring other words to light."
    undecided = [line for line in lines if line not in doubted and line["share"] > line["control"]]
    if undecided:
        nearest = max(undecided, key=lambda line: line["share"] - line["control"])
        advice = f"More held-out rows would settle the nearest case. {sentence(nearest)}"
    return [*apart, f"None of {counted(len(lines), 'edit')} is a clear weakness. {advice}"]
