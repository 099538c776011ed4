"""CLARE's actions, candidates and constraints, with a fraction of its queries.

In each round, ask about the candidates that a surrogate rates highest, and make the best edit. The first round is long
and maps the text. At the end, undo the edits that the flip does not need.
"""

import math
from collections.abc import Sequence

import numpy as np

from clarelib import english
from clarelib.requests import Embed, Steps
from clarelib.search.actions import Mask, all_fill_ins
from clarelib.search.clare import masks
from clarelib.search.surrogate import Surrogate
from clarelib.search.target import Target
from clarelib.text import KINDS, Edit

# Shares are of the candidates that pass the filter, which is what Algorithm 1 would ask.
FIRST_SHARE, FIRST_LEAST, FIRST_MOST = 0.08, 16, 500
RETRY_SHARE = 0.3  # a search that runs out of places below this starts again, with what it has learnt
LATER_SHARE, LATER_LEAST, LATER_MOST = 0.025, 4, 16
BUDGET_SHARE = 0.5  # the most of a query budget that the first round takes
BATCH = 8
OPTIMISM = 1.5
MAX_REJECTED_ROUNDS = 3  # in a row with no edit that can be made


def _surrogate(target: Target, options: Sequence[tuple[Mask, Edit]]) -> Steps[Surrogate]:
    words: dict[str, int] = {}
    word_numbers = [words.setdefault(edit.new.strip().lower(), len(words)) for _, edit in options]
    others = sorted(word for word in target.shared if word.isalnum() and not english.is_stop_word(word))
    vectors, echoes = np.split(np.array((yield from Embed([*words, *others])), dtype=np.float32), [len(words)])
    salience = np.einsum("wd,ed->we", vectors, echoes).max(axis=1, initial=0) ** 2
    salience[[english.is_negation(word) for word in words]] = 1
    mask_numbers = [len(KINDS) * mask.position + KINDS.index(mask.kind) for mask, _ in options]
    return Surrogate(mask_numbers, word_numbers, vectors, salience)


class _Search:
    def __init__(self, target: Target, options: Sequence[tuple[Mask, Edit]], surrogate: Surrogate) -> None:
        self.target, self.surrogate = target, surrogate
        self.masks, self.edits = [mask for mask, _ in options], [edit for _, edit in options]
        self.tie_break = np.array([target.rng.random() for _ in options])
        self.passes: dict[int, bool] = {}
        self.start_again()

    def start_again(self) -> None:
        self.open = np.array([self.passes.get(number, True) for number in range(len(self.edits))])
        self.made: list[Edit] = []
        self.odds = self.target.goal.log_odds(self.target.clean)
        self.asked: dict[int, float] = {}  # the log-odds with each candidate added to the edits made

    def expected_passing(self) -> float:
        return len(self.edits) * (sum(self.passes.values()) + 1) / (len(self.passes) + 1)

    def quota(self, first: bool) -> float:
        if not first:
            return min(max(LATER_SHARE * self.expected_passing(), LATER_LEAST), LATER_MOST)
        budget = self.target.settings.query_budget
        return min(
            max(FIRST_SHARE * self.expected_passing(), FIRST_LEAST), FIRST_MOST, BUDGET_SHARE * (budget or math.inf)
        )

    def next_batch(self, optimism: float, size: int) -> Steps[list[int]]:
        """The most promising candidates, no mask or word twice. Only now are they checked for similarity."""
        ledger, chosen = self.target.ledger, list[int]()
        if ledger.budget is not None:
            size = max(1, min(size, (ledger.budget - ledger.spent) // 3))
        ranking = np.lexsort((self.tie_break, -self.surrogate.upper_bound(optimism)))
        for number in ranking[self.open[ranking]].tolist():
            mask, edit = self.masks[number], self.edits[number]
            if number in self.asked or any(self.masks[n] == mask or self.edits[n].new == edit.new for n in chosen):
                continue
            if not self.target.within_cap([*self.made, edit]):
                self.open[number] = False
                continue
            chosen.append(number)
            if len(chosen) == size:
                break
        unchecked = [n for n in chosen if n not in self.passes]
        kept = yield from self.target.similar([(self.masks[n].position, [self.edits[n]]) for n in unchecked])
        self.passes.update(zip(unchecked, map(bool, kept), strict=True))
        self.open[chosen] = [self.passes[n] for n in chosen]
        return [n for n in chosen if self.passes[n]]

    def ask_round(self) -> Steps[Edit | None]:
        """Returns early with an edit that flips the label."""
        before, first = len(self.asked), not self.passes
        while self.open.sum() > self.open[list(self.asked)].sum() and len(self.asked) - before < self.quota(first):
            # After an edit, the best known candidates are asked again first.
            optimism = 0 if not first and not self.asked else OPTIMISM
            batch = yield from self.next_batch(optimism, min(BATCH, math.ceil(self.quota(first) / 2)))
            answers = yield from self.target.classify([*self.made, self.edits[n]] for n in batch)
            for number, probabilities in zip(batch, answers, strict=True):
                self.asked[number] = self.target.goal.log_odds(probabilities)
                if self.target.flips(probabilities):
                    if (yield from self.target.holds([*self.made, self.edits[number]])):
                        return self.edits[number]
                    if self.target.settings.is_judged:
                        # The surrogate must not chase what the judge rejects.
                        self.open[number], self.asked[number] = False, self.odds
                self.surrogate.observe(number, self.odds - self.asked[number])
        return None

    def make_best_edit(self) -> Steps[bool]:
        """Even an edit that does not help is made: it may lead off a plateau, and is undone later if it did not."""
        for odds, number in sorted((odds, n) for n, odds in self.asked.items() if self.open[n])[:BATCH]:
            self.open[number] = False
            if (yield from self.target.keeps_label([*self.made, self.edits[number]])):
                self.made.append(self.edits[number])
                self.open &= [not mask.claims & self.masks[number].claims for mask in self.masks]
                self.odds, self.asked = odds, {}
                return True
        return False


def search(target: Target) -> Steps[list[Edit] | None]:
    if not (options := (yield from all_fill_ins(target, masks(target)))):
        return None
    state, rejections = _Search(target, options, (yield from _surrogate(target, options))), 0
    while rejections < MAX_REJECTED_ROUNDS:
        if last := (yield from state.ask_round()):
            # The last edit made the flip, so it is needed.
            return (yield from target.shorten([*state.made, last], state.made[::-1]))
        rejections = 0 if (yield from state.make_best_edit()) else rejections + 1
        if not state.open.any() and state.made and target.ledger.spent < RETRY_SHARE * state.expected_passing():
            state.start_again()
    return None
