"""Rows from a data set on the Hugging Face hub."""

from typing import Any

from clarelib.errors import ClareError, one_line

HUB = "hf://datasets/"


def load_from_hub(address: str, split: str | None, subset: str | None) -> Any:
    """One split, as a `datasets.Dataset`. Only a data set with one split needs none named."""
    import datasets

    try:
        found = datasets.load_dataset(address.removeprefix(HUB), subset, split=split)
    except Exception as error:
        raise ClareError(f"cannot load {address} ({one_line(error)})") from error
    if split:
        return found
    if len(found) > 1:
        raise ClareError(f"{address} has the splits {', '.join(found)}; name one with --split")
    [only_split] = found.values()
    return only_split
