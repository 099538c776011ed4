"""A function as a victim."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clarelib.errors import ClareError, one_line
from clarelib.models.victims.answers import Classes, Scale
from clarelib.models.victims.classifier import SAME, AnswerPath, Classifier, Paths
from clarelib.requests import NO_CLASS, Decided, Probabilities, VictimInput
from clarelib.results import Label

Function = Callable[[list[VictimInput]], Any]
BATCH = 256
ADVICE = (
    "a victim takes a list of texts, and gives for each a row of probabilities or of logits, one "
    "probability, or a label"
)


class FunctionClassifier(Classifier):
    is_opaque = True

    def __init__(
        self,
        name: str,
        function: Function,
        outputs: Sequence[Label] = (),
        scale: Scale | None = None,
        decide: Function | None = None,
        fingerprint: str = "",
    ) -> None:
        """Its first answers show the `scale`, if none is given. `decide` overrules its scores."""
        self.name = name
        self.function = function
        self.outputs = list(outputs)
        self.scale = scale
        self.decide = decide
        self.fingerprint = fingerprint

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        first = self._call(self.function, list(texts))
        if all(label is None or isinstance(label, str | int) for label in first):
            scale = Scale.LABELS
            classes = self._check_labels(first, classes)
        else:
            table = self._as_table(first)
            scale = self.scale or Scale.of_numbers(table)
            classes = classes or Classes(self.name, range(max(2, table.shape[1])))
        ask = partial(self._ask, classes, scale)
        return Paths(
            classes,
            alone=AnswerPath("one text at a time", partial(ask, 1), SAME),
            exact=[AnswerPath("a batch", partial(ask, BATCH), SAME)],
            rounded=[],
            gives_scores=scale is not Scale.LABELS,
        )

    def _check_labels(self, labels: list[Label], classes: Classes | None) -> Classes:
        if classes is None:
            raise ClareError(
                f"the victim {self.name} gives only labels; list them all in class_names"
            )
        if set(self._numbers(classes, labels)) == {NO_CLASS}:
            raise ClareError(
                f"the victim {self.name} answered {labels[0]!r:.60}, and its classes are said to "
                f"be {classes.names}; name them in class_names as it does"
            )
        return classes

    def _ask(
        self, classes: Classes, scale: Scale, batch_size: int, texts: Sequence[VictimInput]
    ) -> list[Probabilities]:
        answers = []
        for start in range(0, len(texts), batch_size):
            answers += self._ask_once(classes, scale, list(texts[start : start + batch_size]))
        return answers

    def _ask_once(
        self, classes: Classes, scale: Scale, texts: list[VictimInput]
    ) -> list[Probabilities]:
        outputs = self._call(self.function, texts)
        if scale is Scale.LABELS:
            return [classes.certain(number) for number in self._numbers(classes, outputs)]

        table = self._as_table(outputs)
        width = len(classes.outputs)
        if table.shape[1] != width and (table.shape[1], width) != (1, 2):
            raise self._wrong_shape(tuple(table.shape), (len(texts), width))
        answers = classes.read(table, scale)
        if not self.decide:
            return answers
        decisions = self._call(self.decide, texts)
        if isinstance(decisions[0], list):  # a multi-label estimator says yes or no to each label
            numbers = [int(row[classes.column]) for row in decisions]
        else:
            numbers = self._numbers(classes, decisions)
        return list(map(Decided, answers, numbers))

    def _numbers(self, classes: Classes, labels: list[Label]) -> list[int]:
        return classes.numbers(labels, self.outputs or classes.outputs)

    @torch.no_grad()
    def _call(self, function: Function, texts: list[VictimInput]) -> list[Any]:
        """Its output for each text, as plain Python values."""
        try:
            outputs = function(texts)
        except Exception as error:
            raise ClareError(
                f"the victim {self.name} raised {one_line(error)}; {ADVICE}"
            ) from error
        listed = _plain(outputs)
        if not isinstance(listed, list | tuple):
            raise self._not_numbers(outputs)
        if len(listed) != len(texts):
            raise self._wrong_shape((len(listed),), (len(texts),))
        return [_plain(output) for output in listed]

    def _as_table(self, outputs: list[Any]) -> Tensor:
        """(texts, outputs)"""
        try:
            table = torch.from_numpy(np.array(outputs, dtype=float))
        except (TypeError, ValueError) as error:
            raise self._not_numbers(outputs) from error
        if table.ndim > 2:
            raise self._wrong_shape(tuple(table.shape), (len(table), "classes"))
        return table.reshape(len(table), -1)

    def _not_numbers(self, outputs: object) -> ClareError:
        shown = " ".join(repr(outputs).split())
        return ClareError(f"the victim {self.name} gave {shown:.80}, not numbers; {ADVICE}")

    def _wrong_shape(self, found: object, wanted: object) -> ClareError:
        return ClareError(f"the victim {self.name} gave shape {found}, not {wanted}; {ADVICE}")


def _plain(value: Any) -> Any:
    """An array, a tensor or one of their numbers, as lists and Python's own numbers."""
    return value.tolist() if hasattr(value, "tolist") else value
