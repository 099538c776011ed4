"""The device, and the precision that it is fast at."""

from contextlib import AbstractContextManager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from clarelib.errors import ClareError, one_line

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}


def best_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ClareError(f"device {name!r} cannot be used ({one_line(error)})") from error


def best_precision(device: torch.device, name: str = "auto") -> str:
    """Chosen from the hardware's features rather than by timing, so that a run resumes in the precision it began in."""
    if name != "auto":
        if name not in DTYPES:
            raise ClareError(f"unknown precision {name!r}; choose from auto, {', '.join(DTYPES)}")
        if name == "int8" and device.type != "cpu":
            raise ClareError("precision int8 runs on the CPU only")
        return name
    if device.type == "cuda":
        # fp16 is as fast as bf16 on every card with tensor cores, and eight times finer.
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"
    if device.type == "mps":
        return "fp16"
    features = torch.cpu.get_capabilities()
    # Without AMX, Intel's bf16 instructions are slower than fp32. AMD's are much faster.
    if features.get("amx_bf16") or (features.get("avx512_bf16") and "AMD" in str(features.get("cpu_name"))):
        return "bf16"
    return "fp32"


def reduced_precision(device: torch.device) -> str:
    """The fastest on offer. int8 is never chosen unasked, since its rounding weakens the search."""
    if (best := best_precision(device)) != "fp32":
        return best
    return "int8" if device.type == "cpu" and torch.cpu.get_capabilities().get("avx2") else "bf16"


def without_cudnn_attention() -> AbstractContextManager[object]:
    """On an H100, torch may choose cuDNN's attention. That builds a plan for each new shape, and ours always change."""
    kernels: AbstractContextManager[object] = sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )
    return kernels


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple MPS"
    return f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')}, {torch.get_num_threads()} threads"
