"""CLARE's actions, candidates and constraints, with a fraction of its queries.

Explore: ask about the candidates that a surrogate rates highest. Combine: add edits greedily, asking again about the
best few in the light of those made. Shorten: undo the edits that the flip does not need.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from clarelib.scheduler import OutOfQueries, Request, Steps
from clarelib.search.clare import Mask, fill_ins, masks
from clarelib.search.surrogate import Surrogate
from clarelib.search.target import Probabilities, Target
from clarelib.text import Edit

EXPLORE_SHARE = 0.12  # of the candidates that pass the filter
EXPLORE_LEAST, EXPLORE_MOST = 24, 600
BUDGET_SHARE = 0.6  # the most of a query budget that exploring takes
BATCH = 8
OPTIMISM = 1.5
WIDTH = 8  # candidates asked again for each edit
PER_MASK = 2


def _log_odds(probabilities: Probabilities, gold: int) -> float:
    """Against the strongest rival, so that zero is the decision boundary."""
    rival = max(p for label, p in enumerate(probabilities) if label != gold)
    return math.log(probabilities[gold] + 1e-30) - math.log(rival + 1e-30)


class _Pool:
    """Every candidate of a row. One is checked for similarity only when it is about to be asked."""

    def __init__(self, target: Target, options: Sequence[tuple[Mask, Edit]]) -> None:
        self.target = target
        self.masks, self.edits = [mask for mask, _ in options], [edit for _, edit in options]
        self.passes: dict[int, bool] = {}

    def passing(self, numbers: Sequence[int]) -> Steps[list[int]]:
        unchecked = [n for n in numbers if n not in self.passes]
        kept = yield from self.target.similar([(self.masks[n].position, [self.edits[n]]) for n in unchecked])
        self.passes.update(zip(unchecked, map(bool, kept), strict=True))
        return [n for n in numbers if self.passes[n]]

    def expected_size(self) -> float:
        return len(self.edits) * (sum(self.passes.values()) + 1) / (len(self.passes) + 1)

    def spread_out(self, ranking: Sequence[int], size: int, per_mask: int) -> list[int]:
        """The first of a ranking, but few from any one mask and no word twice."""
        chosen: list[int] = []
        for number in ranking:
            if (
                self.passes.get(number, True)
                and sum(self.masks[n] == self.masks[number] for n in chosen) < per_mask
                and all(self.edits[n].new != self.edits[number].new for n in chosen)
            ):
                chosen.append(number)
                if len(chosen) == size:
                    break
        return chosen

    def edits_of(self, numbers: Sequence[int]) -> list[Edit]:
        return [self.edits[number] for number in numbers]


def _holds(target: Target, edits: Sequence[Edit]) -> Steps[bool]:
    return (yield from target.keeps_label(edits)) and (yield from target.confirm(edits))


def _explore(target: Target, pool: _Pool) -> Steps[Edit | list[float]]:
    """A single edit that flips the label, or else each candidate's expected drop."""
    words: dict[str, int] = {}
    word_numbers = [words.setdefault(edit.new.strip().lower(), len(words)) for edit in pool.edits]
    vectors = np.array((yield Request("embed", list(words))), dtype=np.float32)
    mask_numbers = [3 * mask.position + target.settings.actions.index(mask.kind) for mask in pool.masks]
    budget = target.settings.query_budget
    most = EXPLORE_MOST if budget is None else min(EXPLORE_MOST, int(BUDGET_SHARE * budget))
    surrogate = Surrogate(mask_numbers, word_numbers, vectors, min(most, len(pool.edits)))
    tie_break = np.array([target.rng.random() for _ in pool.edits])
    start, drops = _log_odds(target.clean, target.gold), {}

    while len(drops) < min(most, max(EXPLORE_LEAST, EXPLORE_SHARE * pool.expected_size())):
        ranking = np.lexsort((tie_break, -surrogate.upper_bound(OPTIMISM))).tolist()
        batch = pool.spread_out([n for n in ranking if n not in drops], min(BATCH, most - len(drops)), 1)
        if not batch:
            break
        batch = yield from pool.passing(batch)
        answers = yield from target.classify([edit] for edit in pool.edits_of(batch))
        for number, probabilities in zip(batch, answers, strict=True):
            drops[number] = start - _log_odds(probabilities, target.gold)
            if target.flips(probabilities):
                if (yield from _holds(target, [pool.edits[number]])):
                    return pool.edits[number]
                pool.passes[number], drops[number] = False, 0.0
            surrogate.observe(number, drops[number])
    return [drops.get(number, mean) for number, mean in enumerate(surrogate.mean.tolist())]


def _combine(target: Target, pool: _Pool, expected: Sequence[float]) -> Steps[list[Edit] | None]:
    ranking = sorted(range(len(expected)), key=lambda number: -expected[number])
    made: list[Edit] = []
    current, setbacks = _log_odds(target.clean, target.gold), 0
    while ranking and setbacks < 3:
        batch = pool.spread_out(ranking, WIDTH, PER_MASK)
        allowed = [n for n in batch if target.within_cap([*made, pool.edits[n]])]
        if not allowed:
            break
        if len(passing := (yield from pool.passing(allowed))) < len(batch):
            ranking = [n for n in ranking if n in passing or n not in batch]
            continue
        answers = yield from target.classify([*made, edit] for edit in pool.edits_of(batch))
        odds = {n: _log_odds(p, target.gold) for n, p in zip(batch, answers, strict=True)}
        helpful = sorted((n for n in batch if odds[n] < current), key=odds.__getitem__)
        edit = yield from target.first_valid(made, pool.edits_of(helpful))
        if edit is None:
            setbacks += 1
            ranking = [n for n in ranking if n not in batch]
            continue
        place = pool.edits_of(helpful).index(edit)
        best, kept = helpful[place], helpful[place + 1 :]
        made.append(edit)
        current, setbacks = odds[best], 0
        if target.flips(answers[batch.index(best)]) and (yield from target.confirm(made)):
            return made
        claims = pool.masks[best].claims
        ranking = [n for n in ranking if (n in kept or n not in batch) and not pool.masks[n].claims & claims]
    return None


def _shorten(target: Target, made: list[Edit]) -> Steps[list[Edit]]:
    with suppress(OutOfQueries):
        # The last edit made the flip, so it is needed.
        for edit in made[-2::-1]:
            fewer = [other for other in made if other != edit]
            [probabilities] = yield from target.classify([fewer])
            if target.flips(probabilities) and (yield from _holds(target, fewer)):
                made = fewer
    return made


def search(target: Target) -> Steps[list[Edit] | None]:
    places = masks(target)
    proposed = zip(places, (yield from fill_ins(target, places)), strict=True)
    pool = _Pool(target, [(mask, edit) for mask, edits in proposed for edit in edits if target.within_cap([edit])])
    if not pool.edits:
        return None
    found = yield from _explore(target, pool)
    if isinstance(found, Edit):
        return [found]
    made = yield from _combine(target, pool, found)
    return made and (yield from _shorten(target, made))
