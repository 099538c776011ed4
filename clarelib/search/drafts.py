"""Both forms of CLARE on draft scores.

Algorithm 1 asks the victim about thousands of candidates, and uses a handful of the answers. A
draft is a cheap estimate of an answer. Here the candidates wait in the order of their drafts, and
the victim is asked only about those that may be next. So every edit still rests on a true answer.
A long text's candidates come from sketches, and only a success's masks are filled exactly.
"""

from collections import Counter
from collections.abc import Container, Sequence

from clarelib.requests import Steps
from clarelib.search import clare, released
from clarelib.search.actions import Action, Mask, Option
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# How many candidates are asked about before the first action, the second, and so on.
ASKED = (32, 12, 8, 8, 6, 6, 4, 4, 4, 3)
# So many are asked about first. If one of them flips the label alone, no other could do better.
ASKED_FIRST = 6
# At most this many of one mask in a round, since drafts misjudge a mask's candidates together.
ASKED_A_MASK = 4
# How many are asked about when clare-released fills a mask again.
ASKED_AGAIN = 8
# A text of fewer words is filled exactly. Sketches save little there, and each word may count.
SKETCHED_FROM = 26
# How many more go to the filter after each round in which it has turned some away.
SPARE = 8


def search(target: Target) -> Outcome:
    is_long = len(target.text) >= SKETCHED_FROM
    shortlist = yield from Shortlist.draft(target, clare.masks(target), sketch=is_long)
    agenda = DraftedAgenda(target, shortlist)
    while True:
        outcome = yield from clare.apply_best_first(target, agenda)
        if not isinstance(outcome, list):
            return outcome
        # A success may hold a word that only the sketch proposed. Then it is sought again without.
        false = yield from clare.only_sketched(target, agenda.options_at_masks_of(outcome))
        if false.isdisjoint(outcome):
            return outcome
        agenda.start_again(without=false)


def released_search(target: Target) -> Outcome:
    shortlist = yield from Shortlist.draft(target, released.masks(target))
    agenda = DraftedAgenda(target, shortlist)
    return (yield from released.apply_refilled(target, agenda, _best_drafts))


def _best_drafts(target: Target, mask: Mask, made: Sequence[Edit]) -> Steps[list[Edit]]:
    shortlist = yield from Shortlist.draft(target, [mask], made)
    best = yield from shortlist.take(ASKED_AGAIN, ASKED_AGAIN)
    return [edit for _, edit in best]


class Shortlist:
    """Candidates in the order of their drafts. The filter sees only those about to be taken."""

    def __init__(self, target: Target, waiting: list[Option], made: Sequence[Edit]) -> None:
        self.target = target
        self.waiting = waiting
        self.made = made
        self.passes: dict[Edit, bool] = {}  # the filter's verdicts so far

    @classmethod
    def draft(
        cls, target: Target, places: Sequence[Mask], made: Sequence[Edit] = (), sketch: bool = False
    ) -> "Steps[Shortlist]":
        drafted: list[tuple[float, Option]] = []
        for start in range(0, len(places), clare.MASKS_AT_ONCE):
            part = places[start : start + clare.MASKS_AT_ONCE]
            options = yield from clare.options(target, part, made, sketch)
            edits = [edit for _, edit in options]
            drafts = yield from target.draft_each(edits, made, best_only=True)
            drafted += zip(drafts, options, strict=True)
        return cls(target, [option for _, option in sorted(drafted)], made)

    def take(
        self, count: int, a_mask: int, masks: Container[Mask] | None = None
    ) -> Steps[list[Option]]:
        """Takes out the best `count` that pass the filter, and at most `a_mask` of any mask."""
        waiting = [option for option in self.waiting if masks is None or option[0] in masks]
        spare = 0
        while self._unchecked(self._best(waiting, count, a_mask)):
            unchecked = self._unchecked(self._best(waiting, count + spare, a_mask + spare))
            verdicts = yield from self.target.each_similar(unchecked, self.made)
            self.passes.update(zip((edit for _, edit in unchecked), verdicts, strict=True))
            # A strict filter would otherwise take many small rounds.
            spare += SPARE
        best = self._best(waiting, count, a_mask)
        for option in best:
            self.waiting.remove(option)
        return best

    def _unchecked(self, options: list[Option]) -> list[Option]:
        return [(mask, edit) for mask, edit in options if edit not in self.passes]

    def _best(self, waiting: list[Option], count: int, a_mask: int) -> list[Option]:
        """The first that the filter has not turned away."""
        best: list[Option] = []
        of_mask: Counter[Mask] = Counter()
        for mask, edit in waiting:
            if len(best) == count:
                break
            if of_mask[mask] < a_mask and self.passes.get(edit, True):
                best.append((mask, edit))
                of_mask[mask] += 1
        return best


