"""English: its word lists, and tags and noun phrases from TextBlob."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, lru_cache

import regex

from clarelib.language.base import Language, Parsed, normal, word_set

NEGATIONS = word_set(
    """not no nor never none nothing nobody nowhere neither without cannot
    aint arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt mightnt mustnt neednt nt
    shant shouldnt wasnt werent wont wouldnt"""
)
AUXILIARIES = word_set(
    """be am is are was were been being have has had having can could may might must shall should
    will would ca wo 's 're 'm 've 'd 'll"""
)
OTHER_STOP_WORDS = word_set(
    """a an the this that these those each every either some any all both few more most other such
    own same i me my mine myself we us our ours ourselves you your yours yourself he him his
    himself she her hers herself it its itself they them their theirs themselves who whom whose
    which what when where why how there here do does did doing and or but if because as until
    while than so then too very just only also again once of at by for with about against between
    into through during before after above below to from up down in out on off over under upon
    onto within among across per via yet though although whether"""
)

# From the beginnings of TextBlob's tags to the parts of speech that the paper speaks of.
_COARSE_TAGS = {
    "NN": "NOUN", "VB": "VERB", "MD": "VERB", "JJ": "ADJ", "RB": "ADV", "WRB": "ADV",
    "PRP": "PRON", "WP": "PRON", "DT": "DET", "WDT": "DET", "PDT": "DET", "EX": "DET",
    "IN": "ADP", "CD": "NUM", "CC": "CONJ", "TO": "PRT", "RP": "PRT", "POS": "PRT",
}  # fmt: skip
# Names, numbers, foreign words and symbols.
_ODD_TAGS = ("NNP", "NNPS", "CD", "FW", "SYM")
# An adjective may stand before a noun or an adjective, and an adverb before a verb or an adjective.
_MODIFIES = {"JJ": ("NN", "JJ"), "RB": ("VB", "JJ")}
_ARTICLES = ("a", "an")
_VOWEL_SOUND = regex.compile(
    r"(?!eu|once|one\b|uni[^mnd]|u[rst][aeiou])[aeiou]|heir|hono|honest|hour"
)
_ONLY_ENGLISH = regex.compile(r"\b(?:the|and|with|this|(?:is|was) an?)\b")


def article(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"


@cache
def _lexicon() -> list[str]:
    from textblob.en import lexicon

    return sorted({word.lower() for word in lexicon})


# A row asks these two about thousands of candidates.
@lru_cache(maxsize=2**16)
def _is_negation(word: str) -> bool:
    return normal(word) in NEGATIONS or normal(word).endswith("'t")


@lru_cache(maxsize=2**16)
def _usual_tag(word: str) -> str | None:
    from textblob.en import lexicon

    tag = str(lexicon.get(word.lower(), "NNP"))
    is_short = len(word) < 3 and word.lower() != "go"
    is_odd = is_short or not word.isalpha() or tag in _ODD_TAGS
    return None if is_odd and not ENGLISH.is_stop_word(word) else tag


class English(Language):
    code = "en"
    name = "English"
    stop_words = NEGATIONS | AUXILIARIES | OTHER_STOP_WORDS
    harmless_words = ("also", "then", "now", "thus", "here")
    obscene = (
        r"\w*(?:fuck|shit|cunt|nigg|fagg|bitch|whor|slut)\w*|(?:god)?damn\w*|crap\w*|piss\w*"
        r"|retard\w*|ass(?:es|holes?)?|(?:bastard|dick|cock|prick|tit)s?|bloody|fr(?:eak|igg)ing?"
    )

    def is_negation(self, word: str) -> bool:
        return _is_negation(word)

    def is_auxiliary(self, word: str) -> bool:
        word = normal(word)
        return word in AUXILIARIES or word.endswith(("'re", "'m", "'ve", "'d", "'ll"))

    def is_function_word(self, word: str) -> bool:
        is_open_class = (_usual_tag(word) or "NN").startswith(("NN", "VB", "JJ", "RB"))
        return self.is_stop_word(word) or not is_open_class

    def takes_modifier(self, word: str) -> bool:
        tag = _usual_tag(word) or ""
        return any(tag.startswith(heads) for heads in _MODIFIES.values())

    def is_whole_word(self, entry: str) -> bool:
        """A tokenizer cannot tell, since "recomm" looks to it just like "record"."""
        if not entry.isascii():
            return False
        if not entry.isalpha():
            return entry.isdigit()
        if len(entry) == 1:
            return entry in "aAIi"
        lexicon = _lexicon()
        place = bisect_left(lexicon, entry.lower())
        nearest = lexicon[place] if place < len(lexicon) else ""
        if nearest == entry.lower():
            return True
        # The lexicon lacks names and new words, so a long entry passes unless it begins a word.
        return (len(entry) > 3 or entry.isupper()) and not nearest.startswith(entry.lower())

    def parse(self, words: Sequence[str]) -> list[Parsed]:
        from textblob.en import parser

        tagged = parser.find_tags([word.replace("’", "'") for word in words])
        parsed = []
        for word, tag, chunk, *_ in parser.find_chunks(tagged):
            coarse = _COARSE_TAGS.get(tag[:3]) or _COARSE_TAGS.get(tag[:2], "X")
            is_punctuation = not any(map(str.isalnum, word))
            parsed.append(Parsed("PUNCT" if is_punctuation else coarse, chunk == "I-NP"))
        return parsed

    def word_class(self, word: str) -> str | None:
        """It is TextBlob's usual tag for the word, which tells its number and tense too."""
        return _usual_tag(word)

    def may_stand(self, word: str, before: str, old: str, after: str) -> bool:
        tag = _usual_tag(word)
        if tag is None:
            return False
        if old:
            # A word gives way only to one of its own kind.
            fits = tag in map(_usual_tag, old.split())
        else:
            # Only a modifier can be added without mending the rest of the sentence.
            following = _usual_tag(after.rstrip(".,;:!?")) or ""
            fits = following.startswith(_MODIFIES.get(tag, ()))
        if before in _ARTICLES and before != article(word):
            return False
        if word.lower() in _ARTICLES and word.lower() != article(after):
            return False
        return fits

    def looks_native(self, words: Sequence[str]) -> bool:
        return super().looks_native(words) or bool(_ONLY_ENGLISH.search(" ".join(words)))


ENGLISH = English()
