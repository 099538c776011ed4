"""The masked language model that fills CLARE's masks, and the one that BERT-Attack reads unmasked."""

import heapq
import re
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.english import is_whole_word
from clarelib.errors import ClareError
from clarelib.models import packed
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.tokenizing import Tokenizer

CONTEXT_TOKENS = 200  # on each side of a mask
WORD_STARTS = ("Ġ", "▁")
CONTINUATION = "##"


class Infiller:
    role = "infiller"

    def __init__(
        self, name: str, runner: Runner, model: PreTrainedModel = None, tokenizer: PreTrainedTokenizerBase = None
    ) -> None:
        self.name, self.runner = name, runner
        self.tokenizer = tokenizer or load_tokenizer(name)
        if self.tokenizer.mask_token_id is None:
            raise ClareError(f"{name} is not a masked language model: its tokenizer has no mask token")
        self.model = (model or load_model("AutoModelForMaskedLM", name)).to(runner.device)
        self.tokenize = Tokenizer(self.tokenizer, plain_text=True)
        self.opening, self.closing = spell([self.tokenizer.cls_token_id]), spell([self.tokenizer.sep_token_id])
        self.head = getattr(self.model, "lm_head", None) or getattr(self.model, "cls", None)
        fast = self.head is not None and packed.fits(self.model, runner)
        self.encoder = packed.PackedEncoder(self.model, runner, focus_only=True) if fast else None
        self.pieces: list[str] = self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))

    @cached_property
    def _words(self) -> dict[bool, dict[int, str]]:
        """The whole word that each token spells: after a space (True), and at the start or after a quote (False)."""
        if not any(piece.startswith(WORD_STARTS) for piece in self.pieces):
            words = {token: piece for token, piece in enumerate(self.pieces) if is_whole_word(piece)}
            return {True: words, False: words}
        starts = ((token, piece[1:]) for token, piece in enumerate(self.pieces) if piece.startswith(WORD_STARTS))
        spaced = {token: word for token, word in starts if is_whole_word(word)}
        whole = set(spaced.values())
        return {
            True: spaced,
            False: {token: piece for token, piece in enumerate(self.pieces) if piece in whole} | spaced,
        }

    def vocabulary(self) -> list[str]:
        return sorted(self._words[True].values())

    def fill(self, masks: Sequence[tuple[str, str, int]]) -> Callable[[], list[list[tuple[str, float]]]]:
        """For each (left, right, top_k): the whole words among the top_k predictions, with their probabilities."""
        sides = self.tokenize([side for left, right, _ in masks for side in (left.removesuffix(" "), right)])
        mask = spell([self.tokenizer.mask_token_id])
        rows = [self._around(left, mask, right) for left, right in zip(sides[::2], sides[1::2], strict=True)]
        wait = self._predict(rows, max(top_k for *_, top_k in masks))

        def finish() -> list[list[tuple[str, float]]]:
            answers = []
            for (left, _, top_k), predictions in zip(masks, wait(), strict=True):
                words, found = self._words[left.endswith(" ")], dict[str, float]()
                for token, probability in predictions[:top_k]:
                    if token in words:
                        found.setdefault(words[token], probability)
                answers.append(list(found.items()))
            return answers

        return finish

    def _around(self, left: Tokens, middle: str, right: Tokens, offset: int = 0) -> Tokens:
        before, after = self.opening + left.ids[-CONTEXT_TOKENS:], right.ids[:CONTEXT_TOKENS] + self.closing
        return Tokens(before + middle + after, focus=len(before) + offset)

    def _predict(self, rows: Sequence[Tokens], top_k: int) -> Callable[[], list[list[tuple[int, float]]]]:
        def forward(batch: Batch) -> Tensor:
            if self.encoder and self.head:
                logits = self.head(self.encoder(batch))
            else:
                with self.runner.autocast():
                    logits = self.model(**batch.for_transformers(self.tokenizer)).logits
                logits = logits[torch.arange(batch.size), batch.focus]
            best = logits.float().softmax(dim=1).topk(min(top_k, logits.shape[1]))
            return torch.stack([best.indices.float(), best.values], dim=1)

        wait = self.runner.fetch(self.runner.run(self.role, forward, rows, weight=1 if self.encoder else 4))

        def finish() -> list[list[tuple[int, float]]]:
            tokens, probabilities = wait().unbind(1)
            return [
                list(zip(*row, strict=True)) for row in zip(tokens.long().tolist(), probabilities.tolist(), strict=True)
            ]

        return finish


class Substituter(Infiller):
    """BERT-Attack's candidates. Piece combinations are cut to a beam at every piece, so long words cost no more."""

    role = "substituter"
    TOP_K, MAX_PIECES, BEAM = 48, 12, 64

    def substitute(self, places: Sequence[tuple[str, str, str, int]]) -> list[list[str]]:
        """For each (left, word, right, top_k): what could stand there, the best first."""
        return [self._substitutes(left, word, right, min(top_k, self.TOP_K)) for left, word, right, top_k in places]

    def _substitutes(self, left: str, word: str, right: str, top_k: int) -> list[str]:
        before, middle, after = self.tokenize([left, word, right])
        pieces = middle.ids
        if not 0 < len(pieces) <= self.MAX_PIECES:
            return []
        predictions = self._predict([self._around(before, pieces, after, i) for i in range(len(pieces))], top_k)()
        if len(pieces) == 1:
            return [self.pieces[token] for token, _ in predictions[0] if is_whole_word(self.pieces[token])]
        beam: list[tuple[float, tuple[int, ...]]] = [(1.0, ())]
        for old, options in zip(map(ord, pieces), predictions, strict=True):
            # A combination keeps the word's shape, so that it is one word too: a hyphen stays, and a ## piece follows.
            fitting = [(token, p) for token, p in options if self._shape(token) == self._shape(old)] or [(old, 1.0)]
            beam = heapq.nlargest(self.BEAM, ((q * p, (*ids, token)) for q, ids in beam for token, p in fitting))
        combinations = [ids for _, ids in beam if self.tokenizer.unk_token_id not in ids]
        if not combinations:
            return []
        rows = [Tokens(spell(ids)) for ids in combinations]
        losses = self.runner.run(self.role, self._loss, rows, weight=4).tolist()
        ranked = sorted(zip(losses, combinations, strict=True))[:top_k]
        return ["".join(self.pieces[token].removeprefix(CONTINUATION) for token in ids) for _, ids in ranked]

    def _shape(self, token: int) -> str:
        return re.sub(r"[A-Za-z0-9]+", "a", self.pieces[token])

    @cached_property
    def _whole_encoder(self) -> packed.PackedEncoder:
        return packed.PackedEncoder(self.model, self.runner, focus_only=False)

    def _loss(self, batch: Batch) -> Tensor:
        ids = batch.pad(batch.ids)
        if self.encoder and self.head:
            logits = batch.pad(self.head(self._whole_encoder(batch)))
        else:
            with self.runner.autocast():
                logits = self.model(input_ids=ids).logits
        return torch.nn.functional.cross_entropy(logits.float().transpose(1, 2), ids, reduction="none").mean(dim=1)
