"""A run's weaknesses, in words. They are kept beside its records, where the report finds them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from clarelib.files.digest import digest
from clarelib.files.outputs import write_output
from clarelib.results import Json, Results

if TYPE_CHECKING:
    import pandas as pd


def findings_path(records: Path) -> Path:
    return records.with_name(f"{records.name.removesuffix('.jsonl')}.weaknesses.json")


def _key(results: Results) -> str:
    return digest([result.final for result in results.successes])


def save_findings(records: Path, results: Results, table: "pd.DataFrame") -> None:
    stored = {"successes": _key(results), "edits": table.to_dict("records")}
    write_output(findings_path(records), json.dumps(stored, indent=1).encode(), [records])


def read_findings(records: Path, results: Results) -> list[Json] | None:
    """None if they have not been looked for since the run last changed."""
    path = findings_path(records)
    stored = json.loads(path.read_bytes()) if path.is_file() else {}
    return list(stored["edits"]) if stored.get("successes") == _key(results) else None


def sentence(line: Json) -> str:
    return (
        f"{line['edit'].capitalize()} turns {line['share']:.0f}% of the {line['label']} rows where "
        f"it fits ({line['broken']} of {line['rows']}; likely {line['low']:.0f}% to "
        f"{line['high']:.0f}%). A harmless word turns {line['control']:.0f}%."
    )


def conclusion(lines: list[Json]) -> list[str]:
    """A sentence for each weakness, or one that says that there is none."""
    if not lines:
        return ["No edit of this run fits enough of the held-out rows to be tried on them."]
    found = [sentence(line) for line in lines if line["is_weakness"]]
    return found or [
        "No edit breaks clearly more of the held-out rows than a harmless word does. Edits that "
        f"fit enough of them to be tried: {len(lines)}."
    ]
