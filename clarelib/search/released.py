"""CLARE as the authors' released code runs it.

The actions are put in order once, as in the paper. But each mask is then filled again on the text
as it stands, and its edit is kept only if it still lowers the gold label's probability.
"""

from collections.abc import Callable, Sequence

from clarelib.requests import Steps
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.actions import Mask
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

FIRST_MERGE_POSITION = 5
# The code merges by these pairs of tags, where the paper speaks of noun phrases.
MERGES_WITH = {
    "NOUN": {"NOUN"},
    "ADJ": {"NOUN", "NUM", "ADJ", "ADV"},
    "ADV": {"ADJ", "VERB"},
    "VERB": {"ADV", "VERB", "NOUN", "ADJ"},
    "DET": {"NOUN", "ADJ"},
    "PRON": {"NOUN", "ADJ"},
    "NUM": {"NUM", "NOUN"},
}

# From a mask and the edits made so far, to the candidates that the victim is asked about.
Refill = Callable[[Target, Mask, Sequence[Edit]], Steps[list[Edit]]]


def search(target: Target) -> Outcome:
    actions = yield from clare.build_actions(target, masks(target))
    return (yield from apply_refilled(target, clare.Agenda(actions), _all_candidates))


def masks(target: Target) -> list[Mask]:
    text = target.text

    def may_replace(position: int) -> bool:
        is_stop_word = target.language.is_stop_word(text.words[position])
        return target.may_replace(position) and not is_stop_word

    def may_insert_after(position: int) -> bool:
        return target.may_insert_after(position) and position + 1 < len(text)

    def may_merge(position: int) -> bool:
        return target.may_merge(position) and _tags_merge(target, position)

    applies = {"replace": may_replace, "insert": may_insert_after, "merge": may_merge}
    return clare.masks_where(target, applies)


def _tags_merge(target: Target, position: int) -> bool:
    first, second = target.text.tags[position : position + 2]
    return position >= FIRST_MERGE_POSITION and second in MERGES_WITH.get(first, ())


def _all_candidates(target: Target, mask: Mask, made: Sequence[Edit]) -> Steps[list[Edit]]:
    [edits] = yield from clare.candidates(target, [mask], made)
    return edits


def _clash(mask: Mask, other: Mask) -> bool:
    """Nothing may overlap a Merge, and no two Inserts may stand side by side."""
    if "merge" in (mask.kind, other.kind):
        return bool(mask.claims & other.claims)
    return mask.kind == other.kind == "insert" and abs(mask.position - other.position) == 1


def apply_refilled(target: Target, agenda: clare.Agenda, refill: Refill) -> Outcome:
    least_drop = target.settings.least_drop
    at_first = target.goal.distance(target.clean)
    current = at_first
    made: list[Edit] = []
    stop = None
    while action := (yield from agenda.take_best()):
        if at_first - action.distance < least_drop:
            break
        if len(made) == target.settings.max_edits:
            return Stop.CAP
        if not target.within_cap([*made, action.edits[0]]):
            stop = Stop.CAP if target.over_cap([*made, action.edits[0]]) else stop
            continue

        proposed = yield from refill(target, action.mask, made)
        if any(target.over_cap([*made, edit]) for edit in proposed):
            stop = Stop.CAP
        edits = [edit for edit in proposed if target.within_cap([*made, edit])]
        answers = yield from target.classify_each(edits, made)
        answer_to = dict(zip(edits, answers, strict=True))
        ranked = sorted((target.goal.distance(answer_to[edit]), edit) for edit in answer_to)
        helpful = [edit for distance, edit in ranked if current - distance >= least_drop]
        best = yield from target.first_valid(made, helpful)
        if best is None:
            continue

        made.append(best)
        agenda.close(mask for mask in agenda.open if _clash(mask, action.mask))
        current = target.goal.distance(answer_to[best])
        if target.flips(answer_to[best]) and (yield from target.confirm(made)):
            return made
    return stop
