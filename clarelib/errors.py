"""The errors that a user can mend."""

from collections.abc import Sequence

from clarelib.results import Result


class ClareError(Exception):
    """Bad input or a broken set-up. The message names the cause."""

    results: Sequence[Result] = ()  # of the rows that had finished, if it stopped an attack


def one_line(error: BaseException) -> str:
    """Another library's error, fit for quoting in ours."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
