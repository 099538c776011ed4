"""What may be edited in one row, and what may be written there. No model is asked."""

import math
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import regex

from clarelib.language import find_language
from clarelib.language.base import normal
from clarelib.requests import VictimInput
from clarelib.settings import Settings
from clarelib.text import (
    Edit,
    Span,
    Text,
    apply,
    first_word,
    in_order,
    last_word,
    words_modified,
)

STEM = 5  # two words that begin with this many of the same letters sound like one

TooLong = Callable[[VictimInput], object]


def _is_clitic(word: str) -> bool:
    """Whether it is the second half of a contraction in tokenised text, as in "do n't"."""
    word = normal(word)
    return word == "n't" or (len(word) > 1 and word.startswith(("'", "#39;", "# 39 ;")))


def _however_typed(phrase: str) -> str:
    """A pattern for the phrase with any apostrophe, dash, spacing and spelling of its accents."""
    loose = {" ": r"\s+", "'": r"\s?['’‘ʼ`´]", "-": r"\p{Pd}"}
    plain = regex.sub(r"\p{Pd}", "-", normal(phrase))
    forms = [unicodedata.normalize(form, plain) for form in ("NFC", "NFD")]
    patterns = ["".join(loose.get(one) or regex.escape(one) for one in form) for form in forms]
    return rf"(?i)(?<!\w)(?:{'|'.join(patterns)})(?!\w)"


def attacked_side(text: str, text_pair: str | None, settings: Settings) -> str:
    """Which text is edited: "text" or "text_pair". A tie in length goes to the first."""
    if not text_pair:
        return "text"
    if settings.side in ("text", "text_pair"):
        return settings.side
    more_words = len(Text(text_pair)) - len(Text(text))
    is_second = more_words > 0 if settings.side == "longer" else more_words < 0
    return "text_pair" if is_second else "text"


