"""Whatever a user calls a classifier, as a victim: a black box from texts to class probabilities."""

import copy
import importlib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from clarelib.digest import digest, tensors_digest
from clarelib.errors import ClareError, one_line
from clarelib.models.runner import Runner
from clarelib.scheduler import Answers

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


class Victim(Protocol):
    name: str
    labels: list[Any]  # empty while unknown
    unknown_word: str

    @property
    def fingerprint(self) -> str: ...
    def too_long(self, text: Any) -> str | None: ...
    def classify(self, texts: Sequence[Any]) -> Answers: ...
    def confirm(self, texts: Sequence[Any]) -> Answers: ...


class FunctionVictim:
    BATCH = 256
    unknown_word = "[UNK]"

    def __init__(
        self, name: str, function: Callable[[list[Any]], Any], labels: Sequence[Any] = (), fingerprint: str = ""
    ) -> None:
        self.name, self.function, self.labels, self.fingerprint = name, function, list(labels), fingerprint

    def too_long(self, text: Any) -> str | None:
        return None

    def classify(self, texts: Sequence[Any]) -> list[list[float]]:
        return [row for i in range(0, len(texts), self.BATCH) for row in self._ask(list(texts[i : i + self.BATCH]))]

    confirm = classify

    def _ask(self, texts: list[Any]) -> list[list[float]]:
        try:
            with torch.no_grad():
                answer = self.function(texts)
        except Exception as error:
            raise ClareError(f"the victim {self.name} raised {one_line(error)}") from error
        table = self._as_table(answer, len(texts))
        if not np.isfinite(table).all():
            raise ClareError(f"the victim {self.name} gave NaN or infinity where probabilities belong")
        if (wrong := (table < -1e-6).any(axis=1) | (abs(table.sum(axis=1) - 1) > 0.02)).any():
            raise ClareError(
                f"the victim {self.name} gave {table[wrong][0].round(3).tolist()}, which are not probabilities that "
                "sum to 1; if they are logits, apply a softmax"
            )
        self.labels = self.labels or list(range(table.shape[1]))
        return list(table.clip(0).tolist())

    def _as_table(self, answer: Any, rows: int) -> Any:
        wanted = f"({rows}, {len(self.labels) or 'classes'}): a row of class probabilities for each text"
        try:
            table = np.asarray(answer.double().cpu() if isinstance(answer, torch.Tensor) else answer, dtype=float)
        except (TypeError, ValueError) as error:
            raise ClareError(f"the victim {self.name} gave {answer!r:.80}, not numbers of shape {wanted}") from error
        if table.ndim != 2 or table.shape != (rows, len(self.labels) or max(2, table.shape[1])):
            raise ClareError(f"the victim {self.name} gave shape {table.shape}, not {wanted}")
        return table


def _import(name: str) -> Any:
    module, _, attribute = name.partition(":")
    # A console script, unlike `python`, does not look in the working directory.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ClareError(f"cannot import the victim {name} ({one_line(error)})") from error


def _from_estimator(name: str, estimator: Any) -> FunctionVictim:
    if not hasattr(estimator, "predict_proba"):
        raise ClareError(f"{name} has no predict_proba; CalibratedClassifierCV gives any classifier one")
    if not hasattr(estimator, "classes_"):
        raise ClareError(f"{name} is not fitted")
    # A pickle's bytes differ between processes, so the fitted arrays stand for the model.
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    arrays = [value for value in vars(last).values() if isinstance(value, np.ndarray) and value.dtype.kind == "f"]
    fingerprint = digest([type(last).__name__, tensors_digest(torch.tensor(array.copy()) for array in arrays)])
    return FunctionVictim(name, estimator.predict_proba, np.asarray(estimator.classes_).tolist(), fingerprint)


def _from_name(name: str, runner: Runner) -> Victim:
    if name.endswith(PICKLE_SUFFIXES):
        raise ClareError(f"{name} is a pickle, and loading one runs its code; if you trust it, pass --allow-pickle")
    if (Path(name) / "textcnn.json").is_file():
        from clarelib.study.textcnn import TextCNN

        model = TextCNN.load(Path(name)).to(runner.device)
        return FunctionVictim(name, model.probabilities, model.labels, tensors_digest(model.state_dict().values()))
    from clarelib.models.classifier import TransformerVictim

    return TransformerVictim.load(name, runner)


def _from_object(victim: Any, name: str | None, runner: Runner) -> Victim:
    if hasattr(victim, "model") and hasattr(victim, "tokenizer") and hasattr(victim, "task"):
        victim = (victim.model, victim.tokenizer)
    if isinstance(victim, tuple) and len(victim) == 2 and hasattr(victim[0], "config"):
        from clarelib.models.classifier import TransformerVictim

        # A copy, so that the caller's model keeps its device and its training mode.
        model, tokenizer = copy.deepcopy(victim[0]), victim[1]
        return TransformerVictim(name or model.name_or_path or type(model).__name__, model, tokenizer, runner)
    if hasattr(victim, "config") and isinstance(victim, torch.nn.Module):
        raise ClareError("a transformers model needs its tokenizer: pass victim=(model, tokenizer)")
    if hasattr(victim, "fit"):
        return _from_estimator(name or type(victim).__name__, victim)
    if callable(victim):
        own_name = f"{getattr(victim, '__module__', '')}:{getattr(victim, '__qualname__', type(victim).__name__)}"
        return FunctionVictim(name or own_name, victim)
    raise ClareError(
        f"cannot use a {type(victim).__name__} as a victim: give a hub name, a folder, a pipeline, (model, tokenizer), "
        "a scikit-learn classifier or a function"
    )


def load_victim(victim: Any, runner: Runner, class_names: Sequence[str] | None = None) -> Victim:
    if not isinstance(victim, str | Path):
        loaded = _from_object(victim, None, runner)
    elif re.fullmatch(r"[\w.]+:\w+", str(victim)):
        loaded = _from_object(_import(str(victim)), str(victim), runner)
    else:
        loaded = _from_name(str(victim), runner)
    if class_names is not None:
        if len(set(class_names)) != (len(loaded.labels) or len(class_names)) or len(class_names) < 2:
            raise ClareError(f"class_names must name each class of {loaded.name} once, not {list(class_names)}")
        loaded.labels = list(class_names)
    return loaded
