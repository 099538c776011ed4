"""The file that `clare augment` writes: each variant, with the other cells of its source row.

After each row, the manifest notes how far the file has come and its hash. So a run that was cut
short is told from a file that its owner has changed.
"""

import hashlib
import json
from collections import Counter
from pathlib import Path

from clarelib.engine.augmenter import Augmenter
from clarelib.engine.run import progress_bar
from clarelib.errors import ClareError
from clarelib.files.digest import digest
from clarelib.files.examples import Examples
from clarelib.files.identity import differences
from clarelib.files.manifests import FORMAT, read_manifest, write_manifest
from clarelib.files.outputs import appending_to, lock_for_writing
from clarelib.files.tables import column_key
from clarelib.requests import VictimInput, texts_of
from clarelib.results import Json

SOURCE_ROW = "source_row"


def write_variants(augmenter: Augmenter, examples: Examples, out: Path) -> Counter[int]:
    """Writes or resumes the file, and returns how many variants it has of each source row."""
    if any(SOURCE_ROW in cells for _, cells in examples.records):
        raise ClareError(f"the rows already have a column {SOURCE_ROW}; rename it")
    with lock_for_writing(out), appending_to(out):
        _write_rest(augmenter, examples, out)
    return Counter(json.loads(line)[SOURCE_ROW] for line in out.read_bytes().splitlines())


def _write_rest(augmenter: Augmenter, examples: Examples, out: Path) -> None:
    rows = examples.rows
    content = out.read_bytes() if out.exists() else b""
    changed = ClareError(f"{out} has been changed since; choose another file")
    written = _written(augmenter, examples, out) if content else {"rows": 0, "bytes": 0}
    start, size = written["rows"], written["bytes"]
    so_far = hashlib.sha256(content[:size])
    unnoted = content[size:]  # of the row that was being written when the last run was stopped
    if written.get("hash", so_far.hexdigest()) != so_far.hexdigest():
        raise changed

    manifest = {"format": FORMAT, "identity": _identity(augmenter, examples), "rows": len(rows)}
    if not content:
        write_manifest(out, manifest | {"written": written})
    bar = progress_bar("augment", start, len(rows), None)
    with bar, out.open("ab") as file:
        for place, variants in enumerate(augmenter.variants(rows[start:]), start):
            lines = b"".join(_line(examples, place, variant) for variant in variants)
            if unnoted[: len(lines)] != lines[: len(unnoted)]:
                raise changed
            file.write(lines[len(unnoted) :])
            file.flush()
            unnoted = unnoted[len(lines) :]
            so_far.update(lines)
            size += len(lines)
            written = {"rows": place + 1, "bytes": size, "hash": so_far.hexdigest()}
            write_manifest(out, manifest | {"written": written})
            bar.update()
    if unnoted:
        raise changed


def _identity(augmenter: Augmenter, examples: Examples, count: int | None = None) -> Json:
    rows = json.dumps(examples.records[:count], default=str)
    return augmenter.identity() | {"rows": digest(rows)}


def _written(augmenter: Augmenter, examples: Examples, out: Path) -> Json:
    """How far an earlier run has come. It may have had fewer rows, but no others."""
    manifest = read_manifest(out)
    wanted = _identity(augmenter, examples, manifest.get("rows"))
    if found := differences(manifest["identity"], wanted):
        raise ClareError(f"{out} holds another run ({'; '.join(found)}); choose another file")
    return dict(manifest.get("written", {"rows": 0, "bytes": 0}))


def _line(examples: Examples, place: int, variant: VictimInput) -> bytes:
    columns = [examples.layout.text, examples.layout.pair]
    new_text = dict(zip(columns, texts_of(variant), strict=False))
    _, old_cells = examples.records[place]
    cells = {name: new_text.get(column_key(name), cell) for name, cell in old_cells.items()}
    # JSON has no NaN and no infinity, so each becomes null.
    cells = json.loads(json.dumps(cells, default=str), parse_constant=lambda _: None)
    return json.dumps(cells | {SOURCE_ROW: examples.numbers[place]}).encode() + b"\n"