class Rules:
    """One row under the settings.

    Attributes:
        text: The text that is edited.
        other: The other text of a pair, or None.
        attacked: Which of the two `text` is: "text" or "text_pair".
        unread: The end of a text that was too long. It is kept as it is.
    """

    def __init__(
        self,
        text: str,
        text_pair: str | None,
        settings: Settings,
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
        # The paper never changes a word that occurs in both texts of a pair.
        self.shared = {normal(word) for word in Text(other or "").words}
        end = self._fitting_end(edited, too_long) if too_long else len(edited)
        self.text = Text(edited[:end], self.language)
        self.unread = edited[end:]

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

    # --- Where an edit may go ---

    def may_replace(self, position: int) -> bool:
        if self.settings.protect_modifiers and self.text.tags[position] in ("ADJ", "ADV"):
            return False
        word = self.text.words[position]
        if self.settings.rephrase_top_k and not self.language.can_be_rephrased(word):
            return False
        return self._may_remove(position)

    def may_merge(self, position: int) -> bool:
        """Whether this word and the next may become one."""
        if not self.text.space_follows(position):
            return False
        return self._may_remove(position) and self._may_remove(position + 1)

    def may_insert_after(self, position: int) -> bool:
        text = self.text
        _, end = text.spans[position]
        has_room = text.is_lexical(position) or text.space_follows(position)
        if not has_room or _is_clitic(text.next_word(position)) or self._is_protected(end, end):
            return False
        if not self.settings.careful_words:
            return not self._is_guarded(position)
        # Only a modifier can be added without mending the rest, and it needs a word to modify.
        if not self.language.takes_modifier(text.words[position], text.next_word(position)):
            return False
        if self._is_unit(position + 1):
            return False
        return not (self._is_fact(position) and self._is_fact(position + 1))  # as within a name

    def _may_remove(self, position: int) -> bool:
        text = self.text
        return text.is_lexical(position) and not (
            normal(text.words[position]) in self.shared
            or text.next_word(position) == "'t"  # the "don" of a tokenised "don 't"
            or self._is_guarded(position)
            or self._is_protected(*text.spans[position])
            or (
                self.settings.careful_words and (self._is_fact(position) or self._is_unit(position))
            )
        )

    def _is_guarded(self, position: int) -> bool:
        word = self.text.words[position]
        is_grammar = self.language.is_negation(word) or self.language.is_auxiliary(word)
        return self.settings.protect_negations and is_grammar

    def _is_protected(self, start: int, end: int) -> bool:
        return any(first < end and start < last for first, last in self._protected_spans)

    @cached_property
    def _protected_spans(self) -> list[Span]:
        patterns = [regex.escape(string) for string in self.reserved if string in self.text.string]
        patterns += map(_however_typed, self.settings.protect)
        return [
            match.span()
            for pattern in patterns
            for match in regex.finditer(pattern, self.text.string)
        ]

    @cached_property
    def ignores_case(self) -> bool:
        """In a text of only capitals, they mark no names. Careful edits read it in lower case."""
        return self.settings.careful_words and self.text.string.isupper()

    def as_read(self, text: str) -> str:
        """As the infiller should see it."""
        return text.lower() if self.ignores_case else text

    def _is_fact(self, position: int) -> bool:
        """Whether it is a name or a number, as far as its spelling shows."""
        word = self.text.words[position]
        has_capital = word != word.lower() and word != "I" and not self.ignores_case
        is_name = has_capital and not self.text.begins_sentence(position)
        return self.text.is_lexical(position) and (is_name or not self.language.word_class(word))

    def _is_unit(self, position: int) -> bool:
        """Whether it may be what a number counts, as in 300 meters or 300 square meters."""
        *_, earlier, last = ["", "", *self.text.words[max(0, position - 2) : position]]
        is_number = self.language.is_number
        goes_on = last.isalpha() and not self.language.is_stop_word(last)
        return is_number(last) or last == "per" or (is_number(earlier) and goes_on)

    # --- What may be written there ---

    def writable(self, words: Iterable[str], left: str, old: str, right: str) -> list[str]:
        """The words that may take the place of `old`, between these two stretches of the text."""
        barred = {old.lower(), *self.settings.banned}
        words = [word for word in words if word.lower() not in barred]
        if not self.settings.add_negations:
            words = [word for word in words if not self.language.is_negation(word)]
        if self.settings.careful_words or not self.settings.add_obscenities:
            words = [word for word in words if not self.language.is_obscene(word)]
        if self.settings.careful_words:
            words = self._careful(words, left, old, right)
        return words

    def _careful(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        word_before = last_word(left).lower()
        word_after = first_word(right).lower()
        # A word that the text already has would read as a stutter.
        used = self._content_words - set(old.lower().split())
        used |= {word_before, word_after}
        stems = {word_before[:STEM], word_after[:STEM]}
        words = [
            word
            for word in words
            if word.lower() not in used
            and word.lower()[:STEM] not in stems
            and self.language.may_stand(word, word_before, old, word_after)
        ]
        if self.ignores_case:
            return list(dict.fromkeys(word.upper() for word in words))
        opens_sentence = word_before.endswith((".", "!", "?")) and right.lstrip()[:1].isupper()
        if old[:1].isupper() or opens_sentence:
            return [word for word in words if word == word.capitalize()]
        return [word for word in words if word == word.lower()]

    @cached_property
    def _content_words(self) -> set[str]:
        """Of both texts of a pair: a word that is copied across changes how they relate."""
        words = {normal(word) for word in self.text.words} | self.shared
        return words - self.language.stop_words

    # --- Which edits may stand together ---

    def over_cap(self, edits: Sequence[Edit], max_modified: float = math.inf) -> bool:
        """Whether the edits pass one of the user's caps, or the method's own `max_modified`."""
        settings = self.settings
        if settings.max_edits is not None and len(edits) > settings.max_edits:
            return True
        if settings.max_modified is not None:
            max_modified = min(max_modified, settings.max_modified)
        return words_modified(self.text.string, edits) / len(self.text) > max_modified

    def go_together(self, edits: Sequence[Edit]) -> bool:
        """Careful edits suit their old neighbours, so no two may touch, or write one word."""
        if not self.settings.careful_words:
            return True
        for first, second in pairwise(in_order(edits)):
            if not self.text.string[first.end : second.start].strip():
                return False
        return len({edit.word for edit in edits}) == len(edits)

    def within_cap(self, edits: Sequence[Edit]) -> bool:
        """Whether the settings allow all these edits at once."""
        return not self.over_cap(edits) and self.go_together(edits)
