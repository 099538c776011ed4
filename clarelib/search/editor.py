"""One row with the questions that need no victim: how an edit reads, and how near it stays."""

import random
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product

from clarelib.files.digest import digest
from clarelib.requests import Compare, Entail, Judge, Loss, Rephrase, Steps
from clarelib.search.actions import Mask, Option
from clarelib.search.rules import Rules
from clarelib.text import Edit, around, by_span, changes_to_judge, detokenise

# A judge must doubt an edit less than this, so that none is kept for just slipping past.
MAX_DOUBT = 0.02


class Editor(Rules):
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

    def saying_the_same(
        self, places: Sequence[Mask], candidate_sets: list[list[Edit]], made: Sequence[Edit] = ()
    ) -> Steps[list[list[Edit]]]:
        """Of each mask's candidates, those that rephrase the old word, if the settings ask that."""
        top_k = self.settings.rephrase_top_k
        if not top_k:
            return candidate_sets
        string = self.text.string
        both = list(zip(places, candidate_sets, strict=True))
        rephrased = [mask for mask, edits in both if edits and mask.kind != "insert"]
        asked = []
        for mask in rephrased:
            left, right = mask.context(string, made)
            old = string[mask.start : mask.end]
            asked.append((self.as_read(left), self.as_read(old), self.as_read(right), top_k))
        answers = yield from Rephrase(asked)
        near = {
            mask: set(map(str.lower, words)) for mask, words in zip(rephrased, answers, strict=True)
        }
        return [
            [edit for edit in edits if mask not in near or edit.word in near[mask]]
            for mask, edits in both
        ]

    def keeps_meaning(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether an entailment model accepts the edits, as far as the settings ask it to."""
        least = self.settings.least_entailment
        if least is not None:
            for edit, size in product(edits, self.language.entailed_windows):
                position = self.text.position_of(edit)
                [window] = self.windows(position, [edit], size=size)
                before, after = map(detokenise, window)
                if min((yield from Entail([(before, after), (after, before)]))) <= least:
                    return False
        if not self.settings.keep_label:
            return True
        doubts = yield from Judge(changes_to_judge(self.text, edits, self.other, self.attacked))
        return max(doubts, default=0) < MAX_DOUBT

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
