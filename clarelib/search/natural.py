"""Our search for failures that a person would believe. It is the default.

Under the natural preset a row has few candidates, and the judges turn many of those away. Every
further edit is another chance for a bad one to slip past them. So the search asks about every
single edit first, and makes a second only if no single one is a believable failure.
"""

from collections.abc import Sequence

from clarelib.requests import Steps
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.actions import Option
from clarelib.search.drafts import Shortlist
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

# Of the edits that do not flip the label, how many the judges may turn away in one round.
JUDGED_A_ROUND = 10
# After an edit is made, this many of the most damaging others are asked about again.
ASKED_AGAIN = 24
# Of a query budget, so many are kept back for confirming a success.
KEPT_TO_CONFIRM = 2
# With drafts: how many of the best are asked about at first, and how many of any one mask.
DRAFTS_ASKED = 48
DRAFTS_A_MASK = 6


def search(target: Target) -> Outcome:
    places = clare.masks(target)
    candidate_sets = yield from clare.candidates(target, places)
    ranked = [
        (rank, mask, edit)
        for mask, edits in zip(places, candidate_sets, strict=True)
        for rank, edit in enumerate(edits)
    ]
    # Each mask's likeliest word comes first, since those read best.
    return (yield from _fewest_edits(target, [(mask, edit) for _, mask, edit in sorted(ranked)]))


def drafted_search(target: Target) -> Outcome:
    shortlist = yield from Shortlist.draft(target, clare.masks(target))
    best = yield from shortlist.take(DRAFTS_ASKED, DRAFTS_A_MASK)
    return (yield from _fewest_edits(target, best))


def _fewest_edits(target: Target, pool: list[Option]) -> Outcome:
    """Each round asks about the pool, added to the edits made. It ends or makes one more edit."""
    made: list[Edit] = []
    while pool := [(mask, edit) for mask, edit in pool if target.within_cap([*made, edit])]:
        affordable = int(min(len(pool), max(0, target.ledger.left - KEPT_TO_CONFIRM)))
        asked = pool[:affordable]
        answers = yield from target.classify_each([edit for _, edit in asked], made)
        answer_to = dict(zip(asked, answers, strict=True))

        flipping = [option for option in asked if target.flips(answer_to[option])]
        others = [option for option in asked if not target.flips(answer_to[option])]
        for mask, edit in flipping:
            if (yield from target.keeps_label([*made, edit])):
                if (yield from target.confirm([*made, edit])):
                    return [*made, edit]
                others.append((mask, edit))  # it flipped only by rounding, so it is near
        if len(asked) < len(pool):
            return Stop.BUDGET
        if len(made) + 1 == target.settings.max_edits:
            return None

        others.sort(key=lambda option: target.goal.log_odds(answer_to[option]))
        place = yield from _first_accepted(target, made, others[:JUDGED_A_ROUND])
        if place is None:
            return None
        mask, edit = others[place]
        made.append(edit)
        pool = [option for option in others[place + 1 :] if not option[0].claims & mask.claims]
        pool = pool[:ASKED_AGAIN]
    return None


def _first_accepted(
    target: Target, made: Sequence[Edit], ranked: Sequence[Option]
) -> Steps[int | None]:
    for place, (_, edit) in enumerate(ranked):
        if (yield from target.keeps_label([*made, edit])):
            return place
    return None
