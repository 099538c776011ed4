"""The errors that a user can mend."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import pydantic


class ClareError(Exception):
    """Bad input or a broken set-up. The message is one line, and names the cause.

    Attributes:
        results: If the error stopped an attack, the rows that had finished.

    Example:
        >>> try:
        ...     clarelib.attack("A fine film.", victim, max_edit=1)
        ... except clarelib.ClareError as error:
        ...     print(error)
        unknown setting 'max_edit'; did you mean max_edits?
    """

    results: Sequence[Any] = ()

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows. The calls that led here would only bury the message."""
        return [f"ClareError: {self}"]


def one_line(error: BaseException) -> str:
    """Another library's error, fit for quoting in ours."""
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message[:300]}"


def check_names(names: Iterable[str], allowed: Iterable[str], what: str) -> None:
    """Refuses a name that is not allowed, and suggests the one that may have been meant."""
    allowed = list(allowed)
    unknown = sorted(str(name) for name in names if name not in allowed)
    if not unknown:
        return
    close = difflib.get_close_matches(unknown[0], allowed, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(allowed)}"
    raise ClareError(f"unknown {what} {unknown[0]!r}; {hint}")


def explained(error: pydantic.ValidationError, *within: str) -> ClareError:
    """pydantic's report as one line, which names the key. `within` are the keys above it."""
    problem = max(error.errors(), key=lambda problem: len(problem["loc"]))
    # A union adds the names of its kinds, such as dict[str,int], to the keys.
    keys = [str(key) for key in problem["loc"] if not set(str(key)) & set("[-")]
    place = ".".join([*within, *keys])
    message = problem["msg"][0].lower() + problem["msg"][1:]
    if problem["type"] == "missing":
        return ClareError(f"{place}: {message}")
    return ClareError(f"{place}: {message} (it is {problem['input']!r:.60})")
