"""TextFooler's candidates: a table of neighbours, or the counter-fitted vectors themselves."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clarelib.errors import ClareError, one_line
from clarelib.files.downloads import COUNTER_FITTING
from clarelib.files.hashes import file_digest

MAX_NEIGHBOURS = 50
LEAST_COSINE = 0.5
DEMO_TABLE = Path(__file__).parents[1] / "resources" / "demo_synonyms.tsv"
LOCAL_TABLE = "counter_fitted/neighbours_wide.tsv.gz"


def _read(path: Path, **options: Any) -> pd.DataFrame:
    """A quote is a word like any other here, and so is "null"."""
    return pd.DataFrame(pd.read_csv(path, quoting=csv.QUOTE_NONE, keep_default_na=False, **options))


class NeighbourTable:
    """A .tsv file with the columns word and neighbours."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        table = _read(path, sep="\t", dtype=str)
        self.table = dict(zip(table["word"], table["neighbours"].str.split(), strict=True))

    def neighbours(self, words: Sequence[str]) -> list[list[str]]:
        return [self.table.get(word, [])[:MAX_NEIGHBOURS] for word in words]


class WordVectors:
    """A file in which each line is a word and its vector."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        first_line = " ".join(_read(path, sep=r"\s+", header=None, nrows=1, dtype=str).iloc[0])
        # word2vec and fastText begin with the number of words and the size of a vector.
        has_header = bool(re.fullmatch(r"\d+ \d+", first_line))
        lines = _read(path, sep=r"\s+", header=None, skiprows=int(has_header), dtype={0: str})
        self.words = lines.iloc[:, 0].tolist()
        self.row_of = {word: row for row, word in enumerate(self.words)}
        vectors = lines.iloc[:, 1:].to_numpy(np.float32)  # (words, size)
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def neighbours(self, words: Sequence[str]) -> list[list[str]]:
        return [self._nearest(self.row_of[word]) if word in self.row_of else [] for word in words]

    def _nearest(self, own_row: int) -> list[str]:
        cosines = self.vectors @ self.vectors[own_row]
        close = np.flatnonzero(cosines >= LEAST_COSINE)
        nearest_first = close[np.argsort(-cosines[close], kind="stable")]
        return [self.words[row] for row in nearest_first if row != own_row][:MAX_NEIGHBOURS]


def _find(name: str) -> Path:
    if name == "demo":
        return DEMO_TABLE
    if name != "auto":
        return Path(name).expanduser()
    folder = os.environ.get("CLARE_DATA")
    if folder and (Path(folder) / LOCAL_TABLE).is_file():
        return Path(folder) / LOCAL_TABLE
    advice = (
        "TextFooler needs these vectors: download and unzip them elsewhere, and give the .txt file "
        f"as `synonyms` (--synonyms), or put a table of neighbours at $CLARE_DATA/{LOCAL_TABLE}"
    )
    return COUNTER_FITTING.fetch_zipped("word_vectors/counter-fitted-vectors.txt.zip", advice)


def load_synonyms(name: str) -> NeighbourTable | WordVectors:
    path = _find(name)
    kind = NeighbourTable if ".tsv" in path.suffixes else WordVectors
    try:
        return kind(f"{path.name}#{file_digest(path)}", path)
    except (OSError, ValueError, KeyError) as error:
        raise ClareError(f"cannot read synonyms from {path} ({one_line(error)})") from error
