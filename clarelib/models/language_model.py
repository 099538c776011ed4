"""A causal language model's loss. Its exponential is the perplexity."""

from collections.abc import Callable, Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from clarelib.models.hardware import DTYPES
from clarelib.models.linear import multiply_in
from clarelib.models.loading import load_model, load_tokenizer, token_limit
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.tokenizing import Tokenizer

ROLE = "language model"
IGNORED = -100  # cross_entropy gives this target no loss


class LanguageModel:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name = name
        self.runner = runner
        self.tokenizer = load_tokenizer(name)
        self.model = load_model("AutoModelForCausalLM", name).to(runner.device)
        self.is_fast = runner.fast_paths and self.model.config.model_type == "gpt2"
        if self.is_fast:
            multiply_in(self.model, DTYPES[runner.precision])
        limit = token_limit(self.model, self.tokenizer) - 1  # leaves room for the start token
        self.tokenize = Tokenizer(self.tokenizer, limit, bare=True)

    def loss(self, texts: Sequence[str]) -> Callable[[], list[float]]:
        """Each text's mean loss a token. A start token goes first, so that each token has one."""
        start = spell([self.tokenizer.bos_token_id])
        rows = [Tokens(start + row.ids) for row in self.tokenize(texts)]
        forward = self._shared_forward if self.is_fast else self._plain_forward
        return self.runner.fetch_list(ROLE, self.runner.run(ROLE, forward, rows, weight=4))

    def _plain_forward(self, batch: Batch) -> Tensor:
        # Padding comes after the text, where causal attention hides it.
        logits = self.model(input_ids=batch.pad(batch.ids), use_cache=False).logits
        guesses = logits[:, :-1]  # (texts, longest - 1, vocabulary)
        following = batch.pad(batch.ids, IGNORED)[:, 1:]  # (texts, longest - 1)
        losses = cross_entropy(guesses.flatten(0, 1), following.flatten(), reduction="none")
        return losses.view_as(following).sum(dim=1) / (batch.lengths - 1)

    def _shared_forward(self, batch: Batch) -> Tensor:
        """GPT-2's forward pass, in which texts that begin alike share that work.

        A token's state depends only on the tokens up to it, which we call its beginning. The
        candidates for one word share all before that word, so they have few distinct beginnings.
        """
        beginnings = [row.ids[:end] for row in batch.rows for end in range(1, len(row.ids) + 1)]
        a_token_with = {beginning: token for token, beginning in enumerate(beginnings)}
        number_of = {beginning: number for number, beginning in enumerate(a_token_with)}
        kept = self.runner.send(list(a_token_with.values()))  # (distinct,)
        shared = self.runner.send([number_of[beginning] for beginning in beginnings])  # (tokens,)
        owner = batch.owner[kept]
        positions = batch.positions[kept]

        gpt2 = self.model.transformer
        hidden = gpt2.wte(batch.ids[kept]) + gpt2.wpe(positions)  # (distinct, width)
        for block in gpt2.h:
            attention = block.attn
            projected = attention.c_attn(block.ln_1(hidden))
            projected = projected.unflatten(1, (3, attention.num_heads, -1))
            # Only the attention needs whole texts. Each is (texts, heads, longest, head size).
            query, key, value = batch.pad(projected[shared]).transpose(1, 3).unbind(2)
            attended = scaled_dot_product_attention(
                query, key, value, is_causal=True, scale=attention.scaling
            )
            hidden = hidden + attention.c_proj(attended[owner, :, positions].flatten(1))
            hidden = hidden + block.mlp(block.ln_2(hidden))
        log_probabilities = self.model.lm_head(gpt2.ln_f(hidden)).log_softmax(dim=1)

        # Each token is predicted from the one before it. A text's first token is left out.
        losses = -log_probabilities[shared.roll(1), batch.ids]  # (tokens,)
        return batch.pad(losses)[:, 1:].sum(dim=1) / (batch.lengths - 1)
