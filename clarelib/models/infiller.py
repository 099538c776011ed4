"""The masked language model that fills CLARE's masks."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import groupby

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from clarelib.errors import ClareError
from clarelib.language import ENGLISH, Language
from clarelib.models import packed
from clarelib.models.linear import leave_file, multiply_in
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Batch, Runner, Tokens, spell
from clarelib.models.sketches import Patch, states_at_masks
from clarelib.models.tokenizing import Tokenizer

CONTEXT_TOKENS = 200  # on each side of a mask
REPHRASED_TOKENS = 16  # on each side of a word that is rephrased
PATCH_TOKENS = 3  # on each side of a mask that is sketched
SECTION_TOKENS = 64  # the masks in a stretch of this length are sketched together
WORD_STARTS = ("Ġ", "▁")  # how RoBERTa and SentencePiece mark a piece that follows a space

Prediction = tuple[int, float]  # a token and its probability
Words = list[tuple[str, float]]  # each with its probability


class Infiller:
    role = "infiller"

    def __init__(
        self,
        name: str,
        runner: Runner,
        language: Language = ENGLISH,
        model: PreTrainedModel = None,
        tokenizer: PreTrainedTokenizerBase = None,
    ) -> None:
        """The `model` and its `tokenizer` are loaded by `name`, unless they are given."""
        self.name = name
        self.runner = runner
        self.language = language
        self.tokenizer = tokenizer or load_tokenizer(name)
        if self.tokenizer.mask_token_id is None:
            raise ClareError(f"{name} is not a masked language model: it has no mask token")
        self.tokenize = Tokenizer(self.tokenizer, bare=True)
        self.opening = spell([self.tokenizer.cls_token_id])
        self.closing = spell([self.tokenizer.sep_token_id])
        # What stands between the two texts of a pair, found by trying.
        [probe] = self.tokenize(["a"])
        _, self.between, _ = spell(self.tokenizer("a", "a").input_ids).split(probe.ids)
        self.mask = spell([self.tokenizer.mask_token_id])
        self.pieces: list[str] = self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer)))

        model = (model or load_model("AutoModelForMaskedLM", name)).to(runner.device)
        head = getattr(model, "lm_head", None) or getattr(model, "cls", None)
        self.encoder = None
        if head and packed.fits(model, runner):
            self.encoder = packed.PackedEncoder(model, runner)
            # The head shares its weights with the embeddings, and the caller's model stays whole.
            self.head = copy.deepcopy(head, {id(weight): weight for weight in model.parameters()})
            # Sixteen bits are too few for logits. int8 gives its sums in fp32.
            multiply_in(self.head, "int8" if runner.precision == "int8" else "fp32")
            leave_file(self.encoder.embeddings)
        else:
            self.model = model

    @cached_property
    def _words_after_space(self) -> dict[int, str]:
        """The whole word that each token spells, if it spells one."""
        words = dict(enumerate(self.pieces))
        if any(piece.startswith(WORD_STARTS) for piece in self.pieces):
            words = {t: piece[1:] for t, piece in words.items() if piece.startswith(WORD_STARTS)}
        return {token: word for token, word in words.items() if self.language.is_whole_word(word)}

    @cached_property
    def _words_after_no_space(self) -> dict[int, str]:
        """At the start of a text or after a quote, a word's token need not carry a space."""
        whole = set(self._words_after_space.values())
        unspaced = {token: piece for token, piece in enumerate(self.pieces) if piece in whole}
        return unspaced | self._words_after_space

    def vocabulary(self) -> list[str]:
        return sorted(self._words_after_space.values())

    def fill(self, masks: Sequence[tuple[str, str, int]]) -> Callable[[], list[Words]]:
        """For each (left, right, top_k): the whole words among the top_k predictions."""
        rows = [self.around(left, self.mask, right) for left, right in self._sides(masks)]
        return self._words(masks, self.predict(rows, max(top_k for *_, top_k in masks)))

    @torch.inference_mode()
    def sketch(self, places: Sequence[tuple[str, str, str, int]]) -> Callable[[], list[Words]]:
        """For each (text, left, right, top_k): nearly what `fill` gives. See sketches.py."""
        masks = [(left, right, top_k) for _, left, right, top_k in places]
        if not self.encoder:
            return self.fill(masks)
        texts = self.tokenize([text for text, *_ in places])
        patched = map(self._patched, texts, self._sides(masks))
        most_words = max(top_k for *_, top_k in masks)
        encoder = self.encoder

        def likeliest(context: str, patches: Sequence[Patch]) -> Tensor:
            with self.runner.working(self.role):
                states = states_at_masks(encoder, context, patches)
                self.runner.tokens[self.role] += len(context) + sum(len(one.ids) for one in patches)
                return self._likeliest_from(states, most_words)

        best = []
        for (context, _), same in groupby(patched, key=lambda one: one[:2]):
            patches = [patch for *_, patch in same]
            work = partial(likeliest, context)
            best += self.runner.in_batches(self.role, work, patches, lambda _: 2 * PATCH_TOKENS + 1)
        return self._words(masks, self._fetch(torch.cat(best)))

    def _sides(self, masks: Sequence[tuple[str, str, int]]) -> list[tuple[Tokens, Tokens]]:
        # The space before a word is part of its token.
        lefts = self.tokenize([left.removesuffix(" ") for left, _, _ in masks])
        rights = self.tokenize([right for _, right, _ in masks])
        return list(zip(lefts, rights, strict=True))

    def _patched(self, text: Tokens, sides: tuple[Tokens, Tokens]) -> tuple[str, int, Patch]:
        """As much of the text as the mask's section reads, that section's number, and the patch."""
        left, right = (side.ids for side in sides)
        section = len(left) // SECTION_TOKENS
        middle = section * SECTION_TOKENS + SECTION_TOKENS // 2
        first = max(0, middle - CONTEXT_TOKENS)
        context = self.opening + text.ids[first : middle + CONTEXT_TOKENS] + self.closing

        before, after = left[-PATCH_TOKENS:], right[:PATCH_TOKENS]
        shift = len(self.opening) - first
        start = len(left) - len(before) + shift
        end = len(text.ids) - len(right) + len(after) + shift
        return context, section, Patch(start, end, before + self.mask + after, len(before))

    def _words(
        self, masks: Sequence[tuple[str, str, int]], wait: Callable[[], list[list[Prediction]]]
    ) -> Callable[[], list[Words]]:
        return lambda: [
            self.whole_words(predictions[:top_k], follows_space=left.endswith(" "))
            for (left, _, top_k), predictions in zip(masks, wait(), strict=True)
        ]

    def rephrase(
        self, places: Sequence[tuple[str, str, str, int]]
    ) -> Callable[[], list[list[str]]]:
        """For each (left, word, right, top_k): its predictions there, when it can see the original.

        It reads a pair: the words around the place, and the same again with the mask. It takes the
        second text for a repeat of the first, so its guesses are the word and those nearest in
        meaning. A plain mask would as soon get the opposite.
        """
        rows = []
        for left, word, right, _ in places:
            stem = left.removesuffix(" ")
            before, old, after = self.tokenize([stem, left[len(stem) :] + word, right])
            near_left = before.ids[-REPHRASED_TOKENS:]
            near_right = after.ids[:REPHRASED_TOKENS]
            lead = self.opening + near_left + old.ids + near_right + self.between + near_left
            rows.append(Tokens(lead + self.mask + near_right + self.closing, focus=len(lead)))
        wait = self.predict(rows, max(top_k for *_, top_k in places))
        return lambda: [
            [word for word, _ in self.whole_words(predictions[:top_k], left.endswith(" "))]
            for (left, _, _, top_k), predictions in zip(places, wait(), strict=True)
        ]

    def whole_words(self, predictions: Sequence[Prediction], follows_space: bool) -> Words:
        word_of = self._words_after_space if follows_space else self._words_after_no_space
        found: dict[str, float] = {}
        for token, probability in predictions:
            if token in word_of:
                found.setdefault(word_of[token], probability)
        return list(found.items())

    def around(self, left: Tokens, middle: str, right: Tokens, offset: int = 0) -> Tokens:
        """One input, whose focus is the token at `offset` in `middle`."""
        before = self.opening + left.ids[-CONTEXT_TOKENS:]
        after = right.ids[:CONTEXT_TOKENS] + self.closing
        return Tokens(before + middle + after, focus=len(before) + offset)

    @torch.inference_mode()
    def predict(self, rows: Sequence[Tokens], top_k: int) -> Callable[[], list[list[Prediction]]]:
        """The likeliest tokens at each row's focus."""
        if not self.encoder:
            # transformers computes logits at every position, which takes far more memory.
            return self._fetch(self.runner.run(self.role, partial(self._plainly, top_k), rows, 4))
        states = self.runner.run(self.role, self.encoder, rows)  # (rows, width)
        with self.runner.working(self.role):
            return self._fetch(self._likeliest_from(states, top_k))

    def _likeliest_from(self, states: Tensor, top_k: int) -> Tensor:
        parts = states.split(self.runner.logits_at_once)
        return torch.cat([_likeliest(self.head(part), top_k) for part in parts])

    def _fetch(self, best: Tensor) -> Callable[[], list[list[Prediction]]]:
        wait = self.runner.fetch(self.role, best)

        def finish() -> list[list[Prediction]]:
            tokens, probabilities = wait().unbind(1)  # each (rows, top_k)
            rows = zip(tokens.long().tolist(), probabilities.tolist(), strict=True)
            return [list(zip(*row, strict=True)) for row in rows]

        return finish

    def _plainly(self, top_k: int, batch: Batch) -> Tensor:
        with self.runner.autocast():
            everywhere = self.model(**batch.for_transformers(self.tokenizer)).logits
        logits = everywhere[torch.arange(batch.size, device=batch.ids.device), batch.focus]
        return _likeliest(logits, top_k)


def _likeliest(logits: Tensor, top_k: int) -> Tensor:
    """From (texts, vocabulary) to (texts, 2, top_k): the tokens, and their probabilities."""
    probabilities = logits.float().softmax(dim=1)
    best = probabilities.topk(min(top_k, logits.shape[1]))
    return torch.stack([best.indices.float(), best.values], dim=1)
