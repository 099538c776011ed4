"""The paper's eight data sets, from the hub or from the folder in CLARE_DATA, and the demo's three."""

import csv
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import islice
from pathlib import Path

import pandas as pd

from clarelib.downloads import CLARE_AUTHORS
from clarelib.errors import ClareError, one_line
from clarelib.study import escapes
from clarelib.text import split_words

MAX_SAMPLE_WORDS = 100


@dataclass(frozen=True)
class Source:
    title: str
    labels: tuple[str, ...]  # in the hub's order
    train_size: int = 0  # of the official training split
    hub: tuple[str, ...] = ()
    columns: tuple[str, ...] = ("text",)
    test_split: str = "test"
    uniform_rows: int | None = None  # in CLARE_DATA, the leading training rows that are written as the test rows are
    preset: str | None = None  # whose settings it is attacked with, if not its own
    unescape: Callable[[str], str] = str


_SENTIMENT = ("negative", "positive")
_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
_ONTOLOGY = (
    "Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building",
    "NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork",
)  # fmt: skip
_GLUE = "nyu-mll/glue"

SOURCES = {
    "ag_news": Source(
        "AG News", _TOPICS, 120_000, ("fancyzhx/ag_news",), uniform_rows=18_702, unescape=escapes.ag_news,
    ),
    "yelp": Source("Yelp", _SENTIMENT, 560_000, ("fancyzhx/yelp_polarity",), unescape=escapes.yelp),
    "mnli": Source(
        "MNLI", ("entailment", "neutral", "contradiction"), 392_702, (_GLUE, "mnli"), ("premise", "hypothesis"),
        "validation_matched", 39_347,
    ),
    "qnli": Source(
        "QNLI", ("entailment", "not_entailment"), 104_743, (_GLUE, "qnli"), ("question", "sentence"), "validation",
    ),
    "dbpedia": Source("DBpedia", _ONTOLOGY, 560_000, ("fancyzhx/dbpedia_14",), ("content",), uniform_rows=9_861),
    "sst2": Source("SST-2", _SENTIMENT, 67_349, (_GLUE, "sst2"), ("sentence",), "validation"),
    "mrpc": Source("MRPC", ("not_equivalent", "equivalent"), 3_668, (_GLUE, "mrpc"), ("sentence1", "sentence2")),
    "qqp": Source(
        "QQP", ("not_duplicate", "duplicate"), 363_846, (_GLUE, "qqp"), ("question1", "question2"), "validation",
    ),
    "demo_topics": Source("Demo topics", _TOPICS, preset="ag_news"),
    "demo_reviews": Source("Demo reviews", _SENTIMENT, preset="sst2"),
    "demo_pairs": Source("Demo pairs", ("not_duplicate", "duplicate"), preset="qqp"),
}  # fmt: skip
# The file of each of the authors' samples, and the labels in the order of its numbers.
_AUTHORS_SAMPLES = {
    "ag_news": ("ag", _TOPICS),
    "yelp": ("yelp", _SENTIMENT),
    "mnli": ("mnli", ("contradiction", "entailment", "neutral")),
    "qnli": ("qnli", ("entailment", "not_entailment")),
}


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
    local = Path(folder or "") / name / f"{split}.tsv.gz"
    if split == "paper_eval" and not (folder and local.is_file()):
        return _authors_sample(name)
    return _read_tsv(local) if folder else _from_hub(name, split, source(name).unescape)


def as_first_released(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows from the hub as clarelib once misread their escapes. The exports of that time hold hashes of these."""
    return _from_hub(**rows.attrs["hub"], unescape=escapes.first_release) if "hub" in rows.attrs else rows


def _read_tsv(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise ClareError(f"{path} does not exist")
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, dtype=str)


def _authors_sample(name: str) -> pd.DataFrame:
    if name not in _AUTHORS_SAMPLES:
        raise ClareError(f"the authors published no sample of {name}, only of {', '.join(_AUTHORS_SAMPLES)}")
    file, labels = _AUTHORS_SAMPLES[name]
    path = CLARE_AUTHORS.fetch(f"data/{file}.tsv", f"a copy may be put at $CLARE_DATA/{name}/paper_eval.tsv.gz")
    rows = _read_tsv(path).reindex(columns=["label", "text1", "text2"]).fillna("")
    if not rows.label.isin([str(number) for number in range(len(labels))]).all():
        raise ClareError(f"{path} is not the authors' sample; delete it, and it is fetched again")
    return _table(rows.label.astype(int), labels, rows.text1, rows.text2)


def _table(numbers: pd.Series, labels: tuple[str, ...], *texts: pd.Series) -> pd.DataFrame:
    text, *pair = (column.str.split().str.join(" ") for column in texts)
    return pd.DataFrame(
        {"label": numbers.map(dict(enumerate(labels))), "text": text, "text_pair": pair[0] if pair else ""}
    )


def _from_hub(name: str, split: str, unescape: Callable[[str], str]) -> pd.DataFrame:
    import datasets

    wanted = source(name)
    try:
        rows = datasets.load_dataset(*wanted.hub, split=wanted.test_split if split == "test" else split).to_pandas()
    except OSError as error:
        raise ClareError(
            f"cannot load {wanted.hub[0]} ({one_line(error)}); CLARE_DATA may name a local copy"
        ) from error
    table = _table(rows["label"], wanted.labels, *(rows[column].map(unescape) for column in wanted.columns))
    table.attrs["hub"] = {"name": name, "split": split}
    return table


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
