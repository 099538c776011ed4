"""CLARE as the paper states it: where the masks go, and Algorithm 1."""

from collections.abc import Sequence

from clarelib.requests import Steps
from clarelib.search.actions import Action, Mask, build_actions, candidates, fill_ins, masks_where, score
from clarelib.search.agenda import make_agenda
from clarelib.search.target import Target
from clarelib.text import Edit, Kind

# The steps of the method, in order. The tour takes them one at a time.
__all__ = ["Action", "Mask", "masks", "fill_ins", "candidates", "score", "build_actions", "select", "search"]


def masks(target: Target) -> list[Mask]:
    def applies(kind: Kind, position: int) -> bool:
        if kind == "merge":
            return target.may_merge(position) and target.text.joins_noun_phrase(position)
        return target.may_replace(position) if kind == "replace" else target.may_insert_after(position)

    return masks_where(target, applies)


def select(actions: Sequence[Action]) -> list[Action]:
    """The best action at each position, best first."""
    best: dict[int, Action] = {}
    for action in sorted(actions, key=Action.rank):
        best.setdefault(action.mask.position, action)
    return list(best.values())


def search(target: Target) -> Steps[list[Edit] | None]:
    """Algorithm 1."""
    made: list[Edit] = []
    claimed: set[int] = set()
    agenda = yield from make_agenda(target, masks(target))
    while action := (yield from agenda.take_best()):
        # Only the best action at a position counts.
        agenda.close(mask for mask in agenda.open if mask.position == action.mask.position)
        if action.mask.claims & claimed:
            continue
        edit = yield from target.first_valid(made, action.edits)
        if edit is None or not target.within_cap([*made, edit]):
            if target.met_cap and len(made) == target.settings.max_edits:
                break
            continue
        made.append(edit)
        claimed |= action.mask.claims
        [probabilities] = yield from target.classify([made])
        if target.flips(probabilities) and (yield from target.confirm(made)):
            return made
    return None
