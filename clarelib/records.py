"""A run on disk: JSON Lines appended as rows finish, beside a manifest that says what made them."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clarelib.errors import ClareError, one_line
from clarelib.identity import differences
from clarelib.results import Result, Results

FORMAT = 1


def manifest_path(path: Path) -> Path:
    return path.with_suffix(".manifest.json")


def write_whole(path: Path, content: str) -> None:
    """Leaves the old file or the new one, whenever it is interrupted."""
    draft = path.with_name(path.name + ".tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(content, encoding="utf-8", newline="")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_not_a_run(path: Path) -> None:
    """Guards a run against being overwritten by something made from it."""
    is_records = path.is_file() and path.read_bytes().startswith(b'{"index":')
    if is_records or path.name.endswith(".manifest.json"):
        raise ClareError(f"{path} belongs to a run and would be overwritten; choose another output file")


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(manifest_path(path).read_text(encoding="utf-8-sig"))
        newer = manifest["format"] > FORMAT
    except FileNotFoundError:
        raise ClareError(f"{path} is not a run's records: there is no {manifest_path(path).name} beside it") from None
    except (ValueError, KeyError, TypeError) as error:
        raise ClareError(f"{manifest_path(path)} is damaged ({one_line(error)})") from error
    if newer:
        raise ClareError(f"{path} has format {manifest['format']}, from a newer clarelib; this one reads {FORMAT}")
    return manifest


def read_results(path: str | Path) -> Results:
    """The results in a run's records, in the order of the rows. A last line that was cut short is left out."""
    path = Path(path)
    if not path.is_file():
        raise ClareError(f"{path} does not exist")
    read_manifest(path)
    results: dict[int, Result] = {}
    lines = path.read_bytes().split(b"\n")
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                result = Result.from_record(json.loads(line))
                results[result.index] = result
        except (ValueError, KeyError, TypeError) as error:
            if number < len(lines):
                raise ClareError(f"line {number} of {path} is damaged ({one_line(error)})") from error
    return Results(results[index] for index in sorted(results))


def _line(result: Result) -> str:
    return json.dumps(result.to_record()) + "\n"


@contextmanager
def recording(
    path: Path, identity: dict[str, Any], hardware: str
) -> Iterator[tuple[Results, Callable[[Result], None]]]:
    """The results already recorded, and the function that adds one. Only one writer is let in."""
    from filelock import FileLock, Timeout

    @contextmanager
    def writing() -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise ClareError(f"another process is writing {path}") from None
        except OSError as error:
            raise ClareError(
                f"cannot write {path} ({error.strerror}); once mended, the same command resumes"
            ) from error

    def append(result: Result) -> None:
        with writing(), path.open("a", encoding="utf-8", newline="") as file:
            file.write(_line(result))

    def tidy() -> None:
        """Puts the rows in order and drops a torn line."""
        content = "".join(map(_line, read_results(path)))
        if content.encode() != path.read_bytes():
            write_whole(path, content)

    lock = FileLock(path.with_name(path.name + ".lock"), timeout=0)
    with writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        with writing():
            if path.exists() and path.read_bytes():
                if found := differences(read_manifest(path)["identity"], identity):
                    raise ClareError(f"{path} holds another run ({'; '.join(found)}); choose another output file")
                tidy()
            else:
                versions = {name: version(name) for name in ("torch", "transformers")}
                noted = {"hardware": hardware, "python": platform.python_version(), **versions}
                manifest = {"format": FORMAT, "identity": identity, "noted": noted}
                write_whole(manifest_path(path), json.dumps(manifest, indent=1) + "\n")
                path.touch()
        yield read_results(path), append
        with writing():
            tidy()
    finally:
        lock.release()
