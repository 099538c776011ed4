"""New texts that say what the old one says: CLARE's edits, with no victim to choose among them."""

import math

from clarelib.audit.careful import KeepFacts
from clarelib.requests import Steps
from clarelib.search import Editor, Mask, clare
from clarelib.text import Edit

WORDS_AN_EDIT = 15  # a variant gets about one edit for so many words
TRIED_A_MASK = 2  # of its candidates
MASKS_AN_EDIT = 5  # so many are tried for each edit that is wanted, at most


def variants(row: Editor, count: int) -> Steps[list[list[Edit]]]:
    """The edits of `count` variants, which all differ. Slips fill those that no word was found for.

    Only a text with hardly a word that may be touched has fewer.
    """
    each = math.ceil(len(row.text) / WORDS_AN_EDIT)
    if row.settings.max_edits is not None:
        each = min(each, row.settings.max_edits)

    places = clare.masks(row)
    row.rng.shuffle(places)
    words = [mask for mask in places if mask.kind != "slip"]
    # An attack may mistype a name, but a row to train on keeps it.
    facts = KeepFacts(row)
    slips = [mask for mask in places if mask.kind == "slip" and facts.allows(mask)]

    edits_of: list[list[Edit]] = [[] for _ in range(count)]
    yield from _fill(row, edits_of, each, words[: count * each * MASKS_AN_EDIT])
    # A word has many slips, so it may have a turn in each variant.
    yield from _fill(row, [edits for edits in edits_of if not edits], each, slips * count)
    return [edits for edits in edits_of if edits]


def _fill(row: Editor, edits_of: list[list[Edit]], each: int, places: list[Mask]) -> Steps[None]:
    """Deals out edits until every variant has `each`. No edit is used twice."""
    for mask in places:
        lacking = [edits for edits in edits_of if len(edits) < each]
        free = [
            edits for edits in lacking if mask.claims.isdisjoint(map(row.text.position_of, edits))
        ]
        if not free:
            continue

        fewest = min(free, key=len)
        used = {row.whole([edit]) for edits in edits_of for edit in edits}
        [candidates] = yield from clare.candidates(row, [mask])
        # Edits at two masks can spell one text, as when a Merge keeps one of its words.
        fresh = [edit for edit in candidates if row.whole([edit]) not in used]
        allowed = [edit for edit in fresh if row.within_cap([*fewest, edit])]
        for edit in allowed[:TRIED_A_MASK]:
            if (yield from row.accepts([edit])):
                fewest.append(edit)
                break
