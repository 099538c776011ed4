"""Stand-ins that need no download: seeded random weights in the real models' shapes, and one tokenizer for all."""

import random
import string
from functools import cache
from typing import Any

import torch
import transformers

from clarelib.models.infiller import Infiller
from clarelib.models.runner import Runner
from clarelib.models.similarity import TransformerEncoder
from clarelib.study import datasets
from clarelib.text import split_words

VOCABULARY = 50_265  # as distilroberta's
TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def random_texts(count: int, words: int) -> list[str]:
    sentences, rng = list(datasets.load("demo_topics", "train").text), random.Random(0)
    return [" ".join(" ".join(rng.choices(sentences, k=words)).split()[:words]) for _ in range(count)]


@cache
def _tokenizer(size: int) -> Any:
    """WordPiece over the demo's words, filled up from the tagger's lexicon."""
    from textblob.en import lexicon

    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters, *("##" + c for c in letters)]
    words = [*split_words(" ".join(datasets.load("demo_topics", "train").text)), *sorted(lexicon)]
    vocabulary = list(dict.fromkeys([*pieces, *(word.lower() for word in words if word.isalpha())]))[:size]
    return transformers.BertTokenizer(vocab={piece: number for number, piece in enumerate(vocabulary)})


def random_models(runner: Runner, tiny: bool = False, bias: float = 0.01) -> dict[str, Any]:
    """As BERT-base, distilroberta and MiniLM-L6. The victim leans to its first class by `bias`."""
    tokenizer = _tokenizer(VOCABULARY // (10 if tiny else 1))
    shared = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    shared |= TINY | {"initializer_range": 0.3} if tiny else {}
    mini = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    roberta = {"num_hidden_layers": 6, "max_position_embeddings": 514, "type_vocab_size": 1}
    torch.manual_seed(0)
    victim = transformers.BertForSequenceClassification(transformers.BertConfig(**shared))
    victim.classifier.bias.data[0] = bias
    infiller = transformers.RobertaForMaskedLM(transformers.RobertaConfig(**roberta | shared)).eval()
    encoder = transformers.BertModel(transformers.BertConfig(**mini | shared)).eval()
    return {
        "victim": (victim, tokenizer),
        "infiller": Infiller("random distilroberta", runner, infiller, tokenizer),
        "encoder": TransformerEncoder("random MiniLM-L6", runner, encoder, tokenizer),
    }
