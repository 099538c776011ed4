"""Texts and edits.

A text is its original string, with the span of each word. An edit is a change to that string, in
the original's offsets. So edits never shift each other, and any set of them can be applied at once.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import regex

from clarelib.language import ENGLISH, Language, Parsed
from clarelib.requests import Change

KINDS = ("replace", "insert", "merge")  # the paper's actions
Span = tuple[int, int]  # the characters start:end

_ADDRESS = r"""
    (?:https?://|www\.)\S*[\w/]
  | (?<![\w.+-])[\w.+-]+@\w[\w-]*(?:\.\w[\w-]*)+
"""
_WORD = regex.compile(
    _ADDRESS
    + r"""
  | (?:\p{L}\.){2,12}(?!\w)                     # U.S.
  | (?<=\s)['’](?i:s|t|re|ve|ll|d|m)\b          # the 's of the tokenised "it 's"
  | [\p{L}\p{N}]\w*                             # a word, which goes on past the mark in
    (?:(?: ['’&-]                               #   it's, R&D and well-made,
         | [`´‘](?=[tT]\b)                      #   don`t,
         | (?<=\d)[.,:](?=\d) )\w+)*            #   and 4,000
  | (?=\S)\X                                    # a punctuation mark or a whole emoji
    """,
    regex.VERBOSE,
)
# What is written for a machine, and so is never edited.
_MARKUP = regex.compile(
    r"""
    </?[A-Za-z][\w:-]*(?:\s*/?|\s[^<>=]*=[^<>]*)>   # a tag; with no = in it, words are prose
  | <(?:!--|![A-Za-z]|\?)[^<>]*>                    # a comment or a declaration
  | &lt;/?[A-Za-z][^<>]*?&gt;                       # an escaped tag
  | \[\[[^\[\]]*\]\]                                # [[marked words]]
  | \[[A-Z][A-Z\d_]+\]                              # a model's token, such as [SEP]
  | \$?\{\{\ ?[\w.]+\ ?\}\} | \$?\{\w+(?::[^{}\s]*)?\} | %\(\w+\)[sd]   # a template's slot
  | (?<![\w/.-])(?:[\w.~-]*/)+[\w-]+\.[a-z][a-z\d]{1,3}(?![\w/])    # a path that ends in a file,
  | (?<!\S)(?:~|\.{0,2})(?:/[\w.-]*\w){2,}/?                       #   that begins at a root,
  | \b[A-Z]:(?:\\[\w.-]*\w)+                                      #   or at a drive
  | \\[nrt]                                         # a line break that was spelt out
  | (?:&|\b)(?P<parts_words>quot|nbsp|lt|gt|[lr]dquo|[nm]dash|hellip);
    # Any other escape may stand for a letter, so its whole word is kept. AG News lost most of
    # its ampersands.
  | (?:\b\w+)?
    (?:(?:&(?!(?&parts_words);)[A-Za-z]\w+;|&?\#x?[\dA-Fa-f]+;|\bamp;|\\u[\dA-Fa-f]{4})\w*)+
    # The same escapes after a tokeniser has spaced them out, as in "don # 39 ; t".
  | \b\w+\ \#\ 39\ ;\ t\b
  | (?:&\ )?\#\ \d+\ ;(?:\ (?:s|re|ve|ll|d|m)\b)?
  | (?:&\ )?\b(?:(?&parts_words)|amp)\ ;
  | (?<!\w)(?:@\w+|\#\p{L}\w*)                      # a handle or a hashtag
  |"""
    + _ADDRESS,
    regex.VERBOSE,
)
_TOKENISER_SPACES = regex.compile(
    r" (?=[.,;:!?%)](?:\s|$)|n't\b|'(?:s|t|re|ve|ll|d|m)\b)|(?<=(?:^|\s)[($]) "
)


class Edit(NamedTuple):
    """One change to a text.

    Attributes:
        kind: The action: "replace", "insert", "merge", "slip", or the name of your own.
        start: The first character of the original that goes.
        end: The character after the last that goes. An insert has `end == start`.
        new: What is written there, any space included.

    Example:
        >>> edit = clarelib.Edit("insert", 1, 1, " very")
        >>> clarelib.text.apply("A fine film.", [edit])
        'A very fine film.'
    """

    kind: str
    start: int
    end: int
    new: str

    @property
    def word(self) -> str:
        """The word that it writes, in lower case."""
        return self.new.strip().lower()


_span_of = attrgetter("start", "end")


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=_span_of)


def by_span(edits: Iterable[Edit]) -> Iterator[tuple[Span, Iterator[Edit]]]:
    """Groups each run of edits that are at one place."""
    return groupby(edits, _span_of)


def apply(original: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """The stretch `start:end` of `original` with the edits made. They must lie within it."""
    pieces = []
    for edit in in_order(edits):
        if edit.start < start:
            raise ValueError(f"{edit} overlaps the edit before it")
        pieces.append(original[start : edit.start])
        pieces.append(edit.new)
        start = edit.end
    pieces.append(original[start:end])
    return "".join(pieces)


def around(
    original: str, span: Span, made: Sequence[Edit] = (), first: int = 0, last: int | None = None
) -> tuple[str, str]:
    """What stands to the left and to the right of a span, within `first:last`, after the edits."""
    start, end = span
    earlier = [edit for edit in made if edit.end <= start]
    later = [edit for edit in made if edit.end > start]
    left = apply(original, earlier, first, start)
    right = apply(original, later, end, last)
    return left, right


def split_words(text: str) -> list[str]:
    """Blind to markup, unlike `Text`. A saved TextCNN and the seeded samples rest on this split."""
    return list(_WORD.findall(text))


def first_word(text: str) -> str:
    words = text.split(maxsplit=1)
    return words[0] if words else ""


def last_word(text: str) -> str:
    words = text.rsplit(maxsplit=1)
    return words[-1] if words else ""


def has_letter_or_digit(word: str) -> bool:
    return any(map(str.isalnum, word))


def lexical_count(text: str) -> int:
    """The number of words, punctuation left out."""
    return sum(map(has_letter_or_digit, split_words(text)))


def detokenise(text: str) -> str:
    """Undoes the spaces of tokenised data, which GPT-2 and LanguageTool would count as errors."""
    return str(_TOKENISER_SPACES.sub("", text))


def words_modified(original: str, edits: Iterable[Edit]) -> int:
    """The paper's count: one for each action, and two for a Merge that keeps neither word."""
    count = 0
    for edit in edits:
        old_words = original[edit.start : edit.end].lower().split()
        loses_both = edit.kind == "merge" and edit.new.lower() not in old_words
        count += 2 if loses_both else 1
    return count


class Text:
    """A string cut into words. A word's number in the text is its *position*.

    Punctuation marks, emoji and pieces of markup count as words, but are never edited.
    """

    def __init__(self, string: str, language: Language = ENGLISH) -> None:
        self.string = string
        self.language = language
        self.is_in_capitals = string.isupper()
        self._markup = {match.span() for match in _MARKUP.finditer(string)}
        self.spans: list[Span] = []
        start = 0
        for markup in sorted(self._markup):
            self.spans += [word.span() for word in _WORD.finditer(string, start, markup[0])]
            self.spans.append(markup)
            start = markup[1]
        self.spans += [word.span() for word in _WORD.finditer(string, start)]
        self.words = [string[start:end] for start, end in self.spans]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def _parsed(self) -> list[Parsed]:
        # To the tagger, markup is a break in the sentence.
        words = [
            ";" if span in self._markup else word
            for word, span in zip(self.words, self.spans, strict=True)
        ]
        # It takes a word in capitals for a name, which is wrong where all are.
        if self.is_in_capitals:
            words = [word.lower() for word in words]
        return self.language.parse(words)

    @cached_property
    def tags(self) -> list[str]:
        """Each word's part of speech."""
        return [word.tag for word in self._parsed]

    def next_word(self, position: int) -> str:
        return self.words[position + 1] if position + 1 < len(self) else ""

    def joins_noun_phrase(self, position: int) -> bool:
        """Whether this word and the next lie in one noun phrase."""
        return position + 1 < len(self) and self._parsed[position + 1].continues_noun_phrase

    def is_lexical(self, position: int) -> bool:
        """Whether it is a real word, and neither punctuation nor markup."""
        is_markup = self.spans[position] in self._markup
        return not is_markup and has_letter_or_digit(self.words[position])

    def begins_sentence(self, position: int) -> bool:
        return position == 0 or self.words[position - 1] in '.!?"'

    def space_follows(self, position: int) -> bool:
        """Whether white space parts this word from a next one."""
        return position + 1 < len(self) and self.spans[position][1] < self.spans[position + 1][0]

    def position_of(self, edit: Edit) -> int:
        """The position of the word that the edit replaces, merges with the next, or comes after."""
        position = bisect_left(self.spans, (edit.start, 0))
        return position - 1 if edit.kind == "insert" else position

    def window(
        self, position: int, size: int, edits: Sequence[Edit] = ()
    ) -> tuple[int, int, list[Edit]]:
        """The characters of `size` words around a position, and the edits that touch them.

        Near an end of the text the window slides inward. It is widened so as to cut no edit.
        """
        first = max(0, min(position - size // 2, len(self) - size))
        last = min(first + size, len(self)) - 1
        start = self.spans[first][0]
        end = self.spans[last][1]
        inside = [
            edit
            for edit in edits
            # An insert right after the last word belongs to that word.
            if start < edit.end
            and (edit.start <= end if edit.kind == "insert" else edit.start < end)
        ]
        for edit in inside:
            start = min(start, edit.start)
            end = max(end, edit.end)
        return start, end, inside

    def changed_sentences(self, edits: Sequence[Edit]) -> list[tuple[str, str]]:
        """Each sentence that holds an edit, before and after."""
        starts = [0]
        for position, word in enumerate(self.words):
            if word in ".!?" and self.space_follows(position):
                starts.append(self.spans[position + 1][0])
        ends = [*starts[1:], len(self.string) + 1]
        changed = []
        for start, end in zip(starts, ends, strict=True):
            inside = [edit for edit in edits if start <= edit.start < end]
            if inside:
                before = self.string[start:end]
                after = apply(self.string, inside, start, end)
                changed.append((before.strip(), after.strip()))
        return changed


def changes_to_judge(
    text: Text, edits: Sequence[Edit], other: str | None, attacked: str
) -> list[Change]:
    """What a judge of the label reads: each sentence that holds an edit, or else the whole pair."""
    if not other:
        return list(text.changed_sentences(edits))
    edited = apply(text.string, edits)
    if attacked == "text":
        return [((text.string, other), (edited, other))]
    return [((other, text.string), (other, edited))]
