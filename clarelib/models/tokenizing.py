"""Texts to token ids. A row's candidates share nearly all their words, so each word is tokenised only once."""

import copy
import json
import math
from collections.abc import Sequence
from itertools import compress, count
from operator import ne
from typing import cast

import tokenizers
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.models.runner import Tokens, spell
from clarelib.requests import VictimInput
from clarelib.results import Json

MAX_WORDS_KEPT = 200_000


class _NotSplicable(Exception):
    pass


class _Words(dict[str, str]):
    """The ids of each stretch between two spaces, with `before` put before it."""

    def __init__(self, backend: tokenizers.Tokenizer, before: str, byte_level: bool) -> None:
        self.backend, self.before, self.byte_level = backend, before, byte_level

    def __missing__(self, word: str) -> str:
        # A byte-level tokenizer may make one token of a run of white space, which cutting at spaces would part.
        if self.byte_level and (word[-1:].isspace() or (self.before and not word)):
            raise _NotSplicable
        if len(self) >= MAX_WORDS_KEPT:
            self.clear()
        self[word] = ids = spell(self.backend.encode(self.before + word, add_special_tokens=False).ids)
        return ids


class _Frame:
    """The ids on either side of the word in which the latest two texts differed. The next most often differs there."""

    def __init__(self, first: _Words, later: _Words) -> None:
        self.first, self.later, self.words = first, later, list[str]()
        self.left = self.right = self.left_ids = self.right_ids = ""

    def ids(self, text: str) -> str:
        rest = text.removeprefix(self.left)
        word = rest.removesuffix(self.right)
        if len(self.left) + len(word) + len(self.right) == len(text) and " " not in word:
            return f"{self.left_ids}{(self.later if self.left else self.first)[word]}{self.right_ids}"
        words = text.split(" ")
        ids = [self.first[words[0]], *map(self.later.__getitem__, words[1:])]
        place, self.words = next(compress(count(), map(ne, words, self.words)), 0), words
        self.left, self.right = " ".join([*words[:place], ""]), " ".join(["", *words[place + 1 :]])
        self.left_ids, self.right_ids = "".join(ids[:place]), "".join(ids[place + 1 :])
        return "".join(ids)


class _Splicer:
    """For the tokenizers of BERT, RoBERTa and GPT-2, in which no token reaches over a space."""

    def __init__(self, backend: tokenizers.Tokenizer, special_tokens: bool, byte_level: bool) -> None:
        self.first, self.later = _Words(backend, "", byte_level), _Words(backend, " ", byte_level)
        # The special tokens around one text and around two, found by trying.
        probe = self.first["a"]
        self.single_parts = spell(backend.encode("a", add_special_tokens=special_tokens).ids).split(probe)
        pair = backend.encode("a", "a", add_special_tokens=special_tokens)
        self.pair_parts, self.first_type = spell(pair.ids).split(probe), pair.type_ids.count(0) - len(probe)
        self.two_types = any(pair.type_ids)

    @classmethod
    def of(cls, backend: tokenizers.Tokenizer, special_tokens: bool) -> "_Splicer | None":
        parts: list[Json] = [
            json.loads(part.__getstate__()) if part else {} for part in (backend.normalizer, backend.pre_tokenizer)
        ]
        kinds, added = [part.get("type") for part in parts], backend.get_added_tokens_decoder().values()
        byte_level = kinds == [None, "ByteLevel"] and parts[1]["use_regex"] and not parts[1]["add_prefix_space"]
        spans_spaces = any(token.rstrip or token.content.split() != [token.content] for token in added)
        if spans_spaces or not (byte_level or kinds == ["BertNormalizer", "BertPreTokenizer"]):
            return None
        return cls(backend, special_tokens, byte_level)

    def tokens(self, texts: Sequence[VictimInput], has_types: bool) -> list[Tokens | None]:
        """None for a text that cannot be spliced."""
        first, second = _Frame(self.first, self.later).ids, _Frame(self.first, self.later).ids
        (opening, closing), (before, between, after) = self.single_parts, self.pair_parts
        rows: list[Tokens | None] = []
        for text in texts:
            try:
                if isinstance(text, str):
                    rows.append(Tokens(f"{opening}{first(text)}{closing}"))
                else:
                    ids = first(text[0])
                    size = self.first_type + len(ids) if has_types and self.two_types else None
                    rows.append(Tokens(f"{before}{ids}{between}{second(text[1])}{after}", size))
            except _NotSplicable:
                rows.append(None)
        return rows


class Tokenizer:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, limit: int | None = None, plain_text: bool = False) -> None:
        """With `plain_text`, a special token written in a text is read as its characters, and none is added."""
        self.tokenizer, self.limit, self.plain_text = tokenizer, limit, plain_text
        self.has_types = "token_type_ids" in tokenizer.model_input_names
        self.backend = cast(tokenizers.Tokenizer, copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None)))
        if self.backend is not None:
            self.backend.no_padding()
            self.backend.no_truncation()
            self.backend.encode_special_tokens = plain_text or tokenizer.split_special_tokens
            if limit:
                self.backend.enable_truncation(limit, direction=tokenizer.truncation_side)
            self.splicer = _Splicer.of(self.backend, not plain_text)

    def __call__(self, texts: Sequence[VictimInput]) -> list[Tokens]:
        if self.backend is None:
            return [self._slowly(text) for text in texts]
        if self.splicer is None:
            return self._whole(list(texts))
        # Truncating is left to the tokenizer.
        spliced, limit = self.splicer.tokens(texts, self.has_types), self.limit or math.inf
        return [
            tokens if tokens and len(tokens.ids) < limit else self._whole([text])[0]
            for text, tokens in zip(texts, spliced, strict=True)
        ]

    def _whole(self, texts: list[VictimInput]) -> list[Tokens]:
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=not self.plain_text)
        return [
            Tokens(spell(encoding.ids), encoding.type_ids.count(0) if self.has_types and type(text) is tuple else None)
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def _slowly(self, text: VictimInput) -> Tokens:
        encoded = self.tokenizer(
            *(text if isinstance(text, tuple) else [text]),
            truncation=bool(self.limit),
            max_length=self.limit,
            add_special_tokens=not self.plain_text,
            split_special_tokens=self.plain_text,
        )
        return Tokens(spell(encoded["input_ids"]), encoded["token_type_ids"].count(0) if self.has_types else None)


def token_limit(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    """The most tokens that the model reads. A tokenizer that does not know gives a huge number."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    # RoBERTa and its kin start counting positions after the padding token's id.
    padding = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    # XLNet says -1 for no limit.
    return int(
        min(tokenizer.model_max_length, positions - (0 if padding is None else padding + 1) if positions > 0 else 2**20)
    )
