"""What is known of each language that can be attacked."""

from collections import Counter
from collections.abc import Sequence

from clarelib.errors import ClareError, check_names
from clarelib.language.base import Language
from clarelib.language.english import ENGLISH
from clarelib.language.others import FRENCH, GERMAN, SPANISH

LANGUAGES = {language.code: language for language in [ENGLISH, GERMAN, FRENCH, SPANISH]}
# The language of many rows is judged by about so many. Too few to tell by are refused one by one.
ROWS_LOOKED_AT = 40
LEAST_ROWS = 5


def find_language(code: str) -> Language:
    check_names([code], LANGUAGES, "language")
    return LANGUAGES[code]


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