class DraftedAgenda(clare.Agenda):
    """An agenda that starts empty, and scores a few more candidates before each action."""

    def __init__(self, target: Target, shortlist: Shortlist) -> None:
        super().__init__([])
        self.target = target
        self.shortlist = shortlist
        # For each mask, the victim's answers so far, as distances from the goal.
        self.scored: dict[Mask, dict[Edit, float]] = {mask: {} for mask, _ in shortlist.waiting}
        self.open = set(self.scored)
        self.taken = 0
        self.rounds = 0  # of asking

    def take_best(self) -> Steps[Action | None]:
        if self.rounds == self.taken:  # after a new start, the first rounds are not asked again
            size = ASKED[min(self.rounds, len(ASKED) - 1)]
            self.rounds += 1
            has_flipped = yield from self._score_more(min(size, ASKED_FIRST))
            if size > ASKED_FIRST and not has_flipped:
                yield from self._score_more(size - ASKED_FIRST)
        if not any(self.scored[mask] for mask in self.open):
            yield from self._score_more(ASKED[-1])

        self.taken += 1
        actions = [self._action(mask) for mask in self.open if self.scored[mask]]
        self.ranked = sorted(actions, key=Action.rank, reverse=True)
        return (yield from super().take_best())

    def _score_more(self, size: int) -> Steps[bool]:
        """Asks about the best drafts that still wait, and says whether one of them flips alone."""
        target = self.target
        # A budget is spent a part at a time, so that some is left to try the edits with.
        affordable = max(1, target.ledger.left / 3)
        asked = yield from self.shortlist.take(int(min(size, affordable)), ASKED_A_MASK, self.open)
        answers = yield from target.classify_each([edit for _, edit in asked])
        for (mask, edit), answer in zip(asked, answers, strict=True):
            self.scored[mask][edit] = target.goal.distance(answer)
        return any(map(target.flips, answers))

    def _action(self, mask: Mask) -> Action:
        scored = self.scored[mask]
        return Action.best_of(mask, zip(scored.values(), scored, strict=True))

    def options_at_masks_of(self, edits: Sequence[Edit]) -> list[Option]:
        """Every candidate, scored or waiting, of the masks that these edits fill."""
        masks = [mask for mask, scored in self.scored.items() if scored.keys() & edits]
        waiting = [option for option in self.shortlist.waiting if option[0] in masks]
        return [(mask, edit) for mask in masks for edit in self.scored[mask]] + waiting

    def start_again(self, without: set[Edit]) -> None:
        """Opens every mask. What the victim has said of the other candidates is kept."""
        shortlist = self.shortlist
        shortlist.waiting = [option for option in shortlist.waiting if option[1] not in without]
        for scored in self.scored.values():
            for edit in scored.keys() & without:
                del scored[edit]
        self.open = set(self.scored)
        self.taken = 0
        # The first round may have ended at a flip that is now gone.
        self.rounds = self.rounds if self.rounds > 1 else 0
