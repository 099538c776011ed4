"""The TextCNN of the paper's appendix A.1, with no pretrained embeddings."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from clarelib.requests import VictimInput, texts_of
from clarelib.text import split_words

EMBEDDING_SIZE = 128
FILTERS = 100  # for each window
WINDOWS = (3, 4, 5)  # in words
DROPOUT = 0.5
MAX_VOCABULARY = 50_000
PADDING, UNKNOWN = 0, 1  # the two ids that are no words


def _convolve(convolution: nn.Module, vectors: Tensor, word_numbers: Tensor) -> Tensor:
    """(texts, windows, filters): what the convolution gives on `vectors[word_numbers]`.

    A filter's output is a sum of parts, one for each word of the window. An attack's texts share
    nearly all their words, so each word's parts are multiplied out once, and then looked up.
    """
    weight = convolution.get_parameter("weight")  # (filters, embedding size, width)
    width = weight.shape[2]
    parts = torch.einsum("we,fep->wpf", vectors, weight)  # (words, width, filters)
    windows = word_numbers.unfold(1, width, 1)  # (texts, windows, width)
    part_numbers = windows * width + torch.arange(width, device=vectors.device)
    sums = embedding_bag(part_numbers.flatten(0, 1), parts.flatten(0, 1), mode="sum")
    return sums.unflatten(0, windows.shape[:2]) + convolution.get_parameter("bias")


class TextCNN(nn.Module):
    def __init__(self, vocabulary: Sequence[str], labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = list(labels)
        self.word_ids = {word: number for number, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.embedding = nn.Embedding(len(vocabulary) + 2, EMBEDDING_SIZE, padding_idx=PADDING)
        # Embeddings of unit variance would drown the little that a small training set can teach.
        self.embedding.weight.data *= 0.1
        self.convolutions = nn.ModuleList(
            nn.Conv1d(EMBEDDING_SIZE, FILTERS, width) for width in WINDOWS
        )
        features = FILTERS * len(WINDOWS)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(features, len(labels)))

    @classmethod
    def for_texts(cls, texts: Iterable[str], labels: Sequence[str]) -> "TextCNN":
        counts = Counter(word for text in texts for word in split_words(text.lower()))
        return cls([word for word, _ in counts.most_common(MAX_VOCABULARY)], labels)

    def _ids(self, text: VictimInput) -> list[int]:
        words = split_words(" | ".join(texts_of(text)).lower())
        return [self.word_ids.get(word, UNKNOWN) for word in words]

    def forward(self, texts: Sequence[VictimInput]) -> Tensor:
        device = self.embedding.weight.device
        rows = [self._ids(text) for text in texts]
        # A very short text counts as padded to the widest window.
        lengths = [max(len(row), *WINDOWS) for row in rows]
        longest = max(lengths)
        padded = np.array([row + [PADDING] * (longest - len(row)) for row in rows])
        words, places = np.unique(padded, return_inverse=True)
        vectors = self.embedding(torch.tensor(words, device=device))  # (words, embedding size)
        word_numbers = torch.tensor(places.reshape(padded.shape), device=device)  # (texts, longest)

        ends = torch.tensor(lengths, device=device)[:, None]
        pooled = []
        for width, convolution in zip(WINDOWS, self.convolutions, strict=True):
            features = _convolve(convolution, vectors, word_numbers)  # (texts, windows, filters)
            # Windows over the batch's padding are left out, so that no text depends on another.
            is_padding = torch.arange(features.shape[1], device=device) + width > ends
            features = features.masked_fill(is_padding[:, :, None], -torch.inf)
            pooled.append(features.amax(dim=1).relu())
        logits: Tensor = self.head(torch.cat(pooled, dim=1))  # (texts, classes)
        return logits

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[VictimInput]) -> Tensor:
        return self.eval().forward(texts).softmax(dim=1).cpu()

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / "model.safetensors")
        shape = {"vocabulary": list(self.word_ids), "labels": self.labels}
        (folder / "textcnn.json").write_text(json.dumps(shape))

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / "textcnn.json").is_file()

    @classmethod
    def load(cls, folder: Path) -> "TextCNN":
        model = cls(**json.loads((folder / "textcnn.json").read_text()))
        model.load_state_dict(load_file(folder / "model.safetensors"))
        return model.eval()
