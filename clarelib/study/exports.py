"""Exported runs: hashes, edits, tags, counts and metrics, with none of the data's text. Tables come from these."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clarelib.digest import digest
from clarelib.errors import ClareError
from clarelib.records import FORMAT, manifest_path, read_manifest, write_whole
from clarelib.results import Result, Results
from clarelib.study import datasets
from clarelib.text import Edit, apply

# The fields of a result that an export holds unchanged.
KEPT_FIELDS = ("index", "status", "reason", "attacked", "label", "predicted", "queries")


def row_hash(text: str, text_pair: str | None) -> str:
    return digest([text, text_pair or None])


def _by_hash(data: pd.DataFrame) -> dict[str, tuple[str, str | None]]:
    return {row_hash(text, pair): (text, pair or None) for text, pair in zip(data.text, data.text_pair, strict=True)}


@dataclass(frozen=True)
class Run:
    manifest: dict[str, Any]
    rows: list[dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "Run | None":
        if not path.is_file():
            return None
        return cls(read_manifest(path), [json.loads(line) for line in path.read_bytes().splitlines()])

    def write(self, path: Path) -> None:
        write_whole(manifest_path(path), json.dumps({"format": FORMAT, **self.manifest}, indent=1) + "\n")
        write_whole(path, "".join(json.dumps(row) + "\n" for row in self.rows))

    @property
    def drafted(self) -> bool:
        return bool(self.manifest.get("identity", {}).get("draft"))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One line for each attacked row. A metric is its column's mean; those of quality are blank for a failure."""
        attacked = [row for row in self.rows if row["status"] in ("success", "failed")]
        rows = pd.DataFrame(attacked, columns=list(self.rows[0])).set_index("index")
        broken, cosine = rows.status == "success", rows.cosine.astype(float)
        return pd.DataFrame(
            {
                "A-rate": 100.0 * broken,
                "Mod": (100 * rows.modified / rows.words).where(broken),
                "PPL": rows.loss,
                "GErr": rows.gerr,
                "Sim": 1 - np.arccos(cosine.clip(-1, 1)),
                "Cosine": cosine,
                # A drafted run reads the victim's weights, so its queries must never stand beside a black box's.
                "Queries": np.nan if self.drafted else rows.queries,
                "Edits": rows.edits.map(len).where(broken),
                "Valid A-rate": 100.0 * rows.valid.eq(True),
                "Accepted": (100.0 * rows.valid.eq(True)).where(broken),
            }
        ).astype(float)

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
            kept = {key: row[key] for key in KEPT_FIELDS}
            results.append(Result(text=text, text_pair=pair, adversarial=adversarial, edits=edits, **kept))
        return results
