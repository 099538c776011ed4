"""CLARE as the paper states it, in the paper's order.

1. `masks`: put a mask at each place where Replace, Insert or Merge applies.
2. `candidates`: at each mask, keep the words that are likely and that keep the text similar.
3. `score`: each mask takes the candidate that does the victim most harm, and so becomes an action.
4. `apply_best_first`: keep each position's best action, and apply them until the label changes.

Together they are Algorithm 1, which is `search`.

Example:
    >>> from clarelib.search import clare
    >>> attacker = clarelib.Attacker(victim)
    >>> target = attacker.target("We saw a good film.")
    >>> masks = clare.masks(target)
    >>> candidates = attacker.run(clare.candidates(target, masks))
    >>> actions = attacker.run(clare.score(target, masks, candidates))
    >>> edits = attacker.run(clare.apply_best_first(target, clare.Agenda(actions)))
    >>> edits == attacker.attack("We saw a good film.", method="clare").edits
    True
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from clarelib.requests import OutOfQueries, Steps
from clarelib.results import Stop
from clarelib.search.editor import Editor
from clarelib.search.masks import Action, Mask, Option
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# A long text is scored in parts, which bounds the number of edited texts in memory.
MASKS_AT_ONCE = 128
# Under a query budget the parts are smaller, so that a row that cannot pay is given up early.
MASKS_AT_ONCE_ON_A_BUDGET = 4


def search(target: Target) -> Outcome:
    """Algorithm 1."""
    actions = yield from build_actions(target, masks(target))
    return (yield from apply_best_first(target, Agenda(actions)))


def masks(target: Editor) -> list[Mask]:
    """Every place where an action applies and the constraints allow it, from left to right."""
    places = [
        Mask.at(target.text, kind, position)
        for position in range(len(target.text))
        for kind, action in target.actions.items()
        if action.applies(target, position)
    ]
    return [mask for mask in places if target.allows(mask)]


def fill_ins(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = (), sketch: bool = False
) -> Steps[list[list[Edit]]]:
    """For each mask, what its action proposes and may be written there, before the filter."""
    proposals = yield from target.proposals(places, made, sketch)
    edits = [
        target.written(mask, words, made) for mask, words in zip(places, proposals, strict=True)
    ]
    return (yield from target.passing(places, edits, made, costly=False))


def options(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = (), sketch: bool = False
) -> Steps[list[Option]]:
    """The same fill-ins as one list, each beside its mask."""
    proposed = yield from fill_ins(target, places, made, sketch)
    return [(mask, edit) for mask, edits in zip(places, proposed, strict=True) for edit in edits]


def candidates(
    target: Editor, places: Sequence[Mask], made: Sequence[Edit] = ()
) -> Steps[list[list[Edit]]]:
    """For each mask, the paper's set Z: the fill-ins that keep the text similar to the original."""
    proposed = yield from fill_ins(target, places, made)
    return (yield from target.passing(places, proposed, made, costly=True))


def score(
    target: Target, places: Sequence[Mask], candidate_sets: Sequence[Sequence[Edit]]
) -> Steps[list[Action]]:
    """Asks the victim about every candidate, each alone on the original text.

    A mask takes the one that leaves the gold label least likely. A mask with none is dropped.
    """
    every_edit = [edit for edits in candidate_sets for edit in edits]
    answers = yield from target.classify_each(every_edit)
    distances = map(target.goal.distance, answers)
    return [
        Action.best_of(mask, zip(islice(distances, len(edits)), edits, strict=True))
        for mask, edits in zip(places, candidate_sets, strict=True)
        if edits
    ]


def build_actions(target: Target, places: Sequence[Mask]) -> Steps[list[Action]]:
    """Steps 2 and 3, for a part of the masks at a time."""
    actions = []
    for start in range(0, len(places), MASKS_AT_ONCE):
        part = places[start : start + MASKS_AT_ONCE]
        candidate_sets = yield from _affordable_candidates(target, part)
        actions += yield from score(target, part, candidate_sets)
    return actions


def _affordable_candidates(target: Target, places: Sequence[Mask]) -> Steps[list[list[Edit]]]:
    step = len(places) if target.ledger.budget is None else MASKS_AT_ONCE_ON_A_BUDGET
    candidate_sets: list[list[Edit]] = []
    for start in range(0, len(places), step):
        candidate_sets += yield from candidates(target, places[start : start + step])
        if sum(map(len, candidate_sets)) > target.ledger.left:
            raise OutOfQueries
    return candidate_sets


class Agenda:
    """The paper's set A of actions, from which the best is taken again and again."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self.ranked = sorted(actions, key=Action.rank, reverse=True)  # the best is last
        self.open = {action.mask for action in self.ranked}  # the masks that may still be taken

    def close(self, masks: Iterable[Mask]) -> None:
        self.open -= set(masks)

    def take_best(self) -> Steps[Action | None]:
        # It asks nothing, but is a generator all the same: the agenda in drafts.py does ask.
        yield from ()
        while self.ranked:
            best = self.ranked.pop()
            if best.mask in self.open:
                self.open.remove(best.mask)
                return best
        return None


def apply_best_first(target: Target, agenda: Agenda) -> Outcome:
    """The loop of Algorithm 1. It returns the edits that change the label, if it finds any."""
    made: list[Edit] = []
    claimed: set[int] = set()
    stop = None
    while action := (yield from agenda.take_best()):
        # Only the best action at a position counts, and a Merge takes up two positions.
        agenda.close(mask for mask in agenda.open if mask.position == action.mask.position)
        if action.mask.claims & claimed:
            continue

        # Under the paper's constraints, this is simply the action's best edit.
        edit = yield from target.first_accepted(made, action.edits)
        if edit is None:
            continue
        if len(made) == target.settings.max_edits:
            return Stop.CAP  # the paper's limit T
        if target.over_cap([*made, edit]):
            stop = Stop.CAP
            continue

        made.append(edit)
        claimed |= action.mask.claims
        [answer] = yield from target.classify([made])
        if target.flips(answer) and (yield from target.confirm(made)):
            return made
    return stop
