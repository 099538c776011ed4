"""One row, from its refusal or its clean prediction to its result."""

from functools import cached_property, partial

from clarelib.english import foreign_language
from clarelib.files.rows import Row, target_number
from clarelib.models.victims.victim import Victim
from clarelib.requests import Confirm, Ledger, OutOfQueries, Steps, VictimInput, predicted
from clarelib.results import ALREADY_WRONG, STOPS, Label, Result, Status
from clarelib.search import Search
from clarelib.search.goal import Goal
from clarelib.search.target import Target
from clarelib.settings import Settings
from clarelib.text import Edit, apply, in_order, lexical_count, split_words

LIMITS = {
    "characters": (len, 10_000),
    "words": (lexical_count, 500),
    "words and punctuation marks": (lambda text: len(split_words(text)), 1500),
}
MAX_TRUNCATED = 100_000  # characters


def too_long(text: VictimInput, victim: Victim) -> str | None:
    whole = text if isinstance(text, str) else " ".join(text)
    for unit, (count, limit) in LIMITS.items():
        if (found := count(whole)) > limit:
            return f"{found:,} {unit}, and the limit is {limit:,}"
    return victim.too_long(text)


def refusal(row: Row, victim: Victim, settings: Settings) -> str | None:
    whole = f"{row.text} {row.text_pair or ''}"
    if not whole.strip():
        return "the text is empty"
    if len(whole) > MAX_TRUNCATED:
        return f"too long: {len(whole) - 1:,} characters"
    if any("\ud800" <= character <= "\udfff" for character in whole):
        return "the text is not valid Unicode: it holds half of a surrogate pair"
    if not settings.truncate and (excess := too_long(row.victim_input, victim)):
        return f"too long: {excess}; truncate (--truncate) attacks its beginning"
    language = foreign_language(whole)
    return language and f"the text is not English (its language may be {language})"


class Attempt:
    def __init__(self, row: Row, victim: Victim, settings: Settings) -> None:
        self.row, self.victim, self.settings = row, victim, settings
        self.refusal = refusal(row, victim, settings)
        self.ledger = Ledger() if self.refusal else self.target.ledger
        self.gold = row.label
        self.predicted: int | None = None

    @cached_property
    def target(self) -> Target:
        row, victim = self.row, self.victim
        target = Target(row.text, row.text_pair, self.settings, victim.unknown_word, lambda t: not victim.too_long(t))
        if self.settings.truncate and too_long(row.victim_input, victim):
            target.cut(partial(too_long, victim=victim))
        return target

    def read_clean(self) -> Steps[None]:
        target = self.target
        [target.clean] = yield from Confirm([target.whole()])
        target.classes, self.predicted = tuple(map(str, self.victim.labels)), predicted(target.clean)
        self.gold = self.predicted if self.gold is None else self.gold
        target.goal = Goal(self.gold, target_number(self.settings.target_label, self.victim.labels))

    def steps(self, search: Search) -> Steps[Result]:
        if self.refusal:
            return self._result("refused", self.refusal)
        target = self.target
        try:
            yield from self.read_clean()
            if self.predicted != self.gold:
                return self._result("skipped", ALREADY_WRONG)
            if target.goal.wanted == self.gold:
                return self._result("refused", "its label is the target label")
            edits = in_order((yield from search(target)) or [])
            # A user's own search may have left out the confirmation.
            if edits and (edits == target.confirmed or (yield from target.confirm(edits))):
                while self.settings.undo and edits != (fewer := (yield from target.shorten(edits, edits))):
                    edits = fewer
                self.predicted = predicted(target.final)
                return self._result("success", "the label changed", edits)
        except OutOfQueries:
            return self._result("failed", STOPS["budget"])
        held = "judged" if self.settings.is_judged else "held"
        return self._result(
            "failed", STOPS["cap" if target.met_cap else held if target.had_candidates else "no_candidates"]
        )

    def _result(self, status: Status, reason: str, edits: list[Edit] | None = None) -> Result:
        def name(label: int | None) -> Label:
            return self.victim.labels[label] if label is not None and self.victim.labels else label

        row, attacked = self.row, "text" if self.refusal else self.target.attacked
        return Result(
            *(row.number, status, reason, row.text, row.text_pair, attacked),
            adversarial=apply(getattr(row, attacked), edits) if edits else None,
            label=name(self.gold),
            predicted=None if status == "refused" else name(self.predicted),
            queries=self.ledger.spent,
            edits=edits or [],
            labelled=row.label is not None,
        )
