"""Reads a file of rows into records. Whatever the file, the memory that it takes has a bound."""

import gzip
import io
import json
import warnings
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import regex

from clarelib.audit.reading.tables import (
    Layout,
    Record,
    column_key,
    delimited_records,
    sheet_records,
)
from clarelib.audit.reading.workbooks import first_sheet
from clarelib.errors import ClareError, one_line

BY_LINE = ("csv", "tsv", "jsonl", "ndjson", "txt")
WORKBOOKS = ("xlsx", "xls", "ods")
FORMATS = (*BY_LINE, "json", "parquet", *WORKBOOKS)
MAX_BYTES = 2**29
MAX_LINE = 2**24
MAX_ROWS = 1_000_000
PARQUET_ROWS_AT_ONCE = 16  # a small file may repeat one huge text, so few are unpacked at a time
LINES_LOOKED_AT = 50  # of a .txt file, to see whether it holds more than texts
_LABELLED_LINE = regex.compile(r"[+-]?\d[ \t,]|.*\t")


class _TooLarge(Exception):
    """Reading has stopped at a bound. The rows that were read until then are whole."""


def file_format(path: Path, given: str | None) -> str:
    unzipped = Path(path.stem) if path.suffix.lower() == ".gz" else path
    kind = given or unzipped.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise ClareError(
            f"cannot tell the format of {path}: give --format, as one of {', '.join(FORMATS)}"
        )
    return kind


def read_records(path: Path, layout: Layout, needed: int | None = None) -> list[Record]:
    """All of a file's rows, so that it reads alike however many are `needed`.

    Of a file that is too large, the beginning will do if it holds that many.
    """
    kind = file_format(path, layout.format)
    records: list[Record] = []
    try:
        with _open(path) as file:
            rows = _parquet(file) if kind == "parquet" else _parsed(path, file, kind, layout)
            records.extend(islice(rows, MAX_ROWS + 1))
        if len(records) > MAX_ROWS:
            raise _TooLarge(f"it has over {MAX_ROWS:,} rows")
    except _TooLarge as error:
        if needed is None or len(records) < needed:
            raise ClareError(f"{path} is too large: {error}; split it, or give --limit") from None
    except (OSError, EOFError, ValueError, zlib.error, RecursionError) as error:
        raise ClareError(f"cannot read {path} ({one_line(error)})") from error
    return records


def _open(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _parquet(file: IO[bytes]) -> Iterator[Record]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file)

    def parts_within(most_bytes: int) -> Iterator[Any]:
        size = 0
        for part in table.iter_batches(PARQUET_ROWS_AT_ONCE, use_threads=False):
            yield part
            size += part.nbytes
            if size > most_bytes:
                return

    # It is measured first, so that the rows of a file that is too large are never kept.
    is_cut = sum(part.nbytes for part in parts_within(MAX_BYTES)) > MAX_BYTES
    parts = parts_within(MAX_LINE if is_cut else MAX_BYTES)
    for number, cells in enumerate(cells for part in parts for cells in part.to_pylist()):
        yield f"row {number}", cells
    if is_cut:
        raise _TooLarge(f"it unpacks to over {MAX_BYTES // 2**20} MB")


def parquet_label_names(path: Path, column: str) -> list[str]:
    """The names of a column's numbers, which the datasets library saves with the file."""
    from pyarrow.parquet import ParquetFile

    with _open(path) as file:
        metadata = ParquetFile(file).schema_arrow.metadata or {}
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for name, feature in features.items():
        if column_key(name) == column and isinstance(feature, dict):
            return list(feature.get("names", []))
    return []


def _parsed(path: Path, file: IO[bytes], kind: str, layout: Layout) -> Iterator[Record]:
    data = file.read(MAX_BYTES + 1)
    is_cut = len(data) > MAX_BYTES
    if kind in BY_LINE:
        beginning = data[:MAX_LINE]
        last_line_end = max(beginning.rfind(b"\n"), beginning.rfind(b"\r"))
        if len(beginning) == MAX_LINE and last_line_end < 0:
            raise ClareError(f"{path} has a line of over {MAX_LINE // 2**20} MB")
        if is_cut:
            data = beginning[:last_line_end]
        yield from _text_records(path, _decoded(path, data), kind, layout)
    elif not is_cut and kind in WORKBOOKS:
        yield from sheet_records(path, first_sheet(path, data, kind), layout)
    elif not is_cut:
        yield from _text_records(path, _decoded(path, data), kind, layout)
    if is_cut:
        raise _TooLarge(f"it has over {MAX_BYTES // 2**20} MB")


def _decoded(path: Path, data: bytes) -> str:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    content = decoded.unicode_markup or ""
    if "\0" in content:
        raise ClareError(f"{path} holds NUL bytes, so it is no text file; save it as UTF-8")
    if data and not str(decoded.original_encoding).startswith("utf"):
        _check_not_damaged(path, data)
        warnings.warn(
            f"{path} is not UTF-8, and was read as {decoded.original_encoding}", stacklevel=2
        )
    return content.replace("\r\n", "\n").replace("\r", "\n")


def _check_not_damaged(path: Path, data: bytes) -> None:
    """One bad byte must not turn every other row's é into Ã©."""
    if not data.decode("utf-8", errors="ignore").isascii():
        before_bad_byte, _, _ = data.decode("utf-8", errors="replace").partition("\ufffd")
        line = before_bad_byte.count("\n") + 1
        raise ClareError(
            f"{path} is UTF-8, but line {line} holds a byte that is not; mend or delete that line"
        )


def _text_records(path: Path, content: str, kind: str, layout: Layout) -> Iterator[Record]:
    if "json" in kind and content.lstrip().startswith("["):
        items = enumerate(json.loads(content), 1)
        return (_as_record(path, f"item {number}", item) for number, item in items)
    if "json" in kind:
        return (_json_line(path, place, line) for place, line in _lines(content))
    if kind == "txt" and (layout.format or not _is_a_table(path, content, layout)):
        return ((place, {layout.text: line}) for place, line in _lines(content))
    return delimited_records(path, content, kind, layout)


def _lines(content: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(io.StringIO(content), 1):
        if line.strip():
            yield f"line {number}", line.strip()


def _is_a_table(path: Path, content: str, layout: Layout) -> bool:
    """Excel saves a table as .txt. Labels that stand in the lines with no header are refused."""
    top = [line for _, line in islice(_lines(content), LINES_LOOKED_AT)]
    first_cells = top[0].split("\t") if top else []
    if len(first_cells) > 1 and layout.text in map(column_key, first_cells):
        return True
    labelled = [line for line in top if "__label__" in line or _LABELLED_LINE.match(line)]
    if len(labelled) > max(1, len(top) / 2):
        raise ClareError(
            f"most lines of {path} seem to hold a label or several columns. Save it as a table, "
            "and give --format tsv or csv; or give --format txt to attack whole lines"
        )
    return False


def _json_line(path: Path, place: str, line: str) -> Record:
    try:
        return _as_record(path, place, json.loads(line))
    except ValueError as error:
        raise ClareError(
            f"{place} of {path} is not JSON ({error}); each line must hold one whole object"
        ) from error


def _as_record(path: Path, place: str, item: object) -> Record:
    if not isinstance(item, dict):
        raise ClareError(f"{place} of {path} is not a JSON object; each must be one")
    return place, item
