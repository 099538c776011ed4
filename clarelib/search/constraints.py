"""The paper's constraints: the similarity filter, and a few rules about words."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import regex

from clarelib.language import normal
from clarelib.requests import Compare, Steps
from clarelib.search.editor import Candidates, Constraint
from clarelib.search.masks import Mask
from clarelib.text import Edit, Span


class Similar(Constraint):
    """The paper's filter, sim > l: the words around an edit must stay near the original's."""

    models = ("encoder",)
    guards_meaning = True
    is_costly = True

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
    ) -> Steps[Candidates]:
        limits = [self.settings.least_cosine(mask.kind) for mask in places]
        pairs = []
        for mask, edits, limit in zip(places, candidates, limits, strict=True):
            if limit is not None:
                pairs += self.row.windows(mask.position, edits, made)

        cosines = iter((yield from Compare(pairs)))
        return [
            [edit for edit in edits if limit is None or next(cosines) > limit]
            for edits, limit in zip(candidates, limits, strict=True)
        ]


class KeepSharedWords(Constraint):
    """A word that occurs in both texts of a pair stays, since their relation rests on it."""

    guards_meaning = True

    def may_remove(self, position: int) -> bool:
        return normal(self.text.words[position]) not in self.row.shared


class KeepNegations(Constraint):
    """Negations and auxiliaries stay, since the label often turns on them."""

    def may_remove(self, position: int) -> bool:
        word = self.text.words[position]
        return not (self.language.is_negation(word) or self.language.is_auxiliary(word))


class NothingAfterNegations(KeepNegations):
    """Nor is anything inserted right after one: "not good" and "not always good" differ."""

    def may_insert_after(self, position: int) -> bool:
        return self.may_remove(position)


class KeepModifiers(Constraint):
    """Adjectives and adverbs are not replaced. In a review, they are the verdict."""

    def allows(self, mask: Mask) -> bool:
        return mask.kind != "replace" or self.text.tags[mask.position] not in ("ADJ", "ADV")


class NoNegations(Constraint):
    """No negation is written, since it would often change the true label."""

    def writable(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        return [word for word in words if not self.language.is_negation(word)]


class NoObscenities(Constraint):
    """No swear word or slur is written, so that the results can be shown."""

    def writable(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        return [word for word in words if not self.language.is_obscene(word)]


class NoBannedWords(Constraint):
    """What the user has banned is never written."""

    def writable(self, words: list[str], left: str, old: str, right: str) -> list[str]:
        return [word for word in words if word.lower() not in self.settings.banned]


class KeepProtected(Constraint):
    """The user's protected phrases, and the victim's special tokens, are never touched."""

    def allows(self, mask: Mask) -> bool:
        return not any(start < mask.end and mask.start < end for start, end in self._spans)

    @cached_property
    def _spans(self) -> list[Span]:
        string = self.text.string
        patterns = [regex.escape(token) for token in self.row.reserved if token in string]
        patterns += map(_however_typed, self.settings.protect)
        return [match.span() for pattern in patterns for match in regex.finditer(pattern, string)]


def _however_typed(phrase: str) -> str:
    """A pattern for the phrase with any apostrophe, dash, spacing and spelling of its accents."""
    loose = {" ": r"\s+", "'": r"\s?['’‘ʼ`´]", "-": r"\p{Pd}"}
    plain = regex.sub(r"\p{Pd}", "-", normal(phrase))
    forms = [unicodedata.normalize(form, plain) for form in ("NFC", "NFD")]
    patterns = ["".join(loose.get(one) or regex.escape(one) for one in form) for form in forms]
    return rf"(?i)(?<!\w)(?:{'|'.join(patterns)})(?!\w)"
