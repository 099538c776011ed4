"""A transformers classifier as a victim: searched in the run's precision, confirmed in its own."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from clarelib.digest import tensors_digest
from clarelib.errors import ClareError
from clarelib.models import packed
from clarelib.models.adapters import is_adapter, load_adapter
from clarelib.models.drafts import Drafter
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner
from clarelib.models.tokenizing import Tokenizer, token_limit


def _first_token_head(model: Any) -> Callable[[Tensor], Tensor]:
    def part(name: str) -> Any:
        return copy.deepcopy(model.get_submodule(name)).float()

    if model.config.model_type == "distilbert":
        return nn.Sequential(part("pre_classifier"), nn.ReLU(), part("classifier"))
    pooler = [part("bert.pooler")] if model.config.model_type == "bert" else []
    return nn.Sequential(nn.Unflatten(1, (1, -1)), *pooler, part("classifier"))


def _check_head(name: str, model: Any) -> None:
    if not type(model).__name__.endswith("ForSequenceClassification") and not hasattr(model, "classifier"):
        raise ClareError(f"{name} is a {type(model).__name__}, not a text classifier")
    problem = model.config.problem_type
    if problem == "regression" or (problem == "multi_label_classification" and model.config.num_labels > 1):
        raise ClareError(f"{name} does not choose one of two or more classes")
    *_, last = (part for part in model.modules() if isinstance(part, nn.Linear))
    # A new head's bias starts at exactly zero, and one step of training moves it.
    if last.bias is not None and not last.bias.any():
        raise ClareError(f"{name} has an untrained head: fine-tune it first")


def _labels(config: Any) -> list[Any]:
    names = [config.id2label[number] for number in range(config.num_labels)]
    if len(names) > 1:
        return names
    return ["LABEL_0", "LABEL_1"] if names == ["LABEL_0"] else [f"not {names[0]}", *names]


def class_logits(logits: Tensor) -> Tensor:
    """One sigmoid output is the second of two classes: its logit is taken against zero."""
    return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


class TransformerVictim:
    def __init__(self, name: str, model: Any, tokenizer: Any, runner: Runner, role: str = "victim") -> None:
        _check_head(name, model)
        self.name, self.tokenizer, self.runner, self.role = name, tokenizer, runner, role
        self.model = model.to(runner.device).eval()
        self.labels = _labels(model.config)
        self.unknown_word: str = tokenizer.unk_token or ""
        self.limit = token_limit(model, tokenizer)
        self.tokenize, self.tokenize_whole = Tokenizer(tokenizer, self.limit), Tokenizer(tokenizer)
        fast = type(model).__name__.endswith("ForSequenceClassification") and packed.fits(model, runner)
        self.encoder = packed.PackedEncoder(model, runner, focus_only=True) if fast else None
        self.head = _first_token_head(model) if fast else None

    @classmethod
    def load(cls, name: str, runner: Runner, role: str = "victim") -> "TransformerVictim":
        if is_adapter(name):
            model, tokenizer, fingerprint = load_adapter(name)
            victim = cls(name, model, tokenizer, runner, role)
            victim.fingerprint = fingerprint
            return victim
        model = load_model("AutoModelForSequenceClassification", name, dtype="auto")
        return cls(name, model, load_tokenizer(name), runner, role)

    @cached_property
    def fingerprint(self) -> str:
        return tensors_digest(self.model.state_dict().values())

    def too_long(self, text: Any) -> str | None:
        length = len(self.tokenize_whole([text])[0].ids)
        return f"{length} tokens, and the victim reads only {self.limit}" if length > self.limit else None

    def classify(self, texts: Sequence[Any]) -> Callable[[], list[list[float]]]:
        return self._probabilities(texts, self._fast_logits)

    def confirm(self, texts: Sequence[Any]) -> Callable[[], list[list[float]]]:
        return self._probabilities(texts, self._own_logits)

    @cached_property
    def drafter(self) -> Drafter | None:
        if not (self.encoder and (head := self.head)):
            return None
        return Drafter(self.model, self.encoder, lambda first_token: class_logits(head(first_token)))

    def draft(self, questions: Sequence[tuple[Any, int, Sequence[Any]]]) -> Callable[[], list[list[float]]]:
        """For each (text, gold class, edited texts): the estimated change in the gold class's log-odds."""
        assert self.drafter
        drafts = [
            self.drafter.drafts(self.tokenize([text])[0], gold, self.tokenize_whole(edited))
            for text, gold, edited in questions
        ]
        waits = list(map(self.runner.fetch_list, drafts))
        return lambda: [wait() for wait in waits]

    def _probabilities(self, texts: Sequence[Any], logits: Callable[[Batch], Tensor]) -> Callable[[], list[Any]]:
        # A model with no padding token can only read one text at a time.
        weight = self.runner.token_budget if self.model.config.pad_token_id is None else 1
        outputs = self.runner.run(self.role, logits, self.tokenize(texts), weight)
        wait = self.runner.fetch(class_logits(outputs.float()).softmax(dim=1))

        def finish() -> list[Any]:
            if not (answers := wait()).isfinite().all():
                raise ClareError(f"{self.name} gave NaN; if it is sound in its own precision, set precision to fp32")
            return answers.tolist()

        return finish

    def _own_logits(self, batch: Batch) -> Tensor:
        inputs = batch.for_transformers(self.tokenizer, left=self.tokenizer.padding_side == "left")
        return torch.as_tensor(self.model(**inputs).logits)

    def _fast_logits(self, batch: Batch) -> Tensor:
        if self.encoder and self.head:
            return self.head(self.encoder(batch))
        with self.runner.autocast():
            return self._own_logits(batch)
