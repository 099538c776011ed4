"""One row with the questions that need no victim: how an edit reads, and how near it stays."""

import random
from collections.abc import Iterable, Sequence
from functools import cached_property

from clarelib.files.digest import digest
from clarelib.requests import Compare, Loss, Steps
from clarelib.search.actions import Option
from clarelib.search.rules import Rules
from clarelib.text import Edit, around, by_span, detokenise


class Editor(Rules):
    @cached_property
    def rng(self) -> random.Random:
        """Seeded by the row's own text, so that its result does not depend on the other rows."""
        return random.Random(digest([self.settings.seed, self.text.string, self.other]))

    def windows(
        self, position: int, edits: Iterable[Edit], made: Sequence[Edit] = ()
    ) -> list[tuple[str, str]]:
        """For each edit at one position: the words around it in the original, and once edited."""
        string = self.text.string
        pairs = []
        for span, group in by_span(edits):
            same_place = list(group)
            trial = [*made, same_place[0]]
            start, end, inside = self.text.window(position, self.settings.window, trial)
            left, right = around(string, span, inside[:-1], start, end)
            original = string[start:end]
            pairs += [(original, f"{left}{edit.new}{right}") for edit in same_place]
        return pairs

    def similar(
        self, groups: Sequence[tuple[int, Sequence[Edit]]], made: Sequence[Edit] = ()
    ) -> Steps[list[list[Edit]]]:
        """The paper's filter. For each (position, edits of one kind): those with sim > l."""
        limits = [
            self.settings.least_cosine(edits[0].kind) if edits else None for _, edits in groups
        ]
        pairs = []
        for (position, edits), limit in zip(groups, limits, strict=True):
            if limit is not None:
                pairs += self.windows(position, edits, made)
        cosines = iter((yield from Compare(pairs)))
        return [
            [edit for edit in edits if limit is None or next(cosines) > limit]
            for (_, edits), limit in zip(groups, limits, strict=True)
        ]

    def each_similar(
        self, options: Sequence[Option], made: Sequence[Edit] = ()
    ) -> Steps[list[bool]]:
        """Whether each candidate passes that filter."""
        passed = yield from self.similar([(mask.position, [edit]) for mask, edit in options], made)
        return [bool(edits) for edits in passed]

    def reads_well(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether no edit raises a language model's loss by more than the settings allow."""
        if self.settings.max_loss_rise is None:
            return True
        for edit in edits:
            [window] = self.windows(self.text.position_of(edit), [edit])
            before, after = yield from Loss([detokenise(text) for text in window])
            if after - before > self.settings.max_loss_rise:
                return False
        return True
