"""One row's way to its result: refuse it or read it clean, search, and confirm what was found."""

from dataclasses import replace
from functools import partial

from clarelib.files.rows import Row, target_number
from clarelib.language import find_language
from clarelib.models.victims.classifier import Classifier
from clarelib.models.victims.victim import Victim
from clarelib.requests import (
    NO_CLASS,
    Confirm,
    Ledger,
    OutOfQueries,
    Probabilities,
    Steps,
    VictimInput,
    confidence,
    predicted,
    texts_of,
)
from clarelib.results import MEANINGS, Result, Stop
from clarelib.search import Search
from clarelib.search.editor import Parts, attacked_side
from clarelib.search.goal import Goal
from clarelib.search.target import Target, VictimFacts
from clarelib.settings import Settings
from clarelib.text import Edit, in_order, lexical_count, split_words

# The paper's search costs the square of a row's length. How each unit is counted, and the most:
LIMITS = {
    "characters": (len, 10_000),
    "words": (lexical_count, 500),
    "words and punctuation marks": (lambda text: len(split_words(text)), 1500),
}
MAX_TRUNCATED = 100_000  # characters


def too_long(classifier: Classifier, text: VictimInput) -> str | None:
    whole = " ".join(texts_of(text))
    for unit, (count, limit) in LIMITS.items():
        found = count(whole)
        if found > limit:
            return f"{found:,} {unit}, and the limit is {limit:,}"
    return classifier.too_long(text)


def refusal(row: Row, classifier: Classifier, settings: Settings) -> str | None:
    """Why the row cannot be attacked, if it cannot."""
    whole = " ".join(texts_of(row.victim_input))
    if not whole.strip():
        return "the text is empty"
    if len(whole) > MAX_TRUNCATED:
        return f"too long: {len(whole):,} characters"
    if any("\ud800" <= character <= "\udfff" for character in whole):
        return "the text is not valid Unicode: it holds half of a surrogate pair"
    if not settings.truncate and (excess := too_long(classifier, row.victim_input)):
        return f"too long: {excess}; truncate (--truncate) attacks its beginning"
    language = find_language(settings.language)
    if other := language.other_language(whole):
        return f"the text is not {language.name} (its language may be {other})"
    return None


def refused(row: Row, why: str) -> Result:
    has_label = row.label is not None
    return Result(
        row.number, Stop.REFUSED, row.text, row.text_pair, labelled=has_label, refusal=why
    )


def make_target(
    row: Row, victim: Victim, settings: Settings, parts: Parts, clean: Probabilities, ledger: Ledger
) -> Target:
    classifier = victim.classifier
    facts = VictimFacts(
        classes=tuple(map(str, victim.classes)),
        unknown_word=classifier.unknown_word,
        reserved=classifier.reserved,
        too_long=partial(too_long, classifier) if settings.truncate else classifier.too_long,
    )
    # With no label, the victim's own prediction is attacked.
    gold = predicted(clean) if row.label is None else row.label
    goal = Goal(gold, target_number(settings.target_label, victim.classes))
    return Target(row.victim_input, settings, parts, facts, clean, goal, ledger)


def attempt(
    row: Row, victim: Victim, search: Search, settings: Settings, parts: Parts, ledger: Ledger
) -> Steps[Result]:
    """For a row that is not refused."""
    classes = victim.classes
    result = Result(
        index=row.number,
        stop=Stop.BUDGET,
        text=row.text,
        text_pair=row.text_pair,
        attacked=attacked_side(row.text, row.text_pair, settings),
        labelled=row.label is not None,
        language=settings.language,
    )
    try:
        [clean] = yield from Confirm([row.victim_input])
        if predicted(clean) == NO_CLASS:
            result = refused(
                row, "the victim turned the original away, or its answer names no class"
            )
        else:
            target = make_target(row, victim, settings, parts, clean, ledger)
            result = replace(result, label=classes[target.goal.gold])
            result = replace(result, predicted=classes[predicted(clean)])
            before = confidence(clean, target.goal.gold, victim.gives_scores)
            result = replace(result, confidence_before=before)
            result = yield from _searched(result, target, victim, search)
    except OutOfQueries:
        pass  # the result stands as far as it has come, and its stop is the budget
    return replace(result, queries=ledger.spent, unreadable=ledger.unreadable)


def _searched(result: Result, target: Target, victim: Victim, search: Search) -> Steps[Result]:
    goal = target.goal
    if predicted(target.clean) != goal.gold:
        return replace(result, stop=Stop.SKIPPED)
    if goal.wanted == goal.gold:
        return replace(result, stop=Stop.HAS_TARGET, predicted=None)

    found = yield from search(target)
    if isinstance(found, Stop) and MEANINGS[found].outcome != "held":
        return replace(result, stop=found)
    edits = [] if isinstance(found, Stop) else in_order(found or [])
    if not (edits and target.go_together(edits) and (yield from _is_confirmed(target, edits))):
        return replace(result, stop=(yield from _why_it_failed(target, found is Stop.CAP)))

    if target.settings.undo:
        edits = yield from _without_spare_edits(target, edits)
    edited = target.whole(edits)
    answer = target.ledger.confirmed[edited]
    if not victim.answers_again(edited, answer, most_times=target.ledger.left):
        return replace(result, stop=Stop.UNSETTLED)
    new_class = victim.classes[predicted(answer)]
    result = replace(result, confidence_after=confidence(answer, goal.gold, victim.gives_scores))
    return replace(result, stop=Stop.SUCCESS, edits=edits, predicted=new_class)


def _is_confirmed(target: Target, edits: list[Edit]) -> Steps[bool]:
    """Our searches confirm their own successes. A user's search may leave that to us."""
    answer = target.ledger.confirmed.get(target.whole(edits))
    if answer is None:
        return (yield from target.confirm(edits))
    return target.flips(answer)


def _why_it_failed(target: Target, met_cap: bool) -> Steps[Stop]:
    """A row has held only if it withstood some edit, and no flip that would count was left out."""
    given = target.ledger.classes_given
    if not given:
        return Stop.NO_CANDIDATES
    if all(map(target.goal.is_met_by, given)):
        return Stop.UNSETTLED
    for edits in target.flipping:
        would_count = target.within_cap(edits) and (yield from target.accepts(edits))
        if would_count and (yield from _is_confirmed(target, edits)):
            return Stop.UNSETTLED
    if met_cap:
        return Stop.CAP
    return Stop.JUDGED if target.judges else Stop.HELD


def _without_spare_edits(target: Target, edits: list[Edit]) -> Steps[list[Edit]]:
    """Taking back one edit may make another needless, so this goes on until none can go."""
    while True:
        fewer = yield from target.shorten(edits, spare=edits)
        if fewer == edits:
            return edits
        edits = fewer
