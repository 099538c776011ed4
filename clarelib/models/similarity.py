"""Sentence encoders for the similarity filter and the Sim metric."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line
from clarelib.models import packed
from clarelib.models.loading import load_tokenizer
from clarelib.models.runner import Batch, Runner
from clarelib.models.tokenizing import Tokenizer, token_limit

USE_HANDLE = "https://tfhub.dev/google/universal-sentence-encoder-large/5"


class Encoder:
    name: str
    runner: Runner

    def vectors(self, texts: Sequence[str]) -> Tensor:
        raise NotImplementedError

    def embed(self, texts: Sequence[str]) -> Callable[[], list[np.ndarray]]:
        wait = self.runner.fetch(nn.functional.normalize(self.vectors(texts)))
        return lambda: [vector.copy() for vector in wait().numpy()]

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Callable[[], list[float]]:
        """The cosine of each pair."""
        numbers: dict[str, int] = {}
        places = self.runner.send([numbers.setdefault(text, len(numbers)) for pair in pairs for text in pair])
        vectors = nn.functional.normalize(self.vectors(list(numbers)))
        return self.runner.fetch_list((vectors[places[::2]] * vectors[places[1::2]]).sum(dim=1))


class TransformerEncoder(Encoder):
    """A sentence-transformers model. Its transformer runs here, and its pooling and any later layers there."""

    def __init__(
        self, name: str, runner: Runner, model: PreTrainedModel = None, tokenizer: PreTrainedTokenizerBase = None
    ) -> None:
        """A `model` that is given is pooled by its mean."""
        self.name, self.runner, self.rest = name, runner, None
        self.tokenizer = tokenizer or load_tokenizer(name)
        if model is None:
            from sentence_transformers import SentenceTransformer

            try:
                first, *rest = SentenceTransformer(name, device=str(runner.device), trust_remote_code=False).float()
            except Exception as error:
                raise ClareError(f"{name} is not a whole sentence-transformers model ({one_line(error)})") from error
            model, self.rest = first.auto_model, nn.Sequential(*rest).eval()
        self.model = model.to(runner.device).eval()
        self.tokenize = Tokenizer(self.tokenizer, token_limit(self.model, self.tokenizer))
        fast = packed.fits(self.model, runner)
        self.encoder = packed.PackedEncoder(self.model, runner, focus_only=False) if fast else None

    def vectors(self, texts: Sequence[str]) -> Tensor:
        return self.runner.run("encoder", self._forward, self.tokenize(texts))

    def _forward(self, batch: Batch) -> Tensor:
        inputs = batch.for_transformers(self.tokenizer)
        if self.encoder:
            hidden = batch.pad(self.encoder(batch))
        else:
            with self.runner.autocast():
                hidden = self.model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
        if self.rest is None:
            return hidden.sum(dim=1)
        return torch.as_tensor(self.rest(inputs | {"token_embeddings": hidden})["sentence_embedding"])


class HubEncoder(Encoder):
    """The Universal Sentence Encoder, or any tensorflow-hub model from strings to vectors. It runs on the CPU."""

    BATCH = 256

    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner = name, runner
        try:
            import tensorflow
            import tensorflow_hub
        except ImportError as error:
            raise ClareError(f"{name} needs tensorflow-hub: install clarelib's `use` extra") from error
        # TensorFlow would take nearly all of the GPU's memory at its first operation.
        tensorflow.config.set_visible_devices([], "GPU")
        try:
            self.model = tensorflow_hub.load(USE_HANDLE if name == "use" else name)
        except Exception as error:
            raise ClareError(f"cannot load {name} through tensorflow-hub ({one_line(error)})") from error

    def vectors(self, texts: Sequence[str]) -> Tensor:
        parts = [self.model(list(texts[i : i + self.BATCH])).numpy() for i in range(0, len(texts), self.BATCH)]
        return self.runner.send(torch.from_numpy(np.concatenate(parts)).float())


def load_encoder(name: str, runner: Runner) -> Encoder:
    is_hub = name == "use" or name.startswith(("https://", "http://")) or (Path(name) / "saved_model.pb").is_file()
    return HubEncoder(name, runner) if is_hub else TransformerEncoder(name, runner)
