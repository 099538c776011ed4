"""One row under attack, and the questions that any search can ask about it."""

import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from clarelib.files.digest import digest
from clarelib.requests import (
    Classify,
    Compare,
    Confirm,
    Draft,
    Judge,
    Ledger,
    Loss,
    Opinion,
    OutOfQueries,
    Probabilities,
    Steps,
    VictimInput,
)
from clarelib.search.goal import Goal
from clarelib.search.rules import Rules
from clarelib.settings import Settings
from clarelib.text import Edit, apply, around, by_span, detokenise, in_order

# Stricter than the verdict used for scoring, so that an edit is not kept for having just slipped past one judge.
MAX_DOUBT = 0.02
MAX_JUDGED = 6


class Target(Rules):
    goal: Goal
    classes: tuple[str, ...]
    clean: Probabilities  # on the original text
    final: Probabilities  # on the text with the `confirmed` edits

    def __init__(
        self,
        text: str,
        text_pair: str | None,
        settings: Settings,
        unknown_word: str = "[UNK]",
        fits: Callable[[VictimInput], bool] = lambda _: True,
    ) -> None:
        super().__init__(text, text_pair, settings)
        self.unknown_word, self.fits = unknown_word, fits
        self.ledger = Ledger(settings.query_budget)
        self.had_candidates, self.confirmed = False, list[Edit]()

    @property
    def gold(self) -> int:
        return self.goal.gold

    @cached_property
    def rng(self) -> random.Random:
        return random.Random(digest([self.settings.seed, self.text.string, self.other]))

    def whole(self, edits: Iterable[Edit] = ()) -> VictimInput:
        return self.with_other(apply(self.text.string, edits) + self.unread)

    def _each(self, edits: Sequence[Edit], made: Sequence[Edit]) -> Sequence[VictimInput]:
        strings = []
        for (start, end), alike in by_span(edits):
            left, right = around(self.text.string, start, end, made)
            strings += [f"{left}{edit.new}{right}" for edit in alike]
        return strings if self.other is None else list(map(self.with_other, strings))

    def classify(self, edit_sets: Iterable[Iterable[Edit]]) -> Steps[list[Probabilities]]:
        return (yield from Classify([self.victim_input(edits) for edits in edit_sets]))

    def classify_each(self, edits: Sequence[Edit], made: Sequence[Edit] = ()) -> Steps[list[Probabilities]]:
        """The answer for each edit, added to those made."""
        return (yield from Classify(self._each(edits, made)))

    def draft_each(self, edits: Sequence[Edit], made: Sequence[Edit] = ()) -> Steps[list[float]]:
        """For each edit, an estimate from the victim's weights: the lower, the more damaging. It is no query."""
        if not edits:
            return []
        [drafts] = yield from Draft([(self.victim_input(made), self.goal.watched, tuple(self._each(edits, made)))])
        return [self.goal.sign * draft for draft in drafts]

    def flips(self, probabilities: Probabilities) -> bool:
        self.had_candidates = True
        return self.goal.reached(probabilities)

    def confirm(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether the victim, run as its owner would run it, reads these edits and gives the goal's answer."""
        if not self.settings.truncate and not self.fits(self.whole(edits)):
            return False
        [probabilities] = yield from Confirm([self.whole(edits)])
        if self.flips(probabilities):
            self.final, self.confirmed = probabilities, in_order(edits)
        return self.flips(probabilities)

    def windows(self, position: int, edits: Iterable[Edit], made: Sequence[Edit] = ()) -> list[tuple[str, str]]:
        """For each edit at one position: the original's window, and the same stretch edited."""
        string, pairs = self.text.string, []
        for span, alike in by_span(edits):
            same_place = list(alike)
            start, end, inside = self.text.window(position, self.settings.window, [*made, same_place[0]])
            before, (left, right) = string[start:end], around(string, *span, inside[:-1], start, end)
            pairs += [(before, f"{left}{edit.new}{right}") for edit in same_place]
        return pairs

    def similar(
        self, groups: Sequence[tuple[int, Sequence[Edit]]], made: Sequence[Edit] = (), filtered: bool = True
    ) -> Steps[list[list[Edit]]]:
        """Of each position's edits, which are of one kind, those that pass the similarity filter."""
        limits = [self.settings.least_cosine(edits[0].kind) if edits and filtered else None for _, edits in groups]
        pairs = [
            pair
            for (position, edits), limit in zip(groups, limits, strict=True)
            if limit is not None
            for pair in self.windows(position, edits, made)
        ]
        cosines = iter((yield from Compare(pairs)))
        passed = [
            [edit for edit in edits if limit is None or next(cosines) > limit]
            for (_, edits), limit in zip(groups, limits, strict=True)
        ]
        self.had_candidates |= any(passed)
        return passed

    def keeps_label(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether each judge that the settings ask for accepts these edits. The cheapest is asked first."""
        settings = self.settings
        if settings.max_loss_rise is not None:
            for edit in edits:
                [window] = self.windows(self.text.position_of(edit), [edit])
                before, after = yield from Loss([detokenise(text) for text in window])
                if after - before > settings.max_loss_rise:
                    return False
        if settings.max_task_doubt is not None:
            texts = self.victim_input(), self.victim_input(edits)
            old, new = yield from Opinion([(text, self.classes, settings.question) for text in texts])
            if old[self.gold] - new[self.gold] > settings.max_task_doubt:
                return False
        doubts = yield from Judge(self.text.changes(edits, self.other, self.attacked) if settings.keep_label else [])
        return max(doubts, default=0) < MAX_DOUBT

    def first_valid(self, made: Sequence[Edit], ranked: Sequence[Edit]) -> Steps[Edit | None]:
        """The first of the ranked edits that, added to those made, the judges accept."""
        for edit in ranked[:MAX_JUDGED]:
            if (yield from self.keeps_label([*made, edit])):
                return edit
        return None

    def holds(self, edits: Sequence[Edit]) -> Steps[bool]:
        return (yield from self.keeps_label(edits)) and (yield from self.confirm(edits))

    def shorten(self, made: Sequence[Edit], spare: Iterable[Edit]) -> Steps[list[Edit]]:
        """Takes back, one by one, those of the spare edits that the success does not need."""
        with suppress(OutOfQueries):
            for edit in spare:
                if fewer := [other for other in made if other != edit]:
                    [probabilities] = yield from self.classify([fewer])
                    if self.flips(probabilities) and (yield from self.holds(fewer)):
                        made = fewer
        return list(made)
