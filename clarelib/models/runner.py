"""The one batched runner under every model.

It owns the device and the precision. It drops repeated texts, sorts the rest by length, cuts them
into batches of a fixed number of tokens, and halves a batch that runs out of memory.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from clarelib.errors import ClareError
from clarelib.models.hardware import DTYPES, best_device, best_precision, without_cudnn_attention

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Item = TypeVar("Item")

# On a CPU a batch should stay in the cache. On a GPU it should dwarf the launching of its kernels.
TOKEN_BUDGETS = {"cpu": 1024, "mps": 16_384, "cuda": 131_072}


def spell(ids: Iterable[int]) -> str:
    """Token ids as a string, a character each. Python cuts, joins and hashes that very fast."""
    return "".join(map(chr, ids))


def read_ids(spelt: str) -> np.ndarray:
    """The reverse of `spell`."""
    return np.frombuffer(spelt.encode("utf-32-le", "surrogatepass"), "<i4").copy()


class Tokens(NamedTuple):
    """One input to a model."""

    ids: str  # as `spell` gives them
    first_segment: int | None = None  # in a pair, how many tokens have type 0
    focus: int = 0  # the position whose output is wanted, where only one is


class Batch:
    """Texts laid end to end with no padding, the longest first."""

    def __init__(self, rows: Sequence[Tokens], runner: "Runner") -> None:
        self.rows = rows
        ids, first_segments, focus = zip(*rows, strict=True)
        lengths = [len(one) for one in ids]
        self.size = len(rows)
        self.longest = lengths[0]
        self.tokens = sum(lengths)
        # For each length: (that length, how many texts have it).
        self.runs = [(length, len(list(same))) for length, same in groupby(lengths)]

        self.ids = runner.send(read_ids("".join(ids))).long()  # (tokens,)
        self.offsets = runner.send(np.cumsum([0, *lengths], dtype=np.int32))  # (texts + 1,)
        self.focus = runner.send(np.array(focus))  # (texts,)
        second_starts = [size or self.longest for size in first_segments]
        self.second_starts = runner.send(np.array(second_starts))  # (texts,)

    # These are computed on the device, and only for a model that asks for them.

    @cached_property
    def lengths(self) -> Tensor:
        return self.offsets.diff()  # (texts,)

    @cached_property
    def owner(self) -> Tensor:
        """The number of each token's text."""
        return torch.repeat_interleave(self.lengths, output_size=self.tokens).long()  # (tokens,)

    @cached_property
    def positions(self) -> Tensor:
        """Each token's place in its own text."""
        places = torch.arange(self.tokens, device=self.ids.device)
        return places - self.offsets[self.owner]  # (tokens,)

    @cached_property
    def types(self) -> Tensor:
        """1 for each token of a pair's second text, and 0 for the others."""
        return (self.positions >= self.second_starts[self.owner]).long()  # (tokens,)

    def pad(self, values: Tensor, filler: int = 0) -> Tensor:
        """From (tokens, ...) to (texts, longest, ...)."""
        padded = values.new_full((self.size, self.longest, *values.shape[1:]), filler)
        padded[self.owner, self.positions] = values
        return padded

    def pad_in_front(self, values: Tensor) -> Tensor:
        """From (tokens,) to (texts, longest), with zeros before each text."""
        padded = values.new_zeros((self.size, self.longest))
        padded[self.owner, self.positions + (self.longest - self.lengths)[self.owner]] = values
        return padded

    def for_transformers(self, tokenizer: "PreTrainedTokenizerBase") -> dict[str, Tensor]:
        inputs = {
            "input_ids": self.pad(self.ids, tokenizer.pad_token_id or 0),
            "attention_mask": self.pad(torch.ones_like(self.ids)),
        }
        if "token_type_ids" in tokenizer.model_input_names:
            inputs["token_type_ids"] = self.pad(self.types)
        return inputs


# A model's forward pass: from a batch to (texts, ...).
Forward = Callable[[Batch], Tensor]


