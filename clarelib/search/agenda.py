"""A row's actions, handed out best first: all scored beforehand or, with drafts, each only when it may be next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from clarelib.requests import Steps
from clarelib.search.actions import MASKS_AT_ONCE, Action, Mask, all_fill_ins, build_actions, candidates
from clarelib.search.target import Target
from clarelib.text import Edit

# The candidates asked about before the first action is taken, the second, and so on. The last number repeats.
ASKED = (32, 12, 12, 8, 8, 8, 6, 6, 6, 6, 4)
ASKED_A_MASK = 6  # in one round, since drafts misjudge a mask's candidates together
ASKED_AGAIN = 8  # of a mask that is filled again on the current text


class Agenda:
    def __init__(self, actions: Iterable[Action]) -> None:
        self.ranked = sorted(actions, key=Action.rank, reverse=True)
        self.open = {action.mask for action in self.ranked}

    def close(self, masks: Iterable[Mask]) -> None:
        self.open -= set(masks)

    def take_best(self) -> Steps[Action | None]:
        yield from ()
        while self.ranked:
            if (best := self.ranked.pop()).mask in self.open:
                self.open.remove(best.mask)
                return best
        return None


class Shortlist:
    """Candidates in the order of their drafts. The similarity filter sees only those that are about to be taken."""

    def __init__(self, target: Target, waiting: list[tuple[Mask, Edit]], made: Sequence[Edit]) -> None:
        self.target, self.waiting, self.made = target, waiting, made
        self.passes: dict[Edit, bool] = {}

    @classmethod
    def draft(cls, target: Target, places: Sequence[Mask], made: Sequence[Edit] = ()) -> "Steps[Shortlist]":
        drafted: list[tuple[float, Mask, Edit]] = []
        for start in range(0, len(places), MASKS_AT_ONCE):
            options = yield from all_fill_ins(target, places[start : start + MASKS_AT_ONCE], made)
            drafts = yield from target.draft_each([edit for _, edit in options], made)
            drafted += [(draft, *option) for draft, option in zip(drafts, options, strict=True)]
        return cls(target, [(mask, edit) for _, mask, edit in sorted(drafted)], made)

    def _best(self, count: int, a_mask: int) -> list[tuple[Mask, Edit]]:
        best, taken = list[tuple[Mask, Edit]](), Counter[Mask]()
        for mask, edit in self.waiting:
            if len(best) < count and taken[mask] < a_mask and self.passes.get(edit, True):
                best.append((mask, edit))
                taken[mask] += 1
            elif len(best) == count:
                break
        return best

    def take(self, count: int, a_mask: int) -> Steps[list[tuple[Mask, Edit]]]:
        """The best candidates that pass the filter, and at most `a_mask` of any mask."""
        spare = 0
        while not all(edit in self.passes for _, edit in self._best(count, a_mask)):
            unchecked = [(m, edit) for m, edit in self._best(count + spare, a_mask + spare) if edit not in self.passes]
            kept = yield from self.target.similar([(mask.position, [edit]) for mask, edit in unchecked], self.made)
            self.passes.update(zip((edit for _, edit in unchecked), map(bool, kept), strict=True))
            # A strict filter would otherwise take many small rounds.
            spare += 8
        best = self._best(count, a_mask)
        self.waiting = list(filterfalse(set(best).__contains__, self.waiting))
        return best


class DraftedAgenda(Agenda):
    """Drafts only choose what the victim is asked. Every action that is handed out has its true score."""

    def __init__(self, target: Target, shortlist: Shortlist) -> None:
        super().__init__(())
        self.target, self.shortlist, self.rounds = target, shortlist, 0
        self.open = {mask for mask, _ in shortlist.waiting}
        self.scored: dict[Mask, list[tuple[float, Edit]]] = defaultdict(list)

    def take_best(self) -> Steps[Action | None]:
        self.shortlist.waiting = [option for option in self.shortlist.waiting if option[0] in self.open]
        # A budget is spent a part at a time, so that some is left to try the edits with.
        count = min(ASKED[min(self.rounds, len(ASKED) - 1)], max(1, self.target.ledger.left / 3))
        asked = yield from self.shortlist.take(int(count), ASKED_A_MASK)
        self.rounds += 1
        answers = yield from self.target.classify_each([edit for _, edit in asked])
        for (mask, edit), probabilities in zip(asked, answers, strict=True):
            self.scored[mask].append((self.target.goal.distance(probabilities), edit))
        # An action that has been bettered stays in the list, but its mask is closed before its turn comes.
        self.ranked += [Action.best_of(mask, self.scored[mask]) for mask in dict(asked)]
        self.ranked.sort(key=Action.rank, reverse=True)
        return (yield from super().take_best())


def make_agenda(target: Target, places: Sequence[Mask]) -> Steps[Agenda]:
    if target.settings.draft:
        return DraftedAgenda(target, (yield from Shortlist.draft(target, places)))
    return Agenda((yield from build_actions(target, places)))


def worth_asking(target: Target, mask: Mask, made: Sequence[Edit]) -> Steps[list[Edit]]:
    """A mask's candidates on the current text: all of them, or those with the best drafts."""
    if not target.settings.draft:
        return (yield from candidates(target, [mask], made))[0]
    shortlist = yield from Shortlist.draft(target, [mask], made)
    return [edit for _, edit in (yield from shortlist.take(ASKED_AGAIN, ASKED_AGAIN))]
