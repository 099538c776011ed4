"""BERT-Attack's candidates: what BERT predicts at a word that it is allowed to see."""

import heapq
import re
from collections.abc import Sequence
from functools import cached_property

from torch import Tensor
from torch.nn.functional import cross_entropy

from clarelib.models import packed
from clarelib.models.infiller import Infiller, Prediction
from clarelib.models.runner import Batch, Tokens, spell

TOP_K = 48
MAX_PIECES = 12  # a longer word is left alone
BEAM = 64  # combinations of pieces are cut to this many at every piece
CONTINUATION = "##"  # marks a piece that goes on with a word


class Substituter(Infiller):
    role = "substituter"

    def substitute(self, places: Sequence[tuple[str, str, str, int]]) -> list[list[str]]:
        """For each (left, word, right, top_k): what could stand there, the best first."""
        return [
            self._substitutes(left, word, right, min(top_k, TOP_K))
            for left, word, right, top_k in places
        ]

    def _substitutes(self, left: str, word: str, right: str, top_k: int) -> list[str]:
        before, middle, after = self.tokenize([left, word, right])
        old_pieces = middle.ids
        if not 0 < len(old_pieces) <= MAX_PIECES:
            return []
        rows = [self.around(before, old_pieces, after, i) for i in range(len(old_pieces))]
        predictions = self.predict(rows, top_k)()  # for each piece
        if len(old_pieces) == 1:
            pieces = [self.pieces[token] for token, _ in predictions[0]]
            return [piece for piece in pieces if self.language.is_whole_word(piece)]

        # A word of several pieces gets the combinations that BERT finds the most word-like.
        combinations = self._combinations(old_pieces, predictions)
        if not combinations:
            return []
        rows = [Tokens(spell(ids)) for ids in combinations]
        losses = self.runner.run(self.role, self._loss, rows, weight=4)
        ranked = sorted(zip(self.runner.fetch_list(self.role, losses)(), combinations, strict=True))
        return [self._spelling(ids) for _, ids in ranked[:top_k]]

    def _combinations(
        self, old_pieces: str, predictions: list[list[Prediction]]
    ) -> list[tuple[int, ...]]:
        beam: list[tuple[float, tuple[int, ...]]] = [(1.0, ())]
        for old, options in zip(map(ord, old_pieces), predictions, strict=True):
            # Keeping the word's shape keeps it one word: a hyphen stays, and a ## piece follows.
            fitting = [(token, p) for token, p in options if self._shape(token) == self._shape(old)]
            longer = [
                (so_far * p, (*ids, token))
                for so_far, ids in beam
                for token, p in fitting or [(old, 1.0)]
            ]
            beam = heapq.nlargest(BEAM, longer)
        return [ids for _, ids in beam if self.tokenizer.unk_token_id not in ids]

    def _shape(self, token: int) -> str:
        return re.sub(r"[A-Za-z0-9]+", "a", self.pieces[token])

    def _spelling(self, ids: Sequence[int]) -> str:
        return "".join(self.pieces[token].removeprefix(CONTINUATION) for token in ids)

    @cached_property
    def _whole_encoder(self) -> packed.PackedEncoder:
        return packed.PackedEncoder(self.model, self.runner, focus_only=False)

    def _loss(self, batch: Batch) -> Tensor:
        ids = batch.pad(batch.ids)  # (combinations, pieces)
        if self.encoder and self.head:
            logits = batch.pad(self.head(self._whole_encoder(batch)))
        else:
            with self.runner.autocast():
                logits = self.model(input_ids=ids).logits  # (combinations, pieces, vocabulary)
        losses = cross_entropy(logits.float().transpose(1, 2), ids, reduction="none")
        return losses.mean(dim=1)
