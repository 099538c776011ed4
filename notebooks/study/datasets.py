"""The paper's eight data sets, the demo's three, and a user's own.

Real data comes from the hub or, if CLARE_DATA names a folder, from there.
"""

import csv
import os
from collections.abc import Callable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pydantic

from clarelib.audit.reading import Columns, read_examples
from clarelib.errors import ClareError, one_line
from clarelib.files import CLARE_AUTHORS, file_digest, match_labels
from clarelib.requests import VictimInput
from clarelib.text import split_words

from . import escapes
from .paths import home

MAX_SAMPLE_WORDS = 100  # the paper attacks no longer row


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
)
class Source:
    """A data set. A user's own has files, or a name on the hub."""

    labels: tuple[str, ...]  # in the order of their numbers
    hub: str | tuple[str, ...] = ()  # its name there, and perhaps its configuration
    columns: tuple[str, ...] = ()  # of the text and the pair; by default text and text_pair
    test_split: str = "test"
    label_column: str = "label"
    test: str | None = None  # a file
    train: str | None = None  # a file
    preset: str | None = None  # the settings that it is attacked with
    # Only ours have the rest.
    name: str = ""
    title: str = ""
    train_size: int = 0  # of the official training split
    uniform_rows: int | None = None  # how many of CLARE_DATA's first rows look like the test rows

    @property
    def is_demo(self) -> bool:
        return self.name.startswith("demo_")


_SENTIMENT = ("negative", "positive")
_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
_DUPLICATES = ("not_duplicate", "duplicate")
_ONTOLOGY = (
    "Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder",
    "MeanOfTransportation", "Building", "NaturalPlace", "Village", "Animal", "Plant", "Album",
    "Film", "WrittenWork",
)  # fmt: skip
_GLUE = "nyu-mll/glue"

_OURS = [
    Source(
        name="ag_news", title="AG News", preset="ag_news", labels=_TOPICS,
        hub="fancyzhx/ag_news", train_size=120_000, uniform_rows=18_702,
    ),
    Source(
        name="yelp", title="Yelp", preset="yelp", labels=_SENTIMENT,
        hub="fancyzhx/yelp_polarity", train_size=560_000,
    ),
    Source(
        name="mnli", title="MNLI", preset="mnli", labels=("entailment", "neutral", "contradiction"),
        hub=(_GLUE, "mnli"), columns=("premise", "hypothesis"), test_split="validation_matched",
        train_size=392_702, uniform_rows=39_347,
    ),
    Source(
        name="qnli", title="QNLI", preset="qnli", labels=("entailment", "not_entailment"),
        hub=(_GLUE, "qnli"), columns=("question", "sentence"), test_split="validation",
        train_size=104_743,
    ),
    Source(
        name="dbpedia", title="DBpedia", preset="dbpedia", labels=_ONTOLOGY,
        hub="fancyzhx/dbpedia_14", columns=("content",), train_size=560_000, uniform_rows=9_861,
    ),
    Source(
        name="sst2", title="SST-2", preset="sst2", labels=_SENTIMENT,
        hub=(_GLUE, "sst2"), columns=("sentence",), test_split="validation", train_size=67_349,
    ),
    Source(
        name="mrpc", title="MRPC", preset="mrpc", labels=("not_equivalent", "equivalent"),
        hub=(_GLUE, "mrpc"), columns=("sentence1", "sentence2"), train_size=3_668,
    ),
    Source(
        name="qqp", title="QQP", preset="qqp", labels=_DUPLICATES,
        hub=(_GLUE, "qqp"), columns=("question1", "question2"), test_split="validation",
        train_size=363_846,
    ),
    Source(name="demo_topics", title="Demo topics", preset="ag_news", labels=_TOPICS),
    Source(name="demo_reviews", title="Demo reviews", preset="sst2", labels=_SENTIMENT),
    Source(name="demo_pairs", title="Demo pairs", preset="qqp", labels=_DUPLICATES),
]  # fmt: skip
SOURCES = {source.name: source for source in _OURS}


class AuthorsSample(NamedTuple):
    """The 1,000 rows of a data set that the authors have published with their code."""

    file: str
    labels: tuple[str, ...]  # in the order of its own numbers
    columns: Columns
    sha256: str


AUTHORS_SAMPLES = {
    "ag_news": AuthorsSample(
        "data/ag.tsv",
        _TOPICS,
        Columns("text1"),
        "c001f783d0277f69026330cea7dce2c76b9aaac2164946dbecc9a0546ce6adab",
    ),
    "yelp": AuthorsSample(
        "data/yelp.tsv",
        _SENTIMENT,
        Columns("text1"),
        "45580466ff242ae442320b792feff31721b64412c92aca926b2f84cf90349e56",
    ),
    "mnli": AuthorsSample(
        "data/mnli.tsv",
        ("contradiction", "entailment", "neutral"),
        Columns("text1", "text2"),
        "f42f9ad084d5e83ceb6075654fe8c5c85eb7a7b2eb20525c14a0ea68871097ac",
    ),
    "qnli": AuthorsSample(
        "data/qnli.tsv",
        ("entailment", "not_entailment"),
        Columns("text1", "text2"),
        "8a369e5dd2d1bf91d666791796eed893703350d7c31a6e40b7c5326658d68005",
    ),
}


def title(name: str) -> str:
    return SOURCES[name].title if name in SOURCES else name


def _source(source: Source | str) -> Source:
    return SOURCES[source] if isinstance(source, str) else source


def load(source: Source | str, split: str) -> pd.DataFrame:
    """The columns label, text and text_pair of `train`, `test` or the authors' `paper_eval`."""
    return _load(_source(source), split, os.environ.get("CLARE_DATA")).copy()


