"""A tiny model with random weights for every role, saved as folders. Nothing is downloaded."""

import copy

import torch
import transformers
from random_models import random_models

from clarelib.models.runner import Runner

ENTAILMENT = {0: "contradiction", 1: "entailment", 2: "neutral"}
# For each: its head, its family and its own settings.
KINDS = {
    "bert": ("SequenceClassification", "bert", {"id2label": {0: "sport", 1: "business"}}),
    "electra": ("SequenceClassification", "electra", {"id2label": {0: "sport", 1: "business"}}),
    "language_model": ("CausalLM", "gpt2", {}),
    "substituter": ("MaskedLM", "bert", {}),
    "judge": ("SequenceClassification", "deberta-v2", {"id2label": ENTAILMENT}),
    "task_judge": (
        "Seq2SeqLM",
        "t5",
        {"d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 0},
    ),
}


def save_all(folder):
    """It gives each kind's folder."""
    _, tokenizer = random_models(Runner("cpu", "fp32"), tiny=True)["victim"]
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.bos_token = tokenizer.cls_token
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 32}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4}
    torch.manual_seed(0)
    for name, (head, family, settings) in KINDS.items():
        config = transformers.AutoConfig.for_model(family, **sizes, **settings)
        model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.15 * torch.randn_like(parameter)
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return {name: str(folder / name) for name in KINDS}
