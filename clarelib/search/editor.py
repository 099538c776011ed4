"""One row with the parts of its attack, and the questions about it that need no victim.

An attack has two sorts of part. *Actions* say what may be written where, and *constraints* turn
candidates away. A search chooses among the rest, and asks the parts only through this class.
"""

import math
import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from clarelib.files.hashes import digest
from clarelib.language import find_language, normal
from clarelib.requests import Steps, VictimInput
from clarelib.search.masks import Mask, Option
from clarelib.settings import Settings
from clarelib.text import Edit, Text, apply, around, by_span, words_modified

TooLong = Callable[[VictimInput], object]

# For each mask, its candidates.
Candidates = list[list[Edit]]


class ActionType(NamedTuple):
    """One kind of edit, such as Replace."""

    # Whether it can be made at a position.
    applies: Callable[["Editor", int], bool]
    # From (row, masks, the edits made, whether a sketch will do) to each mask's new words.
    propose: Callable[["Editor", Sequence[Mask], Sequence[Edit], bool], Steps[list[list[str]]]]
    # The roles of the helper models that it asks.
    models: tuple[str, ...] = ()
    # If it cannot change what a text says, the constraints that guard against that pass it by.
    keeps_meaning: bool = False


class Constraint:
    """It is made anew for each row. It allows everything, but where it overrides a method."""

    models: tuple[str, ...] = ()  # the roles of the helper models that it asks
    guards_meaning = False
    is_costly = False  # then a search may put off `passing` until it wants the candidate

    def __init__(self, row: "Editor") -> None:
        self.row = row
        self.text = row.text
        self.language = row.language
        self.settings = row.settings

    def looks_at(self, kind: str) -> bool:
        action = self.row.actions.get(kind)  # a user's search may make edits of any kind
        return not (self.guards_meaning and action and action.keeps_meaning)

    def allows(self, mask: Mask) -> bool:
        if mask.kind == "insert":
            return self.may_insert_after(mask.position)
        return all(map(self.may_remove, mask.claims))

    def may_remove(self, position: int) -> bool:
        return True

    def may_insert_after(self, position: int) -> bool:
        return True

    def writable(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        """The words that may take the place of `old`, between these two stretches of the text."""
        return words

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
    ) -> Steps[Candidates]:
        """Those that may be added to the edits made. This may ask a model."""
        yield from ()
        return candidates

    def allows_together(self, edits: Sequence[Edit]) -> bool:
        return True


class Judge(Constraint):
    """A constraint that is too slow for every candidate, and sees only edits about to be made."""

    guards_meaning = True
    setting: str  # the one that gives its limit

    def most_doubt(self) -> float:
        return float(getattr(self.settings, self.setting))

    def doubt(self, edits: Sequence[Edit]) -> Steps[float]:
        raise NotImplementedError


class Parts(NamedTuple):
    actions: Mapping[str, ActionType]  # by their kind
    constraints: Sequence[type[Constraint]]

    @property
    def models(self) -> list[str]:
        parts: list[ActionType | type[Constraint]] = [*self.actions.values(), *self.constraints]
        return [role for part in parts for role in part.models]


def attacked_side(text: str, text_pair: str | None, settings: Settings) -> str:
    """Which text is edited: "text" or "text_pair". A tie in length goes to the first."""
    if not text_pair:
        return "text"
    if settings.side in ("text", "text_pair"):
        return settings.side
    more_words = len(Text(text_pair)) - len(Text(text))
    is_second = more_words > 0 if settings.side == "longer" else more_words < 0
    return "text_pair" if is_second else "text"


