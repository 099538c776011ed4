"""What may be edited in one row, and what may be written there. No model is asked."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import regex

from clarelib import english
from clarelib.requests import VictimInput
from clarelib.settings import Settings
from clarelib.text import Edit, Text, apply, in_order, words_modified

ARTICLES = ("a", "an")
MODIFIES = {"JJ": ("NN", "JJ"), "RB": ("VB", "JJ")}  # the tags before which an adjective or an adverb may stand


class Rules:
    def __init__(self, text: str, text_pair: str | None, settings: Settings) -> None:
        first, second = Text(text), Text(text_pair or "")
        self.attacked = "text_pair" if len(second) > len(first) else "text"
        self.text, other = (second, first) if self.attacked == "text_pair" else (first, second)
        self.other = other.string if text_pair else None
        self.shared = set(map(english.normal, other.words))
        self.settings, self.met_cap = settings, False
        self.unread = ""  # the end of a long text, which is kept as it is

    def with_other(self, string: str) -> VictimInput:
        if self.other is None:
            return string
        return (string, self.other) if self.attacked == "text" else (self.other, string)

    def victim_input(self, edits: Iterable[Edit] = ()) -> VictimInput:
        return self.with_other(apply(self.text.string, edits))

    def cut(self, too_long: Callable[[VictimInput], object]) -> None:
        """Leaves only the longest beginning that is not too long to be edited."""
        string, ends = self.text.string, [0, *(end for _, end in self.text.spans)]
        fitting = bisect_left(ends, True, key=lambda end: bool(too_long(self.with_other(string[:end]))))
        if fitting < len(ends):
            end = ends[max(0, fitting - 1)]
            self.text, self.unread = Text(string[:end]), string[end:]

    @cached_property
    def _protected(self) -> list[tuple[int, int]]:
        patterns = (r"\s+".join(map(regex.escape, phrase.split())) for phrase in self.settings.protect)
        found = (regex.finditer(rf"(?i)(?<!\w){pattern}(?!\w)", self.text.string) for pattern in patterns)
        return [match.span() for matches in found for match in matches]

    def _is_protected(self, start: int, end: int) -> bool:
        return any(first < end and start < last for first, last in self._protected)

    def _is_fact(self, position: int) -> bool:
        """A name or a number, as far as spelling shows."""
        word = self.text.words[position]
        is_name = word != "I" and word != word.lower() and not self.text.begins_sentence(position)
        return self.text.is_lexical(position) and (is_name or not english.plain_tag(word))

    def is_guarded(self, position: int) -> bool:
        word = self.text.words[position]
        return self.settings.protect_negations and (english.is_negation(word) or english.is_auxiliary(word))

    def may_remove(self, position: int) -> bool:
        return self.text.is_lexical(position) and not (
            english.normal(self.text.words[position]) in self.shared
            or self.text.words[position + 1 : position + 2] == ["'t"]  # the don of a tokenised "don 't"
            or self.is_guarded(position)
            or self._is_protected(*self.text.spans[position])
            or (self.settings.careful_words and self._is_fact(position))
        )

    def may_replace(self, position: int) -> bool:
        is_modifier = self.settings.protect_modifiers and self.text.tags[position] in ("ADJ", "ADV")
        return self.may_remove(position) and not is_modifier

    def may_merge(self, position: int) -> bool:
        return self.text.space_follows(position) and self.may_remove(position) and self.may_remove(position + 1)

    def may_insert_after(self, position: int) -> bool:
        has_next, end = position + 1 < len(self.text), self.text.spans[position][1]
        return (self.text.is_lexical(position) or self.text.space_follows(position)) and not (
            (has_next and english.is_clitic(self.text.words[position + 1]))
            or self.is_guarded(position)
            or self._is_protected(end, end)
            or (self.settings.careful_words and has_next and self._is_fact(position) and self._is_fact(position + 1))
        )

    def writable(self, words: Iterable[str], left: str, old: str, right: str) -> list[str]:
        """The words that may take the place of `old`, between these two stretches of the text."""
        settings = self.settings
        barred = {old.lower(), *settings.banned}
        words = [word for word in words if word.lower() not in barred]
        if not settings.add_negations:
            words = [word for word in words if not english.is_negation(word)]
        return self._careful(words, left, old, right) if settings.careful_words else words

    @cached_property
    def _content_words(self) -> set[str]:
        return set(map(english.normal, self.text.words)) - english.STOP_WORDS

    def _careful(self, words: Iterable[str], left: str, old: str, right: str) -> list[str]:
        before, after = ("", *left.lower().split())[-1], (*right.lower().split(), "")[0]
        barred = self._content_words - set(old.lower().split()) | {before, after}
        capital = old[:1].isupper() or (before.endswith((".", "!", "?")) and right.lstrip()[:1].isupper())
        # A word takes the place of one of its own kind, and only a modifier can be added without mending the rest.
        tags = {english.plain_tag(word) for word in old.split()} - {None}
        if not old:
            following = english.plain_tag(after.rstrip(".,;:!?")) or ""
            tags = {tag for tag, heads in MODIFIES.items() if following.startswith(heads)}
        return [
            word
            for word in words
            if english.plain_tag(word) in tags
            and word == (word.capitalize() if capital else word.lower())
            and word.lower() not in barred
            and (before not in ARTICLES or before == english.article(word))
            and (word.lower() not in ARTICLES or word.lower() == english.article(after))
        ]

    def within_cap(self, edits: Sequence[Edit], max_modified: float = math.inf) -> bool:
        """Whether these edits may stand together: under the user's caps, and the method's own share of the words."""
        settings, string = self.settings, self.text.string
        share = words_modified(string, edits) / len(self.text)
        within = (
            (settings.max_edits is None or len(edits) <= settings.max_edits)
            and (settings.max_modified is None or share <= settings.max_modified)
            and share <= max_modified
        )
        self.met_cap |= not within
        if within and settings.careful_words:
            # Each word was chosen to suit its old neighbours, so two edits never touch.
            apart = all(string[first.end : second.start].strip() for first, second in pairwise(in_order(edits)))
            return apart and len({edit.new.strip().lower() for edit in edits}) == len(edits)
        return within
