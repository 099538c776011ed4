"""The methods. Each is a generator that attacks one row, and knows no torch, device or batch."""

from collections.abc import Callable
from typing import NamedTuple

from clarelib.errors import ClareError
from clarelib.scheduler import Steps
from clarelib.search import baselines, clare, frugal, released
from clarelib.search.target import Target
from clarelib.text import Edit


class Method(NamedTuple):
    search: Callable[[Target], Steps[list[Edit] | None]]
    models: tuple[str, ...]  # what it needs besides the victim and the similarity encoder
    drafts: bool = False  # whether it can run on draft scores


METHODS = {
    "clare": Method(clare.search, ("infiller",), drafts=True),
    "clare-released": Method(released.search, ("infiller",), drafts=True),
    "textfooler": Method(baselines.textfooler, ("synonyms",)),
    "textfooler-lm": Method(baselines.textfooler_lm, ("synonyms", "language_model")),
    "bert-attack": Method(baselines.bert_attack, ("substituter",)),
    "clare-frugal": Method(frugal.search, ("infiller",)),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ClareError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
