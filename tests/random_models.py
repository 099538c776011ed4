"""Stand-ins that need no download: seeded random weights in the shapes of the real models."""

import copy
import random
import string
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers

from clarelib.models.infiller import Infiller
from clarelib.models.language_model import LanguageModel
from clarelib.models.runner import Runner
from clarelib.models.similarity import TransformerEncoder
from clarelib.models.substituter import Substituter
from clarelib.text import split_words

VOCABULARY = 50_265  # as distilroberta's
# What each changes in BERT-base, whose sizes are the defaults.
DISTILROBERTA = {"num_hidden_layers": 6, "max_position_embeddings": 514, "type_vocab_size": 1}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.3,
}


def demo_texts() -> list[str]:
    lines = (
        (Path(__file__).parents[1] / "data/demo/demo_topics.tsv").read_text("utf-8").splitlines()
    )
    return [line.split("\t")[2] for line in lines if line.startswith("train")]


def random_texts(count: int, words: int) -> list[str]:
    """Of the demo's sentences, strung together and cut to so many words."""
    rng = random.Random(0)
    sentences = demo_texts()
    strung = (" ".join(rng.choices(sentences, k=words)) for _ in range(count))
    return [" ".join(text.split()[:words]) for text in strung]


@cache
def _tokenizer(size: int) -> Any:
    """WordPiece over the demo's words, filled up from the tagger's lexicon."""
    from textblob.en import lexicon

    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    pieces += [f"##{letter}" for letter in letters]
    words = [*split_words(" ".join(demo_texts())), *sorted(lexicon)]
    pieces += [word.lower() for word in words if word.isalpha()]
    vocabulary = list(dict.fromkeys(pieces))[:size]
    return transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(vocabulary)})


def random_models(
    runner: Runner, tiny: bool = False, bias: float = 0.01, for_baselines: bool = False
) -> dict[str, Any]:
    """A victim, an infiller and an encoder. The victim leans to its first class by `bias`."""
    tokenizer = _tokenizer(VOCABULARY // 10 if tiny else VOCABULARY)
    shared = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    if tiny:
        shared |= TINY
    torch.manual_seed(0)
    victim = transformers.BertForSequenceClassification(transformers.BertConfig(**shared))
    victim.classifier.bias.data[0] = bias
    infiller = transformers.RobertaForMaskedLM(transformers.RobertaConfig(**DISTILROBERTA | shared))
    encoder = transformers.BertModel(transformers.BertConfig(**MINILM | shared))
    models = {
        "victim": (victim, tokenizer),
        "infiller": Infiller("random", runner, model=infiller.eval(), tokenizer=tokenizer),
        "encoder": TransformerEncoder("random", runner, encoder, tokenizer),
    }
    if for_baselines:
        bert = transformers.BertForMaskedLM(transformers.BertConfig(**shared))
        models["substituter"] = Substituter(
            "random", runner, model=bert.eval(), tokenizer=tokenizer
        )
        gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shared))
        with_start = copy.deepcopy(tokenizer)
        with_start.bos_token = with_start.cls_token
        models["language_model"] = LanguageModel("random", runner, gpt2.eval(), with_start)
    return models
