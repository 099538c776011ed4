"""One row under attack: what may be edited, and the questions that any search can ask about it."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from clarelib import english
from clarelib.digest import digest
from clarelib.scheduler import Ledger, Request, Steps
from clarelib.settings import Settings
from clarelib.text import Edit, Text, apply, around, by_span, words_modified

VictimInput = str | tuple[str, str]
Probabilities = Sequence[float]

# Stricter than the verdict used for scoring, so that an edit is not kept for having just slipped past one judge.
MAX_DOUBT = 0.02
MAX_JUDGED = 6


def top_class(probabilities: Probabilities) -> int:
    return max(range(len(probabilities)), key=probabilities.__getitem__)


class Target:
    gold: int
    clean: Probabilities  # on the original text
    final: Probabilities  # on the confirmed adversarial text

    def __init__(
        self,
        text: str,
        text_pair: str | None,
        settings: Settings,
        unknown_word: str = "[UNK]",
        fits: Callable[[VictimInput], bool] = lambda _: True,
    ) -> None:
        first, second = Text(text), Text(text_pair or "")
        self.attacked = "text_pair" if len(second) > len(first) else "text"
        self.text, other = (second, first) if self.attacked == "text_pair" else (first, second)
        self.other = other.string if text_pair else None
        self.shared = set(map(english.normal, other.words))
        self.settings, self.unknown_word, self.fits = settings, unknown_word, fits
        self.ledger = Ledger(settings.query_budget)
        self.met_cap = self.had_candidates = False

    @cached_property
    def rng(self) -> random.Random:
        return random.Random(digest([self.settings.seed, self.text.string, self.other]))

    def victim_input(self, edits: Iterable[Edit] = ()) -> VictimInput:
        return self._with_other(apply(self.text.string, edits))

    def _with_other(self, string: str) -> VictimInput:
        if self.other is None:
            return string
        return (string, self.other) if self.attacked == "text" else (self.other, string)

    def _each(self, edits: Sequence[Edit], made: Sequence[Edit]) -> Sequence[VictimInput]:
        strings = []
        for (start, end), alike in by_span(edits):
            left, right = around(self.text.string, start, end, made)
            strings += [f"{left}{edit.new}{right}" for edit in alike]
        return strings if self.other is None else list(map(self._with_other, strings))

    # What may be edited

    def is_guarded(self, position: int) -> bool:
        word = self.text.words[position]
        return self.settings.protect_negations and (english.is_negation(word) or english.is_auxiliary(word))

    def may_remove(self, position: int) -> bool:
        shared = english.normal(self.text.words[position]) in self.shared
        is_half = self.text.words[position + 1 : position + 2] == ["'t"]  # the don of a tokenised "don 't"
        return self.text.is_lexical(position) and not (shared or is_half or self.is_guarded(position))

    def may_replace(self, position: int) -> bool:
        is_modifier = self.settings.protect_modifiers and self.text.tags[position] in ("ADJ", "ADV")
        return self.may_remove(position) and not is_modifier

    def may_merge(self, position: int) -> bool:
        return self.text.space_follows(position) and self.may_remove(position) and self.may_remove(position + 1)

    def may_insert_after(self, position: int) -> bool:
        splits_word = position + 1 < len(self.text) and english.is_clitic(self.text.words[position + 1])
        has_gap = self.text.is_lexical(position) or self.text.space_follows(position)
        return has_gap and not splits_word and not self.is_guarded(position)

    def may_write(self, word: str) -> bool:
        return self.settings.add_negations or not english.is_negation(word)

    def within_cap(self, edits: Sequence[Edit], max_modified: float = math.inf) -> bool:
        """Whether these edits keep to the user's caps, and to the method's own share of the words."""
        settings, share = self.settings, words_modified(self.text.string, edits) / len(self.text)
        within = (
            (settings.max_edits is None or len(edits) <= settings.max_edits)
            and (settings.max_modified is None or share <= settings.max_modified)
            and share <= max_modified
        )
        self.met_cap |= not within
        return within

    # Questions for the models

    def classify(self, edit_sets: Iterable[Iterable[Edit]]) -> Steps[list[Probabilities]]:
        answers: list[Probabilities] = yield Request("classify", [self.victim_input(edits) for edits in edit_sets])
        return answers

    def classify_each(self, edits: Sequence[Edit], made: Sequence[Edit] = ()) -> Steps[list[Probabilities]]:
        """The answer for each edit, added to those made."""
        answers: list[Probabilities] = yield Request("classify", self._each(edits, made))
        return answers

    def draft_each(self, edits: Sequence[Edit], made: Sequence[Edit] = ()) -> Steps[list[float]]:
        """For each edit, an estimate from the victim's weights: the lower, the more damaging. It is no query."""
        if not edits:
            return []
        [drafts] = yield Request("draft", [(self.victim_input(made), self.gold, tuple(self._each(edits, made)))])
        return list(drafts)

    def flips(self, probabilities: Probabilities) -> bool:
        return top_class(probabilities) != self.gold

    def confirm(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether the victim, in its own precision, reads this text to its end and gets it wrong."""
        if not self.fits(self.victim_input(edits)):
            return False
        [probabilities] = yield Request("confirm", [self.victim_input(edits)])
        if self.flips(probabilities):
            self.final = probabilities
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
        cosines = iter((yield Request("compare", pairs)) if pairs else ())
        passed = [
            [edit for edit in edits if limit is None or next(cosines) > limit]
            for (_, edits), limit in zip(groups, limits, strict=True)
        ]
        self.had_candidates |= any(passed)
        return passed

    def keeps_label(self, edits: Sequence[Edit]) -> Steps[bool]:
        if not self.settings.keep_label:
            return True
        doubts = yield Request("judge", self.text.changes(edits, self.other, self.attacked))
        return bool(max(doubts, default=0) < MAX_DOUBT)

    def first_valid(self, made: Sequence[Edit], ranked: Sequence[Edit]) -> Steps[Edit | None]:
        """The first of the ranked edits that, added to those made, keeps the true label if that is asked for."""
        for edit in ranked[:MAX_JUDGED]:
            if (yield from self.keeps_label([*made, edit])):
                return edit
        return None
