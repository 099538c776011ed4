"""A causal language model's loss, for perplexity."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import product
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.tokenizing import Tokenizer, token_limit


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


def in_run_precision(model: nn.Module, runner: Runner) -> None:
    for place, part in list(model.named_modules()):
        if isinstance(part, Conv1D | nn.Linear):
            weight = part.weight if isinstance(part, nn.Linear) else part.weight.T
            # GPT-2's logits lie near -100, where bf16 is coarse. Centring them changes no probability.
            centred = weight - weight.mean(dim=0) if place == "lm_head" else weight
            model.set_submodule(place, _Product(centred, part.bias, DTYPES[runner.precision]))


class LanguageModel:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner = name, runner
        self.tokenizer = load_tokenizer(name)
        self.model = load_model("AutoModelForCausalLM", name).to(runner.device)
        if runner.fast_paths and self.model.config.model_type == "gpt2":
            in_run_precision(self.model, runner)
        self.tokenize = Tokenizer(self.tokenizer, token_limit(self.model, self.tokenizer) - 1, plain_text=True)

    def loss(self, texts: Sequence[str]) -> Callable[[], list[float]]:
        """Each text's mean loss a token. The start token goes first, so that a text of one token has a loss too."""
        start = spell([self.tokenizer.bos_token_id])
        rows = [Tokens(start + row.ids) for row in self.tokenize(texts)]
        return self.runner.fetch_list(self.runner.run("language model", self._forward, rows, weight=4))

    def _forward(self, batch: Batch) -> Tensor:
        # Padding comes after the text, where causal attention hides it.
        logits = self.model(input_ids=batch.pad(batch.ids), use_cache=False).logits[:, :-1]
        following = batch.pad(batch.ids, -100)[:, 1:]
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), following.flatten(), reduction="none")
        return losses.view_as(following).sum(dim=1) / (batch.lengths - 1)
