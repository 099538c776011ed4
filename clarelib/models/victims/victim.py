"""What every victim is, and the check that judges it by its behaviour rather than by its insides."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from clarelib.errors import ClareError
from clarelib.requests import Answers, Probabilities, VictimInput, waited
from clarelib.results import Label

Way = Callable[[Sequence[VictimInput]], Answers[Probabilities]]

# How far a log-probability may move and be the same answer: in fp32, in a victim's own unknown precision, and in ours.
EXACT, SAME, ROUNDED = 0.01, 0.25, 1.0


def gap(first: Sequence[Probabilities], second: Sequence[Probabilities]) -> float:
    """The largest difference in a log-probability, very unlikely classes aside."""
    if np.shape(first) != np.shape(second):
        return np.inf
    return float(np.abs(np.log(np.clip(first, 1e-3, 1) / np.clip(second, 1e-3, 1))).max(initial=0))


class Victim:
    """A black box from texts to class probabilities. It has ways to search and ways to confirm, the fastest first."""

    unknown_word, fingerprint = "[UNK]", ""
    gives_scores, multi_label = True, False
    way_errors: tuple[type[Exception], ...] = ()  # those that show a way to be unfit, and not the victim to be broken

    def __init__(self, name: str, labels: Sequence[Label], search: Sequence[Way], exact: Sequence[Way]) -> None:
        self.name, self.labels = name, list(labels)  # empty while unknown
        self.search_ways, self.exact_ways = [*search, *exact, self.one_by_one], [*exact, self.one_by_one]
        self.classify, self.confirm = self.search_ways[0], self.exact_ways[0]
        self.search_tolerance, self.exact_tolerance, self.noise = SAME, SAME, 0.0
        self.column: int | None = None  # the one output of a multi-label victim that is attacked
        self.outputs = self.labels

    def alone(self, text: VictimInput) -> Probabilities:
        """The answer as the victim's owner would get it, with nothing of ours in between."""
        raise NotImplementedError

    def one_by_one(self, texts: Sequence[VictimInput]) -> Answers[Probabilities]:
        return [self.alone(text) for text in texts]

    def too_long(self, text: VictimInput) -> str | None:
        return None

    @property
    def can_draft(self) -> bool:
        return False

    def draft(self, questions: Sequence[tuple[VictimInput, int, Sequence[VictimInput]]]) -> Answers[Sequence[float]]:
        raise NotImplementedError

    def check(self, texts: Sequence[VictimInput]) -> list[Probabilities]:
        """Takes the fastest ways that answer as the victim does alone, and returns those answers."""
        expected = list(waited(self.one_by_one(texts)))

        def first_agreeing(ways: Sequence[Way], tolerance: float) -> Way:
            for way in ways:
                with suppress(*self.way_errors):
                    self.noise = gap(waited(way(texts)), expected)
                    if self.noise <= tolerance:
                        return way
            raise ClareError(
                f"the victim {self.name} disagrees with itself: asked twice about one text, it gave different answers. "
                "Switch off its dropout or its sampling (model.eval(), or a temperature of 0)"
            )

        self.classify = first_agreeing(self.search_ways, self.search_tolerance)
        self.confirm = first_agreeing(self.exact_ways, self.exact_tolerance)
        if self.classify == self.one_by_one:
            warnings.warn(f"{self.name} answers otherwise in a batch, so it gets one text at a time", stacklevel=2)
        return expected

    def checked_scores(self, table: np.ndarray) -> np.ndarray:
        """Its outputs as the probabilities of the classes that are attacked."""
        if not np.isfinite(table).all():
            raise ClareError(f"the victim {self.name} gave NaN or infinity where probabilities belong")
        if self.column is not None:
            table = np.stack([1 - table[:, self.column], table[:, self.column]], axis=1)
        if (wrong := (table < -1e-6).any(axis=1) | (abs(table.sum(axis=1) - 1) > 0.02)).any():
            raise ClareError(
                f"the victim {self.name} gave {table[wrong][0].round(3).tolist()}, which are not probabilities that "
                "sum to 1; if they are logits, apply a softmax, and if it is multi-label, name one with on_label"
            )
        return table.clip(0)
