"""A victim is a classifier that has been checked, by its behaviour and not by its insides."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clarelib.errors import ClareError, one_line
from clarelib.models.victims.answers import Classes
from clarelib.models.victims.classifier import AnswerPath, Ask, AskDrafts, Classifier
from clarelib.requests import NO_CLASS, Probabilities, VictimInput, predicted, waited
from clarelib.results import Label

# How many more times the user's own code is asked about a success.
REPEATS = 4


def gap(first: Sequence[Probabilities], second: Sequence[Probabilities]) -> float:
    """The largest difference in a log-probability, leaving aside very unlikely classes."""
    if np.shape(first) != np.shape(second):
        return np.inf
    ratios = np.clip(first, 1e-3, 1) / np.clip(second, 1e-3, 1)
    return float(np.abs(np.log(ratios)).max(initial=0))


@dataclass(frozen=True)
class Victim:
    """A black box from texts to class probabilities."""

    classifier: Classifier
    classes: list[Label]
    gives_scores: bool
    classify: Ask  # for searching
    confirm: Ask  # in its own precision
    draft: AskDrafts | None
    answers: dict[VictimInput, Probabilities]  # those that it gave alone, in the check
    noise: float  # how far those moved on the path that confirms

    def answers_again(self, text: VictimInput, answer: Probabilities, most_times: float) -> bool:
        """Whether a success stands when it is asked about again.

        A search seeks out any text on which a victim is random, which is an error, or at a tie.
        """
        times = min(REPEATS, most_times) if self.classifier.is_opaque else 0
        for _ in range(int(times)):
            [again] = waited(self.confirm([text]))
            has_moved = gap([again], [answer]) > self.classifier.tolerance
            if has_moved and predicted(again) != NO_CLASS:
                raise _unsteady(self.classifier)
            if predicted(again) != predicted(answer):
                return False
        return True


def check(classifier: Classifier, classes: Classes | None, texts: Sequence[VictimInput]) -> Victim:
    """Tries the classifier on the texts, and takes the fastest paths that agree with it alone."""
    paths = classifier.paths(classes, texts)
    expected = list(waited(paths.alone.ask(texts)))
    confirming, noise = _first_agreeing(classifier, [*paths.exact, paths.alone], texts, expected)
    searching = confirming
    if paths.rounded:
        searching, _ = _first_agreeing(classifier, [*paths.rounded, confirming], texts, expected)
    return Victim(
        classifier=classifier,
        classes=paths.classes.names,
        gives_scores=paths.gives_scores,
        classify=searching.ask,
        confirm=confirming.ask,
        draft=searching.draft,
        answers=dict(zip(texts, expected, strict=True)),
        noise=noise,
    )


def _first_agreeing(
    classifier: Classifier,
    paths: list[AnswerPath],
    texts: Sequence[VictimInput],
    expected: list[Probabilities],
) -> tuple[AnswerPath, float]:
    """That path, and how far its answers moved. A faster one that is passed over is named."""
    faults = []
    for path in paths:
        try:
            moved = gap(waited(path.ask(texts)), expected)
        except Exception as error:
            if classifier.is_opaque or path is paths[-1]:
                raise
            faults.append(f"{path.name} raised {one_line(error)}")
            continue
        if moved > path.tolerance:
            faults.append(f"{path.name} gave other answers than it does alone")
            continue
        if faults:
            warnings.warn(
                f"{classifier.name} is run by a slower path, {path.name}: {'; '.join(faults)}",
                stacklevel=2,
            )
        return path, moved
    raise _unsteady(classifier)


def _unsteady(classifier: Classifier) -> ClareError:
    return ClareError(
        f"the victim {classifier.name} is unsteady: asked twice about one text, it gave different "
        "answers. Switch off its dropout or its sampling (model.eval(), or a temperature of 0)"
    )
