"""BERT-Attack's candidates: what BERT predicts at a word that it is allowed to see."""

import heapq
import re
from collections.abc import Sequence
from itertools import chain

from torch import Tensor
from torch.nn.functional import cross_entropy

from clarelib.models.infiller import Infiller, Prediction
from clarelib.models.runner import Batch, Tokens, spell

TOP_K = 48
MAX_PIECES = 12  # a longer word is left alone
BEAM = 64  # combinations of pieces are cut to this many at every piece
CONTINUATION = "##"  # marks a piece that goes on with a word

Pieces = tuple[int, ...]  # the tokens that spell one word


class Substituter(Infiller):
    role = "substituter"

    def substitute(self, places: Sequence[tuple[str, str, str, int]]) -> list[list[str]]:
        """For each (left, word, right, top_k): what could stand there, the best first.

        All the places go through the model together, and then all their combinations of pieces.
        """
        rows = [self._row_for_each_piece(left, word, right) for left, word, right, _ in places]
        if not any(rows):
            return [[] for _ in places]
        predicted = iter(self.predict(list(chain(*rows)), TOP_K)())
        options = []
        for own_rows, (*_, top_k) in zip(rows, places, strict=True):
            old_pieces = [ord(row.ids[row.focus]) for row in own_rows]
            predictions = [next(predicted)[:top_k] for _ in own_rows]
            options.append(self._options(old_pieces, predictions))

        # A word of several pieces gets the combinations that BERT finds the most word-like.
        loss_of = self._losses([ids for own in options for ids in own if len(ids) > 1])
        substitutes = []
        for own, (*_, top_k) in zip(options, places, strict=True):
            ranked = sorted(own, key=lambda ids: loss_of.get(ids, 0.0))
            substitutes.append([self._spelling(ids) for ids in ranked[: min(top_k, TOP_K)]])
        return substitutes

    def _row_for_each_piece(self, left: str, word: str, right: str) -> list[Tokens]:
        before, middle, after = self.tokenize([left, word, right])
        if len(middle.ids) > MAX_PIECES:
            return []
        return [self.around(before, middle.ids, after, i) for i in range(len(middle.ids))]

    def _options(self, old_pieces: list[int], predictions: list[list[Prediction]]) -> list[Pieces]:
        if len(old_pieces) != 1:
            return self._combinations(old_pieces, predictions) if old_pieces else []
        is_whole = self.language.is_whole_word
        return [(token,) for token, _ in predictions[0] if is_whole(self.pieces[token])]

    def _combinations(
        self, old_pieces: list[int], predictions: list[list[Prediction]]
    ) -> list[Pieces]:
        beam: list[tuple[float, Pieces]] = [(1.0, ())]
        for old, options in zip(old_pieces, predictions, strict=True):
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

    def _losses(self, combinations: list[Pieces]) -> dict[Pieces, float]:
        if not combinations:
            return {}
        rows = [Tokens(spell(ids)) for ids in combinations]
        losses = self.runner.run(self.role, self._loss, rows, weight=4)
        return dict(zip(combinations, self.runner.fetch_list(self.role, losses)(), strict=True))

    def _loss(self, batch: Batch) -> Tensor:
        """Each combination's mean loss, when BERT reads it with nothing around it."""
        if self.encoder:
            logits = self.head(self.encoder(batch, focus_only=False))  # (tokens, vocabulary)
        else:
            with self.runner.autocast():
                padded = self.model(**batch.for_transformers(self.tokenizer)).logits
            logits = padded[batch.owner, batch.positions]
        losses = cross_entropy(logits.float(), batch.ids, reduction="none")  # (tokens,)
        return batch.pad(losses).sum(dim=1) / batch.lengths
