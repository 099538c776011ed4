"""A run on disk: a line of JSON for each row, appended as it finishes, beside a manifest."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from clarelib.errors import ClareError, one_line
from clarelib.files.formats import FORMAT, current_identity, current_record
from clarelib.files.hashes import digest
from clarelib.files.identity import differences
from clarelib.files.manifests import (
    OPENING,
    manifest_path,
    read_manifest,
    write_manifest,
)
from clarelib.files.outputs import (
    appending_to,
    check_output,
    is_device,
    lock_for_writing,
    write_whole,
)
from clarelib.files.rows import Row
from clarelib.requests import Probabilities
from clarelib.results import Json, Result, Results, on_evidence

# The manifest holds the hashes of this many records, so that it is known as theirs.
WITNESSES = 16


def read_run(path: Path) -> tuple[Json, Results]:
    """The manifest and the results."""
    if not path.is_file():
        raise ClareError(f"{path} does not exist, or is no file")
    manifest = read_manifest(path)
    if "metrics" in manifest:
        raise ClareError(
            f"{path} is a study's export, which holds no text; its records with text are in runs/"
        )
    results = _read_lines(path)
    _check_belong_together(path, manifest, results)
    manifest["rows"] = manifest["rows"] or max((one.index + 1 for one in results), default=0)
    return manifest, on_evidence(results, manifest["identity"], manifest["answers"].values())


def _read_lines(path: Path) -> list[Result]:
    by_index = {}
    lines = path.read_bytes().split(b"\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            result = Result.from_record(current_record(json.loads(line)))
            by_index[result.index] = result
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            was_cut_short = number == len(lines) and OPENING.startswith(line[: len(OPENING)])
            if not was_cut_short:
                raise ClareError(
                    f"line {number} of {path} is damaged ({one_line(error)})"
                ) from error
    return list(by_index.values())


def row_digest(text: str, text_pair: str | None) -> str:
    return digest([text, text_pair or None])


def _witness(result: Result) -> str:
    return digest([result.text, result.text_pair, result.adversarial, result.queries])


def _check_belong_together(path: Path, manifest: Json, results: Sequence[Result]) -> None:
    first_row = manifest["identity"].get("first_row")
    for result in results:
        is_other_row = (
            result.index == 0
            and first_row
            and first_row != row_digest(result.text, result.text_pair)
        )
        witness = manifest["witnesses"].get(str(result.index))
        if is_other_row or (witness and witness != _witness(result)):
            raise ClareError(
                f"{manifest_path(path).name} is the manifest of another run than {path}: row "
                f"{result.index} differs. Put the two files of one run together"
            )


def _line(result: Result) -> str:
    return json.dumps(result.to_record()) + "\n"


class Recorder:
    """The one writer of a run.

    In its `with` block, `results` are the rows recorded so far. Nothing changes before `begin`.
    """

    def __init__(self, path: Path, identity: Json) -> None:
        check_output(path, inputs=[])
        if is_device(path):
            raise ClareError(f"{path} is no file; records are read again, so they need one")
        self.path = path
        self.identity = current_identity(identity)
        self.manifest: Json = {}
        self.results: list[Result] = []

    def refusal(self, holds: str) -> ClareError:
        return ClareError(f"{self.path} holds {holds}; choose another output file")

    def __enter__(self) -> "Recorder":
        with ExitStack() as opened:
            opened.enter_context(lock_for_writing(self.path))
            if self.path.exists() and self.path.stat().st_size:
                self._read_earlier_run()
            self._lock = opened.pop_all()  # it is kept only if all went well
        return self

    def _read_earlier_run(self) -> None:
        self.manifest = read_manifest(self.path)
        found = differences(self.manifest["identity"], self.identity)
        if found:
            raise self.refusal(f"another run ({'; '.join(found)})")
        self.results = _read_lines(self.path)
        _check_belong_together(self.path, self.manifest, self.results)

    def check_same_texts(self, rows: Sequence[Row], is_all: bool) -> None:
        """Unless these are all the rows, more may have been recorded under a larger limit."""
        for result in self.results:
            if result.index < len(rows):
                row = rows[result.index]
                if (result.text, result.text_pair) != (row.text, row.text_pair):
                    raise self.refusal(f"a run on other data: row {row.number} differs")
            elif is_all:
                raise self.refusal(f"a run on other data: its row {result.index} is gone")

    def begin(self, rows: int, hardware: str, answers: Mapping[str, Probabilities]) -> None:
        """Writes the manifest, and brings earlier records up to date."""
        noted = {
            "hardware": hardware,
            "python": platform.python_version(),
            "torch": version("torch"),
            "transformers": version("transformers"),
        }
        earlier = self.manifest
        self.manifest = {
            "format": FORMAT,
            "identity": earlier.get("identity", self.identity),
            "noted": earlier.get("noted", noted),
            "answers": earlier.get("answers") or answers,
            "rows": max(rows, earlier.get("rows") or len(self.results)),
        }
        with appending_to(self.path):
            self._write_manifest()
            self._write_in_order()

    def append(self, result: Result) -> None:
        self.results.append(result)
        with appending_to(self.path):
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(_line(result))
            if len(self.results) <= WITNESSES:
                self._write_manifest()

    def _write_manifest(self) -> None:
        witnesses = {str(result.index): _witness(result) for result in self.results[:WITNESSES]}
        write_manifest(self.path, self.manifest | {"witnesses": witnesses})

    def _write_in_order(self) -> None:
        """Rows finish in any order, and a kill may have left half of a line."""
        self.results.sort(key=lambda result: result.index)
        content = "".join(map(_line, self.results)).encode()
        if not self.path.exists() or self.path.read_bytes() != content:
            write_whole(self.path, content)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._lock, appending_to(self.path):
            if error_type is None:
                self._write_in_order()


def write_run(path: Path, results: Sequence[Result], identity: Json, hardware: str) -> None:
    """Records results that were found elsewhere, so that an attack can resume from them."""
    with Recorder(path, identity) as recorder:
        recorder.begin(len(results), hardware, answers={})
        for result in results:
            recorder.append(result)
