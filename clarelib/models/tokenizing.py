"""From texts to token ids, by the fastest way that gives just what the tokenizer itself would."""

import copy
import math
from collections.abc import Sequence

from transformers import PreTrainedTokenizerBase

from clarelib.models.runner import Tokens, spell
from clarelib.models.splicing import Splicer
from clarelib.requests import VictimInput, texts_of


class Tokenizer:
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, limit: int | None = None, bare: bool = False
    ) -> None:
        """A text is cut at `limit` tokens. A `bare` text gets no special tokens, and holds none."""
        self.tokenizer = tokenizer
        self.limit = limit
        self.bare = bare
        self.splits_special_tokens = bare or tokenizer.split_special_tokens
        self.has_types = "token_type_ids" in tokenizer.model_input_names
        self.splicer = None
        # A copy of the compiled tokenizer, if there is one, since its settings are changed here.
        self.backend = copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None))
        if self.backend is not None:
            self.backend.no_padding()
            self.backend.no_truncation()
            self.backend.encode_special_tokens = self.splits_special_tokens
            if limit:
                self.backend.enable_truncation(limit, direction=tokenizer.truncation_side)
            self.splicer = Splicer.of(self.backend, adds_special_tokens=not bare)

    def __call__(self, texts: Sequence[VictimInput]) -> list[Tokens]:
        if self.splicer is None:
            return self._whole(texts)
        limit = self.limit or math.inf
        singles = [text for text in texts if isinstance(text, str)]
        pairs = [text for text in texts if not isinstance(text, str)]
        spliced_singles = iter(self.splicer.singles(singles, limit))
        spliced_pairs = iter(self.splicer.pairs(pairs, limit, self.has_types))
        return [
            next(spliced_singles if isinstance(text, str) else spliced_pairs)
            or self._whole([text])[0]
            for text in texts
        ]

    def _whole(self, texts: Sequence[VictimInput]) -> list[Tokens]:
        if self.backend is None:
            return [self._in_python(text) for text in texts]
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=not self.bare)
        rows = []
        for text, encoding in zip(texts, encodings, strict=True):
            has_two_segments = self.has_types and not isinstance(text, str)
            first_segment = encoding.type_ids.count(0) if has_two_segments else None
            rows.append(Tokens(spell(encoding.ids), first_segment))
        return rows

    def _in_python(self, text: VictimInput) -> Tokens:
        encoded = self.tokenizer(
            *texts_of(text),
            truncation=bool(self.limit),
            max_length=self.limit,
            add_special_tokens=not self.bare,
            split_special_tokens=self.splits_special_tokens,
        )
        first_segment = encoded["token_type_ids"].count(0) if self.has_types else None
        return Tokens(spell(encoded["input_ids"]), first_segment)
