"""What is known of each language that can be attacked."""

from clarelib.errors import check_names
from clarelib.language.base import Language
from clarelib.language.english import ENGLISH

LANGUAGES: dict[str, Language] = {language.code: language for language in [ENGLISH]}


def find_language(code: str) -> Language:
    check_names([code], LANGUAGES, "language")
    return LANGUAGES[code]
