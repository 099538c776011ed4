"""The paper's three actions. Each puts a mask somewhere, and the infiller proposes its words."""

from collections.abc import Iterable, Sequence

from clarelib.language import normal
from clarelib.requests import Fill, Sketch, Steps, Vocabulary
from clarelib.search.editor import ActionType, Editor
from clarelib.search.masks import Mask
from clarelib.text import Edit


def is_word(row: Editor, position: int) -> bool:
    """Punctuation and markup are not, and nor is the "don" of a tokenised "don 't"."""
    return row.text.is_lexical(position) and row.text.next_word(position) != "'t"


def has_room_after(row: Editor, position: int) -> bool:
    has_room = row.text.is_lexical(position) or row.text.space_follows(position)
    return has_room and not _is_clitic(row.text.next_word(position))


def _is_clitic(word: str) -> bool:
    """Whether it is the second half of a contraction in tokenised text, as in "do n't"."""
    word = normal(word)
    return word == "n't" or (len(word) > 1 and word.startswith(("'", "#39;", "# 39 ;")))


def are_two_words(row: Editor, position: int) -> bool:
    if not row.text.space_follows(position):
        return False
    return is_word(row, position) and is_word(row, position + 1)


def is_noun_phrase(row: Editor, position: int) -> bool:
    return are_two_words(row, position) and row.text.joins_noun_phrase(position)


def new_at(row: Editor, mask: Mask, words: Iterable[str]) -> list[str]:
    """Without the old word, which a model often proposes again in some letter case."""
    old = row.text.string[mask.start : mask.end].lower()
    return [word for word in words if word.lower() != old]


def likely_words(
    row: Editor, places: Sequence[Mask], made: Sequence[Edit], sketch: bool
) -> Steps[list[list[str]]]:
    """For each mask, the words with p_MLM > k, the likeliest first.

    A sketch finds nine in ten of them, and a few others.
    """
    top_k = row.settings.top_k
    contexts = [mask.context(row.text.string, made) for mask in places]
    asked = [(row.as_read(left), row.as_read(right), top_k) for left, right in contexts]
    if sketch:
        text = row.as_read(row.text.string)
        predictions = yield from Sketch([(text, *mask) for mask in asked])
    else:
        predictions = yield from Fill(asked)

    likely = []
    for mask, words in zip(places, predictions, strict=True):
        k = row.settings.k(mask.kind)
        likely.append(new_at(row, mask, (word for word, probability in words if probability > k)))
    return likely


def random_words(row: Editor, places: Sequence[Mask], *_: object) -> Steps[list[list[str]]]:
    """The paper's ablation without the masked language model."""
    [vocabulary] = yield from Vocabulary([None])
    size = min(row.settings.random_words, len(vocabulary))
    return [new_at(row, mask, row.rng.sample(vocabulary, size)) for mask in places]


REPLACE = ActionType(is_word, likely_words, ("infiller",))
INSERT = ActionType(has_room_after, likely_words, ("infiller",))
MERGE = ActionType(is_noun_phrase, likely_words, ("infiller",))
