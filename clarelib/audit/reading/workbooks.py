"""The cells of a spreadsheet's workbook."""

import io
from pathlib import Path

from clarelib.errors import ClareError, one_line

MAX_CELLS = 20_000_000


def first_sheet(path: Path, data: bytes, kind: str) -> list[list[str]]:
    """The first sheet that a person sees, as lines of cells."""
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    try:
        workbook = load_workbook(io.BytesIO(data))
        sheets = workbook.sheets_metadata
        shown = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        name = (shown or sheets)[0].name
        if kind == "xlsx":
            _check_size(path, data, name)
        lines = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ClareError(f"cannot read {path} ({one_line(error)})") from error
    return [[_as_shown(cell) for cell in line] for line in lines]


def _check_size(path: Path, data: bytes, name: str) -> None:
    """A sheet is read as one rectangle, so a single stray cell far away can take gigabytes."""
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[name]
    if (sheet.max_row or 0) * (sheet.max_column or 0) > MAX_CELLS:
        raise ClareError(
            f"the sheet {name} of {path} spans the cells {sheet.calculate_dimension()}, which is "
            "too many; delete what lies far from the table, or save it as CSV"
        )


def _as_shown(cell: object) -> str:
    """A workbook keeps every number as a float, and shows 1.0 as 1."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
