"""The TextCNN of the paper's appendix A.1, with no pretrained embeddings."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from clarelib.requests import VictimInput, texts_of
from clarelib.text import split_words

EMBEDDING_SIZE = 128
FILTERS = 100  # for each window
WINDOWS = (3, 4, 5)  # in words
DROPOUT = 0.5
MAX_VOCABULARY = 50_000
PADDING, UNKNOWN = 0, 1  # the two ids that are no words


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
        padded = [row + [PADDING] * (longest - len(row)) for row in rows]
        ids = torch.tensor(padded, device=device)  # (texts, longest)
        embedded = self.embedding(ids).transpose(1, 2)  # (texts, embedding size, longest)

        ends = torch.tensor(lengths, device=device)[:, None, None]
        pooled = []
        for width, convolution in zip(WINDOWS, self.convolutions, strict=True):
            features = convolution(embedded).relu()  # (texts, filters, windows)
            # Windows over the batch's padding are left out, so that no text depends on another.
            is_real = torch.arange(features.shape[2], device=device) + width <= ends
            pooled.append((features * is_real).amax(dim=2))
        logits: Tensor = self.head(torch.cat(pooled, dim=1))  # (texts, classes)
        return logits

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[VictimInput]) -> Tensor:
        # By default cuDNN rounds a convolution to TF32, and a success must hold in fp32.
        with torch.backends.cudnn.flags(enabled=False):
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
