"""CLARE as the authors' released code runs it: ordered once, then each mask filled again on the current text."""

from clarelib import english
from clarelib.requests import Steps
from clarelib.search.actions import Mask, masks_where
from clarelib.search.agenda import make_agenda, worth_asking
from clarelib.search.target import Target
from clarelib.text import Edit, Kind

FIRST_MERGE_POSITION = 5
MERGES_WITH = {
    "NOUN": {"NOUN"},
    "ADJ": {"NOUN", "NUM", "ADJ", "ADV"},
    "ADV": {"ADJ", "VERB"},
    "VERB": {"ADV", "VERB", "NOUN", "ADJ"},
    "DET": {"NOUN", "ADJ"},
    "PRON": {"NOUN", "ADJ"},
    "NUM": {"NUM", "NOUN"},
}


def masks(target: Target) -> list[Mask]:
    text = target.text

    def applies(kind: Kind, position: int) -> bool:
        if kind == "replace":
            return target.may_replace(position) and not english.is_stop_word(text.words[position])
        if kind == "insert":
            return position + 1 < len(text) and target.may_insert_after(position)
        mergeable = position >= FIRST_MERGE_POSITION and target.may_merge(position)
        return mergeable and text.tags[position + 1] in MERGES_WITH.get(text.tags[position], ())

    return masks_where(target, applies)


def _clash(mask: Mask, other: Mask) -> bool:
    if "merge" in (mask.kind, other.kind):
        return bool(mask.claims & other.claims)
    return mask.kind == other.kind == "insert" and abs(mask.position - other.position) == 1


def search(target: Target) -> Steps[list[Edit] | None]:
    least_drop, current = target.settings.least_drop, target.goal.distance(target.clean)
    agenda = yield from make_agenda(target, masks(target))
    made: list[Edit] = []
    while action := (yield from agenda.take_best()):
        if target.goal.distance(target.clean) - action.gold_probability < least_drop:
            break
        if not target.within_cap([*made, action.edits[0]]):
            if len(made) == target.settings.max_edits:
                break
            continue
        edits = yield from worth_asking(target, action.mask, made)
        edits = [edit for edit in edits if target.within_cap([*made, edit])]
        answers = dict(zip(edits, (yield from target.classify_each(edits, made)), strict=True))
        ranked = sorted((target.goal.distance(p), edit) for edit, p in answers.items())
        best = yield from target.first_valid(made, [edit for p, edit in ranked if current - p >= least_drop])
        if best is None:
            continue
        made.append(best)
        agenda.close(mask for mask in agenda.open if _clash(mask, action.mask))
        current = target.goal.distance(answers[best])
        if target.flips(answers[best]) and (yield from target.confirm(made)):
            return made
    return None
