"""CLARE's actions, candidates and constraints, with a fraction of its queries.

A surrogate learns from the victim's answers which candidates do harm. In each round, the search
asks about those that it rates highest, and makes the best edit. The first round is long, and maps
the text. At the end, the edits that the flip does not need are taken back. The candidates come
from sketches, and a mask is filled exactly only before an edit is made there.
"""

import math
from collections.abc import Sequence

import numpy as np

from clarelib.audit.searches.hunches import make_surrogate
from clarelib.audit.searches.surrogate import Surrogate
from clarelib.requests import Steps
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.masks import Option
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# A round's queries are a share of the candidates that pass the filter, which is what Algorithm 1
# would ask, kept between a least and a most.
FIRST_SHARE, FIRST_LEAST, FIRST_MOST = 0.08, 16, 500
LATER_SHARE, LATER_LEAST, LATER_MOST = 0.025, 4, 16
# A search that runs out of places on less than this share starts again, with what it has learnt.
RETRY_SHARE = 0.3
# The most of a query budget that the first round takes.
BUDGET_SHARE = 0.5
# How many candidates are asked about before the surrogate is consulted again.
BATCH = 8
# How many standard deviations a candidate gains for being unexplored.
OPTIMISM = 1.5
# A text of fewer words is filled exactly, since a sketch would run most of it anyway.
SKETCHED_FROM = 12
# The search ends after this many rounds in a row in which no edit could be made.
MAX_REJECTED_ROUNDS = 3


def search(target: Target) -> Outcome:
    is_long = len(target.text) >= SKETCHED_FROM
    options = yield from clare.options(target, clare.masks(target), sketch=is_long)
    if not options:
        return None
    surrogate = yield from make_surrogate(target, options)
    state = _Search(target, options, surrogate)
    rejected_rounds = 0
    while rejected_rounds < MAX_REJECTED_ROUNDS:
        last_edit = yield from state.ask_round()
        if last_edit:
            # The last edit made the flip, so only the others may be spare.
            return (yield from target.shorten([*state.made, last_edit], spare=state.made[::-1]))
        made_one = yield from state.make_best_edit()
        rejected_rounds = 0 if made_one else rejected_rounds + 1
        was_cheap = target.ledger.spent < RETRY_SHARE * state.expected_passing()
        if state.made and not state.open.any() and was_cheap:
            state.start_again()
    return Stop.CAP if state.met_cap else None


