"""For a victim that gives only a label: make many edits until it changes, then take back as many as can be.

One edit seldom moves a label, and edits chosen at random cancel out. So each try draws one candidate word as its theme,
and makes the edits whose words lie nearest to it.
"""

from collections.abc import Sequence

import numpy as np

from clarelib.requests import Embed, Steps
from clarelib.search.actions import Mask, all_fill_ins
from clarelib.search.clare import masks
from clarelib.search.target import Target
from clarelib.text import Edit

SHARES = (0.1, 0.2, 0.35)  # of the words, edited in each round of tries
TRIES, AT_ONCE = 64, 8  # in a round


def _themed(target: Target, ranked: Sequence[tuple[Mask, Edit]], size: int) -> Steps[list[Edit]]:
    """The first edits that pass the filter and can stand together."""
    made, claimed, ranked = list[Edit](), set[int](), ranked[: 8 * size]
    kept = yield from target.similar([(mask.position, [edit]) for mask, edit in ranked])
    for (mask, edit), passes in zip(ranked, kept, strict=True):
        if passes and len(made) < size and not mask.claims & claimed and target.within_cap([*made, edit]):
            made.append(edit)
            claimed |= mask.claims
    return made


def search(target: Target) -> Steps[list[Edit] | None]:
    if not (options := (yield from all_fill_ins(target, masks(target)))):
        return None
    words, word_numbers = np.unique([edit.new.strip().lower() for _, edit in options], return_inverse=True)
    vectors = np.array((yield from Embed(words.tolist())))
    for share in SHARES:
        themes, size = target.rng.sample(range(len(words)), min(TRIES, len(words))), round(share * len(target.text))
        for start in range(0, len(themes), AT_ONCE):
            tries = []
            for theme in themes[start : start + AT_ONCE]:
                ranking = np.argsort(-np.einsum("wd,d->w", vectors, vectors[theme])[word_numbers], kind="stable")
                if edits := (yield from _themed(target, [options[number] for number in ranking], max(size, 1))):
                    tries.append(edits)
            for edits, answer in zip(tries, (yield from target.classify(tries)), strict=True):
                if target.flips(answer) and (yield from target.holds(edits)):
                    return (yield from target.shorten(edits, edits[::-1]))
    return None
