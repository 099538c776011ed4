"""Exported runs: hashes, edits, tags, counts and metrics, with none of the data's text. Tables come from these."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from clarelib.errors import ClareError, one_line
from clarelib.files.outputs import write_whole
from clarelib.files.records import FORMAT, manifest_path, read_manifest
from clarelib.quality.scores import KEPT_FIELDS, row_hash, scores
from clarelib.results import Json, Result, Results
from clarelib.study import datasets
from clarelib.text import Edit, apply


def _by_hash(data: pd.DataFrame) -> dict[str, tuple[str, str | None]]:
    return {row_hash(text, pair): (text, pair or None) for text, pair in zip(data.text, data.text_pair, strict=True)}


@dataclass(frozen=True)
class Run:
    manifest: Json
    rows: list[Json]

    @classmethod
    def read(cls, path: Path) -> "Run | None":
        if not path.is_file():
            return None
        manifest, advice = read_manifest(path), "restore it, or run its notebook again"
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()]
            numbers = [row["index"] for row in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise ClareError(f"{path} is damaged ({one_line(error)}); {advice}") from error
        # Format 1 did not count its rows.
        if numbers != list(range(count := manifest.get("rows", max(1, len(rows))))):
            raise ClareError(f"{path} has {len(rows):,} lines, not the rows 0 to {count - 1:,} in order; {advice}")
        return cls(manifest, rows)

    def write(self, path: Path) -> None:
        manifest = self.manifest | {"format": FORMAT, "rows": len(self.rows)}
        write_whole(manifest_path(path), json.dumps(manifest, indent=1) + "\n")
        write_whole(path, "".join(json.dumps(row) + "\n" for row in self.rows))

    @property
    def drafted(self) -> bool:
        return bool(self.manifest.get("identity", {}).get("draft"))

    @cached_property
    def scores(self) -> pd.DataFrame:
        # A drafted run reads the victim's weights, so its queries must never stand beside a black box's.
        return scores(self.rows).assign(Queries=float("nan")) if self.drafted else scores(self.rows)

    def head(self, size: int) -> "Run":
        return self if size >= len(self.rows) else Run(self.manifest, self.rows[:size])

    def capped(self, max_edits: int) -> pd.DataFrame:
        """The scores if a success of more edits had failed. A search that only adds edits would score just so."""
        within = self.scores.Edits <= max_edits
        rates = {name: self.scores[name].where(within, 0.0) for name in ("A-rate", "Valid A-rate")}
        return self.scores.drop(columns="Queries").where(within, axis=0).assign(**rates)

    @property
    def edits(self) -> pd.DataFrame:
        edits = [{"index": row["index"], **edit} for row in self.rows for edit in row["edits"]]
        return pd.DataFrame(edits, columns=["index", "kind", "start", "end", "new", "tags", "in_noun_phrase"])

    def with_text(self, data: pd.DataFrame) -> Results:
        """The full results, their text found again by hash."""
        texts = _by_hash(data)
        if any(row["hash"] not in texts for row in self.rows):
            texts |= _by_hash(datasets.as_first_released(data))
        results = Results()
        for row in self.rows:
            if row["hash"] not in texts:
                raise ClareError(f"row {row['index']} of the run is not in this data: it was made from another copy")
            text, pair = texts[row["hash"]]
            edits = [Edit(*(edit[name] for name in Edit._fields)) for edit in row["edits"]]
            adversarial = apply(text if row["attacked"] == "text" else pair or "", edits) if edits else None
            kept = {key: row[key] for key in KEPT_FIELDS if key in row}
            results.append(Result(text=text, text_pair=pair, adversarial=adversarial, edits=edits, **kept))
        return results


Runs = dict[tuple[str, str], Run | None]  # by data set and title


def on_same_rows(runs: Runs) -> Runs:
    """Each data set's runs, cut to the rows that all of them have."""
    sizes = {
        name: min((len(run.rows) for (own, _), run in runs.items() if run and own == name), default=0)
        for name, _ in runs
    }
    return {key: run and run.head(sizes[key[0]]) for key, run in runs.items()}


def broken_by_all(runs: Iterable[Run]) -> list[int]:
    broken = [{row["index"] for row in run.rows if row["status"] == "success"} for run in runs]
    return sorted(set.intersection(*broken)) if broken else []
