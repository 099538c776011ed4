"""Why a model fails: the edits that harm the attacked rows, and that break other rows too.

A *habit*, such as "insert supposedly" or "replace film with movie", comes from a suspect or from a
success. It is tried on held-out rows of the same class, wherever it fits. Some rows break at any
touch, so the same rows also get a harmless word at the same place, as a control.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import pandas as pd
from scipy import stats

from clarelib.audit.doubts import label_rule
from clarelib.audit.suspects import proposed_words, suspects
from clarelib.engine.attempt import make_target, refusal
from clarelib.engine.engine import Engine
from clarelib.engine.run import gives_same_labels, labelled_rows
from clarelib.errors import ClareError
from clarelib.files.rows import Examples, Key, Row, label_key
from clarelib.language import cased_like, find_language
from clarelib.quality.intervals import wilson
from clarelib.requests import Ledger, Steps, predicted
from clarelib.results import Json, Label, Results
from clarelib.search import Mask, Target, clare, parts_for
from clarelib.settings import Settings
from clarelib.text import Edit

MAX_SEARCHED = 100  # of the run's rows, for suspects
MAX_HABITS = 100  # from its successes; the commonest are tried
LEAST_ROWS = 10  # that a habit must fit, to be reported
ALPHA = 0.05
# The judges must accept this share of a habit's flips. At a place that was drawn by lot they doubt
# most words, but one that does change the label they hardly ever accept.
LEAST_ACCEPTED = 0.15
COLUMNS = [
    "edit", "label", "rows", "broken", "share", "low", "high", "control", "is_weakness", "flipped",
    "flips_many",
]  # fmt: skip
# They fit almost anywhere, and change no label.
HARMLESS_WORDS = {
    "en": ("also", "then", "now", "thus", "here"),
    "de": ("dann", "nun", "auch", "hier", "jetzt"),
    "fr": ("alors", "aussi", "donc", "ici", "maintenant"),
    "es": ("también", "entonces", "ahora", "aquí", "pues"),
}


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
    keys = [label_key(name) for name in classes]

    attacked = [one for one in results if one.status in ("success", "failed")][:MAX_SEARCHED]
    own_rows = [Row(0, one.text, one.text_pair, classes.index(one.label)) for one in attacked]
    # Copies of one text are one piece of evidence, and a text that was attacked is none.
    distinct = {_as_compared(row): row for row in labelled_rows(held_out, classes)}
    for result in results:
        distinct.pop(_as_compared(Row(0, result.text, result.text_pair)), None)

    searched = _targets(engine, own_rows, settings)
    tested = _targets(engine, list(distinct.values()), settings)
    suspected = _suspected(engine, searched, tested, keys)
    habits = list(dict.fromkeys(suspected + _habits(results.successes)))

    work = [
        _try(target, [habit for habit in habits if habit.label == keys[target.goal.gold]])
        for target in tested
    ]
    trials = engine.run_all(work)
    return _table(list(chain(*trials)), dict(zip(keys, classes, strict=True)))


def _settings(results: Results, language: str, seed: int) -> Settings:
    if language not in HARMLESS_WORDS:
        raise ClareError(f"weaknesses are sought only in the languages {', '.join(HARMLESS_WORDS)}")
    run = results[0].run if results else {}
    sides = {one.attacked for one in results.successes}
    chosen = {
        "actions": ["replace", "insert"],
        "top_k": 100,
        "add_obscenities": False,
        "careful_words": bool(run.get("careful_words")) and find_language(language).has_tagger,
        "protect": run.get("protect", ()),
        "banned": run.get("banned", ()),
        "language": language,
        "seed": seed,
        "side": sides.pop() if len(sides) == 1 else "longer",
    }
    return Settings.model_validate(label_rule(run) | chosen)


def _targets(engine: Engine, rows: Sequence[Row], settings: Settings) -> list[Target]:
    """Those of the rows that can be attacked, and that the victim gets right."""
    rows = [row for row in rows if not refusal(row, engine.classifier, settings)]
    parts = parts_for(settings)
    targets = []
    for row, clean in zip(rows, engine.predict([row.victim_input for row in rows]), strict=True):
        assert engine.victim
        target = make_target(row, engine.victim, settings, parts, clean, Ledger())
        if predicted(clean) == target.goal.gold:
            targets.append(target)
    return targets


def _suspected(
    engine: Engine, searched: Sequence[Target], tested: Sequence[Target], keys: Sequence[Key]
) -> list[Habit]:
    """The held-out rows lend their words, but the victim is asked only about the run's rows."""
    proposed = engine.run_all(map(proposed_words, searched))
    texts = [target.text for target in [*searched, *tested[:MAX_SEARCHED]]]
    written = {word.lower() for text in texts for word in text.words if word.isalpha()}
    words = written.union(*proposed)

    habits = []
    for gold, key in enumerate(keys):
        of_class = [target for target in searched if target.goal.gold == gold]
        habits += [Habit("", word, key) for word in suspects(engine, of_class, words)]
    return habits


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
        label = label_key(result.label)
        for edit in (edit for edit in result.edits if edit.word and edit.kind != "slip"):
            # It may be the new word that does the harm, whatever it has taken the place of.
            counts[Habit("", edit.word, label)] += 1
            if edit.kind == "replace":
                counts[Habit(result.original[edit.start : edit.end].lower(), edit.word, label)] += 1
    return [habit for habit, _ in counts.most_common(MAX_HABITS)]


def _try(target: Target, habits: Sequence[Habit]) -> Steps[list[Trial]]:
    masks = clare.masks(target)
    placed = []
    for habit in habits:
        fitting = [(mask, edit) for mask in masks for edit in _filled(target, mask, habit)]
        if fitting:
            mask, edit = target.rng.choice(fitting)
            others = [word for word in HARMLESS_WORDS[target.language.code] if word != habit.new]
            harmless = target.rng.choice(others)
            control = Mask.at(target.text, "insert", mask.position).filled(harmless)
            placed.append((habit, edit, control))

    answers = yield from target.classify_each([edit for _, edit, _ in placed])
    controls = yield from target.classify_each([control for *_, control in placed])
    trials = []
    for (habit, edit, _), answer, control_answer in zip(placed, answers, controls, strict=True):
        flips = target.flips(answer)
        breaks = flips and (yield from target.succeeds([edit]))
        trials.append(Trial(habit, flips, breaks, target.flips(control_answer)))
    return trials


def _filled(target: Target, mask: Mask, habit: Habit) -> list[Edit]:
    """The habit's edit at this mask, if it may be made there."""
    old = target.text.string[mask.start : mask.end]
    return target.written(mask, [cased_like(old, habit.new)]) if old.lower() == habit.old else []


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
    flipped = sum(trial.flips for trial in trials)

    # The sign test, on the rows that only one of the habit and the control turns.
    only_habit = sum(trial.flips and not trial.control_breaks for trial in trials)
    only_control = sum(trial.control_breaks and not trial.flips for trial in trials)
    p_value = stats.binom.sf(only_habit - 1, only_habit + only_control, 0.5)
    flips_many = bool(p_value < ALPHA / habit_count)  # of many habits, some would win by chance

    return {
        "edit": str(habit),
        "label": class_named[habit.label],
        "rows": len(trials),
        "broken": broken,
        "share": share.value,
        "low": share.low,
        "high": share.high,
        "control": 100 * sum(trial.control_breaks for trial in trials) / len(trials),
        "is_weakness": flips_many and broken >= LEAST_ACCEPTED * flipped,
        "flipped": flipped,
        "flips_many": flips_many,
    }
