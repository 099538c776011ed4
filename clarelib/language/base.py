"""What the attack asks of a language, and how any language answers from a few lines of data."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import regex

from clarelib.errors import ClareError

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
# Of a language's words by frequency: so many are its stop words, and so many count as real words.
STOP_WORDS = 100
REAL_WORDS = 50_000
# The helper models for a language other than English. It has none for any role that is missing.
MULTILINGUAL = {
    "infiller": "FacebookAI/xlm-roberta-base",
    "encoder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "judge": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}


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
    """The questions about words that the rules of an attack ask.

    These answers need only word lists. English has a tagger too, and so gives better ones.
    """

    # A tagger tells each word's part of speech. Merge needs one, and so does a careful Insert.
    has_tagger = False
    # So many words around an edit must say the same. In a long text, a judge overlooks one word,
    # and the multilingual judge overlooks it even among five.
    entailed_windows: tuple[int, ...] = (1, 5)

    def __init__(
        self,
        code: str,
        name: str,
        negations: str,
        harmless_words: Sequence[str],
        obscene: str,
        models: Mapping[str, str] = MULTILINGUAL,
    ) -> None:
        self.code = code
        self.name = name
        self.negations = regex.compile(negations)
        self.harmless_words = harmless_words  # they fit almost anywhere, and change no label
        self.obscene = regex.compile(obscene)  # a careful edit never writes these
        self.models = models  # the helper model for each role
        # A row asks this about thousands of candidates.
        self.is_negation = lru_cache(maxsize=2**16)(self._is_negation)

    @cached_property
    def stop_words(self) -> frozenset[str]:
        """The small words that carry grammar, and not content."""
        from wordfreq import top_n_list

        return frozenset(top_n_list(self.code, STOP_WORDS))

    @cached_property
    def _real_words(self) -> frozenset[str]:
        from wordfreq import top_n_list

        return frozenset(top_n_list(self.code, REAL_WORDS))

    def _is_negation(self, word: str) -> bool:
        return bool(self.negations.fullmatch(normal(word)))

    def is_auxiliary(self, word: str) -> bool:
        return False

    def is_number(self, word: str) -> bool:
        return word[:1].isdigit()

    def is_stop_word(self, word: str) -> bool:
        if normal(word) in self.stop_words:
            return True
        return self.is_negation(word) or self.is_auxiliary(word)

    def can_be_rephrased(self, word: str) -> bool:
        """The small words of grammar have no others that say the same."""
        return not self.is_stop_word(word)

    def is_obscene(self, word: str) -> bool:
        return bool(self.obscene.fullmatch(word.lower()))

    def takes_modifier(self, before: str, after: str) -> bool:
        """Whether an adjective or an adverb could surely be inserted between the two words."""
        return False

    def is_whole_word(self, entry: str) -> bool:
        """Whether an entry of a model's vocabulary is a word, and not just the start of one."""
        # The list holds the l of l'été too, and much else that is as short.
        is_long_enough = len(entry) > (1 if entry.casefold() in self.stop_words else 2)
        return is_long_enough and entry.isalpha() and entry.casefold() in self._real_words

    def parse(self, words: Sequence[str]) -> list[Parsed]:
        raise ClareError(f"there is no tagger for {self.name}")

    def word_class(self, word: str) -> str | None:
        """The word's usual kind; None for a name, a number, a foreign word or stray letters."""
        return "word" if self.is_whole_word(word) else None

    def may_stand(self, word: str, before: str, old: str, after: str) -> bool:
        """Whether grammar lets `word` take the place of `old`, between these two words.

        `old` is empty for an insert.
        """
        return not self.is_stop_word(word)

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
        # Near relatives, such as Dutch and Afrikaans, share the probability.
        is_sure = probability + ranked[1][1] > 0.9 or probability > 0.8
        is_sure = is_sure and dict(ranked)[self.code] < 1e-3
        has_no_latin = not regex.search(r"\p{Latin}", text)
        if likeliest != self.code and (is_sure or has_no_latin):
            return str(likeliest)
        return None
