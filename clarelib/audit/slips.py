"""Typing slips: an action that needs no helper model, and leaves what a text says as it is."""

import random
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

from clarelib.audit.careful import is_number
from clarelib.language import Language
from clarelib.requests import Steps
from clarelib.search import ActionType, Editor, Mask

LEAST_LETTERS = 4  # a shorter word is hard to know again
SLIPS_A_WORD = 12  # of the fifty or so that there are

# A spelling that is written this often, of all words, is taken for a word of its own.
WORD_FROM = 3e-8
# But not if it only lacks an accent of a word that is this many times commoner.
ACCENT_ODDS = 5

_QWERTY = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
KEYBOARDS = {
    "de": ("qwertzuiopü", "asdfghjklöä", "yxcvbnm"),
    "fr": ("azertyuiop", "qsdfghjklm", "wxcvbn"),
}


@cache
def _frequencies(code: str) -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict(code)


def _keys_beside(letter: str, language: Language) -> list[str]:
    return [
        keys[place]
        for keys in KEYBOARDS.get(language.code, _QWERTY)
        if letter in keys
        for place in (keys.index(letter) - 1, keys.index(letter) + 1)
        if 0 <= place < len(keys)
    ]


def _without_accent(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def _misspellings(word: str, language: Language) -> Iterator[str]:
    """The first letter stays, since a reader knows a word by it."""
    for place in range(1, len(word)):
        before, letter, after = word[:place], word[place], word[place + 1 :]
        yield before + after  # dropped
        yield before + letter + letter + after  # doubled
        yield before + after[:1] + letter + after[1:]  # swapped with the next
        for key in _keys_beside(letter.lower(), language):
            yield before + (key.upper() if letter.isupper() else key) + after


def slips_of(word: str, language: Language) -> list[str]:
    """Every way to mistype it once that spells no other word."""
    frequencies = _frequencies(language.code)

    def frequency(spelling: str) -> float:
        return frequencies.get(spelling.casefold(), 0)

    slips = {slip for slip in _misspellings(word, language) if frequency(slip) < WORD_FROM}
    for place, letter in enumerate(word):
        plain = word[:place] + _without_accent(letter) + word[place + 1 :]
        if frequency(plain) * ACCENT_ODDS <= frequency(word):
            slips.add(plain)

    # The shift key is missed, or held for too long.
    if word.istitle():
        slips |= {word.lower(), word[:2].upper() + word[2:]}
    elif word.islower():
        slips.add(word.capitalize())
    return sorted(slip for slip in slips - {word} if not language.is_obscene(slip))


def _may_slip(row: Editor, position: int) -> bool:
    word = row.text.words[position]
    if len(word) < LEAST_LETTERS or not (word.isalpha() and row.text.is_lexical(position)):
        return False
    return not (row.language.is_negation(word) or is_number(word, row.language))


def _propose(row: Editor, places: Sequence[Mask], *_: object) -> Steps[list[list[str]]]:
    yield from ()
    proposals = []
    for mask in places:
        word = row.text.words[mask.position]
        slips = slips_of(word, row.language)
        # Seeded by the word, so that a mask has the same slips whenever it is filled.
        random.Random(f"{row.settings.seed} {word}").shuffle(slips)
        proposals.append(slips[:SLIPS_A_WORD])
    return proposals


SLIP = ActionType(_may_slip, _propose, keeps_meaning=True)
