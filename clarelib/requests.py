"""What a search can ask of the models. `yield from Classify(texts)` gives one answer for each item."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

VictimInput = str | tuple[str, str]
Probabilities = Sequence[float]
Change = tuple[str, str] | tuple[tuple[str, str], tuple[str, str]]  # a sentence or a pair, before and after
# A model may answer with a function that waits for the answers, which leaves the CPU free while a GPU works.
Answers = Sequence[T] | Callable[[], Sequence[T]]


def waited(answers: Answers[T]) -> Sequence[T]:
    return answers() if callable(answers) else answers


class Decided(list[float]):
    """Probabilities from a victim that has its own rule for choosing among them, with the class that it chose."""

    def __init__(self, probabilities: Probabilities, decision: int) -> None:
        super().__init__(probabilities)
        self.decision = decision


def predicted(answer: Probabilities) -> int:
    return answer.decision if isinstance(answer, Decided) else max(range(len(answer)), key=answer.__getitem__)


@dataclass
class Request(Generic[Item, Answer]):
    items: Sequence[Item]
    is_query: ClassVar[bool] = False

    def __iter__(self) -> "Steps[list[Answer]]":
        return (yield self) if self.items else []


AnyRequest = Request[Any, Any]
# What a search is: it yields requests, is sent their answers, and returns its outcome.
Steps = Generator[AnyRequest, Any, T]


class Classify(Request[VictimInput, Probabilities]):
    """The victim's answer, in the run's precision."""

    is_query = True


class Confirm(Request[VictimInput, Probabilities]):
    """The victim's answer, as its owner would get it."""

    is_query = True


class Draft(Request[tuple[VictimInput, int, tuple[VictimInput, ...]], Sequence[float]]):
    """For (text, class, edited texts): each one's estimated change in that class's log-odds."""


class Fill(Request[tuple[str, str, int], Sequence[tuple[str, float]]]):
    """For (left, right, top_k): the words that could stand between, with their probabilities."""


class Substitute(Request[tuple[str, str, str, int], Sequence[str]]):
    """For (left, word, right, top_k): what BERT would write there, seeing the word."""


class Vocabulary(Request[None, Sequence[str]]):
    """Every whole word that the infiller knows."""


class Synonyms(Request[str, Sequence[str]]):
    """A word's neighbours, the nearest first."""


class Compare(Request[tuple[str, str], float]):
    """The cosine of two texts' vectors."""


class Embed(Request[str, Sequence[float]]):
    """A text's unit vector."""


class Loss(Request[str, float]):
    """A language model's mean loss a token."""


class Judge(Request[Change, float]):
    """An entailment model's doubt, from 0 to 1, that a change keeps the label."""


class Opinion(Request[tuple[VictimInput, tuple[str, ...], str | None], Probabilities]):
    """For (text, class names, the task's question): the task judge's probability of each class."""


class OutOfQueries(Exception):
    """Thrown into a search in place of the answer to a request that its budget cannot pay for."""


@dataclass
class Ledger:
    budget: int | None = None
    spent: int = 0

    @property
    def left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.spent

    def charge(self, request: AnyRequest) -> bool:
        """With no query left, no other model's answer could be used either."""
        cost = len(request.items) * request.is_query
        if max(cost, 1) > self.left:
            return False
        self.spent += cost
        return True
