"""Reads a file of rows into records, each with the place where it stands. Its size has a bound."""

import gzip
import io
import json
import warnings
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import regex

from clarelib.errors import ClareError, one_line
from clarelib.files.tables import Layout, Record, column_key, delimited_records, grid_records

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("csv", "tsv", "jsonl", "ndjson", "json", "parquet", "xlsx", "xls", "ods", "txt")
MAX_BYTES, MAX_LINE, MAX_ROWS = 2**29, 2**24, 1_000_000
BYTES_A_ROW = 2**17  # as much is read for each row under a limit: more than any row that can be attacked
_LABELLED_LINE = regex.compile(r"(?:[+-]?\d[ \t,]|__label__)|.*\t")


def read_records(path: Path, layout: Layout) -> list[Record]:
    zipped = path.suffix.lower() == ".gz"
    kind = layout.format or (Path(path.stem) if zipped else path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise ClareError(f"cannot tell the format of {path}: give --format, as one of {', '.join(FORMATS)}")
    try:
        records = list(islice(_records(path, zipped, kind, layout), layout.limit or MAX_ROWS + 1))
    except (OSError, EOFError, ValueError, zlib.error, RecursionError) as error:
        raise ClareError(f"cannot read {path} ({one_line(error)})") from error
    if len(records) > MAX_ROWS:
        raise ClareError(f"{path} has over {MAX_ROWS:,} rows; split it, or give --limit")
    return records


def _records(path: Path, zipped: bool, kind: str, layout: Layout) -> Iterator[Record]:
    with gzip.open(path) if zipped else path.open("rb") as file:
        if kind == "parquet":
            from pyarrow.parquet import ParquetFile

            rows = (row for part in ParquetFile(file).iter_batches(1024) for row in part.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows))
            return
        by_line = kind in ("csv", "tsv", "jsonl", "ndjson", "txt")
        wanted = min(MAX_BYTES, (layout.limit + 8) * BYTES_A_ROW) if layout.limit and by_line else MAX_BYTES
        parts = list[bytes]()
        while part := file.read(min(MAX_LINE, wanted + 1 - MAX_LINE * len(parts))):
            if by_line and len(part) == MAX_LINE and not (b"\n" in part or b"\r" in part):
                raise ClareError(f"{path} has a line of over {MAX_LINE // 2**20} MB")
            parts.append(part)
            if len(part) < MAX_LINE:
                break
    data = b"".join(parts)
    del parts
    if len(data) <= wanted:
        yield from _parse(path, data, kind, layout)
        return
    if wanted < MAX_BYTES:
        yield from _parse(path, data[: max(data.rfind(b"\n"), data.rfind(b"\r"), 0)], kind, layout)
    raise ClareError(f"{path} is too large: reading stopped after {wanted / 2**20:.0f} MB; split it, or give --limit")


def _parse(path: Path, data: bytes, kind: str, layout: Layout) -> Iterator[Record]:
    if kind in ("xlsx", "xls", "ods"):
        return grid_records(path, _sheet(path, data), layout)
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if "\0" in (content := decoded.unicode_markup or ""):
        raise ClareError(f"{path} holds NUL bytes, so it is no text file; save it as UTF-8")
    if not str(decoded.original_encoding).startswith(("utf", "None")):
        warnings.warn(f"{path} is not UTF-8, and was read as {decoded.original_encoding}", stacklevel=2)
    content = content.replace("\r\n", "\n").replace("\r", "\n")
    lines = ((f"line {number}", line.strip()) for number, line in enumerate(io.StringIO(content), 1) if line.strip())
    if "json" in kind and content.lstrip().startswith("["):
        return (_object(path, f"item {number}", item) for number, item in enumerate(json.loads(content), 1))
    if "json" in kind:
        return (_object(path, place, _json(path, place, line)) for place, line in lines)
    if kind == "txt":
        first = list(islice(lines, 50))
        cells = first[0][1].split("\t") if first else []
        if layout.format or not (len(cells) > 1 and layout.text in map(column_key, cells)):
            if not layout.format and len(first) > 1 and all(_LABELLED_LINE.match(line) for _, line in first):
                raise ClareError(
                    f"each line of {path} seems to hold a label or several columns. Save it as a table, and give "
                    "--format tsv or csv; or give --format txt to attack whole lines"
                )
            return ((place, {layout.text: line}) for place, line in chain(first, lines))
    return delimited_records(path, content, ",;\t|" if kind == "csv" else "\t,;", layout)


def _sheet(path: Path, data: bytes) -> list[list[str]]:
    from python_calamine import CalamineError, load_workbook

    try:
        rows = load_workbook(io.BytesIO(data)).get_sheet_by_index(0).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ClareError(f"cannot read {path} ({one_line(error)})") from error
    return [[f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def _json(path: Path, place: str, line: str) -> object:
    try:
        return json.loads(line)
    except ValueError as error:
        raise ClareError(f"{place} of {path} is not JSON ({error}); each line must hold one whole object") from error


def _object(path: Path, place: str, record: object) -> Record:
    if not isinstance(record, dict):
        raise ClareError(f"{place} of {path} is not a JSON object; each must be one")
    return place, record


def frame_records(frame: "pd.DataFrame") -> list[Record]:
    cells = frame.astype(object).where(frame.notna(), None).rename(columns=str)
    return [(f"row {number}", dict(record)) for number, record in enumerate(cells.to_dict("records"))]  # type: ignore[arg-type]
