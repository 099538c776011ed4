"""What an attack needs to know of English: its small words, and tags from TextBlob."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import regex

from clarelib.errors import check_names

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
_ONLY_ENGLISH = regex.compile(r"\b(?:the|and|with|this|(?:is|was) an?)\b")


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _lexicon() -> list[str]:
    from textblob.en import lexicon

    return sorted({word.lower() for word in lexicon})


class Language:
    """The questions about words that an attack asks. Another language overrides the answers."""

    # A tagger tells each word's part of speech, which Merge needs.
    has_tagger = True
    stop_words = NEGATIONS | AUXILIARIES | OTHER_STOP_WORDS  # they carry grammar, and not content

    def __init__(
        self, code: str, name: str, negations: str, obscene: str, models: Mapping[str, str]
    ) -> None:
        self.code = code
        self.name = name
        self.negations = regex.compile(negations)
        self.obscene = regex.compile(obscene)
        self.models = models  # the helper model for each role
        # A row asks this about thousands of candidates.
        self.is_negation = lru_cache(maxsize=2**16)(self._is_negation)

    def _is_negation(self, word: str) -> bool:
        return bool(self.negations.fullmatch(normal(word)))

    def is_auxiliary(self, word: str) -> bool:
        word = normal(word)
        return word in AUXILIARIES or word.endswith(("'re", "'m", "'ve", "'d", "'ll"))

    def is_stop_word(self, word: str) -> bool:
        if normal(word) in self.stop_words:
            return True
        return self.is_negation(word) or self.is_auxiliary(word)

    def is_obscene(self, word: str) -> bool:
        return bool(self.obscene.fullmatch(word.lower()))

    def is_whole_word(self, entry: str) -> bool:
        """Whether an entry of a model's vocabulary is a word, and not just the start of one.

        A tokenizer cannot tell, since "recomm" looks to it just like "record".
        """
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

    def looks_native(self, words: Sequence[str]) -> bool:
        """Whether the words hold enough of this language's small ones to be surely in it."""
        small = [word for word in words if len(word) > 2 and word in self.stop_words]
        if self.code == "en" and _ONLY_ENGLISH.search(" ".join(words)):
            return True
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
        has_other_letters = set("".join(words)).isdisjoint("".join(self.stop_words))
        if likeliest != self.code and (is_sure or has_other_letters):
            return str(likeliest)
        return None


ENGLISH = Language(
    code="en",
    name="English",
    negations="|".join([*sorted(NEGATIONS), ".*'t"]),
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

LANGUAGES = {"en": ENGLISH}


def find_language(code: str) -> Language:
    check_names([code], LANGUAGES, "language")
    return LANGUAGES[code]
