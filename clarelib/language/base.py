"""What the attack asks of a language, and the little that all languages share."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")


class Parsed(NamedTuple):
    """What a tagger says of one word."""

    tag: str  # its part of speech, such as NOUN or ADJ
    continues_noun_phrase: bool  # whether it lies in one noun phrase with the word before it


def normal(word: str) -> str:
    """The word in lower case and with a plain apostrophe, as the word lists spell it."""
    return word.lower().translate(_APOSTROPHES)


def word_set(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def cased_like(model: str, word: str) -> str:
    """The word in capitals, with a capital or as it is, to match `model`."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    if model[:1].isupper():
        return word[:1].upper() + word[1:]
    return word


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


class Language:
    """The questions about words that the rules of an attack ask."""

    code: str
    name: str
    stop_words: frozenset[str]  # the small words that carry grammar, and not content
    harmless_words: Sequence[str]  # that can be inserted almost anywhere, and change no label
    obscene: str  # a pattern for the words that a careful edit never writes

    def is_negation(self, word: str) -> bool:
        raise NotImplementedError

    def is_auxiliary(self, word: str) -> bool:
        raise NotImplementedError

    def is_stop_word(self, word: str) -> bool:
        if normal(word) in self.stop_words:
            return True
        return self.is_negation(word) or self.is_auxiliary(word)

    def is_function_word(self, word: str) -> bool:
        return self.is_stop_word(word)

    def is_obscene(self, word: str) -> bool:
        return bool(regex.fullmatch(self.obscene, word.lower()))

    def takes_modifier(self, word: str) -> bool:
        """Whether an adjective or an adverb could be inserted before it."""
        raise NotImplementedError

    def is_whole_word(self, entry: str) -> bool:
        """Whether an entry of a model's vocabulary is a word, and not just the start of one."""
        raise NotImplementedError

    def parse(self, words: Sequence[str]) -> list[Parsed]:
        raise NotImplementedError

    def word_class(self, word: str) -> str | None:
        """The word's usual kind; None for a name, a number, a foreign word or stray letters."""
        raise NotImplementedError

    def may_stand(self, word: str, before: str, old: str, after: str) -> bool:
        """Whether grammar lets `word` take the place of `old`, between these two words.

        `old` is empty for an insert.
        """
        raise NotImplementedError

    def looks_native(self, words: Sequence[str]) -> bool:
        """Whether the words hold enough of this language's small ones to be surely in it."""
        small = [word for word in words if len(word) > 2 and word in self.stop_words]
        # One small word proves nothing: "was" is German too.
        return len(set(small)) > 1 and len(small) > len(words) / 8

    def other_language(self, text: str) -> str | None:
        """The code of the text's language, if it is surely not this one."""
        words = regex.findall(r"\p{L}+", text.lower())
        if not words or self.looks_native(words):
            return None
        # A name in another script, quoted in the text, would outweigh all the rest.
        latin = regex.sub(r"[^\p{Latin}\p{Common}]", "", text)
        ranked = _identifier().rank(latin if len(latin) > len(text) / 2 else text)
        likeliest, probability = ranked[0]
        is_sure = probability > 0.8 and dict(ranked)[self.code] < 1e-3
        has_no_latin = not regex.search(r"\p{Latin}", text)
        if likeliest != self.code and (is_sure or has_no_latin):
            return str(likeliest)
        return None
