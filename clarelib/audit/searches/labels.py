"""For a victim that gives only a label: edit much until it changes, then take most of it back.

One edit seldom moves a label, and edits chosen at random cancel out. So each try draws one
candidate word as its theme, and makes the edits whose words lie nearest to it.
"""

from collections.abc import Sequence

import numpy as np

from clarelib.requests import Embed, Steps
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.masks import Option
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

SHARES = (0.1, 0.2, 0.35)  # of the words, edited in the first round of tries, the second, the last
TRIES = 64  # in a round
AT_ONCE = 8  # tries that the victim is asked about together
LOOKED_AT = 8  # candidates for each edit that a try is to make


def search(target: Target) -> Outcome:
    options = yield from clare.options(target, clare.masks(target))
    if not options:
        return None
    words, word_numbers = np.unique([edit.word for _, edit in options], return_inverse=True)
    vectors = np.array((yield from Embed(words.tolist())))  # (words, size)

    def nearest_first(theme: int, count: int) -> list[Option]:
        cosines = np.einsum("wd,d->w", vectors, vectors[theme])
        ranking = np.argsort(-cosines[word_numbers], kind="stable")
        return [options[number] for number in ranking[:count]]

    stop = None
    for share in SHARES:
        size = max(1, round(share * len(target.text)))
        themes = target.rng.sample(range(len(words)), min(TRIES, len(words)))
        for start in range(0, len(themes), AT_ONCE):
            tries = []
            for theme in themes[start : start + AT_ONCE]:
                ranked = nearest_first(theme, LOOKED_AT * size)
                edits, met_cap = yield from _first_that_fit(target, ranked, size)
                stop = Stop.CAP if met_cap else stop
                if edits:
                    tries.append(edits)
            answers = yield from target.classify(tries)
            for edits, answer in zip(tries, answers, strict=True):
                if target.flips(answer) and (yield from target.succeeds(edits)):
                    return (yield from target.shorten(edits, spare=edits[::-1]))
    return stop


def _first_that_fit(
    target: Target, ranked: Sequence[Option], size: int
) -> Steps[tuple[list[Edit], bool]]:
    """Up to `size` edits that pass the filter and go together, and whether a cap kept one out."""
    made: list[Edit] = []
    claimed: set[int] = set()
    met_cap = False
    verdicts = yield from target.each_passes(ranked)
    for (mask, edit), is_similar in zip(ranked, verdicts, strict=True):
        if len(made) == size:
            break
        if not is_similar or mask.claims & claimed:
            continue
        met_cap |= target.over_cap([*made, edit])
        if target.within_cap([*made, edit]):
            made.append(edit)
            claimed |= mask.claims
    return made, met_cap
