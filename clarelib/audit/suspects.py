"""The words that may be a weakness: inserted anywhere, they make the victim less sure.

Few edits flip a row, so a small run's successes say little. But every answer says how far an edit
moves the victim, and a word that moves it far on several rows is a *suspect*.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

from clarelib.engine.engine import Engine
from clarelib.requests import Steps
from clarelib.search import Mask, Target, clare
from clarelib.text import Edit

MASKS_A_ROW = 8  # at which the infiller is asked for words
# The words are tried on one row after another. After each, so many of the most harmful go on.
KEPT = (300, 150, 100, 50)
MAX_SUSPECTS = 12  # for a class
WHATEVER_THE_JUDGES_SAY = 2  # the most harmful of all are suspects, since judges doubt too much


class Trial(NamedTuple):
    target: Target
    edit: Edit
    drop: float  # in the gold label's log-odds


def _insert_masks(target: Target) -> list[Mask]:
    masks = [mask for mask in clare.masks(target) if mask.kind == "insert"]
    target.rng.shuffle(masks)
    return masks[:MASKS_A_ROW]


def proposed_words(target: Target) -> Steps[set[str]]:
    options = yield from clare.options(target, _insert_masks(target))
    return {edit.word for _, edit in options}


def _inserted(target: Target, words: Iterable[str]) -> list[Edit]:
    """Each word at the first mask where it fits. So most share a place, and can be compared."""
    left = sorted(words)
    edits = []
    for mask in _insert_masks(target):
        edits += target.written(mask, left)
        left = sorted(set(left) - {edit.word for edit in edits})
    return edits


def _most_harmful(targets: Sequence[Target], words: set[str]) -> Steps[dict[str, list[Trial]]]:
    """The words that move these rows the most, the worst first, each with where it was tried."""
    trials: dict[str, list[Trial]] = defaultdict(list)
    ranked: list[str] = []

    def mean_drop(word: str) -> float:
        return fmean(trial.drop for trial in trials[word])

    # Short rows cost the least, and one word counts for the most in them.
    usable = sorted(filter(_insert_masks, targets), key=lambda target: len(target.text))
    for target, kept in zip(usable, KEPT, strict=False):
        untried = words - trials.keys()
        edits = _inserted(target, untried | set(ranked))
        answers = yield from target.classify_each(edits)

        at_first = target.goal.log_odds(target.clean)
        for edit, answer in zip(edits, answers, strict=True):
            trials[edit.word].append(Trial(target, edit, at_first - target.goal.log_odds(answer)))
        in_the_running = sorted({*ranked, *(edit.word for edit in edits)})
        ranked = sorted(in_the_running, key=mean_drop, reverse=True)[:kept]
    return {word: trials[word] for word in ranked if mean_drop(word) > 0}


def _ever_accepted(trials: Sequence[Trial]) -> Steps[bool]:
    for target, edit, _ in trials:
        if (yield from target.accepts([edit])):
            return True
    return False


def suspects(engine: Engine, targets: Sequence[Target], words: set[str]) -> list[str]:
    """For the rows of one class: the most harmful words that the judges let pass in some row."""
    harmful = engine.run(_most_harmful(targets, words))
    found = list(harmful)[:WHATEVER_THE_JUDGES_SAY]
    waiting = list(harmful)[WHATEVER_THE_JUDGES_SAY:]
    while waiting and len(found) < MAX_SUSPECTS:
        judged, waiting = waiting[:MAX_SUSPECTS], waiting[MAX_SUSPECTS:]
        verdicts = engine.run_all(_ever_accepted(harmful[word]) for word in judged)
        found += compress(judged, verdicts)
    return found[:MAX_SUSPECTS]
