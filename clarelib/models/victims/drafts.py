"""Draft scores: how far an edit would move a victim, for about the price of its new tokens alone.

An edit reaches the rest of the text only through attention. So:

1. The unedited text is run forward and backward once. That gives each layer's queries, keys and
   values, and the gradient of the log-odds at each token's attention output.
2. Only an edit's new tokens go through the layers, attending to the text's own keys and values.
3. At each layer, every other token's attention output is worked out again, with the old tokens gone
   and the new ones there. That change times its gradient, summed over tokens and layers, is the
   draft.

In the shapes below, `tokens` are those of the unedited text, and `new` those that one edit writes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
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
    """An edit in tokens: `new` takes the place of `start:end`."""

    start: int
    end: int
    new: str
    segment: int  # 1 in the second text of a pair

    @classmethod
    def between(cls, before: Tokens, after: Tokens) -> "Splice":
        start = len(commonprefix([before.ids, after.ids]))
        same_ending = len(commonprefix([before.ids[start:][::-1], after.ids[start:][::-1]]))
        new = after.ids[start : len(after.ids) - same_ending]
        in_second = after.first_segment is not None and start >= after.first_segment
        return cls(start, len(before.ids) - same_ending, new, int(in_second))


class _Attention:
    """One layer's attention in the unedited text.

    A token's attention output is a weighted mean of values. A value's *worth* to it is that value
    times its gradient, so its part in the log-odds is the same weighted mean of worths. An edit
    takes some terms out of that mean and puts others in.
    """

    def __init__(self, query: Tensor, key: Tensor, value: Tensor, gradient: Tensor) -> None:
        """Each is (heads, tokens, head size). The query has been scaled."""
        self.query = query
        self.key = key
        self.value = value
        self.gradient = gradient

        scores = key @ query.mT  # (heads, attended, attending)
        self.log_total = scores.logsumexp(dim=1, keepdim=True)  # (heads, 1, attending)
        weights = (scores - self.log_total).exp()
        worth = value @ gradient.mT  # (heads, attended, attending)
        self.mean_worth = (weights * worth).sum(dim=1, keepdim=True)

        # Running sums over the attended tokens, so that any stretch of them is one subtraction.
        excess = weights * (worth - self.mean_worth)
        self.weight_before = pad(weights.cumsum(dim=1), (0, 0, 1, 0))  # (heads, tokens + 1, tokens)
        self.excess_before = pad(excess.cumsum(dim=1), (0, 0, 1, 0))

    def change(self, starts: Tensor, ends: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """(splices, tokens): how far each splice moves the log-odds through each token.

        `key` and `value` are those of the new tokens: (heads, splices * new, head size).
        """
        heads, tokens, _ = self.key.shape
        by_splice = (heads, len(starts), key.shape[1] // len(starts), tokens)
        new_weights = (key @ self.query.mT).sub_(self.log_total).clamp_(max=30).exp_()
        new_excess = (value @ self.gradient.mT).sub_(self.mean_worth).mul_(new_weights)

        # What comes in, less what goes. Both are (heads, splices, tokens).
        weight = new_weights.view(by_splice).sum(dim=2)
        weight = weight + self.weight_before[:, starts] - self.weight_before[:, ends]
        excess = new_excess.view(by_splice).sum(dim=2)
        excess = excess + self.excess_before[:, starts] - self.excess_before[:, ends]
        # The weights summed to 1 before.
        total_weight = weight.add_(1).clamp_(min=1e-4)
        return excess.div_(total_weight).sum(dim=0)

    def attend(self, gone: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The new tokens' own attention output: over the tokens that stay, and over each other.

        `gone` is (splices, tokens). The rest and the result are (heads, splices * new, head size).
        """
        splices, tokens = gone.shape
        query, key, value = (part.unflatten(1, (splices, -1)) for part in (query, key, value))
        new = query.shape[2]
        to_old = (query.flatten(1, 2) @ self.key.mT).unflatten(1, (splices, new))
        to_old.masked_fill_(gone[:, None], -torch.inf)  # (heads, splices, new, tokens)
        to_new = (query[:, :, :, None] * key[:, :, None]).sum(dim=-1)  # (heads, splices, new, new)
        weights = torch.cat([to_old, to_new], dim=-1).softmax(dim=-1)
        on_old, on_new = weights.split([tokens, new], dim=-1)
        from_old = on_old.flatten(1, 2) @ self.value
        from_new = (on_new[..., None] * value[:, :, None]).sum(dim=3).flatten(1, 2)
        return from_old + from_new


