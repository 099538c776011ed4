"""One row under attack, and the questions that any search can ask about it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from clarelib.requests import (
    Classify,
    Confirm,
    Draft,
    Ledger,
    OutOfQueries,
    Probabilities,
    Steps,
    VictimInput,
)
from clarelib.results import Stop
from clarelib.search.editor import Editor, Parts, TooLong
from clarelib.search.goal import Goal
from clarelib.search.masks import MAX_JUDGED
from clarelib.settings import Settings
from clarelib.text import Edit, around, by_span

# What a search comes to: the edits that break the row, or why it stopped. None says that it held.
Outcome = Steps[list[Edit] | Stop | None]


class VictimFacts(NamedTuple):
    """What a search may know of the victim without asking it."""

    classes: tuple[str, ...]
    unknown_word: str  # its token for a word that it does not know
    reserved: Sequence[str]  # its special tokens, which are never edited
    too_long: TooLong  # true for a text that cannot be read to its end


class Target(Editor):
    """What a search is given.

    Attributes:
        text: The attacked text, cut into words.
        settings: The run's settings.
        clean: The victim's probabilities for the original.
        goal: What a success is. `goal.gold` is the number of the gold label.
        ledger: The queries that the row has `spent`, and those that it has `left`.
        flipping: If there are judges, each set of edits that has been seen to flip the label.

    Example:
        >>> attacker = clarelib.Attacker(victim)
        >>> target = attacker.target("A good film.")
        >>> edit = clarelib.Edit("replace", 2, 6, "dull")
        >>> [answer] = attacker.run(target.classify([[edit]]))
        >>> target.flips(answer)
        True
    """

    def __init__(
        self,
        row: VictimInput,
        settings: Settings,
        parts: Parts,
        victim: VictimFacts,
        clean: Probabilities,
        goal: Goal,
        ledger: Ledger,
    ) -> None:
        self.victim = victim
        self.clean = clean
        self.goal = goal
        self.ledger = ledger
        self.flipping: list[list[Edit]] = []

        text, text_pair = (row, None) if isinstance(row, str) else row
        too_long = victim.too_long if settings.truncate and victim.too_long(row) else None
        super().__init__(text, text_pair, settings, parts, victim.reserved, too_long)

    def classify(self, edit_sets: Iterable[Iterable[Edit]]) -> Steps[list[Probabilities]]:
        """The victim's answer for each set of edits. Each is a query."""
        asked = [list(edits) for edits in edit_sets]
        answers = yield from Classify([self.victim_input(edits) for edits in asked])
        self._note_flips(asked, answers)
        return answers

    def classify_each(
        self, edits: Sequence[Edit], made: Sequence[Edit] = ()
    ) -> Steps[list[Probabilities]]:
        """The victim's answer for each edit, added to those already made."""
        answers = yield from Classify(self._with_each(edits, made))
        self._note_flips(([*made, edit] for edit in edits), answers)
        return answers

    def _note_flips(self, edit_sets: Iterable[list[Edit]], answers: list[Probabilities]) -> None:
        if self.judges:
            both = zip(edit_sets, answers, strict=True)
            self.flipping += [edits for edits, answer in both if self.flips(answer)]

    def draft_each(self, edits: Sequence[Edit], made: Sequence[Edit] = ()) -> Steps[list[float]]:
        """For each edit, an estimate from the victim's weights: the lower, the more damaging."""
        if not edits:
            return []
        edited = tuple(self._with_each(edits, made))
        [drafts] = yield from Draft([(self.victim_input(made), self.goal.watched, edited)])
        return [self.goal.sign * draft for draft in drafts]

    def _with_each(self, edits: Sequence[Edit], made: Sequence[Edit]) -> Sequence[VictimInput]:
        strings = []
        # The text around a place is built once, for all of that place's candidates.
        for span, same_place in by_span(edits):
            left, right = around(self.text.string, span, made)
            strings += [f"{left}{edit.new}{right}" for edit in same_place]
        return strings if self.other is None else [self.with_other(one) for one in strings]

    def flips(self, answer: Probabilities) -> bool:
        """Whether this answer would be a success."""
        return self.goal.reached(answer)

    def confirm(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether the edits are a success when the victim is run as its owner would run it."""
        edited = self.whole(edits)
        # An insert that pushed the last word out of the victim's sight would be no fair success.
        if not self.settings.truncate and self.victim.too_long(edited):
            return False
        [answer] = yield from Confirm([edited])
        return self.flips(answer)

    def first_accepted(self, made: Sequence[Edit], ranked: Sequence[Edit]) -> Steps[Edit | None]:
        """The first of the ranked edits that the constraints allow, on top of those made."""
        fitting = (edit for edit in ranked if self.go_together([*made, edit]))
        for edit in islice(fitting, MAX_JUDGED):
            if (yield from self.accepts([*made, edit])):
                return edit
        return None

    def succeeds(self, edits: Sequence[Edit]) -> Steps[bool]:
        """Whether the constraints allow the edits, and the victim confirms them."""
        is_allowed = self.go_together(edits) and (yield from self.accepts(edits))
        return is_allowed and (yield from self.confirm(edits))

    def shorten(self, made: Sequence[Edit], spare: Iterable[Edit]) -> Steps[list[Edit]]:
        """Takes back, one by one, those of the spare edits that a success does not need."""
        # The success stands as it is if the budget ends here.
        with suppress(OutOfQueries):
            for edit in spare:
                fewer = [other for other in made if other != edit]
                if not fewer:
                    continue
                [answer] = yield from self.classify([fewer])
                if self.flips(answer) and (yield from self.succeeds(fewer)):
                    made = fewer
        return list(made)
