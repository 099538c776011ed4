"""TextFooler, TextFooler+LM and BERT-Attack: rank the words, then replace them one by one."""

import math
from collections.abc import Callable, Sequence

from clarelib import english
from clarelib.requests import Compare, Loss, Steps, Substitute, Synonyms
from clarelib.search.actions import Mask
from clarelib.search.target import Target
from clarelib.text import Edit

LANGUAGE_MODEL_KEEPS_ONE_IN = 5
BERT_ATTACK_MAX_MODIFIED = 0.4
TAGGING_CONTEXT = 4

Propose = Callable[[Target, Mask], Steps[list[Edit]]]


def rank_words(target: Target) -> Steps[list[Mask]]:
    """The replaceable words, by how much the victim changes its mind when each becomes the unknown token."""
    text, clean = target.text, target.clean
    positions = (i for i, word in enumerate(text.words) if target.may_replace(i) and not english.is_stop_word(word))
    masks = [Mask.at(text, "replace", position) for position in positions]
    answers = yield from target.classify([mask.filled(target.unknown_word)] for mask in masks)
    return [mask for _, mask in sorted(zip((-target.goal.importance(clean, p) for p in answers), masks, strict=True))]


def _replace_greedily(target: Target, propose: Propose, max_modified: float = math.inf) -> Steps[list[Edit] | None]:
    """Takes the first proposal that flips the label, or else the most damaging, and goes on down the ranking."""
    made: list[Edit] = []
    current = target.goal.distance(target.clean)
    for mask in (yield from rank_words(target)):
        if not target.within_cap([*made, mask.filled("")], max_modified):
            continue
        edits = [edit for edit in (yield from propose(target, mask)) if target.within_cap([*made, edit])]
        answers = dict(zip(edits, (yield from target.classify_each(edits, made)), strict=True))
        flipping = [edit for edit in edits if target.flips(answers[edit])]
        damaging = sorted((target.goal.distance(p), edit) for edit, p in answers.items() if not target.flips(p))
        best = yield from target.first_valid(made, flipping + [edit for p, edit in damaging if p < current])
        if best is None:
            continue
        made.append(best)
        current = target.goal.distance(answers[best])
        if best in flipping and (yield from target.confirm(made)):
            return made
    return None


def _replacements(target: Target, mask: Mask, words: Sequence[str]) -> list[Edit]:
    old = target.text.words[mask.position]
    left, right = mask.context(target.text.string)
    cased = dict.fromkeys(english.cased_like(old, word) for word in words)
    return mask.each_filled(target.writable(cased, left, old, right))


def synonyms(target: Target, mask: Mask) -> Steps[list[Edit]]:
    """Neighbours of the same part of speech, nouns and verbs counting as one; the most similar first."""
    words, position = target.text.words, mask.position
    before, after = words[max(0, position - TAGGING_CONTEXT) : position], words[position + 1 :][:TAGGING_CONTEXT]

    def part_of_speech(word: str) -> str:
        # In lower case, since the tagger takes an unfamiliar capital for a name.
        tag = english.parse([*before, word.lower(), *after])[len(before)].tag
        return "NOUN" if tag == "VERB" else tag

    [neighbours] = yield from Synonyms([words[position].lower()])
    wanted = part_of_speech(words[position])
    edits = _replacements(target, mask, [word for word in neighbours if part_of_speech(word) == wanted])
    # TextFooler does not filter a text that is shorter than its window.
    [edits] = yield from target.similar([(position, edits)], filtered=len(words) >= target.settings.window)
    cosines = yield from Compare(target.windows(position, edits))
    return [edit for _, edit in sorted(zip((-cosine for cosine in cosines), edits, strict=True))]


def fluent_synonyms(target: Target, mask: Mask) -> Steps[list[Edit]]:
    edits = yield from synonyms(target, mask)
    if len(edits) < 2:
        return edits
    losses = yield from Loss([edited for _, edited in target.windows(mask.position, edits)])
    best = sorted(zip(losses, edits, strict=True))[: math.ceil(len(edits) / LANGUAGE_MODEL_KEEPS_ONE_IN)]
    return [edit for edit in edits if any(edit == kept for _, kept in best)]


def bert_predictions(target: Target, mask: Mask) -> Steps[list[Edit]]:
    left, right = mask.context(target.text.string)
    [words] = yield from Substitute([(left, target.text.words[mask.position], right, target.settings.top_k)])
    edits = _replacements(target, mask, [word for word in words if not english.is_stop_word(word)])
    [edits] = yield from target.similar([(mask.position, edits)])
    return edits


def textfooler(target: Target) -> Steps[list[Edit] | None]:
    return _replace_greedily(target, synonyms)


def textfooler_lm(target: Target) -> Steps[list[Edit] | None]:
    return _replace_greedily(target, fluent_synonyms)


def bert_attack(target: Target) -> Steps[list[Edit] | None]:
    return _replace_greedily(target, bert_predictions, BERT_ATTACK_MAX_MODIFIED)
