"""A run on disk: JSON Lines appended as rows finish, beside a manifest that says what made them."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from clarelib.errors import ClareError, one_line
from clarelib.files.identity import differences
from clarelib.files.outputs import check_output, write_whole
from clarelib.requests import Probabilities
from clarelib.results import Json, Result, Results

FORMAT = 2
_OPENING = b'{"index": '


def manifest_path(path: Path) -> Path:
    """No two names of records give one name of a manifest."""
    return path.with_suffix(".manifest.json") if path.suffix == ".jsonl" else path.with_name(path.name + ".manifest")


def _read_manifest(found: Path) -> Json:
    try:
        manifest: Json = json.loads(found.read_bytes())
        if manifest["format"] > FORMAT:
            raise ClareError(f"{found} has format {manifest['format']}, from a newer clarelib; this one reads {FORMAT}")
        return manifest | {"identity": {"method": manifest["identity"]["method"], **manifest["identity"]}}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ClareError(f"{found} is damaged, or is no run's manifest ({one_line(error)})") from error


def read_manifest(path: Path) -> Json:
    if manifest_path(path).is_file():
        return _read_manifest(manifest_path(path))
    # Format 1 named every manifest so, whatever the ending of its records.
    if (shared := path.with_suffix(".manifest.json")).is_file() and (found := _read_manifest(shared))["format"] == 1:
        return found
    raise ClareError(f"{path} is not a run's records: there is no {manifest_path(path).name} beside it")


def _read(path: Path) -> tuple[Results, bool]:
    """The results, and whether the file holds just them, whole and in order."""
    results: dict[int, Result] = {}
    lines = path.read_bytes().split(b"\n")
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                result = Result.from_record(json.loads(line))
                results[result.index] = result
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            if number < len(lines) or not _OPENING.startswith(line[: len(_OPENING)]):
                raise ClareError(f"line {number} of {path} is damaged ({one_line(error)})") from error
    is_tidy = not lines[-1] and len(lines) == len(results) + 1 and list(results) == sorted(results)
    return Results(results[index] for index in sorted(results)), is_tidy


def read_run(path: Path) -> tuple[Json, Results]:
    if not path.is_file():
        raise ClareError(f"{path} does not exist, or is no file")
    if "metrics" in (manifest := read_manifest(path)):
        raise ClareError(f"{path} is a study's export, which holds no text; its records with text are under runs/")
    return manifest, _read(path)[0]


def read_results(path: str | Path) -> Results:
    """The results in a run's records, in the order of the rows. A last line that was cut short is left out."""
    return read_run(Path(path))[1]


def _line(result: Result) -> str:
    return json.dumps(result.to_record()) + "\n"


class Recorder:
    """The one writer of a run. In its `with` block, `results` are those recorded; nothing changes before `begin`."""

    def __init__(self, path: Path, identity: Json) -> None:
        check_output(path, ())
        self.path, self.identity, self.lock = path, identity, FileLock(f"{path}.lock", timeout=0)
        self.manifest, self.results, self.is_tidy = Json(), Results(), True

    def refusal(self, holds: str) -> ClareError:
        return ClareError(f"{self.path} holds {holds}; choose another output file")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise ClareError(f"another process is writing {self.path}") from None
        except OSError as error:
            advice = "once mended, the same command resumes"
            raise ClareError(f"cannot write {self.path} ({error.strerror}); {advice}") from error

    def __enter__(self) -> "Recorder":
        with self._writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.lock.acquire()
        try:
            if self.path.exists() and self.path.stat().st_size:
                self.manifest = read_manifest(self.path)
                if found := differences(self.manifest["identity"], self.identity):
                    raise self.refusal(f"another run ({'; '.join(found)})")
                self.results, self.is_tidy = _read(self.path)
        except BaseException:
            self.lock.release()
            raise
        return self

    def begin(self, rows: int, hardware: str, answers: Mapping[str, Probabilities]) -> None:
        """Writes the manifest, and brings records of format 1 up to date."""
        versions = {name: version(name) for name in ("torch", "transformers")}
        noted = {"hardware": hardware, "python": platform.python_version(), **versions}
        manifest = {"format": FORMAT, "identity": self.identity, "noted": noted, "answers": answers} | self.manifest
        manifest |= {"format": FORMAT, "rows": max(rows, self.manifest.get("rows", len(self.results)))}
        with self._writing():
            self._part_from_others()
            self.is_tidy &= self.manifest.get("format", FORMAT) == FORMAT
            self._tidy()
            write_whole(manifest_path(self.path), json.dumps(manifest, indent=1) + "\n")
            self.path.open("a").close()

    def _part_from_others(self) -> None:
        """Runs of format 1 that shared this manifest get their own copies. A file that is no manifest is refused."""
        if (shared := manifest_path(self.path)).exists() and _read_manifest(shared)["format"] == 1:
            for other in self.path.parent.iterdir():
                if other.stem == self.path.stem and other.is_file() and not manifest_path(other).exists():
                    with suppress(ClareError):
                        if _read(other)[0]:
                            write_whole(manifest_path(other), shared.read_bytes())

    def append(self, result: Result) -> None:
        self.is_tidy &= not self.results or self.results[-1].index < result.index
        self.results.append(result)
        with self._writing(), self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(_line(result))

    def _tidy(self) -> None:
        if not self.is_tidy:
            self.results.sort(key=lambda result: result.index)
            write_whole(self.path, "".join(map(_line, self.results)))
            self.is_tidy = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                with self._writing():
                    self._tidy()
        finally:
            self.lock.release()
