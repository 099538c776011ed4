"""How likely a generative model is to give each of a few answers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

# From the tokens that have been written, to the next one's log-probabilities: (texts, vocabulary).
NextToken = Callable[[tuple[int, ...]], Tensor]


def as_plain_text(prompt: str, tokenizer: PreTrainedTokenizerBase) -> str:
    """With a space in each special token. T5's tokenizer has no other way to read one as text."""
    added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    for token in dict.fromkeys([*tokenizer.all_special_tokens, *added]):
        prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
    return prompt


def log_likelihoods(next_token: NextToken, spellings: Sequence[Sequence[int]]) -> Tensor:
    """(texts, spellings). Each is followed only as far as it takes to tell it from the others."""
    next_token = cache(next_token)
    totals = []
    for ids in spellings:
        total = next_token(())[:, ids[0]]
        for step in range(1, len(ids)):
            if sum(other[:step] == ids[:step] for other in spellings) == 1:
                break
            total = total + next_token(tuple(ids[:step]))[:, ids[step]]
        totals.append(total)
    return torch.stack(totals, dim=1)


def decoder_of(model: PreTrainedModel, inputs: Mapping[str, Tensor]) -> NextToken:
    """For a model like T5, which reads its prompt once and answers with its other half."""
    encoded = model.get_encoder()(**inputs)

    def next_token(written: tuple[int, ...]) -> Tensor:
        ids = _for_each_text([model.config.decoder_start_token_id, *written], inputs)
        output = model(
            attention_mask=inputs["attention_mask"],
            decoder_input_ids=ids,
            encoder_outputs=encoded,
            use_cache=False,
        )
        return output.logits[:, -1].float().log_softmax(dim=1)

    return next_token


def continuation_of(model: PreTrainedModel, inputs: Mapping[str, Tensor]) -> NextToken:
    """For a model like GPT-2, which goes on from its prompt. Padding must be on the left."""

    def next_token(written: tuple[int, ...]) -> Tensor:
        answer = _for_each_text(written, inputs)
        ids = torch.cat([inputs["input_ids"], answer], dim=1)  # (texts, tokens)
        is_real = torch.cat([inputs["attention_mask"], torch.ones_like(answer)], dim=1)
        output = model(
            input_ids=ids,
            attention_mask=is_real,
            position_ids=(is_real.cumsum(dim=1) - 1).clamp(min=0),
            logits_to_keep=1,
            use_cache=False,
        )
        return output.logits[:, -1].float().log_softmax(dim=1)

    return next_token


def _for_each_text(tokens: Sequence[int], inputs: Mapping[str, Tensor]) -> Tensor:
    """(texts, tokens), on the inputs' device."""
    ids = inputs["input_ids"]
    return torch.tensor([tokens] * len(ids), dtype=torch.long).to(ids.device)
