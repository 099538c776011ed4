"""Algorithm 1 written plainly: one text at a time, in fp32, with no scheduler, batch or cache.

It shares only the word splitter, the tagger and the word lists with the engine.
"""

import math
import re

import torch
import transformers

from clarelib.language import ENGLISH
from clarelib.language.base import normal
from clarelib.text import Text


class PlainModels:
    def __init__(self, victim, infiller, encoder):
        def load(auto_class, name):
            return name and (
                transformers.AutoTokenizer.from_pretrained(name),
                auto_class.from_pretrained(name).eval(),
            )

        self.victim = load(transformers.AutoModelForSequenceClassification, victim)
        self.infiller = load(transformers.AutoModelForMaskedLM, infiller)
        self.encoder = load(transformers.AutoModel, encoder)

    @torch.inference_mode()
    def probabilities(self, text):
        tokenizer, model = self.victim
        inputs = tokenizer(*(text if isinstance(text, tuple) else [text]), return_tensors="pt")
        return model(**inputs).logits[0].softmax(0).tolist()

    @torch.inference_mode()
    def predictions(self, left, right, top_k):
        """For a RoBERTa, whose pieces carry the space before them."""
        tokenizer, model = self.infiller
        inputs = tokenizer(left + tokenizer.mask_token + right, return_tensors="pt")
        place = inputs["input_ids"][0].tolist().index(tokenizer.mask_token_id)
        best = model(**inputs).logits[0, place].softmax(0).topk(top_k)
        found = {}
        for piece, p in zip(
            tokenizer.convert_ids_to_tokens(best.indices.tolist()),
            best.values.tolist(),
            strict=True,
        ):
            could_start = tokenizer.convert_tokens_to_ids("Ġ" + piece) != tokenizer.unk_token_id
            starts_word = piece.startswith("Ġ") or (could_start and not left.endswith(" "))
            if starts_word and ENGLISH.is_whole_word(piece.removeprefix("Ġ")):
                found.setdefault(piece.removeprefix("Ġ"), p)
        return list(found.items())

    @torch.inference_mode()
    def vector(self, text):
        tokenizer, model = self.encoder
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)


def _places(text, other, settings):
    """(kind, position, start, end) of every mask."""
    shared = {normal(word) for word in Text(other).words}
    guarded = [
        settings.protect_negations and (ENGLISH.is_negation(w) or ENGLISH.is_auxiliary(w))
        for w in text.words
    ]
    free = [
        text.is_lexical(i) and not guarded[i] and normal(w) not in shared
        for i, w in enumerate(text.words)
    ]
    for i, (start, end) in enumerate(text.spans):
        last = i == len(text) - 1
        if free[i] and not (settings.protect_modifiers and text.tags[i] in ("ADJ", "ADV")):
            yield "replace", i, start, end
        has_gap = text.is_lexical(i) or text.space_follows(i)
        if (
            has_gap
            and not guarded[i]
            and (last or not re.match("n't$|'.", normal(text.words[i + 1])))
        ):
            yield "insert", i, end, end
        if (
            not last
            and free[i]
            and free[i + 1]
            and text.space_follows(i)
            and text.joins_noun_phrase(i)
        ):
            yield "merge", i, start, text.spans[i + 1][1]


def algorithm_1(first, second, models, settings, gold=None):
    """The edits that flip the label (or None), and the number of queries."""
    swapped = len(Text(second or "")) > len(Text(first))
    string, other = (second, first) if swapped else (first, second or "")
    text, queries = Text(string), 0

    def ask(edits):
        nonlocal queries
        queries += 1
        edited = string
        for _, start, end, new in sorted(edits, key=lambda edit: edit[1:3], reverse=True):
            edited = edited[:start] + new + edited[end:]
        return models.probabilities(
            edited if not second else (other, edited) if swapped else (edited, other)
        )

    def top(probabilities):
        return probabilities.index(max(probabilities))

    clean = top(ask([]))
    if gold not in (None, clean):
        return None, queries

    best_at = {}
    for kind, i, start, end in _places(text, other, settings):
        if kind not in settings.actions:
            continue
        space, threshold = " " * (kind == "insert"), getattr(settings, f"sim_{kind}")
        low = max(0, min(i - settings.window // 2, len(text) - settings.window))
        window = text.spans[low : low + settings.window]
        opens, closes = window[0][0], max(window[-1][1], end)
        before = None if threshold is None else models.vector(string[opens:closes])
        for word, p in models.predictions(string[:start] + space, string[end:], settings.top_k):
            if p <= getattr(settings, f"k_{kind}") or word.lower() == string[start:end].lower():
                continue
            if ENGLISH.is_negation(word) and not settings.add_negations:
                continue
            if threshold is not None:
                after = models.vector(string[opens:start] + space + word + string[end:closes])
                cosine = min(1.0, float(torch.cosine_similarity(before, after, dim=0)))
                if (
                    cosine if settings.sim_scale == "cosine" else 1 - math.acos(cosine)
                ) <= threshold:
                    continue
            edit = (kind, start, end, space + word)
            action = (ask([edit])[clean], i, ("replace", "insert", "merge").index(kind), edit)
            best_at[i] = min(action, best_at.get(i, action))

    made, claimed = [], set()
    for _, i, _, edit in sorted(best_at.values()):
        claims = {i, i + 1} if edit[0] == "merge" else {i}
        if claims & claimed or len(made) == settings.max_edits:
            continue
        made.append(edit)
        claimed |= claims
        if (
            top(ask(made)) != clean and top(ask(made)) != clean
        ):  # the second query is the confirmation
            return sorted(made, key=lambda edit: edit[1:3]), queries
    return None, queries
