"""A causal language model's loss. Its exponential is the perplexity."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from clarelib.models.linear import Product, channel_sizes, leave_file
from clarelib.models.loading import load_model, load_tokenizer, token_limit
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.tokenizing import Tokenizer

ROLE = "language model"
IGNORED = -100  # cross_entropy gives this target no loss


class LanguageModel:
    def __init__(
        self,
        name: str,
        runner: Runner,
        model: PreTrainedModel = None,
        tokenizer: PreTrainedTokenizerBase = None,
    ) -> None:
        """The `model` and its `tokenizer` are loaded by `name`, unless they are given."""
        self.name = name
        self.runner = runner
        self.tokenizer = tokenizer or load_tokenizer(name)
        model = (model or load_model("AutoModelForCausalLM", name)).to(runner.device)
        limit = token_limit(model, self.tokenizer) - 1  # leaves room for the start token
        self.tokenize = Tokenizer(self.tokenizer, limit, bare=True)
        is_gpt2 = (
            model.config.model_type == "gpt2" and model.config.activation_function == "gelu_new"
        )
        self.is_fast = runner.fast_paths and is_gpt2
        self.forward = _SharingGPT2(model, runner) if self.is_fast else partial(_plainly, model)

    def loss(self, texts: Sequence[str]) -> Callable[[], list[float]]:
        """Each text's mean loss a token. A start token goes first, so that each token has one."""
        start = spell([self.tokenizer.bos_token_id])
        rows = [Tokens(start + row.ids) for row in self.tokenize(texts)]
        # transformers computes all the logits at once, which takes far more memory.
        losses = self.runner.run(ROLE, self.forward, rows, weight=1 if self.is_fast else 4)
        return self.runner.fetch_list(ROLE, losses)


def _plainly(model: PreTrainedModel, batch: Batch) -> Tensor:
    # Padding comes after the text, where causal attention hides it.
    logits = model(input_ids=batch.pad(batch.ids), use_cache=False).logits
    guesses = logits[:, :-1]  # (texts, longest - 1, vocabulary)
    following = batch.pad(batch.ids, IGNORED)[:, 1:]  # (texts, longest - 1)
    losses = cross_entropy(guesses.flatten(0, 1), following.flatten(), reduction="none")
    return losses.view_as(following).sum(dim=1) / (batch.lengths - 1)


class _SharingGPT2:
    """GPT-2's forward pass, in which texts that begin alike share that work.

    A token's state depends only on the tokens up to it, which we call its beginning. The
    candidates for one word share all before that word, so they have few distinct beginnings.
    """

    def __init__(self, model: PreTrainedModel, runner: Runner) -> None:
        self.runner = runner
        self.gpt2 = model.transformer

        def product(layer: Conv1D, norm: nn.LayerNorm | None = None) -> Product:
            # GPT-2's Conv1D is a linear layer with its weight transposed.
            sizes = channel_sizes(norm) if norm else None
            return Product(layer.weight.T, layer.bias, runner.precision, sizes)

        for block in self.gpt2.h:
            block.attn.c_attn = product(block.attn.c_attn, block.ln_1)
            block.attn.c_proj = product(block.attn.c_proj)
            block.mlp.c_fc = product(block.mlp.c_fc, block.ln_2)
            block.mlp.act = nn.GELU("tanh")  # its own, in one pass
            block.mlp.c_proj = product(block.mlp.c_proj)
        # The logits lie near -100, where rounding is coarse. Centring changes no probability.
        centred = model.lm_head.weight - model.lm_head.weight.mean(dim=0)
        self.head = Product(centred, None, runner.precision, channel_sizes(self.gpt2.ln_f))
        leave_file(self.gpt2)

    def __call__(self, batch: Batch) -> Tensor:
        beginnings = [row.ids[:end] for row in batch.rows for end in range(1, len(row.ids) + 1)]
        a_token_with = {beginning: token for token, beginning in enumerate(beginnings)}
        number_of = {beginning: number for number, beginning in enumerate(a_token_with)}
        kept = self.runner.send(list(a_token_with.values()))  # (distinct,)
        shared = self.runner.send([number_of[beginning] for beginning in beginnings])  # (tokens,)
        states = self._states(batch, kept, shared)  # (distinct, width)

        # Each token is predicted from the one before it. A text's first token is left out.
        losses = self._losses(states, shared.roll(1), batch.ids)  # (tokens,)
        return batch.pad(losses)[:, 1:].sum(dim=1) / (batch.lengths - 1)

    def _states(self, batch: Batch, kept: Tensor, shared: Tensor) -> Tensor:
        owner = batch.owner[kept]
        positions = batch.positions[kept]
        laid_out = batch.pad(shared)  # (texts, longest)
        hidden = self.gpt2.wte(batch.ids[kept]) + self.gpt2.wpe(positions)  # (distinct, width)
        for block in self.gpt2.h:
            attention = block.attn
            projected = attention.c_attn(block.ln_1(hidden))
            projected = projected.unflatten(1, (3, attention.num_heads, -1))
            # Only the attention needs whole texts. Each is (texts, heads, longest, head size).
            query, key, value = projected[laid_out].transpose(1, 3).unbind(2)
            attended = scaled_dot_product_attention(
                query, key, value, is_causal=True, scale=attention.scaling
            )
            hidden += attention.c_proj(attended[owner, :, positions].flatten(1))
            hidden += block.mlp(block.ln_2(hidden))
        return torch.as_tensor(self.gpt2.ln_f(hidden))

    def _losses(self, states: Tensor, predicting: Tensor, ids: Tensor) -> Tensor:
        """The loss of each of `ids`, from the state that is `predicting` it."""
        losses = torch.zeros(len(ids), device=ids.device)
        size = self.runner.logits_at_once
        for start in range(0, len(states), size):
            log_probabilities = self.head(states[start : start + size]).log_softmax(dim=1)
            place = (predicting - start).clamp(0, len(log_probabilities) - 1)
            is_here = place == predicting - start
            losses -= is_here * log_probabilities[place, ids]
        return losses
