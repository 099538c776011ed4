"""The words that may be a weakness: inserted anywhere, they make the victim less sure.

Few edits flip a row, so a small run's successes say little. But every answer says how far an edit
moves the victim, and a word that moves it far on several rows is a *suspect*.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from clarelib.requests import Steps
from clarelib.search import Mask, Target, clare
from clarelib.text import Edit

MASKS_A_ROW = 8  # at which the infiller is asked for words
# The words are tried on one row after another. After each, so many of the most harmful go on.
KEPT = (300, 150, 100, 100, 100)
MAX_SUSPECTS = 15  # for a class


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


def suspects(targets: Sequence[Target], words: set[str]) -> Steps[list[str]]:
    """For the rows of one class: the most harmful words that a judge lets pass in some row."""
    drops: dict[str, list[float]] = defaultdict(list)
    tried_in: dict[str, list[tuple[Target, Edit]]] = defaultdict(list)
    ranked: list[str] = []

    # Short rows cost the least, and one word counts for the most in them.
    usable = sorted(filter(_insert_masks, targets), key=lambda target: len(target.text))
    for target, kept in zip(usable, KEPT, strict=False):
        untried = words - drops.keys()
        edits = _inserted(target, untried | set(ranked))
        answers = yield from target.classify_each(edits)

        at_first = target.goal.log_odds(target.clean)
        for edit, answer in zip(edits, answers, strict=True):
            drops[edit.word].append(at_first - target.goal.log_odds(answer))
            tried_in[edit.word].append((target, edit))
        in_the_running = {*ranked, *(edit.word for edit in edits)}
        ranked = sorted(in_the_running, key=lambda word: (-fmean(drops[word]), word))[:kept]

    found: list[str] = []
    for word in ranked:
        if len(found) == MAX_SUSPECTS or fmean(drops[word]) <= 0:
            break
        for target, edit in tried_in[word]:
            if (yield from target.accepts([edit])):
                found.append(word)
                break
    return found
