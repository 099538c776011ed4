"""Tables as people save them. Python's csv module reads the cells, and this finds the header.

Nothing is guessed from the cells. A table that could be read two ways gets a message with the line.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

import regex

from clarelib.errors import ClareError
from clarelib.results import Json

Record = tuple[str, Json]  # where a row stands, such as "line 3", and its cells by column
Line = tuple[int, list[str]]  # a line's number, and its cells

TOP_LINES = 20  # the header must be among these
# Every cell is either wholly in quotes, or has none.
_QUOTED_TSV = regex.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+')


class Layout(NamedTuple):
    """What to read. Columns are named as `column_key` gives them, or 1, 2, ... with no header."""

    text: str = "text"
    pair: str = "text_pair"
    label: str = "label"
    format: str | None = None
    header: bool = True


def _column_name(name: object) -> str:
    # Files that were joined end to end have a byte-order mark before each header.
    return str(name).strip().lstrip("\ufeff").strip('"')


def column_key(name: object) -> str:
    return _column_name(name).casefold()


def check_columns(names: Iterable[object], layout: Layout, source: object) -> None:
    keys = [column_key(name) for name in names]
    for column in (layout.text, layout.pair, layout.label):
        if keys.count(column) > 1:
            raise ClareError(f"{source} has two columns named {column!r}; rename one")


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _lines_above_header(top: Sequence[Sequence[str]], layout: Layout) -> int | None:
    """The header is the first line that names the text column. Titles and notes may stand above."""
    for number, cells in enumerate(top):
        if layout.text in map(column_key, cells):
            # Under lines that are as wide, it is just a row of a table with other columns.
            widths_above = takewhile(bool, map(_filled, reversed(top[:number])))
            is_a_row = any(width >= max(2, _filled(cells)) for width in widths_above)
            return None if is_a_row else number
    return None


def _no_header(path: Path, beginning: str, layout: Layout) -> ClareError:
    return ClareError(
        f"{path} has no column named {layout.text!r}; it begins {beginning[:80]!r}. Name the "
        "column with --text-column, or, if there is no header, give --no-header and the columns by "
        "number, as --text-column 1 --label-column 2"
    )


def sheet_records(path: Path, grid: list[list[str]], layout: Layout) -> Iterator[Record]:
    above = _lines_above_header(grid[:TOP_LINES], layout) if layout.header and grid else 0
    if above is None:
        raise _no_header(path, ", ".join(next(filter(_filled, grid), [])), layout)
    return _records(path, enumerate(grid[above:], above + 1), None, layout)


def delimited_records(path: Path, content: str, kind: str, layout: Layout) -> Iterator[Record]:
    if not content.strip():
        return iter(())
    top = content.split("\n", TOP_LINES)[:TOP_LINES]
    if layout.header:
        above, delimiter = _find_header(path, top, kind, layout)
    else:
        above, delimiter = 0, _only_delimiter(path, top, kind)
    body = content.split("\n", above)[-1]

    # A huge cell is refused later, as a row, so that the other rows go on.
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))
    has_quoting = delimiter != "\t" or _tsv_is_quoted(body)
    reader = csv.reader(
        io.StringIO(body),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
        skipinitialspace=layout.header and f"{delimiter} " in top[above],
        strict=True,
    )

    def lines() -> Iterator[Line]:
        number = above + 1
        try:
            for cells in reader:
                yield number, cells
                number = above + reader.line_num + 1
        except csv.Error as error:
            raise ClareError(
                f"line {number} of {path} has a quote that is not closed or not doubled"
            ) from error

    return _records(path, lines(), delimiter, layout)


def _find_header(path: Path, top: list[str], kind: str, layout: Layout) -> tuple[int, str]:
    """The lines above the header, and the delimiter that makes the text column a cell of it."""
    found = []
    for delimiter in ",;\t|" if kind == "csv" else "\t,;":
        above = _lines_above_header([line.split(delimiter) for line in top], layout)
        if above is not None:
            found.append((above, delimiter))
    if not found:
        raise _no_header(path, next(filter(str.strip, top), ""), layout)
    return min(found, key=lambda header: header[0])


def _only_delimiter(path: Path, top: list[str], kind: str) -> str:
    """With no header to tell by, a CSV's delimiter is the one mark that parts each of its lines."""
    if kind != "csv":
        return "\t"
    unquoted = regex.sub(r'"[^"]*"', "", "\n".join(top)).split("\n")
    marks = [mark for mark in ",;\t|" if all(mark in line for line in unquoted if line.strip())]
    if len(marks) > 1:
        raise ClareError(
            f"each line of {path} holds both {marks[0]!r} and {marks[1]!r}, so it is unclear which "
            "parts its cells; add a header line"
        )
    return marks[0] if marks else ","


def _tsv_is_quoted(content: str) -> bool:
    """Spreadsheets quote a TSV's cells. Most data sets do not: there a quote is just a quote."""
    if not _QUOTED_TSV.fullmatch(content + "\n"):
        return False
    # Two stray quotes would pass for one cell with whole rows inside it.
    cells = chain.from_iterable(csv.reader(io.StringIO(content), delimiter="\t"))
    return not any("\n" in cell and "\t" in cell for cell in cells)


def _records(
    path: Path, lines: Iterator[Line], delimiter: str | None, layout: Layout
) -> Iterator[Record]:
    filled = ((number, cells) for number, cells in lines if _filled(cells))
    first = list(islice(filled, 1))
    if not first:
        return
    _, first_cells = first[0]
    if layout.header:
        names = [_column_name(cell) for cell in first_cells]
    else:
        names = [str(number + 1) for number in range(len(first_cells))]
        filled = (line for line in chain(first, filled))
    header = [column_key(name) for name in names]
    # A cell under a stray delimiter at the header's end would be lost, so that is no column.
    while delimiter and not header[-1]:
        header.pop()
    check_columns(header, layout, path)

    for number, cells in filled:
        if _filled(cells[len(header) :]):
            raise ClareError(
                f"line {number} of {path} has {len(cells)} cells and the header names "
                f"{len(header)}; a text that holds {delimiter!r} must be in double quotes"
            )
        repeats_header = len(header) > 1 and list(map(column_key, cells[: len(header)])) == header
        if repeats_header:
            continue
        cells = (cells + [""] * len(header))[: len(header)]
        if delimiter and _may_hide_rows(dict(zip(header, cells, strict=True)), delimiter, layout):
            raise ClareError(
                f"line {number} of {path} opens a quote that closes on a later line, so that is "
                "one row or several. If several, double or remove the stray quotes; if one, save "
                "the file as .xlsx or JSON Lines"
            )
        yield f"line {number}", dict(zip(names, cells, strict=False))


def _may_hide_rows(record: Json, delimiter: str, layout: Layout) -> bool:
    """Whether a text of several lines could as well be rows, run together by two stray quotes."""
    if "\n" not in record.get(layout.text, ""):
        return False
    if len(record) == 1:
        return delimiter == "\t"
    lines = delimiter.join(record.values()).split("\n")
    # In prose a space follows a comma, and between cells none does.
    parting = regex.compile(rf"{regex.escape(delimiter)}(?! )")
    return all(len(parting.findall(line)) == len(record) - 1 for line in lines)
