"""The label-preservation judge: an entailment model, independent of the victim, that looks for contradictions."""

from collections.abc import Sequence

from clarelib.errors import ClareError
from clarelib.models import INVALID_FROM
from clarelib.models.classifier import TransformerVictim
from clarelib.models.runner import Runner
from clarelib.text import Edit, Text


class Judge:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.model = name, TransformerVictim.load(name, runner, role="judge")
        labels = [str(label).lower() for label in self.model.labels]
        if "contradiction" not in labels:
            raise ClareError(f"{name} cannot be a judge: it has no label named contradiction")
        self.label = labels.index("contradiction")

    def contradiction(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each (before, after): the probability that the edited sentence contradicts the original."""
        return [probabilities[self.label] for probabilities in self.model.confirm(pairs)()] if pairs else []

    def valid(self, attacks: Sequence[tuple[str, Sequence[Edit]]]) -> list[bool]:
        """For each (original, edits): whether no edited sentence is more likely than not a contradiction."""
        changed = [Text(original).changed_sentences(edits) for original, edits in attacks]
        scores = iter(self.contradiction([pair for pairs in changed for pair in pairs]))
        return [max([next(scores) for _ in pairs], default=0) < INVALID_FROM for pairs in changed]
