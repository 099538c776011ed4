"""A function, or a scikit-learn classifier, as a victim. It may give probabilities, or only a label."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tenacity
import torch

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest, tensors_digest
from clarelib.files.rows import match_labels
from clarelib.models.victims.victim import Victim
from clarelib.requests import Decided, Probabilities, VictimInput
from clarelib.results import Label

Function = Callable[[list[VictimInput]], Any]
BATCH = 256
ADVICE = "a victim takes a list of texts, and gives a row of class probabilities, or a label, for each"

# A service may be busy or down for a while. A mistake in the function's own code will not pass.
retrying = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type()
    & tenacity.retry_if_not_exception_type((TypeError, AttributeError, NameError, ImportError, AssertionError)),
    stop=tenacity.stop_after_attempt(8),
    wait=tenacity.wait_exponential(0.5),
    before_sleep=tenacity.before_sleep_log(logging.getLogger("clarelib"), logging.WARNING),
    reraise=True,
)


class FunctionVictim(Victim):
    def __init__(
        self, name: str, function: Function, labels: Sequence[Label] = (), decide: Function | None = None
    ) -> None:
        super().__init__(name, labels, [self._in_batches], [])
        self.function, self.decide = function, decide
        self.decisions = list(labels)  # the classes as `decide` names them

    def alone(self, text: VictimInput) -> Probabilities:
        return self._ask([text])[0]

    def _in_batches(self, texts: Sequence[VictimInput]) -> list[Probabilities]:
        return [row for start in range(0, len(texts), BATCH) for row in self._ask(list(texts[start : start + BATCH]))]

    @torch.no_grad()
    def _call(self, function: Function, texts: list[VictimInput]) -> np.ndarray:
        try:
            answer = function(texts)
        except Exception as error:
            raise ClareError(f"the victim {self.name} raised {one_line(error)}; {ADVICE}") from error
        try:
            # MPS has no float64, and NumPy no bf16.
            is_scores = isinstance(answer, torch.Tensor) and answer.is_floating_point()
            table = np.asarray(answer.cpu().double() if is_scores else getattr(answer, "tolist", lambda: answer)())
            return table if table.ndim == 1 and table.dtype.kind in "biuU" else table.astype(float)
        except (TypeError, ValueError) as error:
            raise ClareError(f"the victim {self.name} gave {answer!r:.80}, not numbers; {ADVICE}") from error

    def _ask(self, texts: list[VictimInput]) -> list[Probabilities]:
        table = self._call(self.function, texts)
        if table.shape == (len(texts),) and table.dtype.kind != "f":
            if not self.outputs:
                raise ClareError(f"the victim {self.name} gives only labels; list them all in class_names")
            self.gives_scores, table = False, np.eye(len(self.outputs))[self._numbers(table)]
        if table.ndim != 2 or table.shape != (len(texts), len(self.outputs) or max(2, table.shape[1])):
            wanted = f"({len(texts)}, {len(self.outputs) or 'classes'})"
            raise ClareError(f"the victim {self.name} gave shape {table.shape}, not {wanted}; {ADVICE}")
        rows: list[Probabilities] = self.checked_scores(table).tolist()
        if not self.labels:
            self.labels = self.outputs = list(range(table.shape[1]))
        if not self.decide:
            return rows
        chosen = self._call(self.decide, texts)
        return list(map(Decided, rows, self._numbers(chosen) if chosen.ndim == 1 else map(int, chosen[:, self.column])))

    def _numbers(self, labels: np.ndarray) -> list[int]:
        return match_labels(labels.tolist(), self.decisions or self.outputs, ["the victim's answer"] * len(labels))


def from_estimator(name: str, estimator: Any) -> FunctionVictim:
    if not hasattr(estimator, "classes_"):
        raise ClareError(f"{name} is not fitted, or is no classifier; give a fitted pipeline that begins with texts")
    scores, classes = getattr(estimator, "predict_proba", None), np.asarray(estimator.classes_).tolist()
    predict = getattr(estimator, "predict", None)
    victim = FunctionVictim(name, scores or estimator.predict, classes, predict if scores else None)
    # A pickle's bytes differ between processes, so the fitted arrays stand for the model.
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    arrays = [value for value in vars(last).values() if isinstance(value, np.ndarray) and value.dtype.kind == "f"]
    victim.fingerprint = digest([type(last).__name__, tensors_digest(torch.tensor(array.copy()) for array in arrays)])
    return victim
