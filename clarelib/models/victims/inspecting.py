"""What a transformers model's own parts say of it, before any text is run."""

import regex
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError


def check_classifier(name: str, model: PreTrainedModel, tokenizer: object) -> None:
    """Refuses what cannot be a trained text classifier."""
    kind = type(model).__name__
    is_own_class = "For" not in kind and hasattr(model, "classifier")
    if not (kind.endswith("ForSequenceClassification") or is_own_class):
        raise ClareError(
            f"{name} is a {kind}, not a text classifier; to attack it as one, wrap it in a function"
        )
    if model.config.problem_type == "regression":
        raise ClareError(f"{name} does not choose one of two or more classes")

    # A new head's bias starts at exactly zero, and one step of training moves it.
    linear_layers = [part for part in model.modules() if isinstance(part, nn.Linear)]
    head_bias = linear_layers[-1].bias if linear_layers else None
    if head_bias is not None and not head_bias.any():
        raise ClareError(f"{name} has an untrained head: fine-tune it first")

    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise ClareError(f"{name} needs its tokenizer, not a {type(tokenizer).__name__}")
    embedded = getattr(model.config.get_text_config(), "vocab_size", None)
    if embedded and len(tokenizer) > embedded:
        raise ClareError(
            f"the tokenizer of {name} has {len(tokenizer):,} tokens, and the model only "
            f"{embedded:,}; give its own tokenizer, or call resize_token_embeddings and train it"
        )


def output_names(name: str, config: PretrainedConfig) -> list[str]:
    """A single output is a sigmoid, and stands for the second of two classes."""
    numbers = sorted(config.id2label)
    if numbers != list(range(len(numbers))):
        raise ClareError(
            f"the id2label of {name} is numbered {numbers}; number it from 0 in its config.json"
        )
    names = [config.id2label[number] for number in numbers]
    if len(names) > 1:
        return names
    return ["LABEL_0", "LABEL_1"] if names == ["LABEL_0"] else [f"not {names[0]}", names[0]]


def special_strings(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """Its added tokens, such as [SEP] or <city>. One that is a plain word is left out."""
    return [token for token in tokenizer.get_added_vocab() if regex.search(r"[^\w\s-]", token)]


def is_quantised(model: nn.Module) -> bool:
    """Whether torch's own quantisation has been through it. Such a model runs on the CPU only."""
    return any(type(part).__module__.startswith("torch.ao.") for part in model.modules())
