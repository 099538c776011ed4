"""What every kind of victim has before it has been tried: a name, and paths to its answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clarelib.errors import ClareError
from clarelib.models.victims.answers import Classes, Naming
from clarelib.requests import Answers, Probabilities, VictimInput
from clarelib.results import Label

Ask = Callable[[Sequence[VictimInput]], Answers[Probabilities]]
DraftQuestion = tuple[VictimInput, int, Sequence[VictimInput]]
AskDrafts = Callable[[Sequence[DraftQuestion]], Answers[Sequence[float]]]

# How far a log-probability may move, and still be the same answer:
EXACT = 0.01  # in fp32
SAME = 0.25  # in a victim's own precision, which we may not know
ROUNDED = 1.0  # in our reduced precision


class AnswerPath(NamedTuple):
    """One way to get a classifier's answers."""

    name: str
    ask: Ask
    tolerance: float  # how far its answers may lie from those that the classifier gives alone
    draft: AskDrafts | None = None


class Paths(NamedTuple):
    """All the ways to one classifier's answers. In each list, the fastest is first."""

    classes: Classes
    alone: AnswerPath  # one text at a time, with nothing of ours in between
    exact: list[AnswerPath]  # in the classifier's own precision, and so fit to confirm a success
    rounded: list[AnswerPath]  # in the run's precision, and so fit only to search with
    gives_scores: bool = True  # False if it gives only labels


class Classifier:
    name: str
    fingerprint = ""  # of its weights, where they can be seen
    outputs: Sequence[Label] = ()  # its own names for them, if it has any
    is_multi_label = False
    is_stock = False  # an unchanged BERT or one of its kin, which has a fast path and drafts
    unknown_word = "[UNK]"
    reserved: Sequence[str] = ()  # its special tokens
    # True if it is the user's code, which may be random or break down, and not weights that we run.
    is_opaque = False
    can_be_fitted_again = False  # and so have other classes, and other weights
    tolerance = SAME  # how far an opaque one's answer may move when it is asked for again
    query_budget: int | None = None  # for a row, unless the user gives one

    def too_long(self, text: VictimInput) -> str | None:
        """Why it cannot read this text to its end, if it cannot."""
        return None

    def classes(self, naming: Naming) -> Classes | None:
        """None if only its first answer will show how many there are."""
        if naming.on_label is None and self.is_multi_label:
            raise ClareError(
                f"{self.name} is multi-label; name one of {list(self.outputs)} with on_label "
                "(--on-label)"
            )
        if self.outputs or naming.class_names is not None:
            return naming.classes(self.name, self.outputs)
        if naming.on_label is not None:
            raise ClareError(f"on_label needs class_names, to name the outputs of {self.name}")
        return None

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        """It may be asked about the `texts`, to learn what kind of answers it gives."""
        raise NotImplementedError
