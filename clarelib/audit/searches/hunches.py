"""What can be guessed about a row's candidates before the victim is asked anything."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clarelib.audit.searches.surrogate import Surrogate
from clarelib.files.rows import is_word
from clarelib.requests import Embed, Steps
from clarelib.search.masks import Mask, Option
from clarelib.search.target import Target

# What each sign is taken to add to a candidate's drop, as a share of a usual drop:
LEANS_TO_RIVAL = 0.2  # its word is nearer to the rival class's name than to the gold label's
REMOVES_THEME = 0.1  # it removes a word that is near to the whole text in meaning
HAS_CONTENT = 0.2  # its word is no stop word

Numbers = NDArray[np.float32]


def make_surrogate(target: Target, options: Sequence[Option]) -> Steps[Surrogate]:
    """A surrogate that has seen no answer yet."""
    number_of: dict[str, int] = {}
    word_numbers = [number_of.setdefault(edit.word, len(number_of)) for _, edit in options]
    number_at: dict[Mask, int] = {}
    mask_numbers = [number_at.setdefault(mask, len(number_at)) for mask, _ in options]
    words = list(number_of)
    vectors = yield from _vectors(words)  # (words, size)
    salience = yield from _salience(target, words, vectors)

    hunches = np.zeros(len(options), dtype=np.float32)
    # A pair's class says how its texts relate, and not what their words mean.
    if target.other is None:
        leans = yield from _leans(target, vectors)
        has_content = np.array([not target.language.is_stop_word(word) for word in words])
        hunches += LEANS_TO_RIVAL * _standardised(leans[word_numbers])
        hunches += HAS_CONTENT * _standardised(has_content[word_numbers])
        hunches += REMOVES_THEME * _standardised((yield from _theme_removed(target, options)))
    return Surrogate(mask_numbers, word_numbers, vectors, salience, hunches)


def _vectors(texts: Sequence[str]) -> Steps[Numbers]:
    return np.array((yield from Embed(texts)), dtype=np.float32)


def _standardised(values: NDArray[np.generic]) -> Numbers:
    numbers = values.astype(np.float32)
    return np.asarray((numbers - numbers.mean()) / (numbers.std() + 1e-6))


def _salience(target: Target, words: Sequence[str], vectors: Numbers) -> Steps[Numbers]:
    """A word may do much, either way, if it echoes the other text of a pair, or if it negates."""
    salience = np.zeros(len(words), dtype=np.float32)
    is_stop_word = target.language.is_stop_word
    other_words = sorted(
        word for word in target.shared if word.isalnum() and not is_stop_word(word)
    )
    if other_words:
        echoes = np.einsum("wd,ed->we", vectors, (yield from _vectors(other_words)))
        salience = echoes.max(axis=1, initial=0) ** 2
    salience[[target.language.is_negation(word) for word in words]] = 1
    return salience


def _leans(target: Target, vectors: Numbers) -> Steps[Numbers]:
    """How much nearer each word is to the rival class's name than to the gold label's."""
    names = target.victim.classes
    if not all(map(is_word, names)):
        return np.zeros(len(vectors), dtype=np.float32)
    rival = target.goal.rival(target.clean)
    rival_vector, gold_vector = yield from _vectors([names[rival], names[target.goal.gold]])
    return np.asarray(np.einsum("wd,d->w", vectors, rival_vector - gold_vector))


def _theme_removed(target: Target, options: Sequence[Option]) -> Steps[Numbers]:
    """For each candidate, the cosine of the text with the words that it removes, or 0."""
    string = target.text.string
    removed = [string[mask.start : mask.end] for mask, _ in options]
    distinct = sorted(set(removed) - {""})
    vectors = yield from _vectors([string, *distinct])
    cosine_of = dict(zip(distinct, np.einsum("wd,d->w", vectors[1:], vectors[0]), strict=True))
    return np.array([cosine_of.get(words, 0) for words in removed], dtype=np.float32)
