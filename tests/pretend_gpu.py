"""A GPU that is not there, but keeps CUDA's rules.

A tensor that is sent to "cuda" stays in the CPU's memory, and its storage gets a tag. Each
operation passes the tag on, and raises where CUDA would: if it mixes devices, indexes a CPU tensor
with a tagged one, or hands a tagged one to NumPy. It shows neither speed nor overflow in fp16.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA = torch.device("cuda", 0)
# These may take tensors of both devices.
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "apply", "backward"}
_INDEXING = {"__getitem__", "__setitem__"}
_TO_NUMPY = {"numpy", "__array__"}


def is_tagged(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_pretend_gpu", False)


def _tag(value):
    for tensor in _tensors(value):
        tensor.untyped_storage().on_pretend_gpu = True
    return value


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def _to_cpu(value):
    return "cpu" if _is_cuda(value) else value


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0]
        if function is torch.device or function is torch._C._nn._parse_to:
            return function(*args, **kwargs)

        tensors = _tensors([args, kwargs])
        on_gpu = any(map(is_tagged, tensors))
        if on_gpu:
            self._check(name, args, tensors)
        if kwargs.get("device") is not None:
            on_gpu = _is_cuda(kwargs["device"])
            made = function(*args, **tree_map(_to_cpu, kwargs))
            made = made.clone() if any(made is given for given in tensors) else made
        else:
            made = function(*args, **kwargs)
        return _tag(made) if on_gpu and name not in _CROSSING else made

    def _attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if not is_tagged(tensor):
            return getter(tensor)
        pretended = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        return pretended[name] if name in pretended else _tag(getter(tensor))

    def _moved(self, name, tensor, *args, **kwargs):
        devices = [name] if name in ("cpu", "cuda") else []
        for given in [*args, *kwargs.values()]:
            if isinstance(given, Tensor):
                devices.append("cuda" if is_tagged(given) else "cpu")
            elif isinstance(given, str | torch.device):
                devices.append(given)
        to_gpu = _is_cuda(devices[0]) if devices else is_tagged(tensor)
        moved = tensor
        if name in ("to", "type_as"):
            moved = getattr(tensor, name)(*map(_to_cpu, args), **tree_map(_to_cpu, kwargs))
        if to_gpu != is_tagged(tensor):
            moved = moved.clone()
        return _tag(moved) if to_gpu else moved

    def _check(self, name, args, tensors):
        if name in _TO_NUMPY:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in _INDEXING:
            # A CPU index may pick from a GPU's tensor, but not the other way round.
            if not is_tagged(args[0]) and any(map(is_tagged, _tensors(args[1]))):
                raise RuntimeError("indices should be either on cpu or on the same device")
            tensors = _tensors([args[0], args[2:]])
        # A single number may stay on the CPU.
        devices = {is_tagged(tensor) for tensor in tensors if tensor.dim() or is_tagged(tensor)}
        if len(devices) > 1 and name not in _CROSSING:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


@contextmanager
def pretend_gpu():
    """It is a card with tensor cores, but from before flash attention, whose kernel needs a GPU."""
    stream = SimpleNamespace(record_event=lambda: SimpleNamespace(synchronize=lambda: None))
    real_autocast = torch.autocast

    class Autocast(real_autocast):
        def __init__(self, device_type, *args, **kwargs):
            super().__init__(_to_cpu(device_type), *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch, PretendGpu():
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 5))
        patch.setattr(torch.cuda, "get_device_name", lambda device=None: "a pretend GPU")
        patch.setattr(torch.cuda, "current_stream", lambda device=None: stream)
        patch.setattr(torch.cuda, "device", lambda device: nullcontext())
        patch.setattr(torch, "autocast", Autocast)
        yield
