"""Training only an adapter: two thin matrices beside each of a model's frozen linear layers."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import Linear, make_linear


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


def multiply_fast(model: nn.Module, precision: str, sample: object) -> None:
    """Has each adapted layer multiply in this precision, on the device where it now is.

    peft's own layers convert their frozen weights at each step, and copy each output three times.
    `sample` is a batch that the model takes. int8 is fitted to the values that it gives rise to.
    """
    from peft.tuners.lora import Linear as AdaptedLinear

    layers = [layer for layer in model.modules() if isinstance(layer, AdaptedLinear)]
    sizes = _input_sizes(model, layers, sample) if precision == "int8" else {}
    for layer in layers:
        frozen = _FrozenWeights(layer.base_layer, precision, sizes.get(layer))
        down, up = layer.lora_A["default"], layer.lora_B["default"]
        layer.forward = partial(_adapted_product, frozen, down, up)


@torch.no_grad()
def _input_sizes(
    model: nn.Module, layers: Sequence[nn.Module], sample: object
) -> dict[nn.Module, Tensor]:
    """For each layer, the typical size of each input channel. Their mean is 1."""
    sizes = {}

    def measure(layer: nn.Module, arguments: tuple[Tensor]) -> None:
        tokens = arguments[0].flatten(0, -2)  # (tokens, inputs)
        # Each token is rounded on its own scale, so a few huge tokens must not decide for all.
        scaled = nn.functional.normalize(tokens, p=math.inf)
        size = scaled.square().mean(dim=0).sqrt()  # (inputs,)
        sizes[layer] = size / size.mean()

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        model(sample)
    return sizes


class _FrozenWeights:
    """A layer's weights, laid out once for the forward pass and once for the backward."""

    def __init__(self, layer: nn.Linear, precision: str, input_size: Tensor | None) -> None:
        self.dtype = DTYPES[precision]
        self.forward: Linear = make_linear(layer.weight, layer.bias, precision, input_size)
        self.backward: Linear = make_linear(layer.weight.T, None, precision)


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
