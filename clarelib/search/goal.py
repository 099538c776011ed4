"""What a row's attack is after. Searches ask it whether an answer is a success, and how near one it comes."""

import math
from dataclasses import dataclass

from clarelib.requests import Probabilities, predicted


@dataclass(frozen=True)
class Goal:
    """Any class but `gold` or, if there is one, the `wanted` class. A victim's own decision counts over its scores."""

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
        return predicted(answer) != self.gold if self.wanted is None else predicted(answer) == self.wanted

    def distance(self, answer: Probabilities) -> float:
        """The lower, the nearer. Without a wanted class, it is the gold label's probability."""
        return self.sign * answer[self.watched]

    def log_odds(self, answer: Probabilities) -> float:
        """The same against the strongest rival, on a scale that does not flatten where the victim is sure."""
        rival = max(p for label, p in enumerate(answer) if label != self.watched)
        return self.sign * (math.log(answer[self.watched] + 1e-30) - math.log(rival + 1e-30))

    def importance(self, before: Probabilities, after: Probabilities) -> float:
        """TextFooler's measure of a change: the progress and, if it reaches the goal, the new label's rise."""
        rise = after[predicted(after)] - before[predicted(after)] if self.reached(after) else 0
        return self.distance(before) - self.distance(after) + rise
