"""Small classifiers with random weights and real tokenizers."""

import torch
import transformers
from conftest import SST2
from stubs import NAMES

from clarelib.models.loading import load_tokenizer


def tiny(family, num_labels=3, **config):
    tokenizer = load_tokenizer(
        {"roberta": NAMES["infiller"], "distilbert": SST2, "gpt2": NAMES["language_model"]}.get(
            family, NAMES["encoder"]
        )
    )
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 64,
    }
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), num_labels=num_labels, **sizes, **config
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    return model, tokenizer
