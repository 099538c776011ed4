"""The file that `clare augment` writes: each variant, with the other cells of its source row."""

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
from clarelib.files.outputs import appending_to, lock_for_writing, write_whole
from clarelib.files.tables import column_key
from clarelib.requests import VictimInput, texts_of
from clarelib.results import Json

SOURCE_ROW = "source_row"


def write_variants(augmenter: Augmenter, examples: Examples, out: Path) -> Counter[int]:
    """Writes or resumes the file, and returns how many variants it has of each source row."""
    if any(SOURCE_ROW in cells for _, cells in examples.records):
        raise ClareError(f"the rows already have a column {SOURCE_ROW}; rename it")
    identity = augmenter.identity() | {"rows": digest(json.dumps(examples.records, default=str))}
    with lock_for_writing(out), appending_to(out):
        written = _begin(out, identity)
        _write_rest(augmenter, examples, out, written)
    return written


def _begin(out: Path, identity: Json) -> Counter[int]:
    """How many variants of each row an earlier run has written."""
    if not out.exists() or not out.stat().st_size:
        write_manifest(out, {"format": FORMAT, "identity": identity})
        return Counter()
    if found := differences(read_manifest(out)["identity"], identity):
        raise ClareError(f"{out} holds another run ({'; '.join(found)}); choose another file")

    *lines, cut_short = out.read_bytes().split(b"\n")
    try:
        written = Counter(json.loads(line)[SOURCE_ROW] for line in lines)
    except (ValueError, KeyError, TypeError):
        raise ClareError(f"{out} has been changed since; choose another file") from None
    if cut_short:
        write_whole(out, b"".join(line + b"\n" for line in lines))
    return written


def _write_rest(augmenter: Augmenter, examples: Examples, out: Path, written: Counter[int]) -> None:
    # The last row that was begun is made again, and only its missing lines are added.
    begun = [place for place, number in enumerate(examples.numbers) if number in written]
    start = max(begun, default=0)
    rows = examples.rows
    bar = progress_bar("augment", start, len(rows), None)
    with bar, out.open("a", encoding="utf-8", newline="") as file:
        for place, variants in enumerate(augmenter.variants(rows[start:]), start):
            number = examples.numbers[place]
            for variant in variants[written[number] :]:
                line = _cells(examples, place, variant) | {SOURCE_ROW: number}
                file.write(json.dumps(line, default=str) + "\n")
                written[number] += 1
            file.flush()
            bar.update()


def _cells(examples: Examples, place: int, variant: VictimInput) -> Json:
    columns = [examples.layout.text, examples.layout.pair]
    new_text = dict(zip(columns, texts_of(variant), strict=False))
    _, cells = examples.records[place]
    return {name: new_text.get(column_key(name), cell) for name, cell in cells.items()}
