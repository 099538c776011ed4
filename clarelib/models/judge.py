"""An entailment model as a judge of whether an edited text still deserves its label.

It knows nothing of the victim.
"""

from collections.abc import Sequence

import torch

from clarelib.errors import ClareError
from clarelib.models.linear import multiply_in
from clarelib.models.runner import Runner
from clarelib.models.victims.answers import Classes
from clarelib.models.victims.transformer import TransformerClassifier
from clarelib.requests import Change, Probabilities, VictimInput, waited
from clarelib.results import Result
from clarelib.text import Text, changes_to_judge


class Judge:
    def __init__(self, name: str, runner: Runner) -> None:
        self.name = name
        classifier = TransformerClassifier.load(name, runner, role="judge")
        labels = [str(label).lower() for label in classifier.outputs]
        if not {"contradiction", "entailment"} <= set(labels):
            raise ClareError(
                f"{name} cannot be a judge: it needs the labels contradiction and entailment"
            )
        self.contradicts = labels.index("contradiction")
        self.entails = labels.index("entailment")
        self.fingerprint = classifier.fingerprint
        self._classify = classifier.exact_paths(Classes(name, labels))[0].ask
        if runner.fast_paths and classifier.model.dtype == torch.float32:
            multiply_in(classifier.model, "fp32")

    def _verdicts(self, pairs: Sequence[VictimInput]) -> dict[VictimInput, Probabilities]:
        answers = waited(self._classify(pairs)) if pairs else []
        return dict(zip(pairs, answers, strict=True))

    def entailment(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability that each first text entails its second."""
        verdicts = self._verdicts(pairs)
        return [verdicts[pair][self.entails] for pair in pairs]

    def doubt(self, changes: Sequence[Change]) -> list[float]:
        """From 0 to 1, that each change alters the true label.

        For a sentence, it is the probability that the new one contradicts the old. A pair's label
        is a relation, so there it is the probability that moves between the judge's classes when
        the new pair takes the old one's place.
        """
        to_read: list[VictimInput] = []
        for before, after in changes:
            to_read += [(before, str(after))] if isinstance(before, str) else [before, after]
        verdicts = self._verdicts(to_read)

        doubts = []
        for before, after in changes:
            if isinstance(before, str):
                doubts.append(verdicts[before, str(after)][self.contradicts])
            else:
                both = zip(verdicts[before], verdicts[after], strict=True)
                doubts.append(sum(abs(old - new) for old, new in both) / 2)
        return doubts

    def doubts(self, successes: Sequence[Result]) -> list[float]:
        """For each success, the doubt of its most doubtful change."""
        changes_of = [
            changes_to_judge(Text(one.original), one.edits, one.other, one.attacked)
            for one in successes
        ]
        doubts = iter(self.doubt([change for changes in changes_of for change in changes]))
        return [max(next(doubts) for _ in changes) for changes in changes_of]
