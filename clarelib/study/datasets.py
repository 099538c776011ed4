"""The paper's eight data sets, from the hub or from the folder in CLARE_DATA, and the demo's three."""

import csv
import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import islice
from pathlib import Path

import pandas as pd

from clarelib.errors import ClareError, one_line
from clarelib.text import split_words

MAX_SAMPLE_WORDS = 100


@dataclass(frozen=True)
class Source:
    title: str
    labels: tuple[str, ...]  # in the hub's order
    hub: tuple[str, ...] = ()
    columns: tuple[str, ...] = ("text",)
    test_split: str = "test"
    uniform_rows: int | None = None  # in CLARE_DATA, the leading training rows that are written as the test rows are
    preset: str | None = None  # whose settings it is attacked with, if not its own


_SENTIMENT = ("negative", "positive")
_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
_ONTOLOGY = (
    "Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building",
    "NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork",
)  # fmt: skip
_GLUE = "nyu-mll/glue"

SOURCES = {
    "ag_news": Source("AG News", _TOPICS, ("fancyzhx/ag_news",), uniform_rows=18_702),
    "yelp": Source("Yelp", _SENTIMENT, ("fancyzhx/yelp_polarity",)),
    "mnli": Source(
        "MNLI", ("entailment", "neutral", "contradiction"), (_GLUE, "mnli"), ("premise", "hypothesis"),
        "validation_matched", 39_347,
    ),
    "qnli": Source("QNLI", ("entailment", "not_entailment"), (_GLUE, "qnli"), ("question", "sentence"), "validation"),
    "dbpedia": Source("DBpedia", _ONTOLOGY, ("fancyzhx/dbpedia_14",), ("content",), uniform_rows=9_861),
    "sst2": Source("SST-2", _SENTIMENT, (_GLUE, "sst2"), ("sentence",), "validation"),
    "mrpc": Source("MRPC", ("not_equivalent", "equivalent"), (_GLUE, "mrpc"), ("sentence1", "sentence2")),
    "qqp": Source("QQP", ("not_duplicate", "duplicate"), (_GLUE, "qqp"), ("question1", "question2"), "validation"),
    "demo_topics": Source("Demo topics", _TOPICS, preset="ag_news"),
    "demo_reviews": Source("Demo reviews", _SENTIMENT, preset="sst2"),
    "demo_pairs": Source("Demo pairs", ("not_duplicate", "duplicate"), preset="qqp"),
}  # fmt: skip


def source(name: str) -> Source:
    if name not in SOURCES:
        raise ClareError(f"unknown data set {name!r}; choose from {', '.join(SOURCES)}")
    return SOURCES[name]


def load(name: str, split: str) -> pd.DataFrame:
    """The columns label, text and text_pair of `train`, `test` or `paper_eval` (the authors' own sample)."""
    return _load(name, split, os.environ.get("CLARE_DATA")).copy()


@cache
def _load(name: str, split: str, folder: str | None) -> pd.DataFrame:
    if not source(name).hub:
        rows = _read_tsv(Path(str(files("clarelib") / "resources" / f"{name}.tsv")))
        return rows[rows.split == split].drop(columns="split").reset_index(drop=True)
    if folder:
        return _read_tsv(Path(folder) / name / f"{split}.tsv.gz")
    if split == "paper_eval":
        raise ClareError("the authors' samples are not on the hub: set CLARE_DATA to a folder that holds them")
    return _from_hub(source(name), split)


def _read_tsv(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise ClareError(f"{path} does not exist")
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, dtype=str)


def _from_hub(wanted: Source, split: str) -> pd.DataFrame:
    import datasets

    try:
        rows = datasets.load_dataset(*wanted.hub, split=wanted.test_split if split == "test" else split).to_pandas()
    except OSError as error:
        raise ClareError(
            f"cannot load {wanted.hub[0]} ({one_line(error)}); CLARE_DATA may name a local copy"
        ) from error
    # AG News and Yelp spell line breaks and quotes with backslashes.
    texts = [
        rows[column].str.replace('\\"', '"').str.replace("\\$", "$").str.replace("\\n", " ").str.replace("\\", " ")
        for column in wanted.columns
    ]
    text, *pair = (column.str.split().str.join(" ") for column in texts)
    labels = rows["label"].map(dict(enumerate(wanted.labels)))
    return pd.DataFrame({"label": labels, "text": text, "text_pair": pair[0] if pair else ""})


def training_rows(name: str, size: int | None, validation_size: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Seeded training and validation rows, both from the training split. `size=None` takes all that remain."""
    rows, uniform = load(name, "train"), source(name).uniform_rows
    if os.environ.get("CLARE_DATA") and size and uniform and size + validation_size <= uniform:
        rows = rows.head(uniform)
    rows = rows.sample(frac=1, random_state=seed).reset_index(drop=True)
    return rows.iloc[validation_size:].iloc[:size], rows.iloc[:validation_size]


def word_count(text: str, text_pair: str) -> int:
    return len(split_words(text)) + len(split_words(text_pair))


def sample(rows: pd.DataFrame, size: int | None, seed: int) -> pd.DataFrame:
    """Seeded rows of at most 100 words. A smaller sample is the beginning of a larger one, so runs can be extended."""
    rows = rows.sample(frac=1, random_state=seed)
    texts = enumerate(zip(rows.text, rows.text_pair, strict=True))
    short = (position for position, pair in texts if word_count(*pair) <= MAX_SAMPLE_WORDS)
    return rows.iloc[list(islice(short, size))].reset_index(drop=True)
