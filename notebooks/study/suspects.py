"""What may set our figures apart from the outside rerun. Each run changes one thing."""

from collections.abc import Iterable, Sequence

from clarelib.requests import Steps, Synonyms
from clarelib.search import Mask, Target, baselines, drafts, released
from clarelib.search.target import Outcome
from clarelib.text import Edit

NEAREST = 8


def textfooler_nearest(target: Target) -> Outcome:
    """TextFooler with a word's nearest neighbours alone, and none of our table's distant ones."""
    return (yield from baselines.replace_greedily(target, _nearest_synonyms))


def _nearest_synonyms(target: Target, mask: Mask) -> Steps[list[Edit]]:
    [neighbours] = yield from Synonyms([target.text.words[mask.position].lower()])
    edits = yield from baselines.synonyms(target, mask)
    return [edit for edit in edits if edit.word in neighbours[:NEAREST]]


def released_off_by_one(target: Target) -> Outcome:
    """clare-released, without our repair to the words that are compared around an Insert."""
    search = drafts.released_search if target.settings.draft else released.search
    return (yield from search(OffByOne(target)))


class OffByOne(Target):
    """The same row, but an Insert's edited window lies one word too early, as in the authors' code.

    So the filter sees three changes where there is one: a word before, the new word, and the loss
    of the last. Where no word comes before the window, the code compares with an empty text.
    """

    def __init__(self, target: Target) -> None:
        vars(self).update(vars(target))

    def windows(
        self,
        position: int,
        edits: Iterable[Edit],
        made: Sequence[Edit] = (),
        size: int | None = None,
    ) -> list[tuple[str, str]]:
        edits = list(edits)
        aligned = super().windows(position, edits, made, size)
        if not any(edit.kind == "insert" for edit in edits):
            return aligned

        start, end, _ = self.text.window(position, size or self.settings.window)
        earlier_starts = [first for first, _ in self.text.spans if first < start]
        if not earlier_starts:
            return [(original, "") for original, _ in aligned]
        word_before = self.text.string[earlier_starts[-1] : start]
        last_start = max(first for first, _ in self.text.spans if first < end)
        last_word = self.text.string[last_start:end]
        return [
            (original, word_before + edited.removesuffix(last_word).rstrip())
            for original, edited in aligned
        ]
