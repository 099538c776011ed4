"""TextFooler's candidates: a table of neighbours, or the counter-fitted vectors themselves."""

import csv
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import file_digest
from clarelib.files.downloads import COUNTER_FITTING

MAX_NEIGHBOURS, LEAST_COSINE = 50, 0.5
DEMO_TABLE = Path(str(files("clarelib") / "resources" / "demo_synonyms.tsv"))
LOCAL_TABLE = "counter_fitted/neighbours_wide.tsv.gz"


def _find(name: str) -> Path:
    if name != "auto":
        return DEMO_TABLE if name == "demo" else Path(name).expanduser()
    if (folder := os.environ.get("CLARE_DATA")) and (table := Path(folder) / LOCAL_TABLE).is_file():
        return table
    advice = (
        "TextFooler needs these vectors: download and unzip them elsewhere, and give the .txt file as `synonyms` "
        f"(--synonyms), or put a table of neighbours at $CLARE_DATA/{LOCAL_TABLE}"
    )
    return COUNTER_FITTING.fetch("word_vectors/counter-fitted-vectors.txt.zip", advice, unzip=True)


class Synonyms:
    """A `.tsv` file has the columns word and neighbours. In any other, a line is a word and its vector."""

    def __init__(self, name: str) -> None:
        path = _find(name)
        self.table: dict[str, list[str]] = {}
        self.rows: dict[str, int] = {}
        try:
            self.name = f"{path.name}#{file_digest(path)}"
            if ".tsv" in path.suffixes:
                table = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, dtype=str)
                self.table = dict(zip(table["word"], table["neighbours"].str.split(), strict=True))
            else:
                vectors = pd.read_csv(
                    path, sep=r"\s+", header=None, quoting=csv.QUOTE_NONE, keep_default_na=False, dtype={0: str}
                )
                self.words = vectors.iloc[:, 0].tolist()
                self.rows = {word: row for row, word in enumerate(self.words)}
                self.vectors = vectors.iloc[:, 1:].to_numpy(np.float32, copy=True)
                self.vectors /= np.linalg.norm(self.vectors, axis=1, keepdims=True)
        except (OSError, ValueError, KeyError) as error:
            raise ClareError(f"cannot read synonyms from {path} ({one_line(error)})") from error

    def neighbours(self, words: Sequence[str]) -> list[list[str]]:
        return [(self._nearest(w) if w in self.rows else self.table.get(w, []))[:MAX_NEIGHBOURS] for w in words]

    def _nearest(self, word: str) -> list[str]:
        cosines = self.vectors @ self.vectors[self.rows[word]]
        close = np.flatnonzero(cosines >= LEAST_COSINE)
        return [self.words[row] for row in close[np.argsort(-cosines[close], kind="stable")] if row != self.rows[word]]
