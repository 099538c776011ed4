"""The methods. Each is a generator that attacks one row, and knows no torch, device or batch."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

from clarelib.errors import ClareError
from clarelib.requests import Steps
from clarelib.search import baselines, clare, frugal, labels, released
from clarelib.search.target import Target
from clarelib.text import Edit

Search = Callable[[Target], Steps[list[Edit] | None]]


class Method(NamedTuple):
    search: Search
    models: tuple[str, ...] | None = None  # besides the victim and the similarity encoder; None if it may need any
    drafts: bool = False  # whether it can run on draft scores
    needs_scores: bool = True


METHODS = {
    "clare": Method(clare.search, ("infiller",), drafts=True),
    "clare-released": Method(released.search, ("infiller",), drafts=True),
    "textfooler": Method(baselines.textfooler, ("synonyms",)),
    "textfooler-lm": Method(baselines.textfooler_lm, ("synonyms", "language_model")),
    "bert-attack": Method(baselines.bert_attack, ("substituter",)),
    "clare-frugal": Method(frugal.search, ("infiller",)),
    "clare-labels": Method(labels.search, ("infiller",), needs_scores=False),
}


def find_method(method: str | Search) -> tuple[str, Method]:
    """A method by its name, or a user's own search under its qualified name."""
    if isinstance(method, str) and method in METHODS:
        return method, METHODS[method]
    if inspect.isgeneratorfunction(method) and hasattr(method, "__qualname__"):
        return f"{method.__module__}:{method.__qualname__}", Method(method, drafts=True, needs_scores=False)
    raise ClareError(f"unknown method {method!r}; choose from {', '.join(METHODS)}, or give a generator function")
