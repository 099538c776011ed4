"""A causal language model's loss, for perplexity."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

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
        self.fast = runner.fast_paths and self.model.config.model_type == "gpt2"
        if self.fast:
            multiply_in(self.model, DTYPES[runner.precision])
        self.tokenize = Tokenizer(self.tokenizer, token_limit(self.model, self.tokenizer) - 1, plain_text=True)

    def loss(self, texts: Sequence[str]) -> Callable[[], list[float]]:
        """Each text's mean loss a token. The start token goes first, so that a text of one token has a loss too."""
        start = spell([self.tokenizer.bos_token_id])
        rows = [Tokens(start + row.ids) for row in self.tokenize(texts)]
        forward = self._forward_shared if self.fast else self._forward
        return self.runner.fetch_list(self.runner.run("language model", forward, rows, weight=4))

    def _forward(self, batch: Batch) -> Tensor:
        # Padding comes after the text, where causal attention hides it.
        logits = self.model(input_ids=batch.pad(batch.ids), use_cache=False).logits[:, :-1]
        following = batch.pad(batch.ids, -100)[:, 1:]
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), following.flatten(), reduction="none")
        return losses.view_as(following).sum(dim=1) / (batch.lengths - 1)

    def _forward_shared(self, batch: Batch) -> Tensor:
        """Candidates for one word begin alike, so each distinct beginning goes through GPT-2's products once."""
        gpt2, numbers = self.model.transformer, dict[str, int]()
        beginnings = [row.ids[:end] for row in batch.rows for end in range(1, len(row.ids) + 1)]
        shared = self.runner.send([numbers.setdefault(beginning, len(numbers)) for beginning in beginnings])
        kept = self.runner.send(list({beginning: place for place, beginning in enumerate(beginnings)}.values()))
        owner, positions = batch.owner[kept], batch.positions[kept]
        hidden = gpt2.wte(batch.ids[kept]) + gpt2.wpe(positions)
        for block in gpt2.h:
            attention = block.attn
            projected = attention.c_attn(block.ln_1(hidden)).unflatten(1, (3, attention.num_heads, -1))
            query, key, value = batch.pad(projected[shared]).transpose(1, 3).unbind(2)
            attended = scaled_dot_product_attention(query, key, value, is_causal=True, scale=attention.scaling)
            hidden = hidden + attention.c_proj(attended[owner, :, positions].flatten(1))
            hidden = hidden + block.mlp(block.ln_2(hidden))
        losses = -self.model.lm_head(gpt2.ln_f(hidden)).log_softmax(dim=1)[shared.roll(1), batch.ids]
        return batch.pad(losses)[:, 1:].sum(dim=1) / (batch.lengths - 1)
