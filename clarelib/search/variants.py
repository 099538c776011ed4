"""New texts that say what the old one says: CLARE's edits, with no victim to choose among them."""

import math

from clarelib.requests import Steps
from clarelib.search import clare
from clarelib.search.actions import Mask
from clarelib.search.editor import Editor
from clarelib.text import Edit

WORDS_AN_EDIT = 15  # a variant gets about one edit for so many words
TRIED_A_MASK = 2  # of its candidates
MASKS_AN_EDIT = 5  # so many are tried for each edit that is wanted, at most


def variants(row: Editor, count: int) -> Steps[list[list[Edit]]]:
    """The edits of up to `count` variants. No two variants share a mask, so all differ."""
    wanted = count * math.ceil(len(row.text) / WORDS_AN_EDIT)
    if row.settings.max_edits is not None:
        wanted = min(wanted, count * row.settings.max_edits)
    places = clare.masks(row)
    row.rng.shuffle(places)

    edits_of: list[list[Edit]] = [[] for _ in range(count)]
    for mask in places[: wanted * MASKS_AN_EDIT]:
        if sum(map(len, edits_of)) == wanted:
            break
        fewest = min(edits_of, key=len)
        if edit := (yield from _good_edit(row, mask, fewest)):
            fewest.append(edit)
    return [edits for edits in edits_of if edits]


def _good_edit(row: Editor, mask: Mask, made: list[Edit]) -> Steps[Edit | None]:
    [candidates] = yield from clare.candidates(row, [mask])
    allowed = [edit for edit in candidates if row.within_cap([*made, edit])]
    for edit in allowed[:TRIED_A_MASK]:
        if (yield from row.reads_well([edit])) and (yield from row.keeps_meaning([edit])):
            return edit
    return None
