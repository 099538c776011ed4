"""The fast path for BERT, RoBERTa and DistilBERT: no padding, and the last layer only where its output is read."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import make_linear
from clarelib.models.runner import Batch, Runner

# Where each family keeps a layer's query, key, value, attention output, norm, widening, narrowing and norm.
_BERT_PARTS = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm "
    "intermediate.dense output.dense output.LayerNorm"
)
_DISTILBERT_PARTS = (
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
    "ffn.lin1 ffn.lin2 output_layer_norm"
)
_FAMILIES = {
    "bert": ("encoder.layer", _BERT_PARTS),
    "roberta": ("encoder.layer", _BERT_PARTS),
    "distilbert": ("transformer.layer", _DISTILBERT_PARTS),
}


def fits(model: PreTrainedModel, runner: Runner) -> bool:
    """Whether the model is a stock member of a known family. Any other takes the general path."""
    config = model.config
    stock = ("torch.nn.modules.", "transformers.")
    return (
        runner.fast_paths
        and config.model_type in _FAMILIES
        and all(type(part).__module__.startswith(stock) and not part._forward_hooks for part in model.modules())
        and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
        and not getattr(config, "is_decoder", False)
    )


def layer_parts(model: PreTrainedModel) -> list[list[Any]]:
    """Each layer's modules, in the order above."""
    layers, parts = _FAMILIES[model.config.model_type]
    return [list(map(layer.get_submodule, parts.split())) for layer in model.base_model.get_submodule(layers)]


def _channel_sizes(norm: nn.LayerNorm) -> Tensor:
    return torch.hypot(norm.weight.detach(), norm.bias.detach())


class _Layer:
    def __init__(self, modules: list[Any], input_norm: nn.LayerNorm, precision: str, last: bool) -> None:
        query, key, value, output, attention_norm, widen, narrow, output_norm = modules
        sizes = _channel_sizes(input_norm)
        self.query = make_linear([query], precision, sizes) if last else None
        self.project = make_linear([key, value] if last else [query, key, value], precision, sizes)
        self.output = make_linear([output], precision)
        self.widen = make_linear([widen], precision, _channel_sizes(attention_norm))
        self.narrow = make_linear([narrow], precision)
        self.attention_norm = copy.deepcopy(attention_norm).to(DTYPES[precision])
        self.output_norm = copy.deepcopy(output_norm).to(DTYPES[precision])

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self.attention_norm(self.output(attended).add_(hidden))
        hidden = self.output_norm(self.narrow(torch.ops.aten.gelu_(self.widen(hidden))).add_(hidden))
        return hidden


class PackedEncoder:
    """Gives every token's last hidden state or, with `focus_only`, that of each text's focus."""

    def __init__(self, model: PreTrainedModel, runner: Runner, focus_only: bool) -> None:
        base, config = model.base_model, model.config
        self.runner, self.embeddings, self.heads = runner, base.embeddings, config.num_attention_heads
        self.first_position = config.pad_token_id + 1 if config.model_type == "roberta" else 0
        self.layers: list[_Layer] = []
        norm = base.embeddings.LayerNorm
        for number, modules in enumerate(layer_parts(model), 1):
            last = focus_only and number == config.num_hidden_layers
            self.layers.append(_Layer(modules, norm, runner.precision, last))
            norm = modules[-1]
        head_size = config.hidden_size // self.heads
        self.flash = (
            runner.device.type == "cuda"
            and runner.precision != "fp32"
            and torch.cuda.get_device_capability(runner.device) >= (8, 0)
            and head_size % 8 == 0
            and torch.backends.cuda.is_flash_attention_available()
        )

    def __call__(self, batch: Batch) -> Tensor:
        hidden = self.embed(batch.ids, batch.types, self.positions(batch)).to(DTYPES[self.runner.precision])
        for layer in self.layers:
            projected = layer.project(hidden).unflatten(1, (-1, self.heads, hidden.shape[1] // self.heads)).unbind(1)
            if layer.query is None:
                query = projected[0]
            else:
                hidden = hidden[batch.offsets[:-1] + batch.focus]
                query = layer.query(hidden).unflatten(1, (self.heads, -1))
            hidden = layer.finish(hidden, self._attend(batch, query, *projected[-2:]).flatten(1))
        return hidden.float()

    def positions(self, batch: Batch) -> Tensor:
        if not self.first_position:
            return batch.positions
        # RoBERTa gives no position to a padding token, even one that is written in the text.
        real = batch.ids != self.first_position - 1
        before = real.cumsum(0) - real.long()
        positions: Tensor = (before - before[batch.offsets[:-1]][batch.owner] + 1) * real + self.first_position - 1
        return positions

    def embed(self, ids: Tensor, types: Tensor, positions: Tensor) -> Tensor:
        tables = self.embeddings
        summed = tables.word_embeddings(ids)
        if hasattr(tables, "token_type_embeddings"):
            summed += tables.token_type_embeddings(types)
        hidden: Tensor = tables.LayerNorm(summed.add_(tables.position_embeddings(positions)))
        return hidden

    def _attend(self, batch: Batch, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention within each text. The arguments are tokens x heads x size; `query` may hold one token a text."""
        one_each = len(query) < len(key)
        if self.flash:
            from torch.nn.attention.varlen import varlen_attn

            starts = torch.arange(batch.size + 1, dtype=torch.int32, device=key.device) if one_each else batch.offsets
            longest = 1 if one_each else batch.longest
            return torch.as_tensor(varlen_attn(query, key, value, starts, batch.offsets, longest, batch.longest))
        sizes = [length * count for length, count in batch.runs]
        counts = [count for _, count in batch.runs]
        parts = zip(query.split(counts if one_each else sizes), key.split(sizes), value.split(sizes), strict=True)
        attended = [
            scaled_dot_product_attention(*(part.unflatten(0, (count, -1)).transpose(1, 2) for part in run))
            .transpose(1, 2)
            .flatten(0, 1)
            for run, count in zip(parts, counts, strict=True)
        ]
        return attended[0] if len(attended) == 1 else torch.cat(attended)
