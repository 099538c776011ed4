"""The one place where a victim's outputs are understood, whatever kind of victim gave them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from clarelib.errors import ClareError
from clarelib.files.rows import label_key, label_numbers, match_labels
from clarelib.requests import NO_CLASS, Decided, Probabilities
from clarelib.results import Label

# A language model may wrap the name of a class in these, as in "Positive."
_WRAPPING = " \t\n.,:;!\"'`*“”‘’"
_ROUNDING = 1e-6


class Scale(Enum):
    """What kind of thing a victim's outputs are."""

    PROBABILITIES = "probabilities"
    LOGITS = "logits"  # or margins: any numbers, of which the highest wins
    LABELS = "labels"

    @classmethod
    def of_numbers(cls, table: Tensor) -> "Scale":
        is_outside = (table < -_ROUNDING) | (table > 1 + _ROUNDING)
        return cls.LOGITS if is_outside.any() else cls.PROBABILITIES


class Classes:
    """A victim's outputs, and the classes that are attacked.

    Most often they are the same. But outputs of one name are one class, and a multi-label victim
    has two classes: without the label that is attacked, and with it.
    """

    def __init__(self, victim_name: str, outputs: Sequence[Label], on_label: Label = None) -> None:
        self.victim_name = victim_name
        self.outputs = [one.item() if isinstance(one, np.generic) else one for one in outputs]
        first_named: dict[object, Label] = {}
        for output in self.outputs:
            first_named.setdefault(label_key(output), output)
        self.names = list(first_named.values())
        # The number of the class that each output belongs to.
        self.class_of = [list(first_named).index(label_key(output)) for output in self.outputs]
        if len(self.names) < 2:
            raise ClareError(f"{victim_name} must have two classes or more, not {self.names}")

        self.column: int | None = None  # of a multi-label victim: the output that is attacked
        if on_label is not None:
            [self.column] = match_labels([on_label], self.outputs, ["on_label"])
            name = str(self.outputs[self.column])
            self.names = [f"not {name}", name]

    def _joined(self, table: Tensor, join: Callable[..., Tensor]) -> Tensor:
        """From (texts, outputs) to (texts, classes), joining the outputs that have one name."""
        if len(self.names) == len(self.outputs):
            return table
        columns = []
        for number in range(len(self.names)):
            own = [output for output, owner in enumerate(self.class_of) if owner == number]
            columns.append(join(table[:, own], dim=1))
        return torch.stack(columns, dim=1)

    def _only_output(self, table: Tensor) -> Tensor | None:
        """(texts, 1), if a single output speaks for the second of two classes."""
        if table.shape[1] == 1:
            return table
        return None if self.column is None else table[:, self.column, None]

    def logits(self, outputs: Tensor) -> Tensor:
        """From (texts, outputs) to (texts, classes)."""
        only = self._only_output(outputs)
        if only is not None:
            return pad(only, (1, 0))  # a softmax against 0 is a sigmoid
        return self._joined(outputs, torch.logsumexp)

    def read(self, outputs: Tensor, scale: Scale) -> list[Probabilities]:
        """Each class's probability, from outputs that are on the CPU."""
        if not outputs.isfinite().all():
            raise ClareError(f"the victim {self.victim_name} gave NaN or infinity")
        if scale is Scale.LOGITS:
            return self.logits(outputs).softmax(dim=1).tolist()

        only = self._only_output(outputs)
        if only is not None:
            table = torch.cat([1 - only, only], dim=1)
        else:
            table = self._joined(outputs, torch.sum)
        is_wrong = (table < -_ROUNDING).any(dim=1) | ((table.sum(dim=1) - 1).abs() > 0.02)
        if is_wrong.any():
            shown = [round(number, 3) for number in outputs[is_wrong][0].tolist()]
            raise ClareError(
                f"the victim {self.victim_name} gave {shown}, which are not probabilities that sum "
                "to 1; if they are logits, apply a softmax, and if it is multi-label, name one "
                "with on_label"
            )
        return table.clamp(min=0).tolist()

    def numbers(self, labels: Sequence[Label], outputs: Sequence[Label]) -> list[int]:
        """The class of each label that the victim gave. `outputs` are its own names for them."""
        keys = [_answer_key(output) for output in outputs]
        output_of = label_numbers(keys)
        found = [output_of.get(_answer_key(label)) for label in labels]
        return [NO_CLASS if output is None else self.class_of[output] for output in found]

    def certain(self, number: int) -> Probabilities:
        """The answer of a victim that gives only a label."""
        if number == NO_CLASS:
            return Decided([1 / len(self.names)] * len(self.names), NO_CLASS)
        return Decided([float(other == number) for other in range(len(self.names))], number)


def _answer_key(label: Label) -> str | int:
    return label_key(str(label).strip(_WRAPPING))


@dataclass(frozen=True)
class Naming:
    """What the user has said of a victim's classes."""

    class_names: Sequence[Label] | None = None
    on_label: Label = None

    def classes(self, victim_name: str, outputs: Sequence[Label]) -> Classes:
        """`outputs` are the victim's own names for them. It may have none, if the user has."""
        if self.class_names is None:
            return Classes(victim_name, outputs, self.on_label)
        names = list(self.class_names)
        if len(outputs) not in (0, len(names)):
            raise ClareError(
                f"class_names must name each of the {len(outputs)} outputs of {victim_name}, and "
                f"it has {len(names)} names"
            )
        return Classes(victim_name, names, self.on_label)
