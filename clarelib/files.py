"""Reads CSV, TSV, JSON Lines, Parquet and plain lines into records, each with the place where it stands."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import regex

from clarelib.errors import ClareError, one_line

Record = tuple[str, dict[str, Any]]
FORMATS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".txt")
DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;"}
LINES_ABOVE_HEADER = 20
_QUOTED_TSV = regex.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t\n]*+)[\t\n])*+')


def column_key(name: Any) -> str:
    return str(name).strip().casefold()


def read_records(path: Path, text_column: str) -> list[Record]:
    zipped = path.suffix.lower() == ".gz"
    suffix = (Path(path.stem) if zipped else path).suffix.lower()
    if suffix not in FORMATS:
        raise ClareError(
            f"cannot tell the format of {path}: its name must end in {', '.join(FORMATS)}, or that and .gz"
        )
    try:
        data = gzip.decompress(path.read_bytes()) if zipped else path.read_bytes()
        if suffix == ".parquet":
            import pandas as pd

            return frame_records(pd.read_parquet(io.BytesIO(data)))
        content = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ClareError(f"{path} is not UTF-8 (byte {error.start:,}); save it as UTF-8") from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ClareError(f"cannot read {path} ({one_line(error)})") from error
    if "\0" in content:
        raise ClareError(f"{path} holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    lines = [(f"line {number}", line) for number, line in enumerate(content.split("\n"), 1) if line.strip()]
    if suffix == ".txt":
        return [(place, {text_column: line.strip()}) for place, line in lines]
    if suffix in DELIMITERS:
        return list(_table_records(path, content, DELIMITERS[suffix], text_column)) if lines else []
    return [(place, _json_object(path, place, line)) for place, line in lines]


def frame_records(frame: Any) -> list[Record]:
    cells = frame.astype(object).where(frame.notna(), None)
    return [(f"row {number}", record) for number, record in enumerate(cells.to_dict("records"))]


def _json_object(path: Path, place: str, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except ValueError as error:
        raise ClareError(f"{place} of {path} is not JSON ({error}); each line must hold one whole object") from error
    if not isinstance(record, dict):
        raise ClareError(f"{place} of {path} is not a JSON object; each line must hold one")
    return record


def _find_header(path: Path, lines: list[str], delimiters: str, text_column: str) -> tuple[int, str]:
    """The header is the first line that names the text column. That also shows the delimiter."""
    for number, line in enumerate(lines[:LINES_ABOVE_HEADER]):
        for delimiter in delimiters:
            if text_column in (column_key(cell.strip().strip('"')) for cell in line.split(delimiter)):
                return number, delimiter
    first = next(line for line in lines if line.strip())
    raise ClareError(
        f"{path} has no column named {text_column!r}; it begins {first[:80]!r}. Name the column with --text-column"
    )


def _tsv_is_quoted(content: str) -> bool:
    """Spreadsheets quote cells in a TSV; most data sets do not. In those, a quote is a character like any other."""
    if not _QUOTED_TSV.fullmatch(content + "\n"):
        return False
    rows = list(csv.reader(io.StringIO(content), delimiter="\t"))
    # Two stray quotes would pass for one cell with whole rows inside it.
    return not any("\n" in cell and ("\t" in cell or len(rows[0]) == 1) for row in rows for cell in row)


def _table_records(path: Path, content: str, delimiters: str, text_column: str) -> Iterator[Record]:
    lines = content.split("\n")
    above, delimiter = _find_header(path, lines, delimiters, text_column)
    content = "\n".join(lines[above:])
    # A huge cell is refused later, as a row, so that the other rows go on.
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    reader = csv.reader(
        io.StringIO(content),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == "\t" and not _tsv_is_quoted(content) else csv.QUOTE_MINIMAL,
        skipinitialspace=delimiter + " " in lines[above],
        strict=True,
    )
    header: list[str] = []
    start = above + 1
    try:
        for cells in reader:
            if not header:
                header = [column_key(cell) for cell in cells]
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise ClareError(f"{path} has two columns named {twice[0]!r}")
            elif any(map(str.strip, cells[len(header) :])):
                raise ClareError(
                    f"line {start} of {path} has {len(cells)} cells and the header has {len(header)}; a text that "
                    f"holds {delimiter!r} must be in double quotes"
                )
            elif any(map(str.strip, cells)) and (len(header) == 1 or list(map(column_key, cells)) != header):
                yield f"line {start}", dict(zip(header, cells + [""] * len(header), strict=False))
            start = above + reader.line_num + 1
    except csv.Error as error:
        raise ClareError(f"line {start} of {path} has a quote that is not closed or not doubled ({error})") from error
