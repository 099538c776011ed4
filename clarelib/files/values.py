"""Values that a person has typed, on the command line or in a profile."""

import re

from clarelib.errors import ClareError, one_line


def is_import_name(name: str) -> bool:
    """Whether it names a Python object, as package.module:name does."""
    return bool(re.fullmatch(r"[\w.]+:\w+", name))


def read_value(typed: str | bytes) -> object:
    """By YAML 1.2, in which `no` is a word, 010 is ten and 5e-3 is a number."""
    from ruamel.yaml import YAML, YAMLError

    try:
        return _with_none(YAML(typ="safe", pure=True).load(typed))
    except YAMLError as error:
        raise ClareError(f"cannot read the value {typed!r:.60} ({one_line(error)})") from None


def _with_none(value: object) -> object:
    """Python's None is accepted beside YAML's null. In a list of words it stays a word."""
    if isinstance(value, dict):
        return {key: _with_none(item) for key, item in value.items()}
    return None if value in ("None", "none") else value
