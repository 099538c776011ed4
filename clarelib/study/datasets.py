"""The paper's eight data sets, from the hub or from the folder in CLARE_DATA; the demo's three; and a user's own."""

import csv
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd
import pydantic

from clarelib.errors import ClareError, one_line
from clarelib.files.downloads import CLARE_AUTHORS
from clarelib.files.examples import Columns, read_examples
from clarelib.files.rows import match_labels
from clarelib.study import escapes
from clarelib.text import split_words

MAX_SAMPLE_WORDS = 100


@pydantic.dataclasses.dataclass(frozen=True, config=pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class Source:
    """A data set. A user's own has files, or a name on the hub."""

    labels: tuple[str, ...]  # in the order of their numbers
    hub: str | tuple[str, ...] = ()  # its name, and perhaps its configuration
    columns: tuple[str, ...] = ()  # of the text and the pair; by default text and text_pair
    test_split: str = "test"
    label_column: str = "label"
    test: str | None = None  # files
    train: str | None = None
    preset: str | None = None
    # Only ours have these.
    name: str = ""
    title: str = ""
    train_size: int = 0  # of the official training split
    uniform_rows: int | None = None  # in CLARE_DATA, the leading training rows that are written as the test rows are

    @property
    def is_demo(self) -> bool:
        return self.name.startswith("demo_")


_SENTIMENT = ("negative", "positive")
_TOPICS = ("World", "Sports", "Business", "Sci/Tech")
_ONTOLOGY = (
    "Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building",
    "NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork",
)  # fmt: skip
_GLUE = "nyu-mll/glue"

_PAIRS = ("not_duplicate", "duplicate")


def _ours(
    name: str, title: str, train_size: int, source: Source, uniform_rows: int | None = None
) -> tuple[str, Source]:
    facts = {"title": title, "train_size": train_size, "uniform_rows": uniform_rows, "preset": source.preset or name}
    return name, replace(source, name=name, **facts)  # type: ignore[arg-type]


SOURCES = dict([
    _ours("ag_news", "AG News", 120_000, Source(_TOPICS, "fancyzhx/ag_news"), 18_702),
    _ours("yelp", "Yelp", 560_000, Source(_SENTIMENT, "fancyzhx/yelp_polarity")),
    _ours("mnli", "MNLI", 392_702, Source(
        ("entailment", "neutral", "contradiction"), (_GLUE, "mnli"), ("premise", "hypothesis"), "validation_matched",
    ), 39_347),
    _ours("qnli", "QNLI", 104_743, Source(
        ("entailment", "not_entailment"), (_GLUE, "qnli"), ("question", "sentence"), "validation",
    )),
    _ours("dbpedia", "DBpedia", 560_000, Source(_ONTOLOGY, "fancyzhx/dbpedia_14", ("content",)), 9_861),
    _ours("sst2", "SST-2", 67_349, Source(_SENTIMENT, (_GLUE, "sst2"), ("sentence",), "validation")),
    _ours("mrpc", "MRPC", 3_668, Source(("not_equivalent", "equivalent"), (_GLUE, "mrpc"), ("sentence1", "sentence2"))),
    _ours("qqp", "QQP", 363_846, Source(_PAIRS, (_GLUE, "qqp"), ("question1", "question2"), "validation")),
    _ours("demo_topics", "Demo topics", 0, Source(_TOPICS, preset="ag_news")),
    _ours("demo_reviews", "Demo reviews", 0, Source(_SENTIMENT, preset="sst2")),
    _ours("demo_pairs", "Demo pairs", 0, Source(_PAIRS, preset="qqp")),
])  # fmt: skip
# The file of each of the authors' samples, and the labels in the order of its numbers.
_AUTHORS_SAMPLES = {
    "ag_news": ("ag", _TOPICS),
    "yelp": ("yelp", _SENTIMENT),
    "mnli": ("mnli", ("contradiction", "entailment", "neutral")),
    "qnli": ("qnli", ("entailment", "not_entailment")),
}


def title(name: str) -> str:
    return SOURCES[name].title if name in SOURCES else name


def load(source: Source | str, split: str) -> pd.DataFrame:
    """The columns label, text and text_pair of `train`, `test` or `paper_eval` (the authors' own sample)."""
    return _load(SOURCES[source] if isinstance(source, str) else source, split, os.environ.get("CLARE_DATA")).copy()


@cache
def _load(source: Source, split: str, folder: str | None) -> pd.DataFrame:
    if source.is_demo:
        path = Path(__file__).parents[1] / "resources" / f"{source.name}.tsv"
        rows = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, dtype=str)
        return rows[rows.split == split].drop(columns="split").reset_index(drop=True)
    if split == "paper_eval":
        return _authors_sample(source.name, folder)
    if source.name and folder:
        return _table(Path(folder).expanduser() / source.name / f"{split}.tsv.gz", source.labels, Columns())
    if file := getattr(source, split):
        return _table(Path(file).expanduser(), source.labels, _columns(source))
    if not source.hub:
        raise ClareError(f"in own_datasets, give a `{split}` file or a `hub` name, or name a victim in trained_victims")
    return _from_hub(source, split, escapes.BY_DATASET.get(source.name, str))


