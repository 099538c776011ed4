"""TextFooler, TextFooler+LM and BERT-Attack.

All three rank the words by how much the victim needs them, and then replace them one by one. They
differ in where the new words come from.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from clarelib.language import Language, cased_like
from clarelib.requests import Compare, Loss, Steps, Substitute, Synonyms
from clarelib.results import Stop
from clarelib.search import clare
from clarelib.search.actions import is_word, new_at
from clarelib.search.constraints import Similar
from clarelib.search.editor import ActionType, Candidates, Constraint, Editor
from clarelib.search.masks import Mask
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

LANGUAGE_MODEL_KEEPS_ONE_IN = 5
BERT_ATTACK_MAX_MODIFIED = 0.4


def rank_words(target: Target) -> Steps[list[Mask]]:
    """The replaceable words, by how much the victim changes its mind when each is unknown."""
    masks = [
        mask
        for mask in clare.masks(target)
        if mask.kind not in ("insert", "merge")
        and not target.language.is_stop_word(target.text.words[mask.position])
    ]
    answers = yield from target.classify(
        [mask.filled(target.victim.unknown_word)] for mask in masks
    )
    importance = {
        mask: target.goal.importance(target.clean, answer)
        for mask, answer in zip(masks, answers, strict=True)
    }
    return sorted(masks, key=lambda mask: -importance[mask])


def replace_greedily(target: Target, max_modified: float = math.inf) -> Outcome:
    """At each word, takes the first proposal that flips the label, or else the most damaging."""
    made: list[Edit] = []
    current = target.goal.distance(target.clean)
    met_cap = False
    had_candidates = False
    for mask in (yield from rank_words(target)):
        if mask.position in map(target.text.position_of, made):  # by another action
            continue
        # Any replacement counts alike, so the cap is tried before a word is looked for.
        if target.over_cap([*made, mask.filled("")], max_modified):
            met_cap = True
            continue

        [proposed] = yield from clare.candidates(target, [mask])
        had_candidates |= bool(proposed)
        edits = [edit for edit in proposed if target.go_together([*made, edit])]
        answers = yield from target.classify_each(edits, made)
        answer_to = dict(zip(edits, answers, strict=True))
        flipping = [edit for edit in edits if target.flips(answer_to[edit])]
        others = sorted(
            (target.goal.distance(answer), edit)
            for edit, answer in answer_to.items()
            if not target.flips(answer)
        )
        damaging = [edit for distance, edit in others if distance < current]
        best = yield from target.first_accepted(made, flipping + damaging)
        if best is None:
            continue

        made.append(best)
        current = target.goal.distance(answer_to[best])
        if best in flipping and (yield from target.confirm(made)):
            return made
    if met_cap:
        return Stop.CAP
    return None if had_candidates else Stop.NO_CANDIDATES


# --- Their actions ---


def _replacements(row: Editor, mask: Mask, words: Sequence[str]) -> list[str]:
    old = row.text.words[mask.position]
    return new_at(row, mask, dict.fromkeys(cased_like(old, word) for word in words))


@lru_cache(maxsize=2**16)
def _part_of_speech(language: Language, word: str) -> str:
    """TextFooler counts nouns and verbs as one. The tagger goes by the word alone."""
    # In lower case, since the tagger takes an unfamiliar capital for a name.
    [(tag, _)] = language.parse([word.lower()])
    return "NOUN" if tag == "VERB" else tag


def synonyms(row: Editor, places: Sequence[Mask], *_: object) -> Steps[list[list[str]]]:
    """TextFooler's words: the old one's neighbours that have its part of speech."""
    old_words = [row.text.words[mask.position].lower() for mask in places]
    neighbours = yield from Synonyms(old_words)

    proposals = []
    for mask, old, near in zip(places, old_words, neighbours, strict=True):
        wanted = _part_of_speech(row.language, old)
        alike = [word for word in near if _part_of_speech(row.language, word) == wanted]
        proposals.append(_replacements(row, mask, alike))
    return proposals


def bert_predictions(row: Editor, places: Sequence[Mask], *_: object) -> Steps[list[list[str]]]:
    """BERT-Attack's: what BERT predicts at the word, which it is allowed to see."""
    asked = []
    for mask in places:
        left, right = mask.context(row.text.string)
        asked.append((left, row.text.words[mask.position], right, row.settings.top_k))
    predictions = yield from Substitute(asked)

    return [
        _replacements(row, mask, [word for word in words if not row.language.is_stop_word(word)])
        for mask, words in zip(places, predictions, strict=True)
    ]


SYNONYM = ActionType(is_word, synonyms, ("synonyms",))
BERT_PREDICTION = ActionType(is_word, bert_predictions, ("substituter",))


# --- TextFooler's constraints ---


class SimilarUnlessShort(Similar):
    """TextFooler does not filter a text that is shorter than its window."""

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
    ) -> Steps[Candidates]:
        if len(self.text) < self.settings.window:
            return candidates
        return (yield from super().passing(places, candidates, made))


class MostSimilarFirst(Constraint):
    """Of the words that flip the label, TextFooler takes the one that changes the text least."""

    models = ("encoder",)
    guards_meaning = True
    is_costly = True

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
    ) -> Steps[Candidates]:
        ranked = []
        for mask, edits in zip(places, candidates, strict=True):
            cosines = yield from Compare(self.row.windows(mask.position, edits))
            nearest_first = sorted(zip((-cosine for cosine in cosines), edits, strict=True))
            ranked.append([edit for _, edit in nearest_first])
        return ranked


class MostFluentFifth(Constraint):
    """TextFooler+LM keeps the fifth of the words that a language model finds the most fluent."""

    models = ("language_model",)
    guards_meaning = True
    is_costly = True

    def passing(
        self, places: Sequence[Mask], candidates: Candidates, made: Sequence[Edit]
    ) -> Steps[Candidates]:
        kept = []
        for mask, edits in zip(places, candidates, strict=True):
            if len(edits) > 1:
                windows = self.row.windows(mask.position, edits)
                losses = yield from Loss([edited for _, edited in windows])
                count = math.ceil(len(edits) / LANGUAGE_MODEL_KEEPS_ONE_IN)
                best = {edit for _, edit in sorted(zip(losses, edits, strict=True))[:count]}
                edits = [edit for edit in edits if edit in best]
            kept.append(edits)
        return kept
