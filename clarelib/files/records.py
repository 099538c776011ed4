"""A run on disk: a line of JSON for each row, appended as it finishes, beside a manifest."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest
from clarelib.files.identity import differences, upgrade_step
from clarelib.files.manifests import (
    FORMAT,
    load_manifest,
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
from clarelib.requests import Probabilities
from clarelib.results import Json, Result, Results, on_evidence

_OPENING = b'{"index": '  # of every line
# The manifest holds the hashes of this many records, so that it is known as theirs.
WITNESSES = 16


def read_results(path: str | Path) -> Results:
    """Opens a run's records.

    Args:
        path: The file that was given as `out`. Its manifest must lie beside it.

    Returns:
        The results, in the order of the rows. A last line that was cut short is left out.

    Example:
        >>> results = clarelib.attack(["A good film."], victim, method="clare", out="run.jsonl")
        >>> clarelib.read_results("run.jsonl") == results
        True
    """
    _, results = read_run(Path(path))
    return results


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
    return manifest, on_evidence(
        results, manifest["identity"], manifest.get("answers", {}).values()
    )


def _read_lines(path: Path) -> list[Result]:
    by_index = {}
    lines = path.read_bytes().split(b"\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            result = Result.from_record(json.loads(line))
            by_index[result.index] = result
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            was_cut_short = number == len(lines) and _OPENING.startswith(line[: len(_OPENING)])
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
    witnesses = manifest.get("witnesses", {})
    first_row = manifest["identity"].get("first_row")
    for result in results:
        is_other_row = (
            result.index == 0
            and first_row
            and first_row != row_digest(result.text, result.text_pair)
        )
        witness = witnesses.get(str(result.index))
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
        self.identity = identity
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
            step = upgrade_step(self.manifest["identity"], self.identity)
            if step:
                raise ClareError(f"{self.path} holds a run with other settings. {step}")
            raise self.refusal(f"another run ({'; '.join(found)})")
        self.results = _read_lines(self.path)
        _check_belong_together(self.path, self.manifest, self.results)

    def begin(self, rows: int, hardware: str, answers: Mapping[str, Probabilities]) -> None:
        """Writes the manifest, and brings earlier records up to date."""
        noted = {
            "hardware": hardware,
            "python": platform.python_version(),
            "torch": version("torch"),
            "transformers": version("transformers"),
        }
        earlier_rows = self.manifest.get("rows", len(self.results))
        new = {"format": FORMAT, "identity": self.identity, "noted": noted, "answers": answers}
        self.manifest = new | self.manifest | {"format": FORMAT, "rows": max(rows, earlier_rows)}
        with appending_to(self.path):
            self._part_from_namesakes()
            self._write_manifest()
            self._write_in_order()

    def _part_from_namesakes(self) -> None:
        """In format 1, run.old and run.jsonl had one manifest. The other run gets its own copy."""
        shared = manifest_path(self.path)
        if not shared.exists() or load_manifest(shared)["format"] != 1:
            return
        for other in self.path.parent.iterdir():
            is_namesake = other.stem == self.path.stem and other.is_file()
            if is_namesake and not manifest_path(other).exists():
                with suppress(ClareError):
                    if _read_lines(other):
                        write_whole(manifest_path(other), shared.read_bytes())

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
