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


# A row asks this about thousands of candidates.
@lru_cache(maxsize=2**16)
def _usual_tag(word: str) -> str | None:
    from textblob.en import lexicon

    tag = str(lexicon.get(word.lower(), "NNP"))
    is_short = len(word) < 3 and word.lower() != "go"
    is_odd = is_short or not word.isalpha() or tag in _ODD_TAGS
    return None if is_odd and not ENGLISH.is_stop_word(word) else tag


class English(Language):
    has_tagger = True
    entailed_windows = (5,)
    stop_words = NEGATIONS | AUXILIARIES | OTHER_STOP_WORDS

    def is_auxiliary(self, word: str) -> bool:
        word = normal(word)
        return word in AUXILIARIES or word.endswith(("'re", "'m", "'ve", "'d", "'ll"))

    def is_number(self, word: str) -> bool:
        from textblob.en import lexicon

        return super().is_number(word) or lexicon.get(word.lower()) == "CD"

    def can_be_rephrased(self, word: str) -> bool:
        """Not a verb either: another seldom takes the same object, or means the same with it."""
        has_synonyms = (_usual_tag(word) or "NN").startswith(("NN", "JJ", "RB"))
        return has_synonyms and not self.is_stop_word(word)

    def takes_modifier(self, before: str, after: str) -> bool:
        return bool(self._modifiers_between(before, after))

    def _modifiers_between(self, before: str, after: str) -> list[str]:
        """The tags of the words that can be added there without mending the sentence."""
        preceding = _usual_tag(before) or ""
        following = _usual_tag(after.rstrip(".,;:!?")) or ""
        if self.is_negation(before) or self.is_negation(after):
            return []  # "not good" and "not always good" differ
        tags = []
        if following.startswith(("NN", "JJ")) and not preceding.startswith("NN"):
            tags.append("JJ")
        # As in "is really a". Two adverbs in a row seldom read well.
        opens_phrase = self.is_auxiliary(before) and following in ("DT", "IN", "PRP$")
        if (following.startswith(("VB", "JJ")) or opens_phrase) and preceding != "RB":
            tags.append("RB")
        return tags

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
        # The small words of grammar seldom fit where none stood.
        if tag is None or (self.is_stop_word(word) and not self.is_stop_word(old)):
            return False
        if old:
            # A word gives way only to one of its own kind.
            fits = tag in map(_usual_tag, old.split())
        else:
            fits = tag in self._modifiers_between(before, after)
        if before in _ARTICLES and before != article(word):
            return False
        if word.lower() in _ARTICLES and word.lower() != article(after):
            return False
        return fits

    def looks_native(self, words: Sequence[str]) -> bool:
        return super().looks_native(words) or bool(_ONLY_ENGLISH.search(" ".join(words)))


ENGLISH = English(
    code="en",
    name="English",
    negations="|".join([*sorted(NEGATIONS), ".*'t"]),
    harmless_words=("also", "then", "now", "thus", "here"),
    obscene=(
        r"\w*(?:fuck|shit|cunt|nigg|fagg|bitch|whor|slut)\w*|(?:god)?damn\w*|crap\w*|piss\w*"
        r"|retard\w*|ass(?:es|holes?)?|(?:bastard|dick|cock|prick|tit)s?|bloody|fr(?:eak|igg)ing?"
    ),
    models={
        "infiller": "distilbert/distilroberta-base",
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "language_model": "openai-community/gpt2",
        "substituter": "google-bert/bert-base-uncased",
        "synonyms": "auto",
        "judge": "cross-encoder/nli-deberta-v3-small",
        "task_judge": "google/flan-t5-base",
        # A model never judges attacks on itself. This one stands in for a judge that is the victim.
        "spare_judge": "facebook/bart-large-mnli",
    },
)