class Editor:
    """One row under the settings.

    Attributes:
        text: The text that is edited.
        other: The other text of a pair, or None.
        attacked: Which of the two `text` is: "text" or "text_pair".
        shared: The words of that other text, in lower case.
        unread: The end of a text that was too long. It is kept as it is.
    """

    def __init__(
        self,
        text: str,
        text_pair: str | None,
        settings: Settings,
        parts: Parts,
        reserved: Sequence[str] = (),
        too_long: TooLong | None = None,
    ) -> None:
        """`reserved` strings are never edited. With `too_long`, only what fits is."""
        self.settings = settings
        self.language = find_language(settings.language)
        self.reserved = reserved
        self.attacked = attacked_side(text, text_pair, settings)
        edited, other = (text, text_pair) if self.attacked == "text" else (text_pair or "", text)
        self.other = other if text_pair else None
        self.shared = {normal(word) for word in Text(other or "").words}
        end = self._fitting_end(edited, too_long) if too_long else len(edited)
        self.text = Text(edited[:end], self.language)
        self.unread = edited[end:]

        self.as_read: Callable[[str], str] = str  # from a text to what the infiller is shown
        self.actions = parts.actions
        self.constraints = [constraint(self) for constraint in parts.constraints]
        self.judges = [one for one in self.constraints if isinstance(one, Judge)]

    def _fitting_end(self, string: str, too_long: TooLong) -> int:
        """Where the longest beginning ends that is not too long."""
        ends = [0, *(end for _, end in Text(string).spans)]
        fitting = bisect_left(
            ends, True, key=lambda end: bool(too_long(self.with_other(string[:end])))
        )
        return len(string) if fitting == len(ends) else ends[max(0, fitting - 1)]

    def with_other(self, string: str) -> VictimInput:
        """The row, with `string` in place of the attacked text."""
        if self.other is None:
            return string
        return (string, self.other) if self.attacked == "text" else (self.other, string)

    def victim_input(self, edits: Iterable[Edit] = ()) -> VictimInput:
        """The row with the edits made, as far as it is read."""
        return self.with_other(apply(self.text.string, edits))

    def whole(self, edits: Iterable[Edit] = ()) -> VictimInput:
        """The same, with any unread end put back."""
        return self.with_other(apply(self.text.string, edits) + self.unread)

    @cached_property
    def rng(self) -> random.Random:
        """Seeded by the row's own text, so that its result does not depend on the other rows."""
        return random.Random(digest([self.settings.seed, self.text.string, self.other]))

    def windows(
        self,
        position: int,
        edits: Iterable[Edit],
        made: Sequence[Edit] = (),
        size: int | None = None,
    ) -> list[tuple[str, str]]:
        """For each edit at one position: the words around it in the original, and once edited."""
        string = self.text.string
        pairs = []
        for span, group in by_span(edits):
            same_place = list(group)
            trial = [*made, same_place[0]]
            start, end, inside = self.text.window(position, size or self.settings.window, trial)
            left, right = around(string, span, inside[:-1], start, end)
            original = string[start:end]
            pairs += [(original, f"{left}{edit.new}{right}") for edit in same_place]
        return pairs

    # --- What the parts allow ---

    def _constraints_on(self, mask: Mask) -> list[Constraint]:
        return [one for one in self.constraints if one.looks_at(mask.kind)]

    def allows(self, mask: Mask) -> bool:
        return all(constraint.allows(mask) for constraint in self._constraints_on(mask))

    def proposals(
        self, places: Sequence[Mask], made: Sequence[Edit], sketch: bool
    ) -> Steps[list[list[str]]]:
        """Each mask's words. Actions that get theirs in one way ask for them together."""
        masks_of = defaultdict(list)
        for mask in places:
            masks_of[self.actions[mask.kind].propose].append(mask)

        words_at: dict[Mask, list[str]] = {}
        for propose, masks in masks_of.items():
            proposed = yield from propose(self, masks, made, sketch)
            words_at.update(zip(masks, proposed, strict=True))
        return [words_at[mask] for mask in places]

    def written(self, mask: Mask, words: list[str], made: Sequence[Edit] = ()) -> list[Edit]:
        """The mask filled with each of these words that may stand there."""
        left, right = mask.context(self.text.string, made)
        old = self.text.string[mask.start : mask.end]
        for constraint in self._constraints_on(mask):
            words = constraint.writable(words, left, old, right)

        edits = mask.each_filled(filter(None, words))
        if "" in words:  # a word that is deleted takes the space before it along
            start = len(self.text.string[: mask.start].rstrip())
            edits.append(Edit(mask.kind, start, mask.end, ""))
        return edits

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit], costly: bool
    ) -> Steps[Candidates]:
        """What is left after the costly constraints, or else after the others."""
        candidates = list(candidates)
        for constraint in self.constraints:
            if constraint.is_costly != costly:
                continue
            seen = [n for n, mask in enumerate(places) if constraint.looks_at(mask.kind)]
            masks = [places[n] for n in seen]
            passed = yield from constraint.passing(masks, [candidates[n] for n in seen], made)
            for n, edits in zip(seen, passed, strict=True):
                candidates[n] = edits
        return candidates

    def each_passes(
        self, options: Sequence[Option], made: Sequence[Edit] = ()
    ) -> Steps[list[bool]]:
        """Whether each candidate passes the costly constraints."""
        places = [mask for mask, _ in options]
        passed = yield from self.passing(places, [[edit] for _, edit in options], made, costly=True)
        return [bool(edits) for edits in passed]

    def accepts(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether no judge doubts the edits too much. The paper has no judges."""
        for judge in self.judges:
            judged = [edit for edit in edits if judge.looks_at(edit.kind)]
            if judged and (yield from judge.doubt(judged)) > judge.most_doubt():
                return False
        return True

    def over_cap(self, edits: Sequence[Edit], max_modified: float = math.inf) -> bool:
        """Whether the edits pass one of the user's caps, or the method's own `max_modified`."""
        settings = self.settings
        if settings.max_edits is not None and len(edits) > settings.max_edits:
            return True
        if settings.max_modified is not None:
            max_modified = min(max_modified, settings.max_modified)
        return words_modified(self.text.string, edits) / len(self.text) > max_modified

    def go_together(self, edits: Sequence[Edit]) -> bool:
        return all(constraint.allows_together(edits) for constraint in self.constraints)

    def within_cap(self, edits: Sequence[Edit]) -> bool:
        """Whether the settings allow all these edits at once."""
        return not self.over_cap(edits) and self.go_together(edits)
