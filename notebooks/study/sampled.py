"""A cheap form of CLARE, for attacking thousands of training rows on a CPU.

It takes Algorithm 1's steps with three shortcuts. It looks at a random sample of the masks, fills
them from sketches, and sends only the most harmful candidates through the similarity filter.
"""

from collections.abc import Sequence

from clarelib.requests import Steps
from clarelib.search import clare
from clarelib.search.drafts import Shortlist
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

NAME = "clare-sampled"
MASKS = 32  # a row of AG News has about three times as many
SHORTLISTED = 12
SHORTLISTED_A_MASK = 2


def clare_sampled(target: Target) -> Outcome:
    masks = clare.masks(target)
    sampled = target.rng.sample(masks, min(MASKS, len(masks)))
    options = yield from clare.options(target, sorted(sampled, key=masks.index), sketch=True)

    distances = yield from _distances(target, [edit for _, edit in options])
    worst_first = [option for _, option in sorted(zip(distances, options, strict=True))]
    shortlist = Shortlist(target, worst_first, made=())
    shortlisted = yield from shortlist.take(SHORTLISTED, SHORTLISTED_A_MASK)

    places = [mask for mask, _ in shortlisted]
    actions = yield from clare.score(target, places, [[edit] for _, edit in shortlisted])
    return (yield from clare.apply_best_first(target, clare.Agenda(actions)))


def _distances(target: Target, edits: Sequence[Edit]) -> Steps[list[float]]:
    """How far each edit leaves the victim from an error: by drafts, or else by its own answers."""
    if target.settings.draft:
        return (yield from target.draft_each(edits))
    answers = yield from target.classify_each(edits)
    return [target.goal.distance(answer) for answer in answers]
