"""The paper's nouns: a mask is a place for an edit, and an action is a mask with its best word."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clarelib.text import KINDS, Edit, Text, around

# How many of a mask's candidates a judge may turn away before the mask is given up.
MAX_JUDGED = 6


class Mask(NamedTuple):
    """A place to fill: at a word (Replace), after it (Insert), or at it and the next (Merge).

    Example:
        >>> from clarelib.search import Mask
        >>> mask = Mask.at(clarelib.text.Text("A fine film."), "merge", 1)
        >>> "[MASK]".join(mask.context("A fine film."))
        'A [MASK].'
    """

    kind: str
    position: int  # of the word
    start: int  # the characters that the new word takes the place of
    end: int

    @classmethod
    def at(cls, text: Text, kind: str, position: int) -> "Mask":
        start, end = text.spans[position]
        if kind == "insert":
            start = end
        if kind == "merge":
            _, end = text.spans[position + 1]
        return cls(kind, position, start, end)

    @property
    def claims(self) -> set[int]:
        """The positions that no other action may use once this one is applied."""
        return {self.position, self.position + 1} if self.kind == "merge" else {self.position}

    @property
    def _space(self) -> str:
        return " " if self.kind == "insert" else ""

    def filled(self, word: str) -> Edit:
        return Edit(self.kind, self.start, self.end, self._space + word)

    def each_filled(self, words: Iterable[str]) -> list[Edit]:
        kind, _, start, end = self
        space = self._space
        # The same as `filled`, but three times as fast. A row has thousands of candidates.
        return [tuple.__new__(Edit, (kind, start, end, space + word)) for word in words]

    def context(self, original: str, made: Sequence[Edit] = ()) -> tuple[str, str]:
        """The text to the left and to the right of the mask, once the edits are made."""
        left, right = around(original, (self.start, self.end), made)
        return left + self._space, right


# A candidate together with the mask that it fills.
Option = tuple[Mask, Edit]


class Action(NamedTuple):
    """A mask, with the candidates that do the victim the most harm there."""

    # The gold label's probability with the best candidate. With a target label, see `Goal`.
    distance: float
    mask: Mask
    # The best first. The others stand in if a judge turns it away.
    edits: list[Edit]

    @classmethod
    def best_of(cls, mask: Mask, scored: Iterable[tuple[float, Edit]]) -> "Action":
        ranked = sorted(scored)[:MAX_JUDGED]
        least_distance, _ = ranked[0]
        return cls(least_distance, mask, [edit for _, edit in ranked])

    @property
    def score(self) -> float:
        """The paper's s(a). The higher, the better the action."""
        return -self.distance

    def rank(self) -> tuple[float, int, int]:
        """Sorts the best first. Ties break by position and kind, so that runs can be repeated."""
        kind = self.mask.kind
        return self.distance, self.mask.position, KINDS.index(kind) if kind in KINDS else len(KINDS)
