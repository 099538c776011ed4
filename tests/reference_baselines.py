"""The three baselines, written plainly from their descriptions: one text at a time.

They share only the word splitter, the tagger and the word lists with the engine.
"""

import math

from clarelib.language import ENGLISH, cased_like, normal
from clarelib.text import Text


def baseline(method, first, second, models, settings):
    """The replacements (kind, start, end, word) that flip the label, or None, and the queries."""
    swapped = len(Text(second or "")) > len(Text(first))
    string, other = (second, first) if swapped else (first, second or "")
    text, asked = Text(string), []

    def ask(changes):
        edited = string
        for i in sorted(changes, reverse=True):
            edited = edited[: text.spans[i][0]] + changes[i] + edited[text.spans[i][1] :]
        asked.append(edited)
        return models.probabilities(
            edited if not second else (other, edited) if swapped else (edited, other)
        )

    def top(probabilities):
        return probabilities.index(max(probabilities))

    def window(i, word):
        low = max(0, min(i - settings.window // 2, len(text) - settings.window))
        spans = text.spans[low : low + settings.window]
        return (
            string[spans[0][0] : text.spans[i][0]] + word + string[text.spans[i][1] : spans[-1][1]]
        )

    def similarity(i, word):
        [cosine] = models.compare([(window(i, text.words[i]), window(i, word))])
        return 1 - math.acos(min(1.0, cosine))

    def tag(i, word):
        left = text.words[max(0, i - 4) : i]
        found = ENGLISH.parse([*left, word.lower(), *text.words[i + 1 : i + 5]])[len(left)].tag
        return "noun or verb" if found in ("NOUN", "VERB") else found

    def candidates(i):
        old, (start, end) = text.words[i], text.spans[i]
        if method == "bert-attack":
            words = models.substitute([(string[:start], old, string[end:], settings.top_k)])[0]
            words = [word for word in words if not ENGLISH.is_stop_word(word)]
        else:
            words = [
                word for word in models.neighbours([old.lower()])[0] if tag(i, word) == tag(i, old)
            ]
        words = [cased_like(old, word) for word in words if word != old.lower()]
        words = [word for word in words if settings.add_negations or not ENGLISH.is_negation(word)]
        if settings.sim_replace is not None and (
            method == "bert-attack" or len(text) >= settings.window
        ):
            words = [word for word in words if similarity(i, word) > settings.sim_replace]
        if method == "textfooler-lm":
            words = sorted(words, key=lambda word: models.loss([window(i, word)])[0])[
                : (len(words) + 4) // 5
            ]
        return (
            words
            if method == "bert-attack"
            else sorted(words, key=lambda word: -similarity(i, word))
        )

    clean = ask({})
    gold, shared, importance = top(clean), {normal(word) for word in Text(other).words}, {}
    for i, word in enumerate(text.words):
        if text.is_lexical(i) and not ENGLISH.is_stop_word(word) and normal(word) not in shared:
            without = ask({i: "[UNK]"})
            importance[i] = clean[gold] - without[gold]
            if top(without) != gold:
                importance[i] += without[top(without)] - clean[top(without)]

    made, current = {}, clean[gold]
    for i in sorted(importance, key=lambda i: -importance[i]):
        if method == "bert-attack" and 5 * (len(made) + 1) > 2 * len(text):
            break
        answers = {word: ask(made | {i: word}) for word in candidates(i)}
        for word, probabilities in answers.items():
            if top(probabilities) != gold:
                ask(made := made | {i: word})  # the confirmation
                return [("replace", *text.spans[i], made[i]) for i in sorted(made)], len(asked)
        if answers and min(p[gold] for p in answers.values()) < current:
            current, made[i] = min((p[gold], word) for word, p in answers.items())
    return None, len(asked)
