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
from clarelib.engine.run import gives_same_labels, labelled_rows
from clarelib.errors import ClareError
from clarelib.files.examples import Examples
from clarelib.files.identity import was_judged
from clarelib.files.rows import Key, Row, label_key
from clarelib.language.base import cased_like
from clarelib.quality.intervals import wilson
from clarelib.requests import Ledger, Steps, predicted
from clarelib.results import Json, Label, Results
from clarelib.search import Mask, Target, clare
from clarelib.settings import LABEL_RULE, Settings
from clarelib.text import Edit

MAX_HABITS = 200  # the commonest are tried
LEAST_ROWS = 10  # that a habit must fit, to be reported
ALPHA = 0.05
COLUMNS = [
    "edit", "label", "rows", "broken", "share", "low", "high", "control", "is_weakness", "flipped",
    "flips_many",
]  # fmt: skip
# The settings by which a run's judges decided whether an edit keeps the label.
JUDGING = ("least_entailment", "keep_label", "max_task_doubt", "question")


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
    flips: bool
    breaks: bool  # it flips, and the judges find that the label is still the true one
    control_breaks: bool


def find_weaknesses(
    engine: Engine, results: Results, held_out: Examples, seed: int = 0
) -> pd.DataFrame:
    settings = _settings(results, engine.helpers.language.code, seed)
    classes = engine.check(held_out.rows, settings).classes
    _check_same_victim(engine, results, classes)
    habits = _habits(results.successes)

    # Copies of one text are one piece of evidence, and a text that was attacked is none.
    distinct = {_as_compared(row): row for row in labelled_rows(held_out, classes)}
    for result in results:
        distinct.pop(_as_compared(Row(0, result.text, result.text_pair)), None)
    rows = [row for row in distinct.values() if not refusal(row, engine.classifier, settings)]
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


def _settings(results: Results, language: str, seed: int) -> Settings:
    """A trial is judged as the run's successes are, by `doubts.doubted`."""
    run = results[0].run if results else {}
    own_rule = {name: run[name] for name in JUDGING if name in run}
    sides = {one.attacked for one in results.successes}
    chosen = {
        "actions": ["replace", "insert"],
        "careful_words": run.get("careful_words", False),
        "language": language,
        "seed": seed,
        "side": sides.pop() if len(sides) == 1 else "longer",
    }
    rule = own_rule if own_rule and was_judged(run) else LABEL_RULE
    return Settings.model_validate(rule | chosen)


def _check_same_victim(engine: Engine, results: Results, classes: list[Label]) -> None:
    weights = {one.run.get("victim_fingerprint") for one in results} - {None, ""}
    has_other_weights = engine.classifier.fingerprint and weights - {engine.classifier.fingerprint}
    if has_other_weights or not gives_same_labels(results.successes, engine, classes):
        raise ClareError(
            f"{engine.classifier.name} is not the victim of this run, whose weaknesses these would "
            "be; give that one, or attack this one first"
        )


def _as_compared(row: Row) -> str:
    return " ".join(f"{row.text} ‖ {row.text_pair or ''}".casefold().split())


def _habits(successes: Results) -> list[Habit]:
    counts: Counter[Habit] = Counter()
    for result in successes:
        for edit in result.edits:
            label = label_key(result.label)
            # It may be the new word that does the harm, whatever it has taken the place of.
            counts[Habit("", edit.word, label)] += 1
            if edit.kind == "replace":
                counts[Habit(result.original[edit.start : edit.end].lower(), edit.word, label)] += 1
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
        flips = target.flips(answer)
        breaks = flips and (yield from target.succeeds([edit]))
        trials.append(Trial(habit, flips, breaks, target.flips(control_answer)))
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
    order = ["is_weakness", "share", "flipped", "edit"]
    ranked = table.sort_values(order, ascending=[False, False, False, True])
    return ranked.reset_index(drop=True)


def _line(
    habit: Habit, trials: list[Trial], habit_count: int, class_named: dict[Key, Label]
) -> Json:
    broken = sum(trial.breaks for trial in trials)
    share = wilson(broken, len(trials))

    def beats_control(hits: list[bool]) -> bool:
        """The sign test, on the rows that only one of the two turns."""
        turned = Counter(zip(hits, (trial.control_breaks for trial in trials), strict=True))
        only_habit, only_control = turned[True, False], turned[False, True]
        p_value = stats.binom.sf(only_habit - 1, only_habit + only_control, 0.5)
        return bool(p_value < ALPHA / habit_count)  # of many habits, some would win by chance

    return {
        "edit": str(habit),
        "label": class_named[habit.label],
        "rows": len(trials),
        "broken": broken,
        "share": share.value,
        "low": share.low,
        "high": share.high,
        "control": 100 * sum(trial.control_breaks for trial in trials) / len(trials),
        "is_weakness": beats_control([trial.breaks for trial in trials]),
        "flipped": sum(trial.flips for trial in trials),
        "flips_many": beats_control([trial.flips for trial in trials]),
    }
