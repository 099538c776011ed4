"""TextFooler, TextFooler+LM and BERT-Attack.

All three rank the words by how much the victim needs them, and then replace them one by one. They
differ in where the new words come from.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from clarelib.language.base import Language, cased_like
from clarelib.requests import Compare, Loss, Steps, Substitute, Synonyms
from clarelib.results import Stop
from clarelib.search.actions import Mask
from clarelib.search.target import Outcome, Target
from clarelib.text import Edit

LANGUAGE_MODEL_KEEPS_ONE_IN = 5
BERT_ATTACK_MAX_MODIFIED = 0.4

Propose = Callable[[Target, Mask], Steps[list[Edit]]]


def textfooler(target: Target) -> Outcome:
    return replace_greedily(target, synonyms)


def textfooler_lm(target: Target) -> Outcome:
    return replace_greedily(target, fluent_synonyms)


def bert_attack(target: Target) -> Outcome:
    return replace_greedily(target, bert_predictions, BERT_ATTACK_MAX_MODIFIED)


def rank_words(target: Target) -> Steps[list[Mask]]:
    """The replaceable words, by how much the victim changes its mind when each is unknown."""
    masks = [
        Mask.at(target.text, "replace", position)
        for position, word in enumerate(target.text.words)
        if target.may_replace(position) and not target.language.is_stop_word(word)
    ]
    answers = yield from target.classify(
        [mask.filled(target.victim.unknown_word)] for mask in masks
    )
    importance = {
        mask: target.goal.importance(target.clean, answer)
        for mask, answer in zip(masks, answers, strict=True)
    }
    return sorted(masks, key=lambda mask: -importance[mask])


def replace_greedily(target: Target, propose: Propose, max_modified: float = math.inf) -> Outcome:
    """At each word, takes the first proposal that flips the label, or else the most damaging."""
    made: list[Edit] = []
    current = target.goal.distance(target.clean)
    met_cap = False
    had_candidates = False
    for mask in (yield from rank_words(target)):
        # Any replacement counts alike, so the cap is tried before a word is looked for.
        trial = [*made, mask.filled("")]
        if target.over_cap(trial, max_modified):
            met_cap = True
            continue
        if not target.go_together(trial):
            continue

        proposed = yield from propose(target, mask)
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
        best = yield from target.first_valid(made, flipping + damaging)
        if best is None:
            continue

        made.append(best)
        current = target.goal.distance(answer_to[best])
        if best in flipping and (yield from target.confirm(made)):
            return made
    if met_cap:
        return Stop.CAP
    return None if had_candidates else Stop.NO_CANDIDATES


def _replacements(target: Target, mask: Mask, words: Sequence[str]) -> list[Edit]:
    old = target.text.words[mask.position]
    left, right = mask.context(target.text.string)
    cased = dict.fromkeys(cased_like(old, word) for word in words)
    return mask.each_filled(target.writable(cased, left, old, right))


@lru_cache(maxsize=2**16)
def _part_of_speech(language: Language, word: str) -> str:
    """TextFooler counts nouns and verbs as one. The tagger goes by the word alone."""
    # In lower case, since the tagger takes an unfamiliar capital for a name.
    [(tag, _)] = language.parse([word.lower()])
    return "NOUN" if tag == "VERB" else tag


def synonyms(target: Target, mask: Mask) -> Steps[list[Edit]]:
    """TextFooler's candidates: neighbours of the same part of speech, the most similar first."""
    position = mask.position
    old = target.text.words[position]
    [neighbours] = yield from Synonyms([old.lower()])
    wanted = _part_of_speech(target.language, old)
    alike = [word for word in neighbours if _part_of_speech(target.language, word) == wanted]
    edits = _replacements(target, mask, alike)
    # TextFooler does not filter a text that is shorter than its window.
    if len(target.text) >= target.settings.window:
        [edits] = yield from target.similar([(position, edits)])
    cosines = yield from Compare(target.windows(position, edits))
    cosine_of = dict(zip(edits, cosines, strict=True))
    return sorted(edits, key=lambda edit: (-cosine_of[edit], edit))


def fluent_synonyms(target: Target, mask: Mask) -> Steps[list[Edit]]:
    """TextFooler+LM's: the fifth of those that a language model finds the most fluent."""
    edits = yield from synonyms(target, mask)
    if len(edits) < 2:
        return edits
    losses = yield from Loss([edited for _, edited in target.windows(mask.position, edits)])
    ranked = sorted(zip(losses, edits, strict=True))
    count = math.ceil(len(edits) / LANGUAGE_MODEL_KEEPS_ONE_IN)
    kept = {edit for _, edit in ranked[:count]}
    return [edit for edit in edits if edit in kept]


def bert_predictions(target: Target, mask: Mask) -> Steps[list[Edit]]:
    """BERT-Attack's: what BERT predicts at the word, which it is allowed to see."""
    left, right = mask.context(target.text.string)
    old = target.text.words[mask.position]
    [words] = yield from Substitute([(left, old, right, target.settings.top_k)])
    content_words = [word for word in words if not target.language.is_stop_word(word)]
    edits = _replacements(target, mask, content_words)
    [edits] = yield from target.similar([(mask.position, edits)])
    return edits
