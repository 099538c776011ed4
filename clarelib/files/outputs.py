"""The one place that writes files. Nothing is half written, and no file of the user's is lost."""

import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from clarelib.errors import ClareError

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run. A negative number, with or without its interval, is left alone.
_FORMULA = re.compile(r"\s*[=+@]|\s*-(?![\d.,]+( \[[-\d., ]+\])?\Z)|[\t\r]")


def write_whole(path: Path, content: str | bytes) -> None:
    """Leaves the old file or the new one, whenever it is interrupted.

    A link stays a link, and a file keeps its mode.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_device(path: Path) -> bool:
    """Whether it is something like /dev/stdout or a pipe, which can be written but not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise ClareError(f"{path} is a folder; the output must be a file")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise ClareError(f"{path} is an input and would be overwritten; choose another output file")


def spreadsheet_csv(frame: "pd.DataFrame") -> str:
    """CSV in which a text that a spreadsheet would run as a formula has an apostrophe before it."""
    # The writer quotes a cell only for the characters that end its lines, so it is given both.
    return frame.map(_as_text).to_csv(index=False, lineterminator="\r\n")


def _as_text(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


@contextmanager
def appending_to(path: Path) -> Iterator[None]:
    """Around the writes to a file that a later run resumes."""
    try:
        yield
    except OSError as error:
        raise ClareError(
            f"cannot write {path} ({error.strerror}); once that is mended, the same command resumes"
        ) from error


def lock_for_writing(path: Path) -> AbstractContextManager[object]:
    """Makes this process the file's one writer, until the end of the `with` block."""
    with appending_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(f"{path.resolve()}.lock", timeout=0).acquire()
        except Timeout:
            raise ClareError(f"another process is writing {path}") from None
