"""A run's weaknesses, in words. They are kept beside its records, where the report finds them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from clarelib.errors import ClareError, one_line
from clarelib.files.hashes import digest
from clarelib.files.outputs import write_output
from clarelib.results import Json, Results, counted

if TYPE_CHECKING:
    import pandas as pd

DOUBTED_SHOWN = 5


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
    return (
        f"{line['edit'].capitalize()} turns {line['share']:.0f}% of the {line['label']} rows where "
        f"it fits ({line['broken']} of {line['rows']}; likely {line['low']:.0f}% to "
        f"{line['high']:.0f}%). A harmless word turns {line['control']:.0f}%."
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
    for line in sorted(doubted, key=lambda line: -line["flipped"])[:DOUBTED_SHOWN]:
        found.append(
            f"{line['edit'].capitalize()} turns {line['flipped']} of {line['rows']} "
            f"{line['label']} rows, but in {line['flipped'] - line['broken']} of them a judge "
            "finds that it changes what the row says. If you disagree, it is a weakness."
        )
    if found:
        return found

    nearest = max(lines, key=lambda line: line["share"] - line["control"])
    advice = "Attacking more rows would bring other words to light."
    if nearest["share"] > nearest["control"]:
        advice = f"More held-out rows would settle the nearest case. {sentence(nearest)}"
    return [
        f"Of {counted(len(lines), 'edit')} tried, none breaks clearly more of the held-out rows "
        "than a harmless word does.",
        advice,
    ]
