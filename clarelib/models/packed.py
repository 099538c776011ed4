"""The fast path for BERT, RoBERTa and DistilBERT.

It is the forward pass of transformers with three savings. The texts lie end to end, so nothing is
spent on padding. Query, key and value are one product. And where only one token's output is read,
as for a class or a mask, the last layer runs for that token alone.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import Linear, channel_sizes, make_linear
from clarelib.models.runner import Batch, Runner


class LayerParts(NamedTuple):
    """The modules of one transformer layer, in the order in which they run."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    output: nn.Linear
    attention_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    output_norm: nn.LayerNorm


# Where each family keeps its layers, and where a layer keeps those parts.
_BERT_PARTS = (
    "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
    "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
)  # fmt: skip
_DISTILBERT_PARTS = (
    "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
    "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm",
)  # fmt: skip
_FAMILIES = {
    "bert": ("encoder.layer", _BERT_PARTS),
    "roberta": ("encoder.layer", _BERT_PARTS),
    "xlm-roberta": ("encoder.layer", _BERT_PARTS),
    "distilbert": ("transformer.layer", _DISTILBERT_PARTS),
}


def fits(model: PreTrainedModel, runner: Runner) -> bool:
    """Whether the model is an unchanged member of one of these families."""
    config = model.config
    activation = getattr(config, "hidden_act", getattr(config, "activation", None))
    return (
        runner.fast_paths
        and config.model_type in _FAMILIES
        and activation == "gelu"
        and not getattr(config, "is_decoder", False)
        and all(map(_is_stock, model.modules()))
    )


def _is_stock(part: nn.Module) -> bool:
    is_known = type(part).__module__.startswith(("torch.nn.modules.", "transformers."))
    return is_known and not part._forward_hooks


def layer_parts(model: PreTrainedModel) -> list[LayerParts]:
    place, names = _FAMILIES[model.config.model_type]
    layers = model.base_model.get_submodule(place)
    return [LayerParts(*map(layer.get_submodule, names)) for layer in layers]


class Layer:
    """One layer's weights in the run's precision."""

    def __init__(
        self, parts: LayerParts, input_norm: nn.LayerNorm, precision: str, is_last: bool
    ) -> None:
        def side_by_side(*layers: nn.Linear, norm: nn.LayerNorm | None = None) -> Linear:
            weight = torch.cat([layer.weight for layer in layers])
            bias = torch.cat([layer.bias for layer in layers])
            return make_linear(weight, bias, precision, channel_sizes(norm) if norm else None)

        if is_last:
            # Every token is still attended to, but perhaps only one needs a query.
            self.query = side_by_side(parts.query, norm=input_norm)
            self.project = side_by_side(parts.key, parts.value, norm=input_norm)
        else:
            self.project = side_by_side(parts.query, parts.key, parts.value, norm=input_norm)
        self.is_last = is_last
        self.output = side_by_side(parts.output)
        self.widen = side_by_side(parts.widen, norm=parts.attention_norm)
        self.narrow = side_by_side(parts.narrow)
        self.attention_norm = copy.deepcopy(parts.attention_norm).to(DTYPES[precision])
        self.output_norm = copy.deepcopy(parts.output_norm).to(DTYPES[precision])

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        """All that follows the attention. Both arguments, and the result, are (tokens, width)."""
        hidden = self.attention_norm(self.output(attended).add_(hidden))
        wide = torch.ops.aten.gelu_(self.widen(hidden))  # (tokens, 4 * width)
        hidden = self.output_norm(self.narrow(wide).add_(hidden))
        return hidden


