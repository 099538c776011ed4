"""A causal language model's loss, for perplexity."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import multiply_in
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.tokenizing import Tokenizer, token_limit


class LanguageModel:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner = name, runner
        self.tokenizer = load_tokenizer(name)
        self.model = load_model("AutoModelForCausalLM", name).to(runner.device)
        if runner.fast_paths and self.model.config.model_type == "gpt2":
            multiply_in(self.model, DTYPES[runner.precision])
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
