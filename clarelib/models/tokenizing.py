"""Texts to token ids. A row's candidates share nearly all their words, so each word is tokenised only once."""

import copy
import json
import math
from collections.abc import Iterable, Sequence
from functools import partial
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

    def _ids(self, texts: Iterable[str], opening: str, closing: str) -> list[str | None]:
        """None for a text that cannot be spliced. A text most often differs from the last in the word that it did."""
        rows, words, known = list[str | None](), list[str](), self.first
        left, right, left_ids, right_ids, start, end = "", "", opening, closing, 0, 0
        for text in texts:
            try:
                word = text[start : end or None]
                if " " not in word and text == f"{left}{word}{right}":
                    rows.append(f"{left_ids}{known[word]}{right_ids}")
                    continue
                last, words = words, text.split(" ")
                ids = [self.first[words[0]], *map(self.later.__getitem__, words[1:])]
            except _NotSplicable:
                rows.append(None)
                continue
            place = next(compress(count(), map(ne, words, last)), 0)
            left, right = " ".join([*words[:place], ""]), " ".join(["", *words[place + 1 :]])
            left_ids, right_ids = opening + "".join(ids[:place]), "".join(ids[place + 1 :]) + closing
            start, end, known = len(left), -len(right), self.later if place else self.first
            rows.append(f"{left_ids}{ids[place]}{right_ids}")
        return rows

    def tokens(self, texts: Sequence[VictimInput], has_types: bool, limit: float) -> list[Tokens | None]:
        """None for a text that cannot be spliced, or that must be truncated."""
        # Tokens' own constructor would take as long as the splicing.
        make, (before, between, after) = partial(tuple.__new__, Tokens), self.pair_parts
        singles = self._ids([text for text in texts if isinstance(text, str)], *self.single_parts)
        rows = [None if ids is None or len(ids) >= limit else make((ids, None, 0)) for ids in singles]
        if len(rows) == len(texts):
            return rows
        firsts, seconds = zip(*(text for text in texts if not isinstance(text, str)), strict=True)
        pairs, others = list[Tokens | None](), len(before) + len(between) - self.first_type
        for first, second in zip(self._ids(firsts, before, between), self._ids(seconds, "", after), strict=True):
            fits = first is not None and second is not None and len(first) + len(second) < limit
            size = len(first or "") - others if has_types and self.two_types else None
            pairs.append(make((f"{first}{second}", size, 0)) if fits else None)
        found = iter(pairs), iter(rows)
        return [next(found[isinstance(text, str)]) for text in texts]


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
        spliced = self.splicer.tokens(texts, self.has_types, self.limit or math.inf)
        return [tokens or self._whole([text])[0] for text, tokens in zip(texts, spliced, strict=True)]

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
