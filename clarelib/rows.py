"""A row to attack, and how its label is matched to one of the victim's classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarelib.errors import ClareError


class Row(NamedTuple):
    number: int
    text: str
    text_pair: str | None = None
    label: int | None = None

    @property
    def victim_input(self) -> str | tuple[str, str]:
        return (self.text, self.text_pair) if self.text_pair else self.text


def _key(label: Any) -> str | int:
    """Ignores letter case, and the ".0" that a spreadsheet adds to a whole number."""
    name = str(label).strip().casefold()
    try:
        return int(float(name)) if float(name).is_integer() else name
    except ValueError:
        return name


def match_labels(
    labels: Sequence[Any], classes: Sequence[Any], places: Sequence[str], label_names: Sequence[str] = ()
) -> list[int]:
    """Each label's class: by name, or by position if the classes are not themselves numbers.

    `label_names` are the data's own names for its label numbers. They decide if the victim knows them all.
    """
    known: dict[str | int, int] = {_key(name): position for position, name in enumerate(classes)}
    if label_names and all(_key(name) in known for name in label_names):
        known = {number: known[_key(name)] for number, name in enumerate(label_names)}
    elif not any(isinstance(key, int) for key in known):
        known |= {position: position for position in range(len(classes))}
    unmatched = [
        f"{label!r} in {place}" for label, place in zip(labels, places, strict=True) if _key(label) not in known
    ]
    if unmatched:
        more = f" and {len(unmatched) - 5:,} more" if len(unmatched) > 5 else ""
        raise ClareError(
            f"cannot match the label {', '.join(unmatched[:5])}{more}: the victim's classes are "
            f"{', '.join(map(str, classes))} (class_names, or --class-names, renames them)"
        )
    return [known[_key(label)] for label in labels]
