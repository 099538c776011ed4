"""CLARE's actions: a mask, its candidates, and their scores."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from clarelib.requests import Fill, OutOfQueries, Steps, Vocabulary
from clarelib.search.target import MAX_JUDGED, Target
from clarelib.text import KINDS, Edit, Kind, Text, around

# A long text is scored in parts, which bounds the candidate texts held at once.
MASKS_AT_ONCE = 128


class Mask(NamedTuple):
    """A place to fill: at a word (Replace), after it (Insert), or at it and the next (Merge)."""

    kind: Kind
    position: int
    start: int
    end: int

    @classmethod
    def at(cls, text: Text, kind: Kind, position: int) -> "Mask":
        start, end = text.spans[position]
        if kind == "merge":
            end = text.spans[position + 1][1]
        return cls(kind, position, end if kind == "insert" else start, end)

    @property
    def claims(self) -> set[int]:
        return {self.position, self.position + (self.kind == "merge")}

    def filled(self, word: str) -> Edit:
        return self.each_filled([word])[0]

    def each_filled(self, words: Iterable[str]) -> list[Edit]:
        kind, _, start, end = self
        space = " " * (kind == "insert")
        # Edit's own constructor is three times as slow, and a row has thousands.
        return [tuple.__new__(Edit, (kind, start, end, space + word)) for word in words]

    def context(self, original: str, made: Sequence[Edit] = ()) -> tuple[str, str]:
        """The text to the left and to the right of the mask."""
        left, right = around(original, self.start, self.end, made)
        return left + " " * (self.kind == "insert"), right


class Action(NamedTuple):
    """A mask with its best fill-in. Its score in the paper is minus `gold_probability`."""

    gold_probability: float  # or, with a target label, the goal's distance
    mask: Mask
    edits: list[Edit]  # best first; the others stand in if the label judge rejects it

    @classmethod
    def best_of(cls, mask: Mask, scored: Iterable[tuple[float, Edit]]) -> "Action":
        ranked = sorted(scored)[:MAX_JUDGED]
        return cls(ranked[0][0], mask, [edit for _, edit in ranked])

    def rank(self) -> tuple[float, int, int]:
        return self.gold_probability, self.mask.position, KINDS.index(self.mask.kind)


def masks_where(target: Target, applies: Callable[[Kind, int], bool]) -> list[Mask]:
    places = ((kind, position) for position in range(len(target.text)) for kind in target.settings.actions)
    return [Mask.at(target.text, kind, position) for kind, position in places if applies(kind, position)]


def fill_ins(target: Target, places: Sequence[Mask], made: Sequence[Edit] = ()) -> Steps[list[list[Edit]]]:
    """For each mask, the words with p_MLM > k, likeliest first."""
    settings, original = target.settings, target.text.string
    contexts = [mask.context(original, made) for mask in places]
    if settings.random_words:
        [vocabulary] = yield from Vocabulary([None])
        proposed = [target.rng.sample(vocabulary, min(settings.random_words, len(vocabulary))) for _ in places]
    else:
        predictions = yield from Fill([(left, right, settings.top_k) for left, right in contexts])
        limits = (settings.k(mask.kind) for mask in places)
        proposed = [[word for word, p in words if p > k] for words, k in zip(predictions, limits, strict=True)]
    return [
        mask.each_filled(target.writable(words, left, original[mask.start : mask.end], right))
        for mask, words, (left, right) in zip(places, proposed, contexts, strict=True)
    ]


def all_fill_ins(target: Target, places: Sequence[Mask], made: Sequence[Edit] = ()) -> Steps[list[tuple[Mask, Edit]]]:
    proposed = yield from fill_ins(target, places, made)
    return [(mask, edit) for mask, edits in zip(places, proposed, strict=True) for edit in edits]


def candidates(target: Target, places: Sequence[Mask], made: Sequence[Edit] = ()) -> Steps[list[list[Edit]]]:
    """For each mask, the paper's set Z: likely in context, and similar to the original."""
    proposed = yield from fill_ins(target, places, made)
    groups = [(mask.position, edits) for mask, edits in zip(places, proposed, strict=True)]
    return (yield from target.similar(groups, made))


def score(target: Target, places: Sequence[Mask], options: Sequence[Sequence[Edit]]) -> Steps[list[Action]]:
    """Each mask takes the candidate that leaves the gold label least likely. One with no candidate is dropped."""
    answers = iter((yield from target.classify_each(list(chain(*options)))))
    return [
        Action.best_of(mask, zip(map(target.goal.distance, islice(answers, len(edits))), edits, strict=True))
        for mask, edits in zip(places, options, strict=True)
        if edits
    ]


def _affordable(target: Target, places: Sequence[Mask]) -> Steps[list[list[Edit]]]:
    """The candidates. Under a budget they are found a few masks at a time, and only while it could pay for them."""
    options, size = list[list[Edit]](), len(places) if target.ledger.budget is None else 4
    for start in range(0, len(places), size):
        options += yield from candidates(target, places[start : start + size])
        if sum(map(len, options)) > target.ledger.left:
            raise OutOfQueries
    return options


def build_actions(target: Target, places: Sequence[Mask]) -> Steps[list[Action]]:
    actions = []
    for start in range(0, len(places), MASKS_AT_ONCE):
        part = places[start : start + MASKS_AT_ONCE]
        actions += yield from score(target, part, (yield from _affordable(target, part)))
    return actions
