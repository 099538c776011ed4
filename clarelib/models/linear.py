"""A linear layer in the run's precision. Nearly all of a model's time goes into these."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from clarelib.models.hardware import DTYPES

# From (tokens, inputs) to (tokens, outputs).
Linear = Callable[[Tensor], Tensor]


def make_linear(
    weight: Tensor, bias: Tensor | None, precision: str, input_size: Tensor | None = None
) -> Linear:
    """The fastest way to multiply by this weight, (outputs, inputs), on its device.

    `input_size` is the typical size of each input channel, if that is known. Only int8 uses it.
    """
    dtype = DTYPES[precision]
    weight = weight.detach().to(dtype).contiguous()
    bias = weight.new_zeros(len(weight)) if bias is None else bias.detach().to(dtype, copy=True)
    if precision == "int8":
        return Int8Linear(weight, bias, input_size)
    on_cpu = weight.device.type == "cpu"
    if on_cpu and torch.cpu.get_capabilities().get("avx512_bf16") and precision != "fp16":
        # oneDNN, with the weights laid out once. Here even its fp32 is faster than torch's default.
        return partial(_onednn_product, torch.ops.mkldnn._reorder_linear_weight(weight), bias)
    if on_cpu and precision == "bf16":
        # Torch's own bf16 is very slow here. bf16 hardware also sums in fp32 and rounds at the end.
        widened = make_linear(weight, bias, "fp32")
        return lambda inputs: widened(inputs.float()).bfloat16()
    return lambda inputs: nn.functional.linear(inputs, weight, bias)


def channel_sizes(norm: nn.LayerNorm) -> Tensor:
    """The typical size of each of a layer norm's outputs."""
    return torch.hypot(norm.weight.detach(), norm.bias.detach())


def _padded(tokens: Tensor) -> Tensor:
    """With the count of tokens rounded up, by an eighth at most, to one of a few dozen.

    oneDNN compiles a kernel for each new count, which takes as long as a small product.
    """
    step = max(8, 2 ** len(tokens).bit_length() // 16)
    missing = -len(tokens) % step
    return torch.cat([tokens, tokens.new_zeros(missing, tokens.shape[1])]) if missing else tokens


def _onednn_product(weight: Tensor, bias: Tensor, tokens: Tensor) -> Tensor:
    product = torch.ops.mkldnn._linear_pointwise
    outputs: Tensor = product(_padded(tokens), weight, bias, "none", [], "")
    return outputs[: len(tokens)]


class Int8Linear:
    """Each token has its own scale, so a text's result does not depend on the rest of its batch."""

    ZERO = 128  # inputs are rounded to 0..255, and this stands for zero

    def __init__(self, weight: Tensor, bias: Tensor, input_size: Tensor | None) -> None:
        self.bias = bias
        self.smoothing = None
        if input_size is not None:
            # A few input channels are far larger than the rest. The weights take half of that.
            self.smoothing = input_size.float().clamp(min=1e-3).rsqrt()  # (inputs,)
            weight = weight / self.smoothing
        # Without VNNI the CPU adds pairs of products in 16 bits, which 8-bit weights overflow.
        features = torch.cpu.get_capabilities()
        limit = 127 if features.get("avx512_vnni") or features.get("avx_vnni") else 63
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-12) / limit  # (outputs,)
        rounded = (weight / self.scales[:, None]).round_().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, tokens: Tensor) -> Tensor:
        if self.smoothing is not None:
            tokens = tokens * self.smoothing
        highest = tokens.amax(dim=1, keepdim=True)  # (tokens, 1)
        lowest = tokens.amin(dim=1, keepdim=True)
        step = torch.maximum(highest, -lowest).clamp_(min=1e-12) / 127
        scaled = (tokens * step.reciprocal()).add_(self.ZERO + 0.5)
        rounded = scaled.to(torch.int16).to(torch.uint8)  # in one step, it is three times slower
        products = torch.ops.onednn.qlinear_pointwise(
            _padded(rounded), 1.0, self.ZERO, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )[: len(tokens)]  # fmt: skip
        return torch.addcmul(self.bias, products, step, out=products)


class Product(nn.Module):
    """A linear layer that multiplies in another precision, and leaves its model's rest in fp32."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, precision: str, input_size: Tensor | None = None
    ) -> None:
        super().__init__()
        self.dtype = DTYPES[precision]
        self.weight = None  # T5 looks for this name
        self.product = make_linear(weight, bias, precision, input_size)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.product(inputs.flatten(0, -2).to(self.dtype))
        return outputs.float().unflatten(0, inputs.shape[:-1])


def multiply_in(model: nn.Module, precision: str) -> None:
    """Gives a helper model the fastest products in this precision, in place of its own."""
    for place, part in list(model.named_modules()):
        if isinstance(part, nn.Linear):
            model.set_submodule(place, Product(part.weight, part.bias, precision))
    leave_file(model)


def leave_file(model: nn.Module) -> None:
    """Copies its weights out of their file, all of which stays in memory while any is in use."""
    for weight in model.parameters():
        weight.data = weight.data.clone()
