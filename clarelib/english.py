"""What the attack knows of English: tags, noun phrases, word lists, whole words, and what is not English."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import regex

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


NEGATIONS = _words("not no nor never none nothing nobody nowhere neither without cannot")
AUXILIARIES = _words(
    """be am is are was were been being have has had having can could may might must shall should will would
    ca wo 's 're 'm 've 'd 'll"""
)
STOP_WORDS = (
    NEGATIONS
    | AUXILIARIES
    | _words(
        """a an the this that these those each every either some any all both few more most other such own same
        i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers herself
        it its itself they them their theirs themselves who whom whose which what when where why how there here
        do does did doing and or but if because as until while than so then too very just only also again once
        of at by for with about against between into through during before after above below to from up down in out
        on off over under upon onto within among across per via yet though although whether"""
    )
)

_COARSE_TAGS = {
    "NN": "NOUN", "VB": "VERB", "MD": "VERB", "JJ": "ADJ", "RB": "ADV", "WRB": "ADV", "PRP": "PRON", "WP": "PRON",
    "DT": "DET", "WDT": "DET", "PDT": "DET", "EX": "DET", "IN": "ADP", "CD": "NUM", "CC": "CONJ", "TO": "PRT",
    "RP": "PRT", "POS": "PRT",
}  # fmt: skip


class Parsed(NamedTuple):
    tag: str
    continues_noun_phrase: bool


def normal(word: str) -> str:
    return word.lower().replace("’", "'")


@lru_cache(maxsize=2**16)
def is_negation(word: str) -> bool:
    return normal(word) in NEGATIONS or normal(word).endswith("'t")


def is_auxiliary(word: str) -> bool:
    return normal(word) in AUXILIARIES or normal(word).endswith(("'re", "'m", "'ve", "'d", "'ll"))


def is_stop_word(word: str) -> bool:
    return normal(word) in STOP_WORDS or is_negation(word) or is_auxiliary(word)


def is_clitic(word: str) -> bool:
    """The second half of a contraction in tokenised text, such as the n't of "do n't"."""
    return normal(word) == "n't" or (normal(word).startswith(("'", "#39;")) and len(word) > 1)


def cased_like(model: str, word: str) -> str:
    if len(model) > 1 and model.isupper():
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


def parse(words: Sequence[str]) -> list[Parsed]:
    """Coarse tags and noun phrases, from TextBlob's tagger and chunker."""
    from textblob.en import parser

    tagged = parser.find_tags([word.replace("’", "'") for word in words])
    parsed = []
    for word, tag, chunk, *_ in parser.find_chunks(tagged):
        coarse = _COARSE_TAGS.get(tag[:3]) or _COARSE_TAGS.get(tag[:2], "X")
        parsed.append(Parsed(coarse if any(map(str.isalnum, word)) else "PUNCT", chunk == "I-NP"))
    return parsed


@cache
def _lexicon() -> list[str]:
    from textblob.en import lexicon

    return sorted({word.lower() for word in lexicon})


def is_known_word(word: str) -> bool:
    return _lexicon()[bisect_right(_lexicon(), word.lower()) - 1] == word.lower()


@lru_cache(maxsize=2**16)
def plain_tag(word: str) -> str | None:
    """The word's usual tag, with its number and tense; None for a name, a number, a foreign word or stray letters."""
    from textblob.en import lexicon

    tag, is_short = lexicon.get(word.lower(), "NNP"), len(word) < 3 and word.lower() != "go"
    is_odd = is_short or not word.isalpha() or tag in ("NNP", "NNPS", "CD", "FW", "SYM")
    return None if is_odd and not is_stop_word(word) else str(tag)


def article(word: str) -> str:
    vowel_sound = regex.match(r"(?!eu|once|one\b|uni[^mnd]|u[rst][aeiou])[aeiou]|heir|hono|honest|hour", word.lower())
    return "an" if vowel_sound else "a"


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def foreign_language(text: str) -> str | None:
    """The code of the text's language, if it is surely not English. A text with English's small words never is."""
    words = regex.findall(r"\p{L}+", text.lower())
    small = sum(len(word) > 2 and word in STOP_WORDS for word in words)
    if not words or small > len(words) / 8 or regex.search(r"\b(?:the|and|with|this|(?:is|was) an?)\b", text):
        return None
    # A name in another script, quoted in English, would outweigh all the rest.
    latin = regex.sub(r"[^\p{Latin}\p{Common}]", "", text)
    ranked = _identifier().rank(latin if len(latin) > len(text) / 2 else text)
    sure = (ranked[0][1] > 0.8 and dict(ranked)["en"] < 1e-3) or not regex.search(r"\p{Latin}", text)
    return str(ranked[0][0]) if sure and ranked[0][0] != "en" else None


def is_whole_word(word: str) -> bool:
    """Whether a vocabulary entry that may begin a word is one. A tokeniser cannot tell: "recomm" looks like "record".

    Names and new words are missing from the lexicon, so a long entry passes too unless it begins a known word.
    """
    if not (word.isascii() and word.isalpha()):
        return word.isascii() and word.isdigit()
    if len(word) == 1:
        return word in "aAIi"
    if is_known_word(word):
        return True
    lexicon, lower = _lexicon(), word.lower()
    after = bisect_right(lexicon, lower)
    return (len(word) > 3 or word.isupper()) and not (after < len(lexicon) and lexicon[after].startswith(lower))
