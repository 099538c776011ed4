"""What a search can ask of the models.

A search never calls a model. It writes `answers = yield from Classify(texts)`, and is woken with
one answer for each text. In between, the scheduler joins the requests of many rows into batches.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

# What a victim reads: one text, or a pair of texts.
VictimInput = str | tuple[str, str]
# What it answers: a probability for each class.
Probabilities = Sequence[float]
# A sentence or a pair, before and after some edits.
Change = tuple[str, str] | tuple[tuple[str, str], tuple[str, str]]
# A model may give a function that waits for the answers. That frees the CPU while a GPU works.
Answers = Sequence[T] | Callable[[], Sequence[T]]

# The prediction of a victim whose answer names none of its classes, such as "I can't say".
NO_CLASS = -1
# A judge's doubt, from which a success does not count toward the valid A-rate.
INVALID_FROM = 0.5


def texts_of(row: VictimInput) -> tuple[str, ...]:
    return (row,) if isinstance(row, str) else row


def waited(answers: Answers[T]) -> Sequence[T]:
    return answers() if callable(answers) else answers


class Decided(list[float]):
    """Probabilities with the class that the victim chose, which need not be the likeliest."""

    def __init__(self, probabilities: Probabilities, decision: int) -> None:
        super().__init__(probabilities)
        self.decision = decision


def predicted(answer: Probabilities) -> int:
    """The number of the class that an answer stands for."""
    if isinstance(answer, Decided):
        return answer.decision
    return max(range(len(answer)), key=answer.__getitem__)


def confidence(answer: Probabilities, gold: int, gives_scores: bool) -> float | None:
    """The gold label's probability, as a record holds it. A victim of labels alone has none."""
    return round(answer[gold], 4) if gives_scores else None


@dataclass
class Request(Generic[Item, Answer]):
    """Questions of one kind. `yield from` it gives an answer for each of the `items`."""

    items: Sequence[Item]
    is_query: ClassVar[bool] = False  # whether it goes to the victim, and so counts

    def __iter__(self) -> "Steps[list[Answer]]":
        if not self.items:
            return []
        answers: list[Answer] = yield self
        return answers


AnyRequest = Request[Any, Any]
# A search, or a part of one: it yields requests, is sent their answers, and returns a T.
Steps = Generator[AnyRequest, Any, T]


class Classify(Request[VictimInput, Probabilities]):
    """The victim's answer, computed in the fast precision that the search runs in."""

    is_query = True


class Confirm(Request[VictimInput, Probabilities]):
    """The victim's answer, exactly as its owner would get it."""

    is_query = True


class Draft(Request[tuple[VictimInput, int, tuple[VictimInput, ...]], Sequence[float]]):
    """For (text, class, edited texts): each one's estimated change in that class's log-odds."""


class Fill(Request[tuple[str, str, int], Sequence[tuple[str, float]]]):
    """For (left, right, top_k): the words that could stand between, with their probabilities."""


class Sketch(Request[tuple[str, str, str, int], Sequence[tuple[str, float]]]):
    """For (text, left, right, top_k): nearly `Fill`'s answer, cheap for many masks of one text."""


class Rephrase(Request[tuple[str, str, str, int], Sequence[str]]):
    """For (left, word, right, top_k): the words that could stand there, and say the same."""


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
    """A language model's mean loss a token. The lower, the more fluent the text."""


class Judge(Request[Change, float]):
    """An entailment model's doubt, from 0 to 1, that a change keeps the label."""


class Entail(Request[tuple[str, str], float]):
    """That model's probability that the first text entails the second."""


class Opinion(Request[tuple[VictimInput, tuple[str, ...], str | None], Probabilities]):
    """For (text, class names, the task's question): the task judge's probability of each class."""


class OutOfQueries(Exception):
    """Thrown into a search in place of the answer to a request that its budget cannot pay for."""


@dataclass
class Ledger:
    """One row's account with the victim. The scheduler keeps it, and a search only reads it."""

    budget: int | None = None
    spent: int = 0
    unreadable: int = 0  # answers that named no class
    confirmed: dict[VictimInput, Probabilities] = field(default_factory=dict)
    classes_given: set[int] = field(default_factory=set)  # to any text but the original

    @property
    def left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.spent

    def charge(self, request: AnyRequest) -> bool:
        """Pays for the request, or says that the budget cannot."""
        cost = len(request.items) if request.is_query else 0
        # With no query left, no other model's answer could be used either.
        if self.left < max(cost, 1):
            return False
        self.spent += cost
        return True

    def note(self, request: AnyRequest, answers: Sequence[Any]) -> None:
        """Keeps what the row's result needs to know of the victim's answers."""
        if isinstance(request, Confirm):
            self.confirmed.update(zip(request.items, answers, strict=True))
        if request.is_query:
            given = [predicted(answer) for answer in answers]
            self.unreadable += given.count(NO_CLASS)
            if self.spent > 1:  # the first query is the original
                self.classes_given.update(given)
