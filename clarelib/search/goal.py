"""What a row's attack is after: whether an answer is a success, and how near it comes to one."""

import math
from dataclasses import dataclass

from clarelib.requests import NO_CLASS, Probabilities, predicted

_TINY = 1e-30  # keeps the logarithm of a probability of 0 finite


@dataclass(frozen=True)
class Goal:
    """Any class but `gold` or, if there is one, the `wanted` class."""

    gold: int
    wanted: int | None = None

    @property
    def watched(self) -> int:
        """The class whose probability shows progress."""
        return self.gold if self.wanted is None else self.wanted

    @property
    def sign(self) -> int:
        """1 if that probability should fall, and -1 if it should rise."""
        return 1 if self.wanted is None else -1

    def reached(self, answer: Probabilities) -> bool:
        return self.is_met_by(predicted(answer))

    def is_met_by(self, given: int) -> bool:
        if self.wanted is None:
            return given not in (self.gold, NO_CLASS)
        return given == self.wanted

    def distance(self, answer: Probabilities) -> float:
        """The lower, the nearer. Without a wanted class, it is the gold label's probability."""
        return self.sign * answer[self.watched]

    def rival(self, answer: Probabilities) -> int:
        """The class that should win: the wanted one, or else the likeliest but the gold."""
        if self.wanted is not None:
            return self.wanted
        others = [label for label in range(len(answer)) if label != self.gold]
        return max(others, key=answer.__getitem__)

    def log_odds(self, answer: Probabilities) -> float:
        """The same against the strongest rival. It does not flatten where the victim is sure."""
        rival = max(p for label, p in enumerate(answer) if label != self.watched)
        return self.sign * (math.log(answer[self.watched] + _TINY) - math.log(rival + _TINY))

    def importance(self, before: Probabilities, after: Probabilities) -> float:
        """TextFooler's measure of a change: the progress, plus the rise of a label that won."""
        progress = self.distance(before) - self.distance(after)
        if not self.reached(after):
            return progress
        winner = predicted(after)
        rise = after[winner] - before[winner]
        return progress + rise
