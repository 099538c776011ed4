"""CLARE as the authors' released code runs it: ordered once, then each mask filled again on the current text."""

from collections.abc import Sequence

from clarelib import english
from clarelib.scheduler import Steps
from clarelib.search.clare import Action, Mask, build_actions, candidates, masks_where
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


def _clashes(mask: Mask, used: Sequence[Mask]) -> bool:
    return any(
        ("merge" in (mask.kind, other.kind) and mask.claims & other.claims)
        or (mask.kind == other.kind == "insert" and abs(mask.position - other.position) == 1)
        for other in used
    )


def search(target: Target) -> Steps[list[Edit] | None]:
    least_drop, current = target.settings.least_drop, target.clean[target.gold]
    actions = yield from build_actions(target, masks(target))
    made: list[Edit] = []
    used: list[Mask] = []
    for action in sorted((a for a in actions if current - a.gold_probability >= least_drop), key=Action.rank):
        if _clashes(action.mask, used) or not target.within_cap([*made, action.edits[0]]):
            continue
        [edits] = yield from candidates(target, [action.mask], made)
        edits = [edit for edit in edits if target.within_cap([*made, edit])]
        answers = dict(zip(edits, (yield from target.classify([*made, edit] for edit in edits)), strict=True))
        ranked = sorted((p[target.gold], edit) for edit, p in answers.items())
        best = yield from target.first_valid(made, [edit for p, edit in ranked if current - p >= least_drop])
        if best is None:
            continue
        made.append(best)
        used.append(action.mask)
        current = answers[best][target.gold]
        if target.flips(answers[best]) and (yield from target.confirm(made)):
            return made
    return None
