"""A run's successes, tried on another victim with no search."""

from dataclasses import replace
from pathlib import Path

from clarelib.audit.doubts import was_judged
from clarelib.audit.report.marks import accepted_successes
from clarelib.engine.run import Engines, check_same_victim
from clarelib.errors import ClareError
from clarelib.files.hashes import digest
from clarelib.files.outputs import check_output
from clarelib.files.records import Recorder, read_run
from clarelib.files.rows import Row, match_labels, target_number
from clarelib.requests import NO_CLASS, Probabilities, confidence, predicted
from clarelib.results import Json, Label, Result, Results, Stop, on_evidence
from clarelib.search.goal import Goal
from clarelib.settings import Settings


def retest(engines: Engines, records: Path, out: Path, accepted: Path | None) -> Results:
    """Each success keeps its row's number. It is broken if its edits still work, or else held."""
    check_output(out, [records])
    manifest, run = read_run(records)
    successes = accepted_successes(run, accepted)
    if not successes:
        raise ClareError(
            f"{records} has no {'accepted ' if accepted else ''}successes to try again"
        )

    # The successes may all have one label. A row of each shows whether the victim gives another.
    one_of_each = {one.label: one for one in run if one.status in ("success", "failed")}
    settings = Settings(truncate=True, language=manifest["identity"]["language"])
    checked = engines.check(map(_row, [*one_of_each.values(), *successes]), settings)
    classes = checked.classes
    places = [f"row {one.index}" for one in successes]
    golds = match_labels([one.label for one in successes], classes, places)
    wanted = target_number(manifest["identity"]["target_label"], classes)

    identity: Json = {
        "method": "retest",
        **engines.victim_identity(),
        "successes": digest([[one.index, one.final] for one in successes]),
    }
    if was_judged(manifest["identity"]):
        identity["judged"] = True
    if wanted is not None:
        identity["target_label"] = manifest["identity"]["target_label"]
    with Recorder(out, identity) as recorder:
        check_same_victim(recorder, engines, checked)
        recorder.begin(len(successes), engines.hardware(), checked.answers)
        done = {result.index for result in recorder.results}
        left = [pair for pair in zip(successes, golds, strict=True) if pair[0].index not in done]
        clean = engines.predict([_row(one).victim_input for one, _ in left])
        edited = engines.predict([one.final for one, _ in left])
        for (one, gold), before, after in zip(left, clean, edited, strict=True):
            result = _retested(one, Goal(gold, wanted), before, after, classes)
            sure_before = confidence(before, gold, checked.gives_scores)
            sure_after = confidence(after, gold, checked.gives_scores) if result.edits else None
            recorder.append(
                replace(result, confidence_before=sure_before, confidence_after=sure_after)
            )
    return on_evidence(recorder.results, identity, recorder.manifest["answers"].values())


def _row(result: Result) -> Row:
    return Row(result.index, result.text, result.text_pair)


def _retested(
    success: Result, goal: Goal, before: Probabilities, after: Probabilities, classes: list[Label]
) -> Result:
    unreadable = [predicted(before), predicted(after)].count(NO_CLASS)
    result = replace(success, label=classes[goal.gold], queries=2, unreadable=unreadable)
    unbroken = replace(result, edits=[], tried=success.edits)
    if unreadable:
        why = "the victim's answer names no class"
        return replace(unbroken, stop=Stop.REFUSED, refusal=why, predicted=None)
    if predicted(before) == goal.gold and goal.reached(after):
        return replace(result, predicted=classes[predicted(after)])
    stop = Stop.HELD if predicted(before) == goal.gold else Stop.SKIPPED
    return replace(unbroken, stop=stop, predicted=classes[predicted(before)])
