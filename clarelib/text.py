"""A text is its original string and its words' spans; an edit is a change in the original's offsets."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter
from typing import Literal, NamedTuple

import regex

from clarelib import english
from clarelib.requests import Change

Kind = Literal["replace", "insert", "merge"]
KINDS: tuple[Kind, ...] = ("replace", "insert", "merge")

_WORD = regex.compile(
    r"""(?:https?://|www\.)\S*[\w/]
      | (?<![\w.+-])[\w.+-]+@\w[\w-]*(?:\.\w[\w-]*)+
      | (?:\p{L}\.){2,12}(?!\w)                     # U.S.
      | (?<=\s)['’](?i:s|t|re|ve|ll|d|m)\b          # the clitics of tokenised text
      | [\p{L}\p{N}]\w*(?:(?:['’&-]|(?<=\d)[.,:](?=\d))\w+)*
      | (?=\S)\X                                    # a punctuation mark or a whole emoji
    """,
    regex.VERBOSE,
)
_MARKUP = regex.compile(
    r"""<[/!?]?[A-Za-z-][^<>]*>
      | &lt;/?[A-Za-z][^<>]*?&gt;
      | \[\[[^\[\]]*\]\]
      | \\[nrt]
      | (?:&|\b)(?P<parts_words>quot|nbsp|lt|gt|[lr]dquo|[nm]dash|hellip);
        # Any other escape may stand for a letter, so its whole word is kept. AG News has lost most of its &.
      | (?:\b\w+)?(?:(?:&(?!(?&parts_words);)[A-Za-z]\w+;|&?\#x?[\dA-Fa-f]+;|\bamp;|\\u[\dA-Fa-f]{4})\w*)+
    """,
    regex.VERBOSE,
)
_TOKENISER_SPACES = regex.compile(r" (?=[.,;:!?%)](?:\s|$)|n't\b|'(?:s|t|re|ve|ll|d|m)\b)|(?<=(?:^|\s)[($]) ")


class Edit(NamedTuple):
    """`new` takes the place of the characters `start:end` of the original, any space included."""

    kind: Kind
    start: int
    end: int
    new: str


_SPAN = attrgetter("start", "end")


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=_SPAN)


def apply(original: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """The stretch `start:end` of `original` with the edits, which must lie within it, made."""
    pieces = []
    for edit in in_order(edits):
        if edit.start < start:
            raise ValueError(f"{edit} overlaps the edit before it")
        pieces += [original[start : edit.start], edit.new]
        start = edit.end
    return "".join(pieces) + original[start:end]


def around(
    original: str, start: int, end: int, made: Sequence[Edit] = (), first: int = 0, last: int | None = None
) -> tuple[str, str]:
    """What stands to the left and to the right of `start:end` once the edits are made, within `first:last`."""
    left = apply(original, [edit for edit in made if edit.end <= start], first, start)
    return left, apply(original, [edit for edit in made if edit.end > start], end, last)


def by_span(edits: Iterable[Edit]) -> Iterator[tuple[tuple[int, int], Iterator[Edit]]]:
    """Each run of edits of one place."""
    return groupby(edits, _SPAN)


def split_words(text: str) -> list[str]:
    """Blind to markup, unlike `Text`: a saved TextCNN and the seeded samples depend on this very split."""
    return list(_WORD.findall(text))


def detokenise(text: str) -> str:
    """Undoes the spaces of tokenised data, which GPT-2 and LanguageTool would count against every text."""
    return str(_TOKENISER_SPACES.sub("", text))


def lexical_count(text: str) -> int:
    """The words that hold a letter or a digit."""
    return sum(any(map(str.isalnum, word)) for word in split_words(text))


def words_modified(original: str, edits: Iterable[Edit]) -> int:
    """The paper's count: one for each action, and two for a Merge that keeps neither of its words."""
    return sum(
        2 if edit.kind == "merge" and edit.new.lower() not in original[edit.start : edit.end].lower().split() else 1
        for edit in edits
    )


class Text:
    """A string cut into words. Punctuation marks, emoji and pieces of markup count as words, but are never edited."""

    def __init__(self, string: str) -> None:
        self.string = string
        self._markup = {match.span() for match in _MARKUP.finditer(string)}
        edges = [0, *chain.from_iterable(sorted(self._markup)), len(string)]
        between = (_WORD.finditer(string, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
        self.spans: list[tuple[int, int]] = sorted([*self._markup, *(word.span() for word in chain(*between))])
        self.words = [string[start:end] for start, end in self.spans]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def _parsed(self) -> list[english.Parsed]:
        marked = zip(self.words, self.spans, strict=True)
        return english.parse([";" if span in self._markup else word for word, span in marked])

    @cached_property
    def tags(self) -> list[str]:
        return [word.tag for word in self._parsed]

    def joins_noun_phrase(self, position: int) -> bool:
        """Whether this word and the next lie in one noun phrase."""
        return position + 1 < len(self) and self._parsed[position + 1].continues_noun_phrase

    def is_lexical(self, position: int) -> bool:
        return self.spans[position] not in self._markup and any(map(str.isalnum, self.words[position]))

    def begins_sentence(self, position: int) -> bool:
        return position == 0 or self.words[position - 1] in '.!?"'

    def position_of(self, edit: Edit) -> int:
        """Of the word that the edit replaces, merges with the next, or comes after."""
        return bisect_left(self.spans, (edit.start, 0)) - (edit.kind == "insert")

    def space_follows(self, position: int) -> bool:
        """Whether white space parts this word from a next one."""
        return position + 1 < len(self) and self.spans[position][1] < self.spans[position + 1][0]

    def window(self, position: int, size: int, edits: Sequence[Edit] = ()) -> tuple[int, int, list[Edit]]:
        """The characters of `size` words around a position, widened so as to cut no edit, and the edits inside."""
        first = max(0, min(position - size // 2, len(self) - size))
        start, end = self.spans[first][0], self.spans[min(first + size, len(self)) - 1][1]
        inside = [edit for edit in edits if start < edit.end and edit.start <= end - (edit.kind != "insert")]
        return min([start, *(edit.start for edit in inside)]), max([end, *(edit.end for edit in inside)]), inside

    def changes(self, edits: Sequence[Edit], other: str | None = None, attacked: str = "text") -> list[Change]:
        """What a label judge reads: each sentence that holds an edit or, with an `other` text, the whole pair."""
        if other:
            edited = apply(self.string, edits)
            return [
                ((self.string, other), (edited, other))
                if attacked == "text"
                else ((other, self.string), (other, edited))
            ]
        stops = [i for i, word in enumerate(self.words) if word in ".!?" and self.space_follows(i)]
        starts = [0, *(self.spans[i + 1][0] for i in stops)]
        pairs: list[Change] = []
        for start, end in zip(starts, [*starts[1:], len(self.string) + 1], strict=True):
            if inside := [edit for edit in edits if start <= edit.start < end]:
                pairs.append((self.string[start:end].strip(), apply(self.string, inside, start, end).strip()))
        return pairs
