"""Token ids for thousands of nearly equal texts, without tokenising each one.

A GPU scores a candidate in less time than a tokenizer takes to read it. But a row's candidates
share nearly all their words, and in the tokenizers of BERT, RoBERTa and GPT-2 no token reaches over
a space. So a text's ids are just those of its words, joined. That is used twice:

1. Each word is tokenised once, and its ids are kept (`_WordIds`).
2. The candidates of one mask come one after another, and differ in one word. Once that place has
   been found, the ids to its left and to its right are kept too (`_Frame`):

       "The soup was good."      is cut into words, and looked up word by word
       "The stew was good."      so is this; it differs in word 2, so the frame is "The _ was good."
       "The rice was good."      fits the frame: one look-up, and one join

Ids are strings here, a character each, so joining them is fast. See `runner.spell`.
"""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import tokenizers

from clarelib.models.runner import Tokens, spell
from clarelib.results import Json

MAX_WORDS_KEPT = 200_000

# The same as Tokens(*fields), whose own constructor would take as long as all the splicing.
_make_tokens = partial(tuple.__new__, Tokens)


class _NotSplicable(Exception):
    """The text must go through the tokenizer whole."""


class _WordIds(dict[str, str]):
    """The ids of each stretch between two spaces, with `prefix` put before it."""

    def __init__(self, backend: tokenizers.Tokenizer, prefix: str, is_byte_level: bool) -> None:
        self.backend = backend
        self.prefix = prefix
        self.is_byte_level = is_byte_level

    def __missing__(self, word: str) -> str:
        # A byte-level tokenizer may make one token of a run of white space, and we have cut it up.
        cuts_white_space = word[-1:].isspace() or (self.prefix and not word)
        if self.is_byte_level and cuts_white_space:
            raise _NotSplicable
        if len(self) >= MAX_WORDS_KEPT:
            self.clear()
        self[word] = spell(self.backend.encode(self.prefix + word, add_special_tokens=False).ids)
        return self[word]


class _Frame(NamedTuple):
    """A text with a gap for one word."""

    left: str
    right: str
    left_ids: str
    right_ids: str
    word_ids: _WordIds  # for the word in the gap


def _description(part: object) -> Json:
    return dict(json.loads(part.__getstate__())) if part else {}  # type: ignore[arg-type]


class Splicer:
    def __init__(
        self, backend: tokenizers.Tokenizer, adds_special_tokens: bool, is_byte_level: bool
    ) -> None:
        # To RoBERTa and GPT-2, a word after a space is another token than at the start.
        self.first_word = _WordIds(backend, "", is_byte_level)
        self.later_word = _WordIds(backend, " ", is_byte_level)

        # The special tokens around one text and around two are found by trying the text "a".
        probe = self.first_word["a"]
        single = backend.encode("a", add_special_tokens=adds_special_tokens)
        pair = backend.encode("a", "a", add_special_tokens=adds_special_tokens)
        self.opening, self.closing = spell(single.ids).split(probe)
        self.pair_opening, self.between, self.pair_closing = spell(pair.ids).split(probe)
        self.has_two_types = any(pair.type_ids)
        # How many of the special tokens before the second text already have its type.
        before_second = len(self.pair_opening) + len(probe) + len(self.between)
        self.second_type_lead = before_second - pair.type_ids.count(0)

    @classmethod
    def of(cls, backend: tokenizers.Tokenizer, adds_special_tokens: bool) -> "Splicer | None":
        """None for a tokenizer in which a token might reach over a space."""
        normalizer = _description(backend.normalizer)
        splitter = _description(backend.pre_tokenizer)
        kinds = (normalizer.get("type"), splitter.get("type"))
        is_bert = kinds == ("BertNormalizer", "BertPreTokenizer")
        is_byte_level = (
            kinds == (None, "ByteLevel")
            and splitter["use_regex"]
            and not splitter["add_prefix_space"]
        )
        added = backend.get_added_tokens_decoder().values()
        if any(token.rstrip or token.content.split() != [token.content] for token in added):
            return None
        return (
            cls(backend, adds_special_tokens, is_byte_level) if is_bert or is_byte_level else None
        )

    def singles(self, texts: Sequence[str], limit: float) -> list[Tokens | None]:
        """None for a text that cannot be spliced, or that may have to be cut at the limit."""
        return [
            _make_tokens((ids, None, 0)) if ids is not None and len(ids) < limit else None
            for ids in self._ids(texts, self.opening, self.closing)
        ]

    def pairs(
        self, pairs: Sequence[tuple[str, str]], limit: float, has_types: bool
    ) -> list[Tokens | None]:
        firsts = self._ids([first for first, _ in pairs], self.pair_opening, self.between)
        seconds = self._ids([second for _, second in pairs], "", self.pair_closing)
        has_types = has_types and self.has_two_types
        rows: list[Tokens | None] = []
        for first, second in zip(firsts, seconds, strict=True):
            if first is None or second is None or len(first) + len(second) >= limit:
                rows.append(None)
            else:
                first_segment = len(first) - self.second_type_lead if has_types else None
                rows.append(_make_tokens((first + second, first_segment, 0)))
        return rows

    def _ids(self, texts: Iterable[str], opening: str, closing: str) -> list[str | None]:
        rows: list[str | None] = []
        earlier_words: list[str] = []
        left, right, left_ids, right_ids, word_ids = _Frame(
            "", "", opening, closing, self.first_word
        )
        for text in texts:
            try:
                gap = text[len(left) : len(text) - len(right)]
                if " " in gap or text != f"{left}{gap}{right}":
                    words = text.split(" ")
                    place = _first_difference(words, earlier_words)
                    frame = self._frame(words, place, opening, closing)
                    left, right, left_ids, right_ids, word_ids = frame
                    gap = words[place]
                    earlier_words = words
                rows.append(f"{left_ids}{word_ids[gap]}{right_ids}")
            except _NotSplicable:
                rows.append(None)
        return rows

    def _frame(self, words: list[str], place: int, opening: str, closing: str) -> _Frame:
        ids = [self.first_word[words[0]], *map(self.later_word.__getitem__, words[1:])]
        return _Frame(
            left=" ".join([*words[:place], ""]),
            right=" ".join(["", *words[place + 1 :]]),
            left_ids=opening + "".join(ids[:place]),
            right_ids="".join(ids[place + 1 :]) + closing,
            word_ids=self.later_word if place else self.first_word,
        )


def _first_difference(words: list[str], earlier: list[str]) -> int:
    """Where the next text is likely to differ: where this one differs from the last."""
    for place, (word, other) in enumerate(zip_longest(words, earlier)):
        if word != other:
            return min(place, len(words) - 1)
    return 0
