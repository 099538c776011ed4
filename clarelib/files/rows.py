"""A row to attack, and how its label is matched to one of the victim's classes."""

from collections.abc import Sequence
from typing import NamedTuple

from clarelib.errors import ClareError
from clarelib.results import Label


class Row(NamedTuple):
    number: int
    text: str
    text_pair: str | None = None
    label: int | None = None

    @property
    def victim_input(self) -> str | tuple[str, str]:
        return (self.text, self.text_pair) if self.text_pair else self.text


def label_key(label: object) -> str | int:
    """Ignores letter case, and the ".0" that a spreadsheet adds to a whole number."""
    name = str(label).strip().casefold()
    try:
        return int(float(name)) if float(name).is_integer() else name
    except ValueError:
        return name


def match_labels(
    labels: Sequence[Label], classes: Sequence[Label], places: Sequence[str], label_names: Sequence[str] = ()
) -> list[int]:
    """Each label's class: by name, or by position if the classes are not themselves numbers.

    `label_names` are the data's own names for its label numbers. They decide if the victim knows them all.
    """
    known: dict[str | int, int] = {label_key(name): position for position, name in enumerate(classes)}
    if label_names and all(label_key(name) in known for name in label_names):
        known = {number: known[label_key(name)] for number, name in enumerate(label_names)}
    elif not any(isinstance(key, int) for key in known):
        known |= {position: position for position in range(len(classes))}
    if len(classes) == 2 and {0, 1} <= known.keys():
        known = {"false": known[0], "true": known[1], **known}
    numbers = {name: known.get(label_key(name), -1) for name in set(map(str, labels))}
    found = [numbers[str(label)] for label in labels]
    if unmatched := [
        f"{label!r:.60} in {place}" for label, place, n in zip(labels, places, found, strict=True) if n < 0
    ]:
        more = f" and {len(unmatched) - 5:,} more" if len(unmatched) > 5 else ""
        raise ClareError(
            f"cannot match the label {', '.join(unmatched[:5])}{more}: the victim's classes are "
            f"{', '.join(map(str, classes))} (class_names, or --class-names, renames them)"
        )
    return found


def target_number(target_label: Label, classes: Sequence[Label]) -> int | None:
    return None if target_label is None else match_labels([target_label], classes, ["target_label"])[0]
