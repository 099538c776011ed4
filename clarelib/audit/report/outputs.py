"""A file that the user names. A hidden receipt shows later that it is as we left it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from clarelib.errors import ClareError
from clarelib.files.outputs import check_output, is_device, write_whole


def write_output(path: Path, content: bytes, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    if is_device(path):
        path.write_bytes(content)
        return
    if not (path.exists() and path.read_bytes() == content):
        check_is_ours(path)
    write_whole(path, content)
    write_whole(_receipt(path), _sha256(content))


def check_is_ours(path: Path) -> None:
    """Refuses a file that holds anything but what `write_output` left there."""
    old = path.read_bytes() if path.is_file() else b""
    if old and not (_receipt(path).is_file() and _receipt(path).read_text() == _sha256(old)):
        raise ClareError(
            f"{path} is not as clare wrote it and would be overwritten; delete or rename it"
        )


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.clare")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
