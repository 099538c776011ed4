"""One set of checks over a tiny random model of every family of classifiers in transformers."""

import string
import warnings
from collections import defaultdict

import pytest
import stubs
import torch
import transformers
from stubs import engine_for
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES as FAMILIES,
)

import clarelib
from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.files.rows import Row
from clarelib.requests import predicted

pytestmark = pytest.mark.slow

TEXTS = [
    "a good old film overall",
    "the food was cold [SEP] and the place was very small",
    "a warm place",
]
SIZES = {
    32: "hidden_size d_model n_embd emb_dim dim embedding_size d_embed word_embed_proj_dim "
    "pooler_hidden_size input_embedding_size output_embedding_size intra_bottleneck_size "
    "true_hidden_size d_latents intermediate_size d_ff ffn_dim d_inner n_inner hidden_dim "
    "encoder_ffn_dim decoder_ffn_dim dff moe_intermediate_size "
    "shared_expert_intermediate_size feed_forward_size ffn_hidden_size "
    "expert_ffn_hidden_size",
    16: "head_dim d_kv d_head attention_head_size kv_channels v_head_dim qk_head_dim "
    "kv_lora_rank q_lora_rank",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim",
    4: "num_experts num_local_experts n_routed_experts",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "num_decoder_layers num_attention_heads n_head n_heads num_heads "
    "encoder_attention_heads decoder_attention_heads num_key_value_heads "
    "num_experts_per_tok",
    1: "n_group topk_group",
}


def tokenizer():
    words = [
        "[UNK]",
        "[PAD]",
        "[SEP]",
        "[CLS]",
        "[MASK]",
        *string.ascii_lowercase,
        *stubs.WORDS,
        *" ".join(TEXTS).split(),
    ]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(words))}
    return transformers.BertTokenizer(
        vocabulary, padding_side="left", model_input_names=["input_ids", "attention_mask"]
    )


def shrunk(config):
    """The family's own settings, with every size that we know of made small."""
    values = {
        name: value
        for name, value in config.to_dict().items()
        if name not in ("layer_types", "mlp_layer_types")
    }
    for size, names in SIZES.items():
        values |= {name: size for name in names.split() if type(values.get(name)) is int}
    values |= {
        name: shrunk(getattr(config, name))
        for name in config.sub_configs
        if getattr(config, name, None)
    }
    ids = {
        "vocab_size": 64,
        "pad_token_id": 1,
        "eos_token_id": 2,
        "bos_token_id": 3,
        "decoder_start_token_id": 3,
    }
    return values | ids


def tiny_model(family):
    """None where a small one cannot be made by shrinking the sizes above."""
    try:
        kind = transformers.CONFIG_MAPPING[family]
        config = kind(**shrunk(kind()) | {"id2label": dict(enumerate("abc")), "label2id": None})
        with torch.device("meta"):
            if (
                transformers.AutoModelForSequenceClassification.from_config(config).num_parameters()
                > 3e7
            ):
                return None
        torch.manual_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_config(
            config, dtype=torch.float32
        ).eval()
    except Exception:
        return None
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@torch.no_grad()
def outcome(model, words):
    def alone(text):
        return model(**words(text, return_tensors="pt")).logits[0].softmax(0).tolist()

    settings, rows = make_settings(sim=None), [Row(*row) for row in enumerate(TEXTS)]
    try:
        engine = engine_for((model, words), **stubs.helpers() | {"precision": "bf16"})
        engine.check(rows, settings)
        results = list(engine.attack(rows[:1], "clare", settings))
    except ClareError:
        return "refused"
    texts = [*TEXTS, "a bad old film overall"]
    right = engine.predict(texts) == [pytest.approx(alone(text), abs=1e-3) for text in texts]
    right &= all("abc"[predicted(alone(result.final))] == result.predicted for result in results)
    return "attacked" if right else "wrong"


def test_every_family_is_attacked_as_it_answers_alone_or_is_refused_with_a_reason():
    found, words = defaultdict(list), tokenizer()
    with warnings.catch_warnings(action="ignore"):
        for family in FAMILIES:
            model = tiny_model(family)
            found[outcome(model, words) if model else "not built"].append(family)
    print(
        {name: len(families) for name, families in found.items()},
        found["refused"],
        found["not built"],
    )
    assert not found["wrong"] and len(found["attacked"]) > 0.7 * len(FAMILIES)
    assert {"xlnet", "deberta", "deberta-v2", "bart", "gpt2", "llama", "t5"} <= set(
        found["attacked"]
    )


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", ["deberta", "deberta-v2"])
def test_deberta_is_attacked_in_reduced_precision(family, precision):
    options = stubs.options() | {"precision": precision, "sim": None}
    assert clarelib.attack(TEXTS[0], (tiny_model(family), tokenizer()), **options).queries > 10
