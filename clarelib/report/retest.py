"""A run's successes, tried on another victim with no search."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clarelib.engine import Engine
from clarelib.engine.resume import check_same_victim
from clarelib.files.digest import digest
from clarelib.files.records import Recorder
from clarelib.files.rows import Row, match_labels, target_number
from clarelib.requests import predicted
from clarelib.results import ALREADY_WRONG, STOPS, Json, Result, Results
from clarelib.search.goal import Goal
from clarelib.settings import Settings


def retest(manifest: Json, successes: Sequence[Result], engine: Engine, out: Path) -> Results:
    """Each keeps its row's index. It is broken if the same edits still work, and has held if they do not."""
    rows = [Row(one.index, one.text, one.text_pair) for one in successes]
    checked = engine.check(rows, Settings(truncate=True))
    victim = {"victim": engine.victim.name, "victim_fingerprint": engine.victim.fingerprint}
    identity = {"method": "retest", **victim, "successes": digest([[one.index, one.final] for one in successes])}
    classes, places = checked.labels, [f"row {row.number}" for row in rows]
    golds = match_labels([one.label for one in successes], classes, places)
    target = target_number(manifest["identity"].get("target_label"), classes)
    with Recorder(out, identity) as recorder:
        check_same_victim(recorder, engine, checked)
        recorder.begin(len(rows), engine.hardware(), checked.by_digest)
        done = {result.index for result in recorder.results}
        left = [
            (row, one, gold) for row, one, gold in zip(rows, successes, golds, strict=True) if one.index not in done
        ]
        clean = engine.ask("confirm", [row.victim_input for row, _, _ in left])
        edited = engine.ask("confirm", [one.final for _, one, _ in left])
        for (_, one, gold), before, after in zip(left, clean, edited, strict=True):
            result = replace(one, label=classes[gold], predicted=classes[predicted(after)], queries=2)
            unedited = replace(result, adversarial=None, edits=[], predicted=classes[predicted(before)])
            if predicted(before) != gold:
                result = replace(unedited, status="skipped", reason=ALREADY_WRONG)
            elif not Goal(gold, target).reached(after):
                result = replace(unedited, status="failed", reason=STOPS["held"])
            recorder.append(result)
    return recorder.results