class Drafter:
    def __init__(
        self, model: PreTrainedModel, encoder: PackedEncoder, logits: Callable[[Tensor], Tensor]
    ) -> None:
        """`logits` takes the first token's last state to the logits of the classes."""
        self.parts = layer_parts(model)
        self.encoder = encoder
        self.logits = logits
        self.runner = encoder.runner
        self.scale = encoder.head_size**-0.5

    def drafts(self, text: Tokens, watched: int, edited: Sequence[Tokens]) -> Tensor:
        """For each edited text, the estimated change in the watched class's log-odds."""
        splices = [Splice.between(text, other) for other in edited]
        by_length = defaultdict(list)  # in a batch, every splice has as many new tokens
        for splice in dict.fromkeys(splices):
            by_length[len(splice.new)].append(splice)

        def cost(splice: Splice) -> float:
            """A new token holds a number for every head and old token, several times over."""
            return max(1, len(splice.new)) * max(64, len(text.ids)) / 48

        drafts = []
        with self.runner.working("drafts"):
            work = partial(self._drafts, self._trace(text, watched))
            for alike in by_length.values():
                drafts += self.runner.in_batches("drafts", work, alike, cost)

        place_of = {splice: place for place, splice in enumerate(chain(*by_length.values()))}
        places = self.runner.send([place_of[splice] for splice in splices])
        return torch.cat(drafts)[places]

    def _by_head(self, projected: Tensor) -> Tensor:
        """From (tokens, width) to (heads, tokens, head size)."""
        return projected.float().unflatten(1, (self.encoder.heads, -1)).transpose(0, 1)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _trace(self, text: Tokens, watched: int) -> list[_Attention]:
        """Step 1: the plain forward pass, and the gradient at each attention output."""
        batch = Batch([text], self.runner)
        hidden = self.encoder.embed(batch.ids, batch.types, self.encoder.positions(batch))
        hidden = hidden.detach().requires_grad_()  # (tokens, width)
        projections = []
        attention_outputs = []
        # Never in fp16, where gradients this small would vanish.
        in_bf16 = self.runner.precision == "bf16"
        with torch.autocast(self.runner.device.type, torch.bfloat16, enabled=in_bf16):
            for layer in self.parts:
                query = self._by_head(layer.query(hidden)) * self.scale
                key = self._by_head(layer.key(hidden))
                value = self._by_head(layer.value(hidden))
                attended = (query @ key.mT).softmax(dim=-1) @ value  # (heads, tokens, head size)
                projections.append((query.detach(), key.detach(), value.detach()))
                attention_outputs.append(attended)
                joined = attended.transpose(0, 1).flatten(1).to(hidden.dtype)
                hidden = layer.attention_norm(layer.output(joined) + hidden)
                hidden = layer.output_norm(layer.narrow(gelu(layer.widen(hidden))) + hidden)

        logits = self.logits(hidden[:1].float())[0]  # (classes,)
        others = torch.cat([logits[:watched], logits[watched + 1 :]])
        log_odds = logits[watched] - others.logsumexp(dim=0)
        gradients = torch.autograd.grad(log_odds, attention_outputs)
        return [
            _Attention(*projected, gradient.float())
            for projected, gradient in zip(projections, gradients, strict=True)
        ]

    @torch.inference_mode()
    def _drafts(self, layers: list[_Attention], splices: Sequence[Splice]) -> Tensor:
        """Steps 2 and 3, for splices that have as many new tokens each. It gives (splices,)."""
        places = [(splice.start, splice.end, splice.segment) for splice in splices]
        starts, ends, segments = self.runner.send(places).T  # each (splices,)
        tokens = torch.arange(layers[0].key.shape[1], device=self.runner.device)
        gone = (starts[:, None] <= tokens) & (tokens < ends[:, None])  # (splices, tokens)
        changes = torch.zeros(gone.shape, device=self.runner.device)

        if not splices[0].new:  # a deletion, so there is nothing to run
            nothing = layers[0].key[:, :0]
            for attention in layers:
                changes += attention.change(starts, ends, nothing, nothing)
            return changes.masked_fill(gone, 0).sum(dim=1)

        hidden = self._embed_new_tokens(splices, starts, segments)  # (splices * new, width)
        for layer, attention in zip(self.encoder.layers, layers, strict=True):
            projected = layer.project(hidden).split(hidden.shape[1], dim=1)
            key = self._by_head(projected[-2])
            value = self._by_head(projected[-1])
            changes += attention.change(starts, ends, key, value)
            # After the last layer, nothing reads the new tokens' own output.
            if not layer.is_last:
                query = self._by_head(projected[0]) * self.scale
                attended = attention.attend(gone, query, key, value)
                hidden = layer.finish(hidden, attended.transpose(0, 1).flatten(1).to(hidden.dtype))
        self.runner.tokens["drafts"] += len(hidden)
        return changes.masked_fill(gone, 0).sum(dim=1)

    def _embed_new_tokens(
        self, splices: Sequence[Splice], starts: Tensor, segments: Tensor
    ) -> Tensor:
        """The tokens after an edit keep their old positions, which spares running them again."""
        encoder = self.encoder
        new = len(splices[0].new)
        offsets = torch.arange(new, device=self.runner.device)
        positions = (starts[:, None] + offsets).flatten() + encoder.first_position
        positions.clamp_(max=encoder.embeddings.position_embeddings.num_embeddings - 1)
        ids = self.runner.send(read_ids("".join(splice.new for splice in splices))).long()
        hidden = encoder.embed(ids, segments.repeat_interleave(new), positions)
        return hidden.to(DTYPES[self.runner.precision])