class PackedEncoder:
    """It keeps only the model's embeddings, so the rest may be let go."""

    def __init__(self, model: PreTrainedModel, runner: Runner) -> None:
        config = model.config
        self.runner = runner
        self.embeddings = model.base_model.embeddings
        self.heads = config.num_attention_heads
        self.head_size = config.hidden_size // self.heads
        self.first_position = config.pad_token_id + 1 if "roberta" in config.model_type else 0

        self.layers: list[Layer] = []
        input_norm = self.embeddings.LayerNorm
        for number, parts in enumerate(layer_parts(model), 1):
            is_last = number == config.num_hidden_layers
            self.layers.append(Layer(parts, input_norm, runner.precision, is_last))
            input_norm = parts.output_norm

        # Flash attention takes texts of any lengths in one call.
        self.flash = (
            runner.device.type == "cuda"
            and runner.precision != "fp32"
            and torch.cuda.get_device_capability(runner.device) >= (8, 0)
            and self.head_size % 8 == 0
            and torch.backends.cuda.is_flash_attention_available()
        )

    def __call__(self, batch: Batch, focus_only: bool = True) -> Tensor:
        """The last hidden state of each text's focus, or else of every token."""
        hidden = self.embed(batch.ids, batch.types, self.positions(batch))  # (tokens, width)
        hidden = hidden.to(DTYPES[self.runner.precision])
        for layer in self.layers:
            projected = layer.project(hidden).unflatten(1, (-1, self.heads, self.head_size))
            if layer.is_last:
                key, value = projected.unbind(1)  # each (tokens, heads, head size)
                if focus_only:
                    hidden = hidden[batch.offsets[:-1] + batch.focus]  # (texts, width)
                query = layer.query(hidden).unflatten(1, (self.heads, self.head_size))
            else:
                query, key, value = projected.unbind(1)
            attended = self._attend(batch, query, key, value)
            hidden = layer.finish(hidden, attended.flatten(1))
        return hidden.float()

    def positions(self, batch: Batch) -> Tensor:
        """The row of the table of positions that each token takes."""
        if not self.first_position:
            return batch.positions
        # RoBERTa counts from after the padding token's id, and does not count that token.
        padding_id = self.first_position - 1
        is_real = batch.ids != padding_id  # (tokens,)
        real_before = is_real.cumsum(0) - is_real.long()  # in the whole batch
        before_own_text = real_before[batch.offsets[:-1]][batch.owner]
        positions: Tensor = padding_id + (real_before - before_own_text + 1) * is_real
        return positions

    def embed(self, ids: Tensor, types: Tensor, positions: Tensor) -> Tensor:
        """From three of (tokens,) to (tokens, width)."""
        tables = self.embeddings
        summed = tables.word_embeddings(ids)
        if hasattr(tables, "token_type_embeddings"):
            summed += tables.token_type_embeddings(types)
        summed += tables.position_embeddings(positions)
        hidden: Tensor = tables.LayerNorm(summed)
        return hidden

    def _attend(self, batch: Batch, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention within each text. All are (tokens, heads, head size).

        `query`, and then the result, may have just one token for each text.
        """
        one_each = len(query) < len(key)
        if self.flash:
            return _flash_attention(batch, query, key, value, one_each)
        # Texts of one length lie together, so each such run is a batch that needs no padding.
        texts = [count for _, count in batch.runs]
        tokens = [length * count for length, count in batch.runs]
        queries = query.split(texts if one_each else tokens)
        runs = zip(texts, queries, key.split(tokens), value.split(tokens), strict=True)
        attended = []
        for count, *parts in runs:
            # Each becomes (texts, heads, length, head size).
            by_text = [part.unflatten(0, (count, -1)).transpose(1, 2) for part in parts]
            output = scaled_dot_product_attention(*by_text)
            attended.append(output.transpose(1, 2).flatten(0, 1))
        return attended[0] if len(attended) == 1 else torch.cat(attended)


def _flash_attention(
    batch: Batch, query: Tensor, key: Tensor, value: Tensor, one_each: bool
) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    query_offsets = batch.offsets
    longest_query = batch.longest
    if one_each:
        query_offsets = torch.arange(batch.size + 1, dtype=torch.int32, device=key.device)
        longest_query = 1
    attended = varlen_attn(
        query, key, value, query_offsets, batch.offsets, longest_query, batch.longest
    )
    return torch.as_tensor(attended)
