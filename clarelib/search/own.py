"""A user's plain functions as parts. One that fails is named in a single line."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from clarelib.errors import ClareError, one_line
from clarelib.requests import Steps
from clarelib.search.actions import is_word
from clarelib.search.editor import ActionType, Candidates, Constraint, Editor
from clarelib.search.masks import Mask
from clarelib.text import Edit, apply


def _called(function: Callable[..., Any], sort: str, *arguments: object) -> Any:
    try:
        answer = function(*arguments)
        is_many = isinstance(answer, Iterable) and not isinstance(answer, str)
        return list(answer) if is_many else answer  # a generator raises only as it is read
    except Exception as error:
        raise ClareError(f"the {sort} {function.__name__} raised {one_line(error)}") from error


def own_action(function: Callable[[list[str], int], Iterable[str]]) -> ActionType:
    """From a text's words and a position, it gives what may stand there. "" deletes the word."""

    def words_at(row: Editor, position: int) -> list[str]:
        words = _called(function, "action", list(row.text.words), position)
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise ClareError(
                f"the action {function.__name__} gave {words!r:.60}; it must give a list of strings"
            )
        # In one order, since a set has another in each process.
        return sorted(set(words) - {row.text.words[position]})

    def propose(row: Editor, places: Sequence[Mask], *_: object) -> Steps[list[list[str]]]:
        yield from ()
        return [words_at(row, mask.position) for mask in places]

    return ActionType(is_word, propose)


def own_constraint(function: Callable[[str, str], bool]) -> type[Constraint]:
    """From the original and the edited text, it says whether that one is allowed."""

    class Own(Constraint):
        def allows_together(self, edits: Sequence[Edit]) -> bool:
            original = self.text.string + self.row.unread
            is_allowed = _called(function, "constraint", original, apply(original, edits))
            if not isinstance(is_allowed, bool | np.bool_):
                raise ClareError(
                    f"the constraint {function.__name__} gave {is_allowed!r:.60}; it must give "
                    "True or False"
                )
            return bool(is_allowed)

        def passing(
            self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
        ) -> Steps[Candidates]:
            yield from ()
            return [
                [edit for edit in edits if self.allows_together([*made, edit])]
                for edits in candidates
            ]

    return Own
