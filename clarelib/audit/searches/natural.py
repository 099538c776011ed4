"""Our search for failures that a person would believe. It is the default.

Every further word is another chance for a bad one to get past the judges. So the search asks about
every single word first, and then about every single slip. If neither is enough, it joins a few
slips. It joins words only if it may make no slips.
"""

import math
from collections.abc import Callable, Sequence

from clarelib.requests import Steps
from clarelib.results import Stop
from clarelib.search import Mask, Option, Outcome, Shortlist, Target, clare
from clarelib.text import Edit

# Of the edits that do not flip the label, how many the judges may turn away in one round.
JUDGED_A_ROUND = 10
# After an edit is made, this many of the most damaging others are asked about again.
ASKED_AGAIN = 24
# More slips than one for so many words would be hard to believe.
WORDS_A_SLIP = 15
# Of a query budget, so many are kept back for confirming a success.
KEPT_TO_CONFIRM = 2

# With drafts: how many of the best words, and of the best slips, are asked about.
WORDS_ASKED = 32
SLIPS_ASKED = 16
DRAFTS_A_MASK = 6
# With drafts, only so many masks of each are filled. So a row costs no more than its length.
MOST_MASKS = 64
# With drafts, a text of so many words or more has its masks sketched.
SKETCHED_FROM = 30

# From some masks to the candidates that the victim is to be asked about, in that order.
Choose = Callable[[Target, list[Mask]], Steps[list[Option]]]
# The candidates that did not break the row, each after the gold label's log-odds with it.
Tried = list[tuple[float, Option]]


def search(target: Target) -> Outcome:
    return _fewest_edits(target, _every_candidate)


def drafted_search(target: Target) -> Outcome:
    return _fewest_edits(target, _best_drafts)


def _every_candidate(target: Target, places: list[Mask]) -> Steps[list[Option]]:
    candidate_sets = yield from clare.candidates(target, places)
    ranked = [
        (rank, mask, edit)
        for mask, edits in zip(places, candidate_sets, strict=True)
        for rank, edit in enumerate(edits)
    ]
    # Each mask's likeliest word comes first, since those read best.
    return [(mask, edit) for _, mask, edit in sorted(ranked)]


def _best_drafts(target: Target, places: list[Mask]) -> Steps[list[Option]]:
    if len(places) > MOST_MASKS:
        places = yield from _most_telling(target, places)
    is_long = len(target.text) >= SKETCHED_FROM
    shortlist = yield from Shortlist.draft(target, places, sketch=is_long)
    count = SLIPS_ASKED if all(mask.kind == "slip" for mask in places) else WORDS_ASKED
    return (yield from shortlist.take(count, DRAFTS_A_MASK))


def _most_telling(target: Target, places: list[Mask]) -> Steps[list[Mask]]:
    """The masks at the words that the victim leans on most, by the drafts of deleting each."""
    deletions = [Edit("replace", *span, "") for span in target.text.spans]
    weights = [abs(draft) for draft in (yield from target.draft_each(deletions))]

    def weight(mask: Mask) -> float:
        """An insert modifies the word that follows it."""
        position = mask.position + (mask.kind == "insert")
        return weights[min(position, len(weights) - 1)]

    best = set(sorted(places, key=weight, reverse=True)[:MOST_MASKS])
    return [mask for mask in places if mask in best]


def _fewest_edits(target: Target, choose: Choose) -> Outcome:
    places = clare.masks(target)
    words = [mask for mask in places if mask.kind != "slip"]
    slips = [mask for mask in places if mask.kind == "slip"]

    tried: Tried = []
    stop = None
    for masks in (words, slips):
        # Under a budget, the words leave half of it to the slips.
        share = 0.5 if masks is words and slips else 1
        pool = yield from choose(target, masks)
        found = yield from _one_more(target, [], pool, tried, share)
        if isinstance(found, list):
            return found
        stop = stop or found

    most = target.settings.max_edits or math.inf
    if "slip" in target.actions:
        tried = [(odds, (mask, edit)) for odds, (mask, edit) in tried if mask.kind == "slip"]
        most = min(most, len(target.text) // WORDS_A_SLIP)
    return stop or (yield from _several_edits(target, tried, most))


def _several_edits(target: Target, tried: Tried, most: float) -> Outcome:
    """Each round makes the most damaging edit, and asks about the next best on top of it."""
    made: list[Edit] = []
    while len(made) + 1 < most:
        ranked = [option for _, option in sorted(tried, key=lambda one: one[0])]
        place = yield from _first_accepted(target, made, ranked[:JUDGED_A_ROUND])
        if place is None:
            break
        mask, edit = ranked[place]
        made.append(edit)

        pool = [option for option in ranked[place + 1 :] if not option[0].claims & mask.claims]
        tried = []
        if found := (yield from _one_more(target, made, pool[:ASKED_AGAIN], tried)):
            return found
    return None


def _one_more(
    target: Target, made: list[Edit], pool: list[Option], tried: Tried, share: float = 1
) -> Outcome:
    """Asks about each of the pool on top of the edits made, and adds to `tried`."""
    pool = [(mask, edit) for mask, edit in pool if target.within_cap([*made, edit])]
    affordable = max(0, share * (target.ledger.left - KEPT_TO_CONFIRM))
    asked = pool[: int(min(len(pool), affordable))]
    answers = yield from target.classify_each([edit for _, edit in asked], made)

    for (mask, edit), answer in zip(asked, answers, strict=True):
        if target.flips(answer):
            if not (yield from target.accepts([*made, edit])):
                continue
            if (yield from target.confirm([*made, edit])):
                return [*made, edit]
        tried.append((target.goal.log_odds(answer), (mask, edit)))
    return Stop.BUDGET if len(asked) < len(pool) else None


def _first_accepted(
    target: Target, made: Sequence[Edit], ranked: Sequence[Option]
) -> Steps[int | None]:
    for place, (_, edit) in enumerate(ranked):
        if (yield from target.accepts([*made, edit])):
            return place
    return None
