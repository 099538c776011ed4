"""The TextCNN of the paper's appendix A.1, with no pretrained embeddings."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from clarelib.requests import VictimInput
from clarelib.text import split_words

EMBEDDING_SIZE, FILTERS, WINDOWS, DROPOUT = 128, 100, (3, 4, 5), 0.5
MAX_VOCABULARY = 50_000
PADDING, UNKNOWN = 0, 1


class TextCNN(nn.Module):
    def __init__(self, vocabulary: Sequence[str], labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = list(labels)
        self.word_ids = {word: number for number, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.embedding = nn.Embedding(len(vocabulary) + 2, EMBEDDING_SIZE, padding_idx=PADDING)
        # Unit-variance embeddings drown the little that a small training set can teach.
        self.embedding.weight.data *= 0.1
        self.convolutions = nn.ModuleList(nn.Conv1d(EMBEDDING_SIZE, FILTERS, width) for width in WINDOWS)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(FILTERS * len(WINDOWS), len(labels)))

    @classmethod
    def for_texts(cls, texts: Iterable[str], labels: Sequence[str]) -> "TextCNN":
        counts = Counter(word for text in texts for word in split_words(text.lower()))
        return cls([word for word, _ in counts.most_common(MAX_VOCABULARY)], labels)

    def forward(self, texts: Sequence[VictimInput]) -> Tensor:
        device = self.embedding.weight.device
        joined = (text if isinstance(text, str) else " | ".join(text) for text in texts)
        ids = [[self.word_ids.get(word, UNKNOWN) for word in split_words(text.lower())] for text in joined]
        lengths = torch.tensor([max(len(row), *WINDOWS) for row in ids])
        longest = int(lengths.max())
        padded = torch.tensor([row + [PADDING] * (longest - len(row)) for row in ids], device=device)
        embedded = self.embedding(padded).transpose(1, 2)
        pooled = []
        for width, convolution in zip(WINDOWS, self.convolutions, strict=True):
            # Windows over the batch's padding are left out, or a text's result would depend on its neighbours.
            real = torch.arange(longest - width + 1) <= (lengths - width)[:, None]
            pooled.append((convolution(embedded).relu() * real[:, None].to(device)).amax(dim=2))
        logits: Tensor = self.head(torch.cat(pooled, dim=1))
        return logits

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[VictimInput]) -> Tensor:
        return self.eval().forward(texts).softmax(dim=1).cpu()

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / "model.safetensors")
        (folder / "textcnn.json").write_text(json.dumps({"vocabulary": list(self.word_ids), "labels": self.labels}))

    @classmethod
    def load(cls, folder: Path) -> "TextCNN":
        model = cls(**json.loads((folder / "textcnn.json").read_text()))
        model.load_state_dict(load_file(folder / "model.safetensors"))
        return model.eval()
