"""A linear layer in the run's precision. Nearly all of a model's time goes into these."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from clarelib.models.hardware import DTYPES

# From (tokens, inputs) to (tokens, outputs).
Linear = Callable[[Tensor], Tensor]


def make_linear(
    layers: list[nn.Linear], precision: str, input_size: Tensor | None = None
) -> Linear:
    """The layers side by side, as one product.

    `input_size` is the typical size of each input channel, if that is known. Only int8 uses it.
    """
    weight = torch.cat([layer.weight.detach() for layer in layers])  # (outputs, inputs)
    bias = torch.cat([layer.bias.detach() for layer in layers])  # (outputs,)
    if precision == "int8":
        return Int8Linear(weight.float(), bias.float(), input_size)
    return product(weight.to(DTYPES[precision]), bias.to(DTYPES[precision]))


def product(weight: Tensor, bias: Tensor | None, may_copy: bool = True) -> Linear:
    """The fastest way to multiply by this weight, on its device and in its type.

    Without `may_copy`, it gives up a little speed to keep no second copy of the weight.
    """
    on_cpu = weight.device.type == "cpu"
    has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16")
    if on_cpu and has_bf16 and weight.dtype != torch.float16:
        # oneDNN, with the weights laid out once. Here even its fp32 is faster than torch's default.
        laid_out = torch.ops.mkldnn._reorder_linear_weight(weight) if may_copy else weight
        return partial(_onednn_product, laid_out, bias)
    if on_cpu and weight.dtype == torch.bfloat16:
        # Torch's own bf16 is very slow here. bf16 hardware also sums in fp32 and rounds at the end.
        widened = product(weight.float(), None if bias is None else bias.float())
        return lambda inputs: widened(inputs.float()).bfloat16()
    return lambda inputs: nn.functional.linear(inputs, weight, bias)


def _onednn_product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    # oneDNN compiles a kernel for each new count of tokens, which takes as long as a small
    # product. So the count is rounded up, by an eighth at most, to one of a few dozen.
    tokens = inputs.flatten(0, -2)
    count = len(tokens)
    step = max(8, 2 ** count.bit_length() // 16)
    if count % step:
        tokens = torch.cat([tokens, tokens.new_zeros(-count % step, tokens.shape[1])])
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(tokens, weight, bias, "none", [], "")
    return outputs[:count].unflatten(0, inputs.shape[:-1])


class Int8Linear:
    """Each token has its own scale, so a text's result does not depend on the rest of its batch."""

    ZERO = 128  # inputs are rounded to 0..255, and this stands for zero

    def __init__(self, weight: Tensor, bias: Tensor | None, input_size: Tensor | None) -> None:
        self.bias = weight.new_zeros(len(weight)) if bias is None else bias
        self.smoothing = None
        if input_size is not None:
            # A few input channels are far larger than the rest. The weights take half of that.
            self.smoothing = input_size.float().clamp(min=1e-3).rsqrt()  # (inputs,)
            weight = weight / self.smoothing
        # Without VNNI the CPU adds pairs of products in 16 bits, which 8-bit weights overflow.
        features = torch.cpu.get_capabilities()
        limit = 127 if features.get("avx512_vnni") or features.get("avx_vnni") else 63
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-12) / limit  # (outputs,)
        rounded = (weight / self.scales[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.smoothing is not None:
            inputs = inputs * self.smoothing
        highest = inputs.amax(dim=1, keepdim=True)  # (tokens, 1)
        lowest = inputs.amin(dim=1, keepdim=True)
        step = torch.maximum(highest, -lowest).clamp_(min=1e-12) / 127
        rounded = (inputs * step.reciprocal()).add_(self.ZERO + 0.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, self.ZERO, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self.bias, products, step, out=products)


class _Product(nn.Module):
    """A linear layer that multiplies in another precision, and leaves its model's rest in fp32."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, may_copy: bool
    ) -> None:
        super().__init__()
        self.dtype = dtype
        self.weight = None  # T5 looks for this name
        weight = weight.detach().to(dtype).contiguous()
        self.product = product(weight, None if bias is None else bias.detach().to(dtype), may_copy)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(inputs.to(self.dtype)).float()


def multiply_in(model: nn.Module, dtype: torch.dtype, may_copy: bool = True) -> None:
    """Gives a helper model the fastest products in this precision."""
    for place, part in list(model.named_modules()):
        if not isinstance(part, Conv1D | nn.Linear):
            continue
        # GPT-2's Conv1D is a linear layer with its weight transposed.
        weight = part.weight if isinstance(part, nn.Linear) else part.weight.T
        if place == "lm_head":
            # GPT-2's logits lie near -100, where bf16 is coarse. Centring changes no probability.
            weight = weight - weight.mean(dim=0)
        model.set_submodule(place, _Product(weight, part.bias, dtype, may_copy))
