"""The label-preservation judge: an entailment model that is independent of the victim."""

from collections.abc import Sequence
from typing import Any

from clarelib.errors import ClareError
from clarelib.models import INVALID_FROM
from clarelib.models.classifier import TransformerVictim
from clarelib.models.runner import Runner
from clarelib.results import Result
from clarelib.text import Change, Text


class Judge:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.model = name, TransformerVictim.load(name, runner, role="judge")
        labels = [str(label).lower() for label in self.model.labels]
        if "contradiction" not in labels:
            raise ClareError(f"{name} cannot be a judge: it has no label named contradiction")
        self.label = labels.index("contradiction")

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    def doubt(self, changes: Sequence[Change]) -> list[float]:
        """From 0 to 1, that each change alters the true label.

        For a sentence, it is the probability that the new one contradicts the old. A pair's label is a relation, so
        there it is the probability that moves between the judge's classes when the new pair takes the old one's place.
        """
        read: list[Any] = [pair for change in changes for pair in ([change] if isinstance(change[0], str) else change)]
        verdicts = dict(zip(read, self.model.confirm(read)() if read else [], strict=True))
        return [
            verdicts[before, after][self.label]
            if isinstance(before, str)
            else sum(abs(old - new) for old, new in zip(verdicts[before], verdicts[after], strict=True)) / 2
            for before, after in changes
        ]

    def doubts(self, successes: Sequence[Result]) -> list[float]:
        """For each success, the doubt of its most doubtful change."""
        changes = [
            Text(one.original).changes(one.edits, one.text_pair if one.attacked == "text" else one.text, one.attacked)
            for one in successes
        ]
        scores = iter(self.doubt([change for own in changes for change in own]))
        return [max(next(scores) for _ in own) for own in changes]

    def valid(self, successes: Sequence[Result]) -> list[bool]:
        return [doubt < INVALID_FROM for doubt in self.doubts(successes)]
