"""CLARE as the authors' released code runs it.

The actions are put in order once, as in the paper. But each mask is then filled again on the text
as it stands, and its edit is kept only if it still lowers the gold label's probability.
"""

from collections.abc import Callable, Sequence

from clarelib.requests import Steps
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.actions import INSERT, MERGE, REPLACE, are_two_words, has_room_after, is_word
from clarelib.search.editor import Editor
from clarelib.search.masks import Mask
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
    actions = yield from clare.build_actions(target, clare.masks(target))
    return (yield from apply_refilled(target, clare.Agenda(actions), _all_candidates))


def _is_content_word(row: Editor, position: int) -> bool:
    return is_word(row, position) and not row.language.is_stop_word(row.text.words[position])


def _has_room_before_next(row: Editor, position: int) -> bool:
    return has_room_after(row, position) and position + 1 < len(row.text)


def _tags_merge(row: Editor, position: int) -> bool:
    if position < FIRST_MERGE_POSITION or not are_two_words(row, position):
        return False
    first, second = row.text.tags[position : position + 2]
    return second in MERGES_WITH.get(first, ())


ACTIONS = {
    "replace": REPLACE._replace(applies=_is_content_word),
    "insert": INSERT._replace(applies=_has_room_before_next),
    "merge": MERGE._replace(applies=_tags_merge),
}


def _all_candidates(target: Target, mask: Mask, made: Sequence[Edit]) -> Steps[list[Edit]]:
    [edits] = yield from clare.candidates(target, [mask], made)
    return edits


def _clash(mask: Mask, other: Mask) -> bool:
    """No word goes twice, nothing overlaps a Merge, and no two Inserts stand side by side."""
    if "merge" in (mask.kind, other.kind) or "insert" not in (mask.kind, other.kind):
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
        best = yield from target.first_accepted(made, helpful)
        if best is None:
            continue

        made.append(best)
        agenda.close(mask for mask in agenda.open if _clash(mask, action.mask))
        current = target.goal.distance(answer_to[best])
        if target.flips(answer_to[best]) and (yield from target.confirm(made)):
            return made
    return stop
