"""The device, and the precision that it is fast at."""

import warnings
from contextlib import AbstractContextManager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from clarelib.errors import ClareError, check_names, one_line

# The type of the numbers that pass between layers. int8 rounds only inside each product.
DTYPES = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "int8": torch.float32,
}
_GPU_ADVICE = (
    "install the build of torch that suits this card and its driver "
    "(https://pytorch.org/get-started/locally), or a newer driver"
)


def best_device(name: str = "auto") -> torch.device:
    """`auto` is a GPU if there is one. It is never Apple's MPS, on which this has not been run."""
    if name != "auto":
        return _working(name)
    # This counts the cards that the driver sees, even those that this torch cannot use.
    if not torch.cuda.device_count():
        return torch.device("cpu")
    try:
        return _working("cuda")
    except ClareError as error:
        warnings.warn(f"running on the CPU, since {error}", stacklevel=2)
        return torch.device("cpu")


def _working(name: str) -> torch.device:
    try:
        # Memory can be had on a card that is too old. Only a kernel shows that it cannot be used.
        with warnings.catch_warnings(action="ignore"):
            probe = torch.ones(1, device=name) + 1
            probe.item()
    except (RuntimeError, AssertionError) as error:
        advice = f"; {_GPU_ADVICE}" if name.startswith("cuda") else ""
        raise ClareError(f"device {name!r} cannot be used ({one_line(error)}){advice}") from error
    return probe.device


def best_precision(device: torch.device, name: str = "auto") -> str:
    """It goes by the hardware's features, not by a timing, so that a run resumes as it began.

    `auto` never chooses int8, whose rounding weakens the search.
    """
    check_names([name], ["auto", *DTYPES], "precision")
    if name == "int8" and device.type != "cpu":
        raise ClareError("precision int8 runs on the CPU only")
    if name != "auto":
        return name
    if device.type == "cuda":
        # fp16 is as fast as bf16 on every card with tensor cores, and eight times finer.
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        return "fp16" if has_tensor_cores else "fp32"
    if device.type == "mps":
        return "fp16"
    features = torch.cpu.get_capabilities()
    # Without AMX, Intel's bf16 instructions are slower than fp32. AMD's are much faster.
    is_amd = "AMD" in str(features.get("cpu_name"))
    has_fast_bf16 = features.get("amx_bf16") or (is_amd and features.get("avx512_bf16"))
    return "bf16" if has_fast_bf16 else "fp32"


def without_cudnn_attention() -> AbstractContextManager[object]:
    """cuDNN's attention builds a plan for each new shape, and our shapes always change."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    kernels: AbstractContextManager[object] = sdpa_kernel(others)
    return kernels


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple MPS"
    processor = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{processor}, {torch.get_num_threads()} threads"