class Runner:
    def __init__(
        self, device: str = "auto", precision: str = "auto", fast_paths: bool = True
    ) -> None:
        """Without `fast_paths`, every model is run by transformers itself."""
        self.device = best_device(device)
        self.precision = best_precision(self.device, precision)
        self.fast_paths = fast_paths
        self.token_budget = TOKEN_BUDGETS.get(self.device.type, TOKEN_BUDGETS["cpu"])
        self.reset_counts()

    def reset_counts(self) -> None:
        """Each model's work is counted. On a GPU, the seconds are only those of launching it."""
        self.tokens: Counter[str] = Counter()
        self.seconds: dict[str, float] = defaultdict(float)

    @property
    def logits_at_once(self) -> int:
        """How many tokens may go through a head, which gives a number for each word there is."""
        return max(1, min(2048, self.token_budget // 8))

    def autocast(self, reduced: bool = True) -> AbstractContextManager[object]:
        """The run's precision, for a model that transformers runs. That has no int8."""
        dtype = DTYPES[self.precision]
        if not reduced or dtype == torch.float32:
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, dtype)

    def send(self, array: object) -> Tensor:
        """Starts a copy to the device."""
        tensor = torch.as_tensor(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def fetch(self, name: str, tensor: Tensor) -> Callable[[], Tensor]:
        """Starts a copy of a model's output to the CPU, and returns the function that waits for it.

        Every output comes back through here. A NaN fails every comparison, so a search would
        quietly find no candidate, and the victim would look robust.
        """
        on_cuda = tensor.device.type == "cuda"
        copy = tensor.to("cpu", non_blocking=on_cuda)
        copied = torch.cuda.current_stream(tensor.device).record_event() if on_cuda else None

        def wait() -> Tensor:
            if copied:
                copied.synchronize()
            if not copy.isfinite().all():
                is_reduced = self.precision != "fp32"
                advice = "set precision to fp32" if is_reduced else "its weights may be damaged"
                raise ClareError(f"the {name} gave NaN or infinity in {self.precision}; {advice}")
            return copy

        return wait

    def fetch_list(self, name: str, tensor: Tensor) -> Callable[[], list[Any]]:
        wait = self.fetch(name, tensor)
        return lambda: wait().tolist()

    @torch.inference_mode()
    def run(self, name: str, forward: Forward, rows: Sequence[Tokens], weight: int = 1) -> Tensor:
        """One output for each row, on the device.

        A model whose tokens take `weight` times the usual memory gets smaller batches.
        """
        unique = sorted(dict.fromkeys(rows), key=lambda row: len(row.ids), reverse=True)
        outputs = self.in_batches(
            name,
            partial(self._run_batch, name, forward),
            unique,
            cost=lambda row: len(row.ids) * weight,
        )

        place_of = {row: place for place, row in enumerate(unique)}
        places = self.send(np.array([place_of[row] for row in rows]))
        return torch.cat(outputs)[places]

    def in_batches(
        self,
        name: str,
        work: Callable[[Sequence[Item]], Tensor],
        items: Sequence[Item],
        cost: Callable[[Item], float],
    ) -> list[Tensor]:
        """The work's output for each batch. The costliest item, in tokens, comes first."""
        outputs = []
        done = 0
        while done < len(items):
            each = cost(items[done])
            part = items[done : done + max(1, int(self.token_budget / each))]
            try:
                outputs.append(work(part))
                done += len(part)
            except RuntimeError as error:
                # MPS has no error of its own for this, so the message must tell.
                if "out of memory" not in str(error):
                    raise
                if len(part) == 1:
                    raise ClareError(
                        f"{self.device} runs out of memory on one text for the {name}"
                    ) from error
                self.token_budget = int(len(part) * each / 2)
        return outputs

    def _run_batch(self, name: str, forward: Forward, rows: Sequence[Tokens]) -> Tensor:
        batch = Batch(rows, self)
        with self.working(name):
            output = forward(batch)
        self.tokens[name] += batch.tokens
        return output

    @contextmanager
    def working(self, name: str) -> Iterator[None]:
        """Every model's work goes in such a block, which counts its time."""
        began = time.perf_counter()
        with without_cudnn_attention():
            yield
        self.seconds[name] += time.perf_counter() - began
