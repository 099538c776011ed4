"""Whatever a user hands over, as texts with their pairs and labels."""

import os
import random
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from clarelib.audit.reading.files import file_format, parquet_label_names, read_records
from clarelib.audit.reading.tables import Layout, Record, check_columns, column_key
from clarelib.errors import ClareError
from clarelib.files.rows import Examples
from clarelib.results import Json, Label


class Columns(NamedTuple):
    """What the user has said of a table. A column that is named must be there."""

    text: str | None = None  # by default, text
    pair: str | None = None  # by default, text_pair, if there is one
    label: str | None = None  # by default, label, if there is one
    format: str | None = None
    header: bool = True

    @property
    def layout(self) -> Layout:
        return Layout(
            text=column_key(self.text or "text"),
            pair=column_key(self.pair or "text_pair"),
            label=column_key(self.label or "label"),
            format=self.format,
            header=self.header,
        )


def read_examples(
    source: object,
    labels: object = None,
    text_pairs: object = None,
    columns: Columns | None = None,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Examples:
    """`labels` and `text_pairs` stand in for those columns.

    `limit` takes the first rows. `sample` takes the first of a shuffled order, so that a larger
    sample with the same `seed` begins with a smaller one.
    """
    columns = columns or Columns()
    layout = columns.layout
    if limit is not None and sample is not None:
        raise ClareError("give either limit, for the first rows, or sample, for random ones")
    count = limit if sample is None else sample
    if count is not None and count < 1:
        raise ClareError(f"limit and sample must be at least 1, not {count}")
    # Labels or pairs that are given apart are for all the rows, so then all are read.
    records = _records(source, layout, limit if labels is None and text_pairs is None else None)
    if not records:
        where = source if isinstance(source, os.PathLike) else "the texts"
        raise ClareError(f"there are no rows in {where}")

    table = _Table(records, layout)
    texts = table.texts()
    if text_pairs is None:
        pairs = table.column(layout.pair, "--pair-column", required=bool(columns.pair))
    else:
        pairs = _one_each(text_pairs, len(records), "text_pairs")
    if labels is None:
        given_labels = table.column(layout.label, "--label-column", required=bool(columns.label))
    else:
        given_labels = _one_each(labels, len(records), "labels")

    order = list(range(len(records)))
    if sample:
        random.Random(seed).shuffle(order)
    chosen = order[:count]
    places = [place for place, _ in records]
    label_names = _label_names(source, layout) if labels is None else ()
    # A Dataset has -1 for each label of a split whose answers are kept secret.
    has_labels = not all(_is_blank(one) or (label_names and one == -1) for one in given_labels)
    checked_labels = list(map(_as_label, given_labels, places))
    return Examples(
        texts=[_as_text(texts[i], places[i]) for i in chosen],
        pairs=[None if _is_blank(pairs[i]) else _as_text(pairs[i], places[i]) for i in chosen],
        labels=[checked_labels[i] for i in chosen] if has_labels else None,
        records=[records[i] for i in chosen],
        numbers=chosen,
        text_columns=(layout.text, layout.pair),
        label_names=label_names,
        labels_in_source=list(dict.fromkeys(checked_labels)),
        is_all=count is None or len(records) < count,
    )


class _Table:
    """Records whose columns are found in any letter case."""

    def __init__(self, records: list[Record], layout: Layout) -> None:
        self.layout = layout
        self.places = [place for place, _ in records]
        self.lines: list[Json] = []
        keys_of: dict[tuple[str, ...], list[str]] = {}  # most records have the same columns
        for place, cells in records:
            names = tuple(cells)
            if names not in keys_of:
                check_columns(names, layout, place)
                keys_of[names] = [column_key(name) for name in names]
            self.lines.append(dict(zip(keys_of[names], cells.values(), strict=True)))

    def column(self, name: str, flag: str, required: bool) -> list[Any]:
        if required and not any(name in line for line in self.lines):
            found = ", ".join(map(repr, self.lines[0]))
            raise ClareError(f"there is no column {name!r}, only {found}; name one with {flag}")
        return [line.get(name) for line in self.lines]

    def texts(self) -> list[Any]:
        texts = self.column(self.layout.text, "--text-column", required=True)
        for place, line in zip(self.places, self.lines, strict=True):
            if self.layout.text not in line:
                raise ClareError(f"{place} has no {self.layout.text!r}")
        return texts


def _records(source: Any, layout: Layout, needed: int | None) -> list[Record]:
    if isinstance(source, os.PathLike):
        return read_records(Path(source), layout, needed)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise ClareError(
            f"cannot attack a {type(source).__name__}: give texts, a Path, a DataFrame or one "
            "Dataset split"
        )
    is_stream = not isinstance(source, Sized)
    items = _items(islice(source, needed) if is_stream else source, layout)
    if all(_is_pair(item) and len(str(item[1]).split()) == 1 for item in items) and items:
        raise ClareError(
            f"each row's second text is one word, such as {items[0][1]!r:.40}. If those are "
            "labels, give them as labels=; if they are texts, as text_pairs="
        )
    return [(f"row {number}", _cells(item, layout)) for number, item in enumerate(items)]


def _items(source: Any, layout: Layout) -> list[Any]:
    if isinstance(source, str):
        return [source]
    if hasattr(source, "columns") and hasattr(source, "to_dict"):  # a DataFrame
        check_columns(source.columns, layout, "the DataFrame")
        cells = source.astype(object).where(source.notna(), None)
        return list(cells.rename(columns=str).to_dict("records"))
    return list(source.tolist() if hasattr(source, "tolist") else source)


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2


def _cells(item: Any, layout: Layout) -> Json:
    if isinstance(item, Mapping):
        return dict(item)
    if not _is_pair(item):
        return {layout.text: item}
    text, second = item
    if not isinstance(second, str) and not _is_blank(second):
        raise ClareError(
            f"a pair is two texts, and {second!r:.40} is none; give the labels as labels="
        )
    return {layout.text: text, layout.pair: second}


def _label_names(source: Any, layout: Layout) -> Sequence[str]:
    if isinstance(source, os.PathLike):
        is_parquet = file_format(Path(source), layout.format) == "parquet"
        return parquet_label_names(Path(source), layout.label) if is_parquet else ()
    features = getattr(source, "features", None)  # those of a Dataset
    if not isinstance(features, Mapping):
        return ()
    feature_of = {column_key(name): feature for name, feature in features.items()}
    return list(getattr(feature_of.get(layout.label), "names", ()))


def _one_each(values: object, count: int, name: str) -> list[Any]:
    is_single = isinstance(values, str) or not isinstance(values, Iterable)
    listed = [values] if is_single else list(values)  # type: ignore[call-overload]
    if len(listed) != count:
        raise ClareError(f"there are {count:,} texts and {len(listed):,} {name}")
    return [value.tolist() if hasattr(value, "tolist") else value for value in listed]


def _is_missing(value: object) -> bool:
    return value is None or value != value  # only NaN differs from itself


def _is_blank(value: object) -> bool:
    return _is_missing(value) or not str(value).strip()


def _as_text(value: object, place: str) -> str:
    if isinstance(value, Collection) and not isinstance(value, str):
        raise ClareError(f"{place} holds a {type(value).__name__} where a text belongs")
    return "" if _is_missing(value) else str(value)


def _as_label(value: object, place: str) -> Label:
    if isinstance(value, Collection) and not isinstance(value, str):
        raise ClareError(
            f"{place} has a list for its label; give one label a row, and see on_label for a "
            "multi-label victim"
        )
    return value
