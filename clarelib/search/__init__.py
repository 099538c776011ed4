"""The methods, and the parts that your own search is made of.

A search is a generator function that attacks one row. It is given a `Target`, asks it questions
with `yield from`, and returns the edits that break the row, or None. It knows no torch, device or
batch. `clare` holds the steps of the paper's method, and `baselines` those of the others.

Example:
    >>> from clarelib.search import clare
    >>> def first_flip(target):
    ...     for mask in clare.masks(target):
    ...         [edits] = yield from clare.candidates(target, [mask])
    ...         answers = yield from target.classify_each(edits)
    ...         for edit, answer in zip(edits, answers):
    ...             if target.flips(answer):
    ...                 return [edit]
    >>> clarelib.attack("We saw a good film.", victim, method=first_flip).outcome
    'broken'
"""

import inspect
from collections.abc import Callable
from typing import NamedTuple

from clarelib.errors import ClareError, check_names
from clarelib.search import baselines, clare, drafts, frugal, labels, natural, released
from clarelib.search.actions import Action, Mask
from clarelib.search.target import Outcome, Target

__all__ = ["METHODS", "Action", "Mask", "Method", "Search", "Target", "baselines", "clare"]

Search = Callable[[Target], Outcome]


class Method(NamedTuple):
    """A search, and what it needs."""

    search: Search
    # The helper models that it uses, whatever the settings. None if it may use any.
    models: tuple[str, ...] | None = None
    # The same search on draft scores, if it has one.
    drafted: Search | None = None
    # Whether it reads the victim's probabilities, and not only its label.
    needs_scores: bool = True


_FILLING = ("encoder", "infiller")

METHODS = {
    "clare": Method(clare.search, _FILLING, drafted=drafts.search),
    "clare-released": Method(released.search, _FILLING, drafted=drafts.released_search),
    "textfooler": Method(baselines.textfooler, ("encoder", "synonyms")),
    "textfooler-lm": Method(baselines.textfooler_lm, ("encoder", "synonyms", "language_model")),
    "bert-attack": Method(baselines.bert_attack, ("encoder", "substituter")),
    "clare-frugal": Method(frugal.search, _FILLING),
    "clare-labels": Method(labels.search, _FILLING, needs_scores=False),
    "clare-natural": Method(
        natural.search, ("infiller",), natural.drafted_search, needs_scores=False
    ),
}


def method_name(method: str | Search) -> str:
    """What records call it. For a user's own search, that is its module and its name."""
    return method if isinstance(method, str) else f"{method.__module__}:{method.__qualname__}"


def find_method(method: str | Search) -> Method:
    if isinstance(method, str):
        check_names([method], METHODS, "method")
        return METHODS[method]
    if inspect.isgeneratorfunction(method) and hasattr(method, "__qualname__"):
        return Method(method, drafted=method, needs_scores=False)
    raise ClareError(f"{method!r} is no search: name a method, or give a generator function")