def _columns(source: Source) -> Columns:
    text, pair, *_ = *source.columns, None, None
    return Columns(text, pair, source.label_column)


def _table(rows: object, labels: tuple[str, ...], columns: Columns) -> pd.DataFrame:
    """Read as any user's rows are."""
    try:
        found = read_examples(rows, columns=columns._replace(label=columns.label or "label"))
        numbers = match_labels(found.labels or [None] * len(found.texts), labels, found.places, found.label_names)
    except ClareError as error:
        raise ClareError(f"{rows if isinstance(rows, Path) else 'on the hub'}: {error}") from error
    pairs = [pair or "" for pair in found.pairs]
    return pd.DataFrame({"label": [labels[number] for number in numbers], "text": found.texts, "text_pair": pairs})


def as_first_released(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows from the hub as clarelib once misread their escapes. The exports of that time hold hashes of these."""
    return _from_hub(*rows.attrs["hub"], unescape=escapes.first_release) if "hub" in rows.attrs else rows  # type: ignore[misc]


def _authors_sample(name: str, folder: str | None) -> pd.DataFrame:
    if name not in _AUTHORS_SAMPLES:
        raise ClareError(
            f"the authors published no sample of {name or 'your data'}, only of {', '.join(_AUTHORS_SAMPLES)}"
        )
    file, labels = _AUTHORS_SAMPLES[name]
    if folder and (local := Path(folder).expanduser() / name / "paper_eval.tsv.gz").is_file():
        return _table(local, labels, Columns())
    path = CLARE_AUTHORS.fetch(f"data/{file}.tsv", f"a copy may be put at $CLARE_DATA/{name}/paper_eval.tsv.gz")
    try:
        return _spaced(_table(path, labels, Columns("text1", "text2" if name.endswith("nli") else None)))
    except ClareError as error:
        raise ClareError(f"{path} is not the authors' sample; delete it, and it is fetched again") from error


def _spaced(rows: pd.DataFrame, unescape: Callable[[str], str] = str) -> pd.DataFrame:
    return rows.assign(**{name: rows[name].map(unescape).str.split().str.join(" ") for name in ("text", "text_pair")})


def _from_hub(source: Source, split: str, unescape: Callable[[str], str]) -> pd.DataFrame:
    import datasets

    hub = [source.hub] if isinstance(source.hub, str) else source.hub
    try:
        rows = datasets.load_dataset(*hub, split=source.test_split if split == "test" else split)
    except (OSError, ValueError) as error:
        raise ClareError(f"cannot load {hub[0]} ({one_line(error)}); CLARE_DATA may name a local copy") from error
    table = _spaced(_table(rows, source.labels, _columns(source)), unescape)
    table.attrs["hub"] = source, split
    return table


def training_rows(
    source: Source | str, size: int | None, validation_size: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Seeded training and validation rows, both from the training split. `size=None` takes all that remain."""
    rows, uniform = load(source, "train"), (SOURCES[source] if isinstance(source, str) else source).uniform_rows
    if validation_size >= len(rows):
        raise ClareError(f"n_validation is {validation_size:,}, which leaves none of the {len(rows):,} training rows")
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
