"""Whatever a user hands over, as texts with their pairs and labels."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from clarelib.errors import ClareError
from clarelib.files.reading import frame_records, read_records
from clarelib.files.tables import Layout, Record, column_key
from clarelib.results import Json, Label


class Columns(NamedTuple):
    """Names that the user gave. Without one, the column is text, text_pair or label, and the last two may be absent."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None
    format: str | None = None
    header: bool = True


class Examples(NamedTuple):
    texts: list[str]
    pairs: list[str | None]
    labels: list[Label] | None
    places: list[str]  # for error messages
    label_names: Sequence[str] = ()


def _is_blank(value: object) -> bool:
    return value is None or value != value or not str(value).strip()


def _as_text(value: object, place: str) -> str:
    if isinstance(value, list | dict | tuple | bytes):
        raise ClareError(f"{place} holds a {type(value).__name__} where a text belongs")
    return "" if value is None or value != value else str(value)


def _column(records: Sequence[Record], given: str | None, default: str, flag: str) -> list[object] | None:
    name = column_key(given or default)
    if any(name in record for _, record in records):
        return [record.get(name) for _, record in records]
    if given or default == "text":
        raise ClareError(
            f"there is no column {name!r}, only {', '.join(map(repr, records[0][1]))}; name one with {flag}"
        )
    return None


def _aligned(values: object, count: int, name: str) -> list[object]:
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if len(listed) != count:
        raise ClareError(f"there are {count:,} texts and {len(listed):,} {name}")
    return [value.item() if hasattr(value, "item") else value for value in listed]


def _records(source: Any, layout: Layout) -> list[Record]:
    if isinstance(source, os.PathLike):
        return read_records(Path(source), layout)
    if hasattr(source, "columns") and hasattr(source, "to_dict"):
        return frame_records(source)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise ClareError(
            f"cannot attack a {type(source).__name__}: give texts, a Path, a DataFrame or one Dataset split"
        )

    def record(item: object) -> Json:
        if isinstance(item, tuple | list) and len(item) == 2:
            if not isinstance(item[1], str) and not _is_blank(item[1]):
                raise ClareError(f"a pair is two texts, and {item[1]!r:.40} is none; give the labels as labels=")
            return {layout.text: item[0], "text_pair": item[1]}
        return dict(item) if isinstance(item, Mapping) else {layout.text: item}

    return [
        (f"row {number}", record(item)) for number, item in enumerate([source] if isinstance(source, str) else source)
    ]


def read_examples(
    source: object,
    labels: object = None,
    text_pairs: object = None,
    columns: Columns | None = None,
    limit: int | None = None,
) -> Examples:
    columns = columns or Columns()
    if limit is not None and limit < 1:
        raise ClareError(f"limit must be at least 1, not {limit}")
    text_column, pair_column, label_column = (
        column_key(given or name) for given, name in zip(columns[:3], Layout()[:3], strict=True)
    )
    # Labels or pairs that are given apart must be counted against all the rows.
    needed = limit if labels is None and text_pairs is None else None
    layout, key = (
        Layout(text_column, pair_column, label_column, columns.format, columns.header, needed),
        cache(column_key),
    )
    records = [(place, {key(name): cell for name, cell in cells.items()}) for place, cells in _records(source, layout)]
    if not records:
        raise ClareError(f"there are no rows in {source if isinstance(source, os.PathLike) else 'the texts'}")
    texts = _column(records, columns.text, "text", "--text-column") or []
    if missing := [place for place, cells in records if text_column not in cells]:
        raise ClareError(f"{missing[0]} has no {text_column!r}")
    if text_pairs is None:
        pairs = _column(records, columns.pair, "text_pair", "--pair-column") or [None] * len(texts)
    else:
        pairs = _aligned(text_pairs, len(texts), "text_pairs")
    features = {column_key(name): feature for name, feature in getattr(source, "features", {}).items()}
    label_names = getattr(features.get(label_column), "names", ()) if labels is None else ()
    if labels is None:
        found = _column(records, columns.label, "label", "--label-column")
    else:
        found = _aligned(labels, len(texts), "labels")
    places = [place for place, _ in records][:limit]
    for label, place in zip(found or (), places, strict=False):
        if isinstance(label, Collection) and not isinstance(label, str):
            raise ClareError(
                f"{place} has a list for its label; give one label a row, and see on_label for multi-label"
            )
    return Examples(
        [_as_text(text, place) for text, place in zip(texts, places, strict=False)],
        [None if _is_blank(pair) else _as_text(pair, place) for pair, place in zip(pairs, places, strict=False)],
        None if found is None or all(map(_is_blank, found)) else found[:limit],
        places,
        label_names,
    )
