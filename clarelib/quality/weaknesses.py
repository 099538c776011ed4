"""Why a model fails: the edits that broke one row, and that break other rows too.

Each edit of a success is made a *habit*, such as "insert supposedly" or "replace film with movie".
It is tried on held-out rows of the same class, wherever it fits. Some rows break at any touch, so
the same rows also get a harmless word at the same place, as a control.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from scipy import stats

from clarelib.engine import scheduler
from clarelib.engine.attempt import make_target, refusal
from clarelib.engine.engine import Engine
from clarelib.engine.run import labelled_rows
from clarelib.files.examples import Examples
from clarelib.files.rows import Key, label_key
from clarelib.language.base import cased_like
from clarelib.quality.doubts import doubted
from clarelib.quality.intervals import wilson
from clarelib.requests import Ledger, Steps, predicted
from clarelib.results import Json, Label, Results
from clarelib.search import Mask, Target, clare
from clarelib.settings import LABEL_RULE, Settings
from clarelib.text import Edit

MAX_HABITS = 200  # the commonest are tried
LEAST_ROWS = 10  # that a habit must fit, to be reported
ALPHA = 0.05
COLUMNS = ["edit", "label", "rows", "broken", "share", "low", "high", "control", "is_weakness"]


class Habit(NamedTuple):
    old: str  # empty for an insert
    new: str
    label: Key  # the key of the class whose rows it broke

    def __str__(self) -> str:
        return (
            f"replacing “{self.old}” with “{self.new}”" if self.old else f"inserting “{self.new}”"
        )


class Trial(NamedTuple):
    """One habit on one row."""

    habit: Habit
    breaks: bool
    control_breaks: bool


def find_weaknesses(engine: Engine, results: Results, held_out: Examples) -> pd.DataFrame:
    language = engine.helpers.language.code
    successes = results.successes
    # Of a run under the paper's settings, most habits would be like "inserting terrible".
    left_out = doubted(successes, engine.classifier.fingerprint)
    habits = _habits(Results(one for one in successes if one.index not in left_out))

    sides = {one.attacked for one in successes}
    chosen = {
        "actions": ["replace", "insert"],
        "careful_words": True,
        "language": language,
        "side": sides.pop() if len(sides) == 1 else "longer",
    }
    settings = Settings.model_validate(LABEL_RULE | chosen)
    classes = engine.check(held_out.rows, settings).classes
    attacked = {(result.text, result.text_pair) for result in results}
    rows = [
        row
        for row in labelled_rows(held_out, classes)
        if (row.text, row.text_pair) not in attacked
        and not refusal(row, engine.classifier, settings)
    ]
    work = []
    for row, clean in zip(rows, engine.predict([row.victim_input for row in rows]), strict=True):
        assert engine.victim
        target = make_target(row, engine.victim, settings, clean, Ledger())
        if predicted(clean) == target.goal.gold:
            own = [habit for habit in habits if habit.label == label_key(classes[target.goal.gold])]
            work.append((_try(target, own), target.ledger))
    trials = scheduler.run(work, engine.services, engine.pooling)
    names = {label_key(name): name for name in classes}
    return _table([trial for of_row in trials for trial in of_row], names)


def _habits(successes: Results) -> list[Habit]:
    counts = Counter(
        Habit(result.original[edit.start : edit.end].lower(), edit.word, label_key(result.label))
        for result in successes
        for edit in result.edits
        if edit.kind != "merge"
    )
    return [habit for habit, _ in counts.most_common(MAX_HABITS)]


def _try(target: Target, habits: Sequence[Habit]) -> Steps[list[Trial]]:
    masks = clare.masks(target)
    trials = []
    for habit in habits:
        fitting = [(mask, edit) for mask in masks for edit in _filled(target, mask, habit)]
        if not fitting:
            continue
        mask, edit = target.rng.choice(fitting)
        harmless = target.rng.choice([w for w in target.language.harmless_words if w != habit.new])
        control = Mask.at(target.text, "insert", mask.position).filled(harmless)
        answer, control_answer = yield from target.classify([[edit], [control]])
        breaks = target.flips(answer) and (yield from target.succeeds([edit]))
        trials.append(Trial(habit, breaks, target.flips(control_answer)))
    return trials


def _filled(target: Target, mask: Mask, habit: Habit) -> list[Edit]:
    """The habit's edit at this mask, if it may be made there."""
    old = target.text.string[mask.start : mask.end]
    if old.lower() != habit.old:
        return []
    left, right = mask.context(target.text.string)
    return mask.each_filled(target.writable([cased_like(old, habit.new)], left, old, right))


def _table(trials: Sequence[Trial], class_named: dict[Key, Label]) -> pd.DataFrame:
    trials_of: dict[Habit, list[Trial]] = {}
    for trial in trials:
        trials_of.setdefault(trial.habit, []).append(trial)
    tried = {habit: own for habit, own in trials_of.items() if len(own) >= LEAST_ROWS}
    lines = [_line(habit, own, len(tried), class_named) for habit, own in tried.items()]
    table = pd.DataFrame(lines, columns=COLUMNS)
    ranked = table.sort_values(["is_weakness", "share", "edit"], ascending=[False, False, True])
    return ranked.reset_index(drop=True)


def _line(
    habit: Habit, trials: list[Trial], habit_count: int, class_named: dict[Key, Label]
) -> Json:
    broken = sum(trial.breaks for trial in trials)
    share = wilson(broken, len(trials))
    # The sign test, on the rows that only one of the two breaks.
    only_habit = sum(trial.breaks and not trial.control_breaks for trial in trials)
    only_control = sum(trial.control_breaks and not trial.breaks for trial in trials)
    p_value = stats.binom.sf(only_habit - 1, only_habit + only_control, 0.5)
    return {
        "edit": str(habit),
        "label": class_named[habit.label],
        "rows": len(trials),
        "broken": broken,
        "share": share.value,
        "low": share.low,
        "high": share.high,
        "control": 100 * sum(trial.control_breaks for trial in trials) / len(trials),
        # Of many habits, some would beat their controls by chance.
        "is_weakness": bool(p_value < ALPHA / habit_count),
    }
