"""The one place that writes files. Nothing is half written, and no file of the user's is lost."""

import hashlib
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from clarelib.errors import ClareError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+@]|\s*-(?![\d.,]+( \[[-\d., ]+\])?\Z)|[\t\r]")
# Format 1 kept no receipts, so its reports are known by their beginning.
_FIRST_REPORTS = re.compile(rb"<!doctype html>\n(<[^\n]*>\n){3}<title>Robustness of ")


def write_whole(path: Path, content: str | bytes) -> None:
    """For a file that is ours by its place. It leaves the old file or the new one, whenever it is interrupted."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise ClareError(f"{path} is a folder; the output must be a file")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise ClareError(f"{path} is an input and would be overwritten; choose another output file")


def write_output(path: Path, content: bytes, inputs: Iterable[Path]) -> None:
    """For a file that the user names. A hidden receipt beside it tells, next time, that it is as we left it."""
    check_output(path, inputs)
    receipt = path.with_name(f".{path.name}.clare")
    if path.exists():
        old = path.read_bytes()
        is_ours = receipt.is_file() and hashlib.sha256(old).hexdigest() in receipt.read_text()
        if not (is_ours or content.startswith(old) or _FIRST_REPORTS.match(old)):
            raise ClareError(f"{path} is not as clare wrote it and would be overwritten; delete it, or choose another")
    write_whole(path, content)
    write_whole(receipt, hashlib.sha256(content).hexdigest())


def spreadsheet_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a text that a spreadsheet would run as a formula has an apostrophe put before it."""
    guarded = frame.map(lambda cell: "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell)
    # The writer quotes a cell only for the characters that end its lines, so both must.
    return guarded.to_csv(index=False, lineterminator="\r\n")