class _Search:
    """The state of one row's search. A candidate goes by its number in `options`."""

    def __init__(self, target: Target, options: Sequence[Option], surrogate: Surrogate) -> None:
        self.target = target
        self.options = options
        self.surrogate = surrogate
        self.masks = [mask for mask, _ in options]
        self.edits = [edit for _, edit in options]
        # Each candidate's first and last position. They differ only for a Merge.
        self.firsts = np.array([min(mask.claims) for mask in self.masks])
        self.lasts = np.array([max(mask.claims) for mask in self.masks])
        self.tie_break = np.array([target.rng.random() for _ in options])
        self.passes: dict[int, bool] = {}  # the filter's verdicts so far
        self.met_cap = False
        self.start_again()

    def start_again(self) -> None:
        self.made: list[Edit] = []
        # Whether each candidate could still be added to those made.
        self.open = np.array([self.passes.get(number, True) for number in range(len(self.edits))])
        # The gold label's log-odds with the edits made, and with each candidate asked on top.
        self.odds = self.target.goal.log_odds(self.target.clean)
        self.asked: dict[int, float] = {}

    def expected_passing(self) -> float:
        """How many of all the candidates would pass the filter, going by those that it has seen."""
        return len(self.edits) * (sum(self.passes.values()) + 1) / (len(self.passes) + 1)

    def quota(self, is_first: bool) -> float:
        """How many queries this round may take."""
        passing = self.expected_passing()
        if not is_first:
            return min(max(LATER_SHARE * passing, LATER_LEAST), LATER_MOST)
        budget = self.target.settings.query_budget or math.inf
        return min(max(FIRST_SHARE * passing, FIRST_LEAST), FIRST_MOST, BUDGET_SHARE * budget)

    def has_unasked(self) -> bool:
        return bool(self.open.sum() > self.open[list(self.asked)].sum())

    def ask_round(self) -> Steps[Edit | None]:
        """Asks until the quota is spent. It returns early with an edit that flips the label."""
        is_first = not self.passes
        asked_before = len(self.asked)
        while self.has_unasked() and len(self.asked) - asked_before < self.quota(is_first):
            # After an edit, the candidates that are known to be good are asked again first.
            optimism = OPTIMISM if is_first or self.asked else 0
            size = min(BATCH, math.ceil(self.quota(is_first) / 2))
            batch = yield from self.filtered(self.most_promising(optimism, size))
            answers = yield from self.target.classify([*self.made, self.edits[n]] for n in batch)
            for number, answer in zip(batch, answers, strict=True):
                self.asked[number] = self.target.goal.log_odds(answer)
                if self.target.flips(answer) and (yield from self.is_true_fill_in(number)):
                    if (yield from self.target.succeeds([*self.made, self.edits[number]])):
                        return self.edits[number]
                    if self.target.judges:
                        # The surrogate must not chase what a judge turns away.
                        self.open[number] = False
                        self.asked[number] = self.odds
                self.surrogate.observe(number, drop=self.odds - self.asked[number])
        return None

    def is_true_fill_in(self, number: int) -> Steps[bool]:
        """Its mask is filled exactly, and those that were only sketched there are closed."""
        if self.target.settings.random_words:  # those come from no infiller
            return True
        [proposed] = yield from clare.fill_ins(self.target, [self.masks[number]])
        numbers = np.flatnonzero(self.surrogate.masks == self.surrogate.masks[number]).tolist()
        self.open[[other for other in numbers if self.edits[other] not in proposed]] = False
        return self.edits[number] in proposed

    def most_promising(self, optimism: float, size: int) -> list[int]:
        """The candidates that the surrogate rates highest, with no mask and no word twice."""
        # A budget is spent a part at a time, so that some is left to confirm a flip with.
        size = max(1, int(min(size, self.target.ledger.left / 3)))
        ranking = np.lexsort((self.tie_break, -self.surrogate.upper_bound(optimism)))
        chosen: list[int] = []
        for number in ranking[self.open[ranking]].tolist():
            mask, edit = self.options[number]
            repeats = any(self.masks[n] == mask or self.edits[n].new == edit.new for n in chosen)
            if number in self.asked or repeats:
                continue
            if not self.target.within_cap([*self.made, edit]):
                self.met_cap |= self.target.over_cap([*self.made, edit])
                self.open[number] = False
                continue
            chosen.append(number)
            if len(chosen) == size:
                break
        return chosen

    def filtered(self, chosen: list[int]) -> Steps[list[int]]:
        """Those that pass the similarity filter, which sees a candidate only now."""
        unchecked = [number for number in chosen if number not in self.passes]
        verdicts = yield from self.target.each_passes([self.options[n] for n in unchecked])
        self.passes.update(zip(unchecked, verdicts, strict=True))
        self.open[chosen] = [self.passes[number] for number in chosen]
        return [number for number in chosen if self.passes[number]]

    def make_best_edit(self) -> Steps[bool]:
        """Even an edit that does not help is made: it may lead off a plateau."""
        ranked = sorted((odds, number) for number, odds in self.asked.items() if self.open[number])
        for odds, number in ranked[:BATCH]:
            self.open[number] = False
            if not (yield from self.is_true_fill_in(number)):
                continue
            if (yield from self.target.accepts([*self.made, self.edits[number]])):
                self.made.append(self.edits[number])
                self.open &= (self.lasts < self.firsts[number]) | (self.firsts > self.lasts[number])
                self.odds = odds
                self.asked = {}
                return True
        return False
