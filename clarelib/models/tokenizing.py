"""Texts to token ids, without the per-text overhead of a transformers tokenizer call."""

import copy
from collections.abc import Sequence
from typing import Any

from clarelib.models.runner import Tokens


class Tokenizer:
    def __init__(self, tokenizer: Any, limit: int | None = None, plain_text: bool = False) -> None:
        """With `plain_text`, a special token written in a text is read as its characters, and none is added."""
        self.tokenizer, self.limit, self.plain_text = tokenizer, limit, plain_text
        self.has_types = "token_type_ids" in tokenizer.model_input_names
        self.backend = copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None))
        if self.backend is not None:
            self.backend.no_padding()
            self.backend.no_truncation()
            self.backend.encode_special_tokens = plain_text or tokenizer.split_special_tokens
            if limit:
                self.backend.enable_truncation(limit, direction=tokenizer.truncation_side)

    def __call__(self, texts: Sequence[Any]) -> list[Tokens]:
        if self.backend is None:
            return [self._slowly(text) for text in texts]
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=not self.plain_text)
        return [
            Tokens(tuple(encoding.ids), encoding.type_ids.count(0) if self.has_types and type(text) is tuple else None)
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def _slowly(self, text: Any) -> Tokens:
        encoded = self.tokenizer(
            *(text if isinstance(text, tuple) else [text]),
            truncation=bool(self.limit),
            max_length=self.limit,
            add_special_tokens=not self.plain_text,
            split_special_tokens=self.plain_text,
        )
        return Tokens(tuple(encoded["input_ids"]), encoded["token_type_ids"].count(0) if self.has_types else None)


def token_limit(model: Any, tokenizer: Any) -> int:
    """The most tokens that the model reads. A tokenizer that does not know gives a huge number."""
    positions = getattr(model.config, "max_position_embeddings", None) or 2**20
    # RoBERTa and its kin start counting positions after the padding token's id.
    padding = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    return int(min(tokenizer.model_max_length, positions - (0 if padding is None else padding + 1)))
