"""Sentence encoders, for the similarity filter and for the Sim metric."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError, one_line
from clarelib.models import packed
from clarelib.models.loading import load_tokenizer, token_limit
from clarelib.models.runner import Batch, Runner
from clarelib.models.tokenizing import Tokenizer

ROLE = "encoder"
USE_HANDLE = "https://tfhub.dev/google/universal-sentence-encoder-large/5"


class Encoder:
    name: str
    runner: Runner

    def vectors(self, texts: Sequence[str]) -> Tensor:
        """(texts, size), on the runner's device."""
        raise NotImplementedError

    def embed(self, texts: Sequence[str]) -> Callable[[], list[np.ndarray]]:
        wait = self.runner.fetch(ROLE, normalize(self.vectors(texts)))
        # Copies, so that one cached vector does not keep its whole batch in memory.
        return lambda: [vector.copy() for vector in wait().numpy()]

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Callable[[], list[float]]:
        """The cosine of each pair."""
        number_of: dict[str, int] = {}
        numbers = [number_of.setdefault(text, len(number_of)) for pair in pairs for text in pair]
        places = self.runner.send(numbers)  # (2 * pairs,)
        vectors = normalize(self.vectors(list(number_of)))  # (distinct texts, size)
        cosines = (vectors[places[::2]] * vectors[places[1::2]]).sum(dim=1)
        return self.runner.fetch_list(ROLE, cosines)


class TransformerEncoder(Encoder):
    """A sentence-transformers model. Our runner runs its transformer, and it does the pooling."""

    def __init__(
        self,
        name: str,
        runner: Runner,
        model: PreTrainedModel = None,
        tokenizer: PreTrainedTokenizerBase = None,
    ) -> None:
        """A `model` that is given, and not loaded by `name`, is pooled by its mean."""
        self.name = name
        self.runner = runner
        self.tokenizer = tokenizer or load_tokenizer(name, plain_text=True)
        self.pooling = None
        if model is None:
            model, self.pooling = _load_parts(name, runner)
        model = model.to(runner.device).eval()
        self.tokenize = Tokenizer(self.tokenizer, token_limit(model, self.tokenizer))
        is_fast = packed.fits(model, runner)
        self.model = packed.PackedEncoder(model, runner) if is_fast else model

    def vectors(self, texts: Sequence[str]) -> Tensor:
        return self.runner.run(ROLE, self._forward, self.tokenize(texts))

    def _forward(self, batch: Batch) -> Tensor:
        inputs = batch.for_transformers(self.tokenizer)
        if isinstance(self.model, packed.PackedEncoder):
            hidden = batch.pad(self.model(batch, focus_only=False))  # (texts, longest, width)
        else:
            with self.runner.autocast():
                hidden = self.model(**inputs).last_hidden_state
            hidden = hidden.float() * inputs["attention_mask"][..., None]
        if self.pooling is None:
            return hidden.sum(dim=1)  # a sum points the same way as a mean
        pooled = self.pooling(inputs | {"token_embeddings": hidden})
        return torch.as_tensor(pooled["sentence_embedding"])


def _load_parts(name: str, runner: Runner) -> tuple[PreTrainedModel, nn.Module]:
    """The transformer, and all that comes after it."""
    from sentence_transformers import SentenceTransformer

    try:
        whole = SentenceTransformer(
            name,
            device=str(runner.device),
            trust_remote_code=False,
            model_kwargs={"use_kernels": False},
        )
        first, *rest = whole.float()
    except Exception as error:
        raise ClareError(
            f"{name} is not a whole sentence-transformers model ({one_line(error)})"
        ) from error
    return first.auto_model, nn.Sequential(*rest).eval()


class HubEncoder(Encoder):
    """The Universal Sentence Encoder, or another tensorflow-hub model. It runs on the CPU."""

    BATCH = 256

    def __init__(self, name: str, runner: Runner) -> None:
        self.name = name
        self.runner = runner
        try:
            import tensorflow
            import tensorflow_hub
        except ImportError as error:
            raise ClareError(
                f"{name} needs tensorflow-hub: install clarelib's `use` extra"
            ) from error
        try:
            # TensorFlow would take nearly all of the GPU's memory at its first operation.
            tensorflow.config.set_visible_devices([], "GPU")
        except RuntimeError as error:
            raise ClareError(
                f"TensorFlow already holds the GPU, so {name} cannot be kept off it; restart "
                "Python, and load it before any other use of TensorFlow"
            ) from error
        try:
            self.model = tensorflow_hub.load(USE_HANDLE if name == "use" else name)
        except Exception as error:
            raise ClareError(
                f"cannot load {name} through tensorflow-hub ({one_line(error)})"
            ) from error

    def vectors(self, texts: Sequence[str]) -> Tensor:
        parts = [
            self.model(list(texts[start : start + self.BATCH])).numpy()
            for start in range(0, len(texts), self.BATCH)
        ]
        return self.runner.send(np.concatenate(parts).astype(np.float32))


def load_encoder(name: str, runner: Runner) -> Encoder:
    is_handle = name == "use" or name.startswith(("https://", "http://"))
    if is_handle or (Path(name) / "saved_model.pb").is_file():
        return HubEncoder(name, runner)
    return TransformerEncoder(name, runner)
