"""Rules for edits that a person might have written. All but the names and numbers are English."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import regex

from clarelib.language import ENGLISH, Language, normal
from clarelib.requests import Rephrase, Steps
from clarelib.search import Constraint, Editor, Mask
from clarelib.text import KINDS, Edit, first_word, in_order, last_word

STEM = 5  # two words that begin with this many of the same letters sound like one
# Names, numbers, foreign words and symbols.
_ODD_TAGS = ("NNP", "NNPS", "CD", "FW", "SYM")
_ARTICLES = ("a", "an")
_VOWEL_SOUND = regex.compile(
    r"(?!eu|once|one\b|uni[^mnd]|u[rst][aeiou])[aeiou]|heir|hono|honest|hour"
)


def article(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"


# A row asks this about thousands of candidates.
@lru_cache(maxsize=2**16)
def _usual_tag(word: str) -> str | None:
    """It tells number and tense too. It is None for a name, a number or a foreign word."""
    from textblob.en import lexicon

    tag = str(lexicon.get(word.lower(), "NNP"))
    is_short = len(word) < 3 and word.lower() != "go"
    is_odd = is_short or not word.isalpha() or tag in _ODD_TAGS
    return None if is_odd and not ENGLISH.is_stop_word(word) else tag


def is_number(word: str, language: Language) -> bool:
    from textblob.en import lexicon

    return word[:1].isdigit() or (language is ENGLISH and lexicon.get(word.lower()) == "CD")


def _modifiers_between(before: str, after: str) -> list[str]:
    """The tags of the words that can be added there without mending the sentence."""
    preceding = _usual_tag(before) or ""
    following = _usual_tag(after.rstrip(".,;:!?")) or ""
    if ENGLISH.is_negation(before) or ENGLISH.is_negation(after):
        return []  # "not good" and "not always good" differ

    tags = []
    if following.startswith(("NN", "JJ")) and not preceding.startswith("NN"):
        tags.append("JJ")
    # As in "is really a". Two adverbs in a row seldom read well.
    opens_phrase = ENGLISH.is_auxiliary(before) and following in ("DT", "IN", "PRP$")
    if (following.startswith(("VB", "JJ")) or opens_phrase) and preceding != "RB":
        tags.append("RB")
    return tags


def _is_good_english(word: str, before: str, old: str, after: str) -> bool:
    """Whether grammar lets `word` take the place of `old`, which is empty for an insert."""
    tag = _usual_tag(word)
    if before in _ARTICLES and before != article(word):
        return False
    if word.lower() in _ARTICLES and word.lower() != article(after):
        return False
    # A word gives way only to one of its own kind.
    fitting = map(_usual_tag, old.split()) if old else _modifiers_between(before, after)
    return tag is not None and tag in fitting


class KeepFacts(Constraint):
    """Names, numbers and their units stay: another would make the text untrue."""

    guards_meaning = True

    def may_remove(self, position: int) -> bool:
        return not (self._is_fact(position) or self._is_unit(position))

    def may_insert_after(self, position: int) -> bool:
        if position + 1 == len(self.text) or self._is_unit(position + 1):
            return False
        return not (self._is_fact(position) and self._is_fact(position + 1))  # as within a name

    def _is_fact(self, position: int) -> bool:
        """Whether it is a name or a number, as far as its spelling shows."""
        word = self.text.words[position]
        has_capital = word != word.lower() and word != "I" and not self.text.is_in_capitals
        is_name = has_capital and not self.text.begins_sentence(position)
        is_known = _usual_tag if self.language is ENGLISH else self.language.is_whole_word
        return self.text.is_lexical(position) and (is_name or not is_known(word))

    def _is_unit(self, position: int) -> bool:
        """Whether it may be what a number counts, as in 300 meters or 300 square meters."""
        *_, earlier, last = ["", "", *self.text.words[max(0, position - 2) : position]]
        goes_on = last.isalpha() and not self.language.is_stop_word(last)
        follows_unit = goes_on and is_number(earlier, self.language)
        return is_number(last, self.language) or last == "per" or follows_unit


class GoodGrammar(Constraint):
    """A new word must suit its neighbours as they are, since nothing else will be mended."""

    guards_meaning = True

    def __init__(self, row: Editor) -> None:
        super().__init__(row)
        if self.text.is_in_capitals:  # the infiller would answer with names and abbreviations
            row.as_read = str.lower

    def looks_at(self, kind: str) -> bool:
        return kind in KINDS

    def may_insert_after(self, position: int) -> bool:
        """Only a modifier can be added, and it needs a word to modify."""
        before, after = self.text.words[position], self.text.next_word(position)
        return self.language is ENGLISH and bool(_modifiers_between(before, after))

    def writable(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        before = last_word(left).lower()
        after = first_word(right).lower()

        # A word that the text already has would read as a stutter.
        used = self._content_words - set(old.lower().split()) | {before, after}
        stems = {before[:STEM], after[:STEM]}
        words = [word for word in words if word.lower() not in used]
        words = [word for word in words if word.lower()[:STEM] not in stems]

        # The small words of grammar seldom fit where none stood.
        if not self.language.is_stop_word(old):
            words = [word for word in words if not self.language.is_stop_word(word)]
        if self.language is ENGLISH:
            words = [word for word in words if _is_good_english(word, before, old, after)]

        if self.text.is_in_capitals:
            return list(dict.fromkeys(word.upper() for word in words))
        opens_sentence = before.endswith((".", "!", "?")) and right.lstrip()[:1].isupper()
        if old[:1].isupper() or opens_sentence:
            return [word for word in words if word == word.capitalize()]
        return [word for word in words if word == word.lower()]

    @cached_property
    def _content_words(self) -> set[str]:
        """Of both texts of a pair: a word that is copied across changes how they relate."""
        words = {normal(word) for word in self.text.words} | self.row.shared
        return words - self.language.stop_words

    def allows_together(self, edits: Sequence[Edit]) -> bool:
        """Each suits its old neighbours, so no two may touch, or write one word."""
        for first, second in pairwise(in_order(edits)):
            if not self.text.string[first.end : second.start].strip():
                return False
        return len({edit.word for edit in edits}) == len(edits)


class SayTheSame(Constraint):
    """A word gives way only to one that the infiller also guesses when it can see the old one.

    At a plain mask, it would as soon guess the opposite.
    """

    models = ("infiller",)
    guards_meaning = True

    def allows(self, mask: Mask) -> bool:
        """Small words have no synonyms, and another verb seldom takes the same object."""
        word = self.text.words[mask.position]
        tag = _usual_tag(word) if self.language is ENGLISH else None
        has_synonyms = (tag or "NN").startswith(("NN", "JJ", "RB"))
        return mask.kind != "replace" or (has_synonyms and not self.language.is_stop_word(word))

    def passing(
        self, places: Sequence[Mask], candidates: list[list[Edit]], made: Sequence[Edit]
    ) -> Steps[list[list[Edit]]]:
        both = list(zip(places, candidates, strict=True))
        rephrased = [mask for mask, edits in both if edits and mask.kind in ("replace", "merge")]
        asked = []
        for mask in rephrased:
            left, right = mask.context(self.text.string, made)
            old = self.text.string[mask.start : mask.end]
            left, old, right = map(self.row.as_read, (left, old, right))
            asked.append((left, old, right, self.settings.rephrase_top_k))

        answers = yield from Rephrase(asked)
        near = {
            mask: set(map(str.lower, words)) for mask, words in zip(rephrased, answers, strict=True)
        }
        return [
            [edit for edit in edits if mask not in near or edit.word in near[mask]]
            for mask, edits in both
        ]
