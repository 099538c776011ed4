"""Stable fingerprints of rows, recipes, settings and weights."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

LENGTH = 16


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:LENGTH]


def tensors_digest(weights: Iterable[Any]) -> str:
    hasher = hashlib.sha256()
    for tensor in _tensors(weights):
        numbers = tensor.dequantize() if tensor.is_quantized else tensor.detach().float()
        hasher.update(numbers.cpu().contiguous().numpy().data)
    return hasher.hexdigest()[:LENGTH]


def _tensors(weights: Iterable[Any]) -> Iterator["Tensor"]:
    """A quantised layer keeps its weights in a tuple, beside things that are no tensors."""
    for weight in weights:
        if isinstance(weight, tuple):
            yield from _tensors(weight)
        elif hasattr(weight, "is_quantized"):
            yield weight
