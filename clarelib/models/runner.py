"""The one batched runner under every model: device, precision, length buckets, token budget, out-of-memory retry."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from clarelib.errors import ClareError
from clarelib.models.hardware import DTYPES, best_device, best_precision, without_cudnn_attention

# On a CPU a batch should stay in the cache; on a GPU it should dwarf the cost of launching its kernels.
TOKEN_BUDGETS = {"cpu": 1536, "mps": 16_384, "cuda": 131_072}


def spell(ids: Iterable[int]) -> str:
    """Token ids as a string, a character each. Python cuts, joins and hashes that far faster than a tuple."""
    return "".join(map(chr, ids))


def read_ids(spelt: str) -> np.ndarray:
    return np.frombuffer(spelt.encode("utf-32-le", "surrogatepass"), "<i4").copy()


class Tokens(NamedTuple):
    ids: str  # as `spell` gives them
    first_segment: int | None = None  # how many tokens have type 0, if not all
    focus: int = 0  # the one position whose output is wanted, where only one is


class Batch:
    """Texts laid end to end with no padding, the longest first."""

    def __init__(self, rows: Sequence[Tokens], runner: "Runner") -> None:
        self.rows = rows
        ids, first_segments, focus = zip(*rows, strict=True)
        lengths = np.array(list(map(len, ids)))
        offsets = np.concatenate([[0], lengths.cumsum()])
        self.size, self.longest, self.tokens = len(rows), int(lengths[0]), int(offsets[-1])
        self.runs = [(length, len(list(same))) for length, same in groupby(lengths.tolist())]
        self.ids = runner.send(read_ids("".join(ids))).long()
        self.offsets = runner.send(offsets.astype(np.int32))
        self.focus = runner.send(np.array(focus))
        self.second_starts = runner.send(np.array([size or self.longest for size in first_segments]))

    # These run on the device, as part of the model that asks for them.

    @cached_property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    @cached_property
    def owner(self) -> Tensor:
        return torch.repeat_interleave(self.lengths, output_size=self.tokens).long()

    @cached_property
    def positions(self) -> Tensor:
        return torch.arange(self.tokens, device=self.ids.device) - self.offsets[self.owner]

    @cached_property
    def types(self) -> Tensor:
        return (self.positions >= self.second_starts[self.owner]).long()

    def pad(self, values: Tensor, filler: int = 0) -> Tensor:
        padded = values.new_full((self.size, self.longest, *values.shape[1:]), filler)
        padded[self.owner, self.positions] = values
        return padded

    def for_transformers(self, tokenizer: PreTrainedTokenizerBase) -> dict[str, Tensor]:
        inputs = {
            "input_ids": self.pad(self.ids, tokenizer.pad_token_id or 0),
            "attention_mask": self.pad(torch.ones_like(self.ids)),
        }
        if "token_type_ids" in tokenizer.model_input_names:
            inputs["token_type_ids"] = self.pad(self.types)
        return inputs


class Runner:
    def __init__(self, device: str = "auto", precision: str = "auto", fast_paths: bool = True) -> None:
        self.device = best_device(device)
        self.precision = best_precision(self.device, precision)
        self.fast_paths = fast_paths
        self.token_budget = TOKEN_BUDGETS.get(self.device.type, TOKEN_BUDGETS["cpu"])
        self.reset_counts()

    def reset_counts(self) -> None:
        """Each model's work is counted. On a GPU the seconds are those of launching it."""
        self.tokens: Counter[str] = Counter()
        self.seconds: dict[str, float] = defaultdict(float)

    def autocast(self, reduced: bool = True) -> AbstractContextManager[object]:
        """The run's precision for a model on the general path, which has no int8."""
        dtype = DTYPES[self.precision if reduced else "fp32"]
        return torch.autocast(self.device.type, None if dtype == torch.float32 else dtype, dtype != torch.float32)

    def send(self, array: object) -> Tensor:
        tensor = torch.as_tensor(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def fetch(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Starts a copy to the CPU, and returns the function that waits for it."""
        if tensor.device.type != "cuda":
            return tensor.cpu
        copy = tensor.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(tensor.device).record_event()

        def wait() -> Tensor:
            copied.synchronize()
            return copy

        return wait

    def fetch_list(self, tensor: Tensor) -> Callable[[], list[Any]]:
        wait = self.fetch(tensor)
        return lambda: wait().tolist()

    @torch.inference_mode()
    def run(self, name: str, forward: Callable[[Batch], Tensor], rows: Sequence[Tokens], weight: int = 1) -> Tensor:
        """One output for each input. A model whose tokens take `weight` times the memory gets smaller batches."""
        unique = sorted(dict.fromkeys(rows), key=lambda row: len(row[0]), reverse=True)
        outputs, done = [], 0
        while done < len(unique):
            part = unique[done : done + max(1, self.token_budget // weight // len(unique[done].ids))]
            try:
                batch = Batch(part, self)
                began = time.perf_counter()
                with without_cudnn_attention():
                    outputs.append(forward(batch))
            except RuntimeError as error:
                # MPS raises a plain RuntimeError.
                if "out of memory" not in str(error):
                    raise
                if len(part) == 1:
                    raise ClareError(f"{self.device} runs out of memory on one text for the {name}") from error
                self.token_budget = len(part) * len(part[0].ids) * weight // 2
                continue
            self.seconds[name] += time.perf_counter() - began
            self.tokens[name] += batch.tokens
            done += len(part)
        places = dict(zip(unique, range(len(unique)), strict=True))
        return torch.cat(outputs)[self.send(np.array(list(map(places.__getitem__, rows))))]
