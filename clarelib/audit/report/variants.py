"""The file that `clare augment` writes: each variant, with the other cells of its source row.

The edits are recorded beside it as any run's are, and so resume as any run's do.
"""

import json
from collections import Counter
from pathlib import Path

from clarelib.audit.augmenting import Augmenter
from clarelib.audit.reading.tables import column_key
from clarelib.audit.report.outputs import check_is_ours, write_output
from clarelib.engine.run import progress_bar
from clarelib.errors import ClareError
from clarelib.files.records import Recorder
from clarelib.files.rows import Examples
from clarelib.requests import VictimInput, texts_of

SOURCE_ROW = "source_row"


def write_variants(augmenter: Augmenter, examples: Examples, out: Path) -> Counter[int]:
    """Writes the file, and returns how many variants it has of each source row."""
    if any(SOURCE_ROW in cells for _, cells in examples.records):
        raise ClareError(f"the rows already have a column {SOURCE_ROW}; rename it")
    check_is_ours(out)

    rows, count = examples.rows, augmenter.count
    with Recorder(out.with_suffix(".edits.jsonl"), augmenter.identity()) as recorder:
        recorder.check_same_texts([row for row in rows for _ in range(count)], examples.is_all)
        recorder.begin(len(rows) * count, "", answers={})

        done = {result.index for result in recorder.results}
        left = [row for row in rows if (row.number + 1) * count - 1 not in done]
        with progress_bar("augment", len(done), len(rows) * count, None) as bar:
            for result in augmenter.results(left):
                if result.index not in done:
                    recorder.append(result)
                    bar.update()

    wanted = [result for result in recorder.results if result.index < len(rows) * count]
    variants = [(result.index // count, result.final) for result in wanted if result.edits]
    write_output(out, b"".join(_line(examples, *variant) for variant in variants), inputs=[])
    return Counter(place for place, _ in variants)


def _line(examples: Examples, place: int, variant: VictimInput) -> bytes:
    new_text = dict(zip(examples.text_columns, texts_of(variant), strict=False))
    _, old_cells = examples.records[place]
    cells = {name: new_text.get(column_key(name), cell) for name, cell in old_cells.items()}
    # JSON has no NaN and no infinity, so each becomes null.
    cells = json.loads(json.dumps(cells, default=str), parse_constant=lambda _: None)
    return json.dumps(cells | {SOURCE_ROW: examples.numbers[place]}).encode() + b"\n"
