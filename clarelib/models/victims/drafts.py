"""Draft scores: how far an edit would move a victim, for about the price of its new tokens alone.

The text is run forward and backward once. Only an edit's new tokens then go through the layers, attending to the
text's own keys and values. At each layer, every other token's attention output is recomputed exactly, with the old
tokens gone and the new ones there. That change times its gradient, summed over tokens and layers, is the draft.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from os.path import commonprefix
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad
from transformers import PreTrainedModel

from clarelib.models.hardware import DTYPES
from clarelib.models.packed import PackedEncoder, layer_parts
from clarelib.models.runner import Batch, Tokens, read_ids


class Splice(NamedTuple):
    """`new` takes the place of the tokens `start:end`."""

    start: int
    end: int
    new: str
    segment: int

    @classmethod
    def between(cls, before: Tokens, after: Tokens) -> "Splice":
        start = len(commonprefix([before.ids, after.ids]))
        kept = len(commonprefix([before.ids[start:][::-1], after.ids[start:][::-1]]))
        segment = int(after.first_segment is not None and start >= after.first_segment)
        return cls(start, len(before.ids) - kept, after.ids[start : len(after.ids) - kept], segment)


class _Attention:
    """One layer's attention in the unedited text. Tensors are heads x tokens x size; the query is scaled."""

    def __init__(self, query: Tensor, key: Tensor, value: Tensor, gradient: Tensor) -> None:
        self.query, self.key, self.value, self.gradient = query, key, value, gradient
        scores = key @ query.mT  # heads x attended x attending
        self.log_total = scores.logsumexp(dim=1, keepdim=True)
        weights, worth = (scores - self.log_total).exp(), value @ gradient.mT
        self.mean_worth = (weights * worth).sum(dim=1, keepdim=True)
        # Running sums, so that what a stretch of tokens contributes is one subtraction.
        self.weight_before = pad(weights.cumsum(dim=1), (0, 0, 1, 0))
        self.worth_before = pad((weights * (worth - self.mean_worth)).cumsum(dim=1), (0, 0, 1, 0))

    def change(self, starts: Tensor, ends: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Splices x tokens: the change in each token's output times its gradient. `key` has a splice's new tokens."""
        shape = (len(key), len(starts), key.shape[1] // len(starts), self.key.shape[1])
        added = (key @ self.query.mT).sub_(self.log_total).clamp_(max=30).exp_()
        added_worth = (value @ self.gradient.mT).sub_(self.mean_worth).mul_(added)
        weight = added.view(shape).sum(dim=2) + self.weight_before[:, starts] - self.weight_before[:, ends]
        worth = added_worth.view(shape).sum(dim=2) + self.worth_before[:, starts] - self.worth_before[:, ends]
        return worth.div_(weight.add_(1).clamp_(min=1e-4)).sum(dim=0)

    def attend(self, gone: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The new tokens' own attention output: over the old tokens that stay, and over each other."""
        query, key, value = (part.unflatten(1, (len(gone), -1)) for part in (query, key, value))
        to_old = (query.flatten(1, 2) @ self.key.mT).unflatten(1, query.shape[1:3])
        to_new = (query[:, :, :, None] * key[:, :, None]).sum(dim=-1)
        weights = torch.cat([to_old.masked_fill_(gone[:, None], -torch.inf), to_new], dim=-1).softmax(dim=-1)
        old, new = weights.split([gone.shape[1], key.shape[2]], dim=-1)
        return old.flatten(1, 2) @ self.value + (new[..., None] * value[:, :, None]).sum(dim=3).flatten(1, 2)


class Drafter:
    def __init__(self, model: PreTrainedModel, encoder: PackedEncoder, logits: Callable[[Tensor], Tensor]) -> None:
        self.parts, self.encoder, self.logits, self.runner = layer_parts(model), encoder, logits, encoder.runner
        self.scale = (model.config.hidden_size // encoder.heads) ** -0.5

    def drafts(self, text: Tokens, gold: int, edited: Sequence[Tokens]) -> Tensor:
        """For each edited text, the estimated change in the gold label's log-odds."""
        began, splices = time.perf_counter(), [Splice.between(text, other) for other in edited]
        layers, by_length = self._trace(text, gold), defaultdict(list)
        for splice in dict.fromkeys(splices):
            by_length[len(splice.new)].append(splice)
        # A new token holds a number for every head and old token, several times over.
        budget = self.runner.token_budget * 32 // max(64, len(text.ids))
        parts = [
            alike[start : start + size]
            for length, alike in by_length.items()
            for size in [max(1, budget // max(1, length))]
            for start in range(0, len(alike), size)
        ]
        drafts = torch.cat([self._drafts(layers, part) for part in parts])
        places = {splice: place for place, splice in enumerate(splice for part in parts for splice in part)}
        self.runner.seconds["drafts"] += time.perf_counter() - began
        return drafts[self.runner.send([places[splice] for splice in splices])]

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.float().unflatten(1, (self.encoder.heads, -1)).transpose(0, 1)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _trace(self, text: Tokens, gold: int) -> list[_Attention]:
        batch, seen, outputs = Batch([text], self.runner), [], []
        hidden = self.encoder.embed(batch.ids, batch.types, self.encoder.positions(batch)).detach().requires_grad_()
        # Gradients this small would vanish in fp16.
        with torch.autocast(self.runner.device.type, torch.bfloat16, self.runner.precision == "bf16"):
            for *projections, output, attention_norm, widen, narrow, output_norm in self.parts:
                query, key, value = (self._by_head(project(hidden)) for project in projections)
                seen.append(((query * self.scale).detach(), key.detach(), value.detach()))
                outputs.append((query * self.scale @ key.mT).softmax(dim=-1) @ value)
                hidden = attention_norm(output(outputs[-1].transpose(0, 1).flatten(1).to(hidden.dtype)) + hidden)
                hidden = output_norm(narrow(gelu(widen(hidden))) + hidden)
        logits = self.logits(hidden[:1].float())[0]
        log_odds = logits[gold] - torch.cat([logits[:gold], logits[gold + 1 :]]).logsumexp(dim=0)
        gradients = torch.autograd.grad(log_odds, outputs)
        return [_Attention(*parts, gradient.float()) for parts, gradient in zip(seen, gradients, strict=True)]

    @torch.inference_mode()
    def _drafts(self, layers: list[_Attention], splices: Sequence[Splice]) -> Tensor:
        """For splices with as many new tokens each."""
        runner, encoder, length = self.runner, self.encoder, len(splices[0].new)
        starts, ends, segments = runner.send([(start, end, segment) for start, end, _, segment in splices]).T
        old = torch.arange(layers[0].key.shape[1], device=runner.device)
        gone = (starts[:, None] <= old) & (old < ends[:, None])
        if not length:
            nothing = layers[0].key[:, :0]
            removal = torch.stack([layer.change(starts, ends, nothing, nothing) for layer in layers])
            return removal.masked_fill(gone, 0).sum(dim=(0, 2))

        # The tokens after the edit keep their old positions, which spares recomputing them.
        positions = (starts[:, None] + torch.arange(length, device=runner.device)).flatten() + encoder.first_position
        positions.clamp_(max=encoder.embeddings.position_embeddings.num_embeddings - 1)
        ids = runner.send(read_ids("".join(splice.new for splice in splices))).long()
        hidden = encoder.embed(ids, segments.repeat_interleave(length), positions).to(DTYPES[runner.precision])
        changes = torch.zeros(gone.shape, device=runner.device)
        for layer, attention in zip(encoder.layers, layers, strict=True):
            *query, key, value = map(self._by_head, layer.project(hidden).split(hidden.shape[1], dim=1))
            changes += attention.change(starts, ends, key, value)
            # The last layer has no query for these tokens, since nothing reads their output.
            if query:
                attended = attention.attend(gone, query[0] * self.scale, key, value)
                hidden = layer.finish(hidden, attended.transpose(0, 1).flatten(1).to(hidden.dtype))
        runner.tokens["drafts"] += len(hidden)
        return changes.masked_fill(gone, 0).sum(dim=1)
