"""The errors that a user can mend."""


class ClareError(Exception):
    """Bad input or a broken set-up. The message names the cause."""


def one_line(error: BaseException) -> str:
    """Another library's error, fit for quoting in ours."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
