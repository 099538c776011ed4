"""The languages other than English. To add one, add it here: wordfreq must know its code."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from clarelib.errors import ClareError
from clarelib.language import LANGUAGES, Language, Parsed, find_language

# Of a language's words by frequency: so many are its stop words, and so many count as real words.
STOP_WORDS = 100
REAL_WORDS = 50_000

# The language of many rows is judged by about so many. Too few to tell by are refused one by one.
ROWS_LOOKED_AT = 40
LEAST_ROWS = 5

# The helper models for a language other than English. It has none for any role that is missing.
MULTILINGUAL = {
    "infiller": "FacebookAI/xlm-roberta-base",
    "encoder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "judge": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}


@cache
def _commonest(code: str, count: int) -> frozenset[str]:
    from wordfreq import top_n_list

    return frozenset(top_n_list(code, count))


class OtherLanguage(Language):
    """It answers from lists of words alone."""

    has_tagger = False

    @property
    def stop_words(self) -> frozenset[str]:  # type: ignore[override]
        return _commonest(self.code, STOP_WORDS)

    def is_auxiliary(self, word: str) -> bool:
        return False

    def is_whole_word(self, entry: str) -> bool:
        word = entry.casefold()
        # The list holds the l of l'été too, and much else that is as short.
        is_long_enough = len(entry) > (1 if word in self.stop_words else 2)
        return is_long_enough and entry.isalpha() and word in _commonest(self.code, REAL_WORDS)

    def parse(self, words: Sequence[str]) -> list[Parsed]:
        raise ClareError(f"there is no tagger for {self.name}")


class SlipsOnly(OtherLanguage):
    """It has no helper models. We do not know its negations, so any stop word may be one."""

    def __init__(self, code: str, name: str) -> None:
        super().__init__(code, name, negations="", obscene="", models={})

    def _is_negation(self, word: str) -> bool:
        return word.casefold() in self.stop_words


GERMAN = OtherLanguage(
    code="de",
    name="German",
    negations=r"nicht?|nichts|n[ei]t|ned|nix|nie|niemals|niemand\w*|nirgend\w+|kein\w*|weder|ohne|nein",
    obscene=r"\w*(?:schei(?:ß|ss)|fick|arsch|fotze|wichs|nutte|schlampe|neger)\w*|huren?\w*",
    models=MULTILINGUAL,
)
FRENCH = OtherLanguage(
    code="fr",
    name="French",
    negations=r"n'.+|(?:\w+')?(?:ne|pas|non|ni|jamais|rien|personne|aucune?|nulle?|guère|sans|plus)",
    obscene=r"\w*(?:merd|encul|foutr|salop|connar|connass|nègre)\w*|put(?:ain|e)s?|con(?:ne)?s?",
    models=MULTILINGUAL,
)
SPANISH = OtherLanguage(
    code="es",
    name="Spanish",
    negations=r"no|ni|nunca|jam[aá]s|nada|nadie|ning[uú]n\w*|tampoco|sin",
    obscene=r"\w*(?:mierd|joder|jodid|gilipoll|cabr[oó]n|maric[oó]n)\w*|put[ao]s?|coño|pollas?",
    models=MULTILINGUAL,
)

_SLIPS_ONLY = {
    "bg": "Bulgarian", "ca": "Catalan", "cs": "Czech", "da": "Danish", "el": "Greek",
    "fi": "Finnish", "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "lt": "Lithuanian",
    "lv": "Latvian", "nl": "Dutch", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian",
    "ru": "Russian", "sk": "Slovak", "sl": "Slovene", "sv": "Swedish", "tr": "Turkish",
    "uk": "Ukrainian", "vi": "Vietnamese",
}  # fmt: skip
OTHERS = [GERMAN, FRENCH, SPANISH, *(SlipsOnly(*named) for named in _SLIPS_ONLY.items())]


def check_language(texts: Sequence[str], code: str) -> None:
    """Stops at once if the texts are in another language. One by one, short ones would pass."""
    language = find_language(code)
    looked_at = texts[:: max(1, len(texts) // ROWS_LOOKED_AT)]
    others = Counter(language.other_language(text[:1000]) for text in looked_at)
    del others[None]
    if len(texts) < LEAST_ROWS or others.total() <= len(looked_at) / 2:
        return
    [(other, _)] = others.most_common(1)
    if other in LANGUAGES:
        advice = f"they seem to be {LANGUAGES[other].name}: give --language {other}"
    else:
        advice = f"they may be {other}, and --language takes only {', '.join(LANGUAGES)}"
    raise ClareError(f"most of the texts are not {language.name}; {advice} (language=)")
