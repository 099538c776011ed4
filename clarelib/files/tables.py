"""Tables as spreadsheets and people save them. One that could be read two ways gets a message with the line."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

import regex

from clarelib.errors import ClareError
from clarelib.results import Json

Record = tuple[str, Json]
LINES_ABOVE_HEADER = 20
_QUOTED_TSV = regex.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+')


class Layout(NamedTuple):
    """What to read. The columns' names are in lower case; without a header they are 1, 2 and so on."""

    text: str = "text"
    pair: str = "text_pair"
    label: str = "label"
    format: str | None = None
    header: bool = True
    limit: int | None = None


def column_key(name: object) -> str:
    # Files that were joined end to end have a byte-order mark before each header.
    return str(name).strip().lstrip("\ufeff").strip('"').casefold()


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_line(grid: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """The first line that names the text column, unless it is just a row of a table that began above it."""
    for number, cells in enumerate(grid):
        if layout.text in map(column_key, cells):
            above = takewhile(bool, map(_filled, reversed(grid[:number])))
            return None if any(count >= max(2, _filled(cells)) for count in above) else number
    return None


def _no_header(path: Path, first: str, layout: Layout) -> ClareError:
    return ClareError(
        f"{path} has no column named {layout.text!r}; it begins {first[:80]!r}. Name the column with --text-column, "
        "or, if there is no header, give --no-header and the columns by number, as --text-column 1 --label-column 2"
    )


def grid_records(path: Path, grid: list[list[str]], layout: Layout) -> Iterator[Record]:
    above = _header_line(grid[:LINES_ABOVE_HEADER], layout) if layout.header and grid else 0
    if above is None:
        raise _no_header(path, ", ".join(next(filter(_filled, grid), [])), layout)
    return _records(path, enumerate(grid[above:], above + 1), None, layout)


def delimited_records(path: Path, content: str, delimiters: str, layout: Layout) -> Iterator[Record]:
    if not content.strip():
        return iter(())
    top = content.split("\n", LINES_ABOVE_HEADER)[:LINES_ABOVE_HEADER]
    # The line that names the text column also shows the delimiter.
    found = [(_header_line([line.split(mark) for line in top], layout), mark) for mark in delimiters]
    if not layout.header:
        found = [(0, next((mark for mark in delimiters if all(mark in line for line in top if line)), delimiters[0]))]
    if not (headers := [(line, mark) for line, mark in found if line is not None]):
        raise _no_header(path, content.lstrip().partition("\n")[0], layout)
    above, delimiter = min(headers, key=lambda header: header[0])
    content = content.split("\n", above)[-1]
    # A huge cell is refused later, as a row, so that the other rows go on.
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    reader = csv.reader(
        io.StringIO(content),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == "\t" and not _tsv_is_quoted(content) else csv.QUOTE_MINIMAL,
        skipinitialspace=layout.header and delimiter + " " in top[above],
        strict=True,
    )

    def lines() -> Iterator[tuple[int, list[str]]]:
        start = above + 1
        try:
            for cells in reader:
                yield start, cells
                start = above + reader.line_num + 1
        except csv.Error as error:
            raise ClareError(f"line {start} of {path} has a quote that is not closed or not doubled") from error

    return _records(path, lines(), delimiter, layout)


def _tsv_is_quoted(content: str) -> bool:
    """Spreadsheets quote cells in a TSV; most data sets do not. In those, a quote is a character like any other."""
    if not _QUOTED_TSV.fullmatch(content + "\n"):
        return False
    # Two stray quotes would pass for one cell with whole rows inside it.
    cells = chain.from_iterable(csv.reader(io.StringIO(content), delimiter="\t"))
    return not any("\n" in cell and "\t" in cell for cell in cells)


def _records(path: Path, lines: Iterator[tuple[int, list[str]]], mark: str | None, layout: Layout) -> Iterator[Record]:
    filled = ((number, cells) for number, cells in lines if any(map(str.strip, cells)))
    if not (first := list(islice(filled, 1))):
        return
    header = [column_key(cell) if layout.header else str(number) for number, cell in enumerate(first[0][1], 1)]
    while mark and not header[-1]:
        header.pop()
    if twice := [name for name in layout[:3] if header.count(name) > 1]:
        raise ClareError(f"{path} has two columns named {twice[0]!r}")
    for number, cells in filled if layout.header else chain(first, filled):
        if any(map(str.strip, cells[len(header) :])):
            raise ClareError(
                f"line {number} of {path} has {len(cells)} cells and the header names {len(header)}; a text that "
                f"holds {mark!r} must be in double quotes"
            )
        if column_key(cells[0]) == header[0] and list(map(column_key, cells[: len(header)])) == header != header[:1]:
            continue
        record = dict(zip(header, cells + [""] * len(header), strict=False))
        if mark and "\n" in record.get(layout.text, "") and _hides_rows(record, mark, layout):
            raise ClareError(
                f"line {number} of {path} opens a quote that closes on a later line, so that is one row or several. "
                "If several, double or remove the stray quotes; if one, save the file as .xlsx or JSON Lines"
            )
        yield f"line {number}", record


def _hides_rows(record: Json, mark: str, layout: Layout) -> bool:
    """Whether a text of several lines could as well be rows, run together by two stray quotes."""
    if len(record) == 1:
        return mark == "\t"
    if layout.label not in record:
        return False
    lines, column = mark.join(record.values()).split("\n"), list(record).index(layout.label)
    rows = [line.split(mark) for line in lines]
    # In prose a space follows a comma, and a label is one word.
    return all(len(cells) == len(record) and regex.fullmatch(r"[\w/.-]+", cells[column]) for cells in rows)
