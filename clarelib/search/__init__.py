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

from clarelib.search import baselines, clare
from clarelib.search.drafts import Shortlist
from clarelib.search.editor import ActionType, Constraint, Editor, Judge, Parts
from clarelib.search.goal import Goal
from clarelib.search.masks import Action, Mask, Option
from clarelib.search.methods import (
    ACTIONS,
    CONSTRAINTS,
    METHODS,
    Method,
    Search,
    find_method,
    method_name,
    parts_for,
)
from clarelib.search.target import Outcome, Target

__all__ = [
    "ACTIONS", "CONSTRAINTS", "METHODS", "Action", "ActionType", "Constraint", "Editor", "Goal",
    "Judge", "Mask", "Method", "Option", "Outcome", "Parts", "Search", "Shortlist", "Target",
    "baselines", "clare", "find_method", "method_name", "parts_for",
]  # fmt: skip
