"""Exported runs: hashes, edits, tags, counts and metrics, with none of the data's text."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from clarelib import ClareError, Result, Results
from clarelib.errors import one_line
from clarelib.files.manifests import FORMAT, manifest_path, read_manifest
from clarelib.files.outputs import write_whole
from clarelib.files.records import row_digest
from clarelib.quality.scores import scores
from clarelib.results import Json

from . import datasets


def _by_hash(data: pd.DataFrame) -> dict[str, Json]:
    return {
        row_digest(text, pair): {"text": text, "text_pair": pair or None}
        for text, pair in zip(data.text, data.text_pair, strict=True)
    }


@dataclass(frozen=True)
class Run:
    manifest: Json
    rows: list[Json]

    @classmethod
    def read(cls, path: Path) -> "Run | None":
        if not path.is_file():
            return None
        manifest = read_manifest(path)
        advice = "restore it, or run its notebook again"
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()]
            numbers = [row["index"] for row in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise ClareError(f"{path} is damaged ({one_line(error)}); {advice}") from error
        count = manifest.get("rows", max(1, len(rows)))  # format 1 did not count its rows
        if numbers != list(range(count)):
            raise ClareError(
                f"{path} has {len(rows):,} lines, not the rows 0 to {count - 1:,} in order; "
                f"{advice}"
            )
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
        """A line for each attacked row, and a column for each metric."""
        found = scores(self.rows)
        # A drafted run reads the victim's weights, so its queries are not those of a black box.
        return found.assign(Queries=float("nan")) if self.drafted else found

    def head(self, size: int) -> "Run":
        return self if size >= len(self.rows) else Run(self.manifest, self.rows[:size])

    def begins(self, sample: pd.DataFrame) -> bool:
        """Whether its rows are the first of this sample."""
        first = sample.head(len(self.rows))
        return _hashes(self) == list(map(row_digest, first.text, first.text_pair))

    def broken_within(self, percent: float) -> pd.Series:
        """100 for each row broken by changing at most this share of its words, rounded up."""
        attacked = [self.rows[index] for index in self.scores.index]
        allowed = np.ceil([row["words"] * percent / 100 for row in attacked])
        modified = [row["modified"] for row in attacked]
        return self.scores["A-rate"].where(modified <= allowed, 0.0)

    @property
    def edits(self) -> pd.DataFrame:
        edits = [{"index": row["index"], **edit} for row in self.rows for edit in row["edits"]]
        columns = ["index", "kind", "start", "end", "new", "tags", "in_noun_phrase"]
        return pd.DataFrame(edits, columns=columns)

    def with_text(self, data: pd.DataFrame) -> Results:
        """The full results. Their text is found in the data by its hash."""
        texts = _by_hash(data)
        if any(row["hash"] not in texts for row in self.rows):
            texts |= _by_hash(datasets.as_first_released(data))
        for row in self.rows:
            if row["hash"] not in texts:
                raise ClareError(
                    f"row {row['index']} of the run is not in this data: it was made from another "
                    "copy"
                )
        return Results(Result.from_record(row | texts[row["hash"]]) for row in self.rows)


# By data set and title. A run that has not been made is None.
Runs = dict[tuple[str, str], Run | None]


def on_same_rows(runs: Runs) -> Runs:
    """Each data set's runs, cut to the rows that all of them have."""
    shortest: dict[str, Run] = {}
    for (dataset, _), run in runs.items():
        if run:
            shortest[dataset] = min(shortest.get(dataset, run), run, key=lambda one: len(one.rows))
    cut: Runs = {}
    for (dataset, title), run in runs.items():
        cut[dataset, title] = run and run.head(len(shortest[dataset].rows))
        if run and _hashes(run.head(len(shortest[dataset].rows))) != _hashes(shortest[dataset]):
            raise ClareError(
                f"the runs on {dataset} are not on the same rows: {title} has another seed, split "
                "or copy of the data"
            )
    return cut


def _hashes(run: Run) -> list[str]:
    return [row["hash"] for row in run.rows]


def broken_by_all(runs: Iterable[Run]) -> list[int]:
    broken = [{row["index"] for row in run.rows if row["status"] == "success"} for run in runs]
    return sorted(set.intersection(*broken)) if broken else []
