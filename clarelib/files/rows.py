"""A row to attack, and how its label is matched to one of the victim's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clarelib.errors import ClareError
from clarelib.requests import VictimInput
from clarelib.results import Json, Label

LABELS_NAMED = 5  # in an error

Key = str | int


class Row(NamedTuple):
    number: int
    text: str
    text_pair: str | None = None
    label: int | None = None  # the number of its gold class

    @property
    def victim_input(self) -> VictimInput:
        return (self.text, self.text_pair) if self.text_pair else self.text


@dataclass(frozen=True)
class Examples:
    """The rows that were chosen from a source, and what is known of the whole of it."""

    texts: list[str]
    pairs: list[str | None]
    labels: list[Label] | None
    records: list[tuple[str, Json]]  # each row's place and all its cells, as the source has them
    numbers: list[int]  # each row's number in the source, from 0
    text_columns: tuple[str, str]  # which of those cells are the texts
    label_names: Sequence[str]  # the source's own names for its label numbers
    labels_in_source: list[Label]  # the distinct ones, of the rows that were not chosen too
    is_all: bool  # False if the source may have more rows than were chosen

    @property
    def places(self) -> list[str]:
        return [place for place, _ in self.records]

    @property
    def rows(self) -> list[Row]:
        """Still without labels, which only the victim's classes can number."""
        texts = zip(self.texts, self.pairs, strict=True)
        return [Row(number, text, pair) for number, (text, pair) in enumerate(texts)]


def label_key(label: object) -> Key:
    """Ignores letter case, and the ".0" that a spreadsheet adds to a whole number."""
    name = str(label).strip().casefold()
    try:
        number = float(name)
    except ValueError:
        return name
    return int(number) if number.is_integer() else name


def label_numbers(classes: Sequence[Label], label_names: Sequence[str] = ()) -> dict[Key, int]:
    """The class that each spelling of a label stands for.

    A label is a class's name or, if the names are not themselves numbers, its position. But
    `label_names`, the data's own names for its numbers, decide if both name their classes.
    """
    number_of = {label_key(name): position for position, name in enumerate(classes)}
    if _go_by_name(classes, label_names):
        number_of |= dict(enumerate(_agreeing(label_names, classes)))
    elif not any(isinstance(key, int) for key in number_of):
        number_of |= {position: position for position in range(len(classes))}
    if len(classes) == 2 and {0, 1} <= number_of.keys():
        number_of.setdefault("false", number_of[0])
        number_of.setdefault("true", number_of[1])
    return number_of


def _go_by_name(classes: Sequence[Label], names: Sequence[str]) -> bool:
    knows_all = set(map(label_key, names)) <= set(map(label_key, classes))
    return bool(names) and (knows_all or all(map(is_word, [*classes, *names])))


def _agreeing(names: Sequence[str], classes: Sequence[Label]) -> list[int]:
    """For each name, the class that has it, or else the only one that clearly agrees with it."""
    keys = [str(label_key(name)) for name in classes]
    numbers = []
    for name in (str(label_key(name)) for name in names):
        same = [key for key in keys if key == name]
        found = same or [key for key in keys if _is_short_for(*sorted([key, name], key=len))]
        if len(found) == 1:
            numbers.append(keys.index(found[0]))
    if len(set(numbers)) < len(names):
        raise ClareError(
            f"the data's classes are {_listed(names)}, and the victim's are {_listed(classes)}; "
            "give the victim's the data's names, in its own order, with class_names (--class-names)"
        )
    return numbers


def _is_short_for(short: str, long: str) -> bool:
    return len(short) > 2 and long.startswith(short)


def match_labels(
    labels: Sequence[Label],
    classes: Sequence[Label],
    places: Sequence[str],
    label_names: Sequence[str] = (),
) -> list[int]:
    """Each label's class. `places` say where the labels stand, for the error if one has none."""
    number_of = label_numbers(classes, label_names)
    keys = [label_key(label) for label in labels]
    unmatched = [
        f"{label!r:.60} in {place}"
        for label, key, place in zip(labels, keys, places, strict=True)
        if key not in number_of
    ]
    if unmatched:
        more = len(unmatched) - LABELS_NAMED
        listed = ", ".join(unmatched[:LABELS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        raise ClareError(
            f"cannot match the label {listed}: the victim's classes are {_listed(classes)} "
            "(class_names, or --class-names, renames them)"
        )
    return [number_of[key] for key in keys]


def check_numbering(
    labels: Sequence[Label], classes: Sequence[Label], label_names: Sequence[str]
) -> None:
    """Refuses numbers that leave classes out.

    Beside negative, neutral and positive, the labels 0 and 1 most likely mean the first and the
    last. With two classes, or with classes that are only numbered, no such doubt arises.
    """
    numbers = {key for key in map(label_key, labels) if isinstance(key, int)}
    is_named = any(is_word(name) for name in classes)
    if not numbers or len(classes) == 2 or not is_named or _go_by_name(classes, label_names):
        return
    if len(numbers) < len(classes) and numbers.isdisjoint(map(label_key, classes)):
        raise ClareError(
            f"the labels are the numbers {_listed(sorted(numbers))}, and the victim has "
            f"{len(classes)} classes ({_listed(classes)}), so it is unclear which they mean; give "
            "the labels by name, or number the classes with class_names (--class-names)"
        )


def is_word(class_name: Label) -> bool:
    """Whether the name says anything, unlike 1 or LABEL_1."""
    return bool(str(class_name).removeprefix("LABEL_").strip("0123456789."))


def target_number(target_label: Label, classes: Sequence[Label]) -> int | None:
    if target_label is None:
        return None
    [number] = match_labels([target_label], classes, ["target_label"])
    return number


def _listed(values: Sequence[object]) -> str:
    return ", ".join(map(str, values))
