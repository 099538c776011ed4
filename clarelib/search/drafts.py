"""Both forms of CLARE on draft scores.

Algorithm 1 asks the victim about thousands of candidates, and uses a handful of the answers. A
draft is a cheap estimate of an answer. Here the candidates wait in the order of their drafts, and
the victim is asked only about those that may be next. So every edit still rests on a true answer.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from clarelib.requests import Steps
from clarelib.search import clare, released
from clarelib.search.masks import Action, Mask, Option
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# How many candidates are asked about before the first action, the second, and so on.
ASKED = (32, 12, 12, 8, 8, 8, 6, 6, 6, 6, 4)
# At most this many of one mask in a round, since drafts misjudge a mask's candidates together.
ASKED_A_MASK = 6
# How many are asked about when clare-released fills a mask again.
ASKED_AGAIN = 8
# How many more go to the filter after each round in which it has turned some away.
SPARE = 8


def search(target: Target) -> Outcome:
    shortlist = yield from Shortlist.draft(target, clare.masks(target))
    return (yield from clare.apply_best_first(target, DraftedAgenda(target, shortlist)))


def released_search(target: Target) -> Outcome:
    shortlist = yield from Shortlist.draft(target, clare.masks(target))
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
            drafts = yield from target.draft_each([edit for _, edit in options], made)
            drafted += zip(drafts, options, strict=True)
        return cls(target, [option for _, option in sorted(drafted)], made)

    def take(self, count: int, a_mask: int) -> Steps[list[Option]]:
        """Takes out the best `count` that pass the filter, and at most `a_mask` of any mask."""
        spare = 0
        while self._unchecked(self._best(count, a_mask)):
            unchecked = self._unchecked(self._best(count + spare, a_mask + spare))
            verdicts = yield from self.target.each_passes(unchecked, self.made)
            self.passes.update(zip((edit for _, edit in unchecked), verdicts, strict=True))
            # A strict filter would otherwise take many small rounds.
            spare += SPARE
        best = self._best(count, a_mask)
        taken = set(best)
        self.waiting = [option for option in self.waiting if option not in taken]
        return best

    def _unchecked(self, options: list[Option]) -> list[Option]:
        return [(mask, edit) for mask, edit in options if edit not in self.passes]

    def _best(self, count: int, a_mask: int) -> list[Option]:
        """The first that the filter has not turned away."""
        best: list[Option] = []
        of_mask: Counter[Mask] = Counter()
        for mask, edit in self.waiting:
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
        self.open = {mask for mask, _ in shortlist.waiting}
        self.scored: dict[Mask, list[tuple[float, Edit]]] = defaultdict(list)
        self.rounds = 0

    def take_best(self) -> Steps[Action | None]:
        shortlist = self.shortlist
        shortlist.waiting = [option for option in shortlist.waiting if option[0] in self.open]
        asked = yield from shortlist.take(self._round_size(), ASKED_A_MASK)
        self.rounds += 1

        answers = yield from self.target.classify_each([edit for _, edit in asked])
        for (mask, edit), answer in zip(asked, answers, strict=True):
            self.scored[mask].append((self.target.goal.distance(answer), edit))
        # A mask's earlier action stays in the list, but the mask is closed before its turn comes.
        for mask in dict(asked):
            self.ranked.append(Action.best_of(mask, self.scored[mask]))
        self.ranked.sort(key=Action.rank, reverse=True)
        return (yield from super().take_best())

    def _round_size(self) -> int:
        planned = ASKED[min(self.rounds, len(ASKED) - 1)]
        # A budget is spent a part at a time, so that some is left to try the edits with.
        affordable = max(1, self.target.ledger.left / 3)
        return int(min(planned, affordable))
