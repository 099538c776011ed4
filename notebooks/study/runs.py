"""Exported runs: hashes, edits, tags, counts and metrics, with none of the data's text."""

import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clarelib import ClareError, Result, Results
from clarelib.errors import one_line
from clarelib.files import (
    FORMAT,
    current_record,
    digest,
    manifest_path,
    read_manifest,
    row_digest,
    write_whole,
)
from clarelib.quality import scores
from clarelib.results import Json

from . import datasets
from .paths import home

CAP = 10  # percent of a row's words
CAPPED_RATE = f"A-rate at {CAP}%"


@dataclass(frozen=True, repr=False)
class Run:
    """One attack on some rows. One that was never made has no rows, and is false."""

    dataset: str
    manifest: Json = field(default_factory=dict)
    rows: list[Json] = field(default_factory=list)
    texts: pd.DataFrame | None = None  # the data, if it is at hand
    path: Path | None = None  # the file that it was read from
    missing: str = ""  # if it was never made: how the nearest stored run differs

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __repr__(self) -> str:
        if not self:
            return f"Not run. The nearest stored run: {self.missing}."
        return f"{self.scores.Edits.count()} of {len(self.scores)} attacked rows are broken."

    @classmethod
    def read(cls, path: Path) -> "Run":
        manifest = read_manifest(path)
        advice = "restore it, or delete it and run its notebook again"
        try:
            rows = [current_record(json.loads(line)) for line in path.read_bytes().splitlines()]
            numbers = [row["index"] for row in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise ClareError(f"{path} is damaged ({one_line(error)}); {advice}") from error
        count = manifest["rows"] or max(1, len(rows))
        if numbers != list(range(count)):
            raise ClareError(
                f"{path} has {len(rows):,} lines, not the rows 0 to {count - 1:,} in order; "
                f"{advice}"
            )
        return cls(path.parent.name, manifest, rows, path=path)

    def write(self, path: Path) -> None:
        manifest = self.manifest | {"format": FORMAT, "rows": len(self.rows)}
        write_whole(manifest_path(path), json.dumps(manifest, indent=1) + "\n")
        write_whole(path, "".join(json.dumps(row) + "\n" for row in self.rows))

    @property
    def identity(self) -> Json:
        """Its method, models and settings."""
        return dict(self.manifest.get("identity", {}))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A line for each attacked row, and a column for each metric. You may add a column."""
        return scores(self.rows).assign(**{CAPPED_RATE: self.broken_within(CAP)})

    def broken_within(self, percent: float) -> pd.Series:
        """100 for each row broken by changing at most this share of its words, rounded up."""
        rows = pd.DataFrame(self.rows, columns=["status", "words", "modified"])
        rows = rows[rows.status.isin(["success", "failed"])]
        is_within = rows.modified <= np.ceil(rows.words.astype(float) * percent / 100)
        return 100.0 * (is_within & (rows.status == "success"))

    @property
    def edits(self) -> pd.DataFrame:
        """A line for each edit."""
        edits = [{"index": row["index"], **edit} for row in self.rows for edit in row["edits"]]
        columns = ["index", "kind", "start", "end", "new", "tags", "in_noun_phrase"]
        return pd.DataFrame(edits, columns=columns)

    def success_key(self, index: int) -> str:
        """It names a row with its edits, so that a label given to it holds no text."""
        return digest([self.rows[index]["hash"], self.rows[index]["edits"]])

    @property
    def has_text(self) -> bool:
        return bool(self) and self.texts is not None and bool(self.texts.text.notna().all())

    @property
    def results(self) -> Results:
        if self.texts is None or not self.has_text:
            raise ClareError("a replay has no texts; with the data at hand, use with_text(data)")
        return self.with_text(self.texts)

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


def _by_hash(data: pd.DataFrame) -> dict[str, Json]:
    return {
        row_digest(text, pair): {"text": text, "text_pair": pair or None}
        for text, pair in zip(data.text, data.text_pair, strict=True)
    }


def example(method: str) -> Run:
    """A stored run on model-written texts, which may be shown, as real ones may not."""
    run = Run.read(home() / "data" / "examples" / f"{method}.jsonl")
    return replace(run, dataset="demo_topics", texts=datasets.load("demo_topics", "test"))


def model_labels(name: str) -> pd.DataFrame:
    """A file in `data/` of labels that a language model gave to successes. No person gave any."""
    return pd.DataFrame(map(json.loads, (home() / "data" / name).read_bytes().splitlines()))


def code_digest(function: Callable[..., Any]) -> str:
    """Of a user's function, with the functions and constants of its own that it names."""
    parts: Json = {}

    def add(name: str, value: Any) -> None:
        if name in parts:
            return
        if isinstance(value, str | int | float | tuple | list | dict):
            parts[name] = repr(value)
        elif inspect.isfunction(value) and value.__module__ == function.__module__:
            parts[name] = inspect.getsource(value)
            # Its own variables are left out: a notebook often has others of the same names.
            used = set(re.findall(r"(?<![.\w])\w+", parts[name])) & _global_names(value.__code__)
            known = {word: value.__globals__.get(word) for word in used}
            for word, other in (known | dict(inspect.getclosurevars(value).nonlocals)).items():
                add(word, other)

    add(function.__name__, function)
    return digest(parts)


def _global_names(code: Any) -> set[str]:
    inner = map(_global_names, filter(inspect.iscode, code.co_consts))
    return set(code.co_names).union(*inner)
