"""A linear layer in the run's precision."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from clarelib.models.hardware import DTYPES

Linear = Callable[[Tensor], Tensor]


def make_linear(layers: list[nn.Linear], precision: str, input_size: Tensor | None = None) -> Linear:
    """The layers side by side, as one product. `input_size` is the typical size of each input channel, if known."""
    weight, bias = (torch.cat([getattr(layer, part).detach() for layer in layers]) for part in ("weight", "bias"))
    if precision == "int8":
        return Int8Linear(weight.float(), bias.float(), input_size)
    return product(weight.to(DTYPES[precision]), bias.to(DTYPES[precision]))


def product(weight: Tensor, bias: Tensor | None) -> Linear:
    # oneDNN, with the weights laid out once. On these CPUs even its fp32 may be twice as fast as torch's default, MKL.
    if weight.is_cpu and weight.dtype != torch.float16 and torch.cpu.get_capabilities().get("avx512_bf16"):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight)
        return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")
    # On other CPUs torch's bf16 is many times slower. bf16 hardware also sums in fp32, and rounds once at the end.
    if weight.is_cpu and weight.dtype == torch.bfloat16:
        widened = product(weight.float(), None if bias is None else bias.float())
        return lambda inputs: widened(inputs.float()).bfloat16()
    return lambda inputs: nn.functional.linear(inputs, weight, bias)


class Int8Linear:
    """Each token has its own scale, so that a text's result does not depend on the others in its batch."""

    def __init__(self, weight: Tensor, bias: Tensor, input_size: Tensor | None) -> None:
        # A few channels of a layer norm are far larger than the rest. Half of that is moved into the weights.
        self.smoothing = None if input_size is None else input_size.float().clamp(min=1e-3).rsqrt()
        if self.smoothing is not None:
            weight = weight / self.smoothing
        # Without VNNI the CPU adds pairs of products in 16 bits, which full 8-bit weights would overflow.
        features = torch.cpu.get_capabilities()
        limit = 127 if features.get("avx512_vnni") or features.get("avx_vnni") else 63
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-12) / limit
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.smoothing is not None:
            inputs = inputs * self.smoothing
        step = (
            torch.maximum(inputs.amax(dim=1, keepdim=True), -inputs.amin(dim=1, keepdim=True)).clamp_(min=1e-12) / 127
        )
        products = self._product((inputs * step.reciprocal()).add_(128.5).to(torch.uint8))
        return torch.addcmul(self.bias, products, step, out=products)

    def _product(self, rounded: Tensor) -> Tensor:
        """Of inputs rounded to 0..255, where 128 stands for zero."""
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products


class _Product(nn.Module):
    """A linear layer that multiplies in another precision, and leaves the rest of its model in fp32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.weight = dtype, None  # T5 asks a layer for its weight's type
        self.product = product(
            weight.detach().to(dtype).contiguous(), None if bias is None else bias.detach().to(dtype)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(inputs.to(self.dtype)).float()


def multiply_in(model: nn.Module, dtype: torch.dtype) -> None:
    """Gives a model of our own the fastest products in this precision."""
    for place, part in list(model.named_modules()):
        if isinstance(part, Conv1D | nn.Linear):
            weight = part.weight if isinstance(part, nn.Linear) else part.weight.T
            # GPT-2's logits lie near -100, where bf16 is coarse. Centring them changes no probability.
            centred = weight - weight.mean(dim=0) if place == "lm_head" else weight
            model.set_submodule(place, _Product(centred, part.bias, dtype))
