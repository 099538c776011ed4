"""Training only an adapter: two thin matrices beside each of a model's frozen linear layers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from clarelib.models.linear import product


def with_adapter(model: PreTrainedModel, rank: int) -> PreTrainedModel:
    import peft

    # An adapter is too small to overfit in a few epochs, and dropout takes a third of a CPU's time.
    for part in model.modules():
        if isinstance(part, nn.Dropout):
            part.p = 0.0
    # On a CPU, the backward pass of fused attention is the slower one.
    model.set_attn_implementation("eager")
    # With alpha equal to the rank, the adapter's output is not scaled.
    config = peft.LoraConfig(
        task_type="SEQ_CLS", r=rank, lora_alpha=rank, target_modules="all-linear"
    )
    return peft.get_peft_model(model, config)


def multiply_fast(model: nn.Module, dtype: torch.dtype) -> None:
    """Has each adapted layer multiply in `dtype`, on the device where it now is.

    peft's own layers convert their frozen weights at each step, and copy each output three times.
    """
    from peft.tuners.lora import Linear as AdaptedLinear

    for layer in model.modules():
        if isinstance(layer, AdaptedLinear):
            frozen = _FrozenWeights(layer.base_layer, dtype)
            down, up = layer.lora_A["default"], layer.lora_B["default"]
            layer.forward = partial(_adapted_product, frozen, down, up)


class _FrozenWeights:
    """A layer's weights, laid out once for the forward pass and once for the backward."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        weight = layer.weight.detach().to(dtype)
        bias = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.dtype = dtype
        self.forward = product(weight, bias)
        self.backward = product(weight.T.contiguous(), None)


def _adapted_product(
    frozen: _FrozenWeights, down: nn.Linear, up: nn.Linear, inputs: Tensor
) -> Tensor:
    tokens = inputs.flatten(0, -2).to(frozen.dtype)  # (tokens, inputs)
    weights = (down.weight.to(frozen.dtype), up.weight.to(frozen.dtype))
    outputs: Tensor = _AdaptedProduct.apply(tokens, *weights, frozen)
    return outputs.unflatten(0, inputs.shape[:-1])


class _AdaptedProduct(torch.autograd.Function):
    """frozen(tokens) + up(down(tokens)). Each sum is made in place, forward and backward."""

    @staticmethod
    def forward(
        context: Any, tokens: Tensor, down: Tensor, up: Tensor, frozen: _FrozenWeights
    ) -> Tensor:
        narrow = tokens @ down.T  # (tokens, rank)
        context.save_for_backward(tokens, narrow, down, up)
        context.frozen = frozen
        return frozen.forward(tokens).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, at_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        """Each `at_` is the loss's gradient there."""
        tokens, narrow, down, up = context.saved_tensors
        at_narrow = at_outputs @ up
        at_tokens = context.frozen.backward(at_outputs).addmm_(at_narrow, down)
        return at_tokens, at_narrow.T @ tokens, at_outputs.T @ narrow, None