@cache
def _load(source: Source, split: str, folder: str | None) -> pd.DataFrame:
    if source.is_demo:
        return _demo(source.name, split)
    local = Path(folder or "").expanduser() / source.name / f"{split}.tsv.gz"
    if split == "paper_eval" and not (folder and local.is_file()):
        return _authors_sample(source.name)
    if source.name and folder:
        return _table(local, source.labels, Columns())
    if file := getattr(source, split):
        return _table(Path(file).expanduser(), source.labels, _columns(source))
    if not source.hub:
        raise ClareError(
            f"in own_datasets, give a `{split}` file or a `hub` name, or name a victim in "
            "trained_victims"
        )
    return _from_hub(source, split, escapes.BY_DATASET.get(source.name, str))


def _demo(name: str, split: str) -> pd.DataFrame:
    path = home() / "data" / "demo" / f"{name}.tsv"
    rows = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, dtype=str)
    return rows[rows.split == split].drop(columns="split").reset_index(drop=True)


def _columns(source: Source) -> Columns:
    text, pair, *_ = [*source.columns, None, None]
    return Columns(text, pair, source.label_column)


def _table(rows: object, labels: tuple[str, ...], columns: Columns) -> pd.DataFrame:
    """Read as any user's rows are."""
    try:
        found = read_examples(rows, columns=columns._replace(label=columns.label or "label"))
        given = found.labels or [None] * len(found.texts)
        # A source lists its labels in the order of the data's numbers, perhaps by other names.
        names = found.label_names if set(found.label_names) == set(labels) else ()
        numbers = match_labels(given, labels, found.places, names)
    except ClareError as error:
        raise ClareError(f"{rows if isinstance(rows, Path) else 'on the hub'}: {error}") from error
    table = pd.DataFrame(
        {
            "label": [labels[number] for number in numbers],
            "text": found.texts,
            "text_pair": [pair or "" for pair in found.pairs],
        }
    )
    if isinstance(rows, Path):
        table.attrs["revision"] = f"{rows.name}#{file_digest(rows)}"
    return table


def _tidied(rows: pd.DataFrame, unescape: Callable[[str], str] = str) -> pd.DataFrame:
    """With escapes undone, and each run of white space made one space."""
    for column in ("text", "text_pair"):
        rows[column] = rows[column].map(unescape).str.split().str.join(" ")
    return rows


def _authors_sample(name: str) -> pd.DataFrame:
    if name not in AUTHORS_SAMPLES:
        raise ClareError(
            f"the authors published no sample of {name or 'your data'}, only of "
            f"{', '.join(AUTHORS_SAMPLES)}"
        )
    published = AUTHORS_SAMPLES[name]
    advice = f"a copy may be put at $CLARE_DATA/{name}/paper_eval.tsv.gz"
    path = CLARE_AUTHORS.fetch(published.file, published.sha256, advice)
    return _tidied(_table(path, published.labels, published.columns))


def _from_hub(source: Source, split: str, unescape: Callable[[str], str]) -> pd.DataFrame:
    import datasets

    hub = [source.hub] if isinstance(source.hub, str) else source.hub
    try:
        rows = datasets.load_dataset(*hub, split=source.test_split if split == "test" else split)
    except (OSError, ValueError) as error:
        raise ClareError(
            f"cannot load {hub[0]} ({one_line(error)}); CLARE_DATA may name a local copy"
        ) from error
    table = _tidied(_table(rows, source.labels, _columns(source)), unescape)
    table.attrs["hub"] = (source, split)
    # The library keeps a data set in a folder that is named for its commit.
    for file in rows.cache_files[:1]:
        table.attrs["revision"] = f"{hub[0]}@{Path(file['filename']).parent.name}"
    return table


def as_first_released(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows from the hub with their escapes misread, as the first exports have hashed them."""
    if "hub" not in rows.attrs:
        return rows
    source, split = rows.attrs["hub"]
    return _from_hub(source, split, escapes.first_release)


def without(rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The rows that are not among the others, however those are cased or tokenised."""

    def letters(table: pd.DataFrame) -> pd.Series:
        return (table.text + table.text_pair).str.lower().str.replace(r"[^a-z0-9]", "", regex=True)

    return rows[~letters(rows).isin(letters(others))]


def hold_out(
    source: Source, rows: pd.DataFrame, size: int | None, validation_size: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cuts the training split into seeded training and validation rows. A size of None is all."""
    if validation_size >= len(rows):
        raise ClareError(
            f"n_validation is {validation_size:,}, which leaves none of the {len(rows):,} training "
            "rows"
        )
    uniform = source.uniform_rows if os.environ.get("CLARE_DATA") else None
    if size and uniform and size + validation_size <= uniform:
        rows = rows.head(uniform)
    rows = rows.sample(frac=1, random_state=seed).reset_index(drop=True)
    return rows.iloc[validation_size:].iloc[:size], rows.iloc[:validation_size]


def victim_inputs(rows: pd.DataFrame) -> list[VictimInput]:
    both = zip(rows.text, rows.text_pair, strict=True)
    return [(text, pair) if pair else text for text, pair in both]


def word_count(text: str, text_pair: str) -> int:
    return len(split_words(text)) + len(split_words(text_pair))


def sample(
    rows: pd.DataFrame, size: int | None, seed: int, most_words: int | None = MAX_SAMPLE_WORDS
) -> pd.DataFrame:
    """Seeded rows that are not too long. A smaller sample is the beginning of a larger one."""
    rows = rows.sample(frac=1, random_state=seed)
    lengths = map(word_count, rows.text, rows.text_pair)
    short = (place for place, length in enumerate(lengths) if length <= (most_words or length))
    return rows.iloc[list(islice(short, size))].reset_index(drop=True)
