"""Tiny deterministic models, so that searches can be tested quickly and exactly."""

import math
import random
import zlib
from dataclasses import replace
from functools import partial

import torch

from clarelib.audit.presets import make_settings
from clarelib.audit.victims.loading import load_classifier
from clarelib.engine.engine import Engine
from clarelib.engine.services import victim_services
from clarelib.files.rows import Row
from clarelib.language import ENGLISH
from clarelib.models.roles import ROLES
from clarelib.models.victims.answers import Naming
from clarelib.models.victims.victim import check
from clarelib.search import METHODS, Editor, parts_for
from clarelib.text import split_words

ALL_METHODS = list(METHODS)
# Those that follow the victim's probabilities, and so find the one edit that a stub is waiting for.
SCORED_METHODS = [name for name, method in METHODS.items() if method.needs_scores]
NAMES = {role: ENGLISH.models[role] for role in ROLES}
ONLY_SKETCHED = "sketchy"
WORDS = [
    "good",
    "bad",
    "fine",
    "dull",
    "very",
    "not",
    "warm",
    "cold",
    "food",
    "place",
    "old",
    "new",
    "quite",
    "small",
]
TEN_WORDS = "one dog saw two cats near three tall green trees"
TEXTS = [
    "The old stone bridge fell last night after a heavy storm hit the small town.",
    "Lovely food, awful service",
    "We liked the quiet garden and the fresh bread, but the red wine was warm.",
    "A good film overall",
    "The president met opposition leaders on Monday to discuss a new peace plan.",
    "We’re sure it isn’t bad: the U.S. team paid 4,000 dollars for the new ball 🎉",
]


def noise(*key):
    """A fixed number from -1 to 1 for any key."""
    return zlib.crc32(repr(key).encode()) / 2**31 - 1


def victim(texts):
    """Each word and each pair of neighbours leans one way."""
    answers = []
    for text in texts:
        words = split_words((text if isinstance(text, str) else " ".join(text)).lower())
        lean = 1.5 + sum(map(noise, words)) / 2 + sum(map(noise, words, words[1:])) / 4
        answers.append([1 / (1 + math.exp(lean)), 1 / (1 + math.exp(-lean))])
    return answers


def needs(count, word="bad"):
    """A victim that flips once the text holds the word this many times."""

    def counting(texts):
        found = [
            min(count, "".join(text).split().count(word) + "".join(text).count(word + "."))
            for text in texts
        ]
        return [[0.1 + 0.45 * n / count, 0.9 - 0.45 * n / count] for n in found]

    return counting


class Models:
    """Every helper model in one. It logs what it is asked."""

    name = "stub"

    def __init__(self, words=WORDS):
        self.words, self.compared, self.filled = words, [], []

    def fill(self, masks):
        self.filled += masks
        return [self._some(left, right)[:top_k] for left, right, top_k in masks]

    def sketch(self, places):
        """As a real sketch may, it offers a word that the exact fill does not."""
        filled = self.fill([mask for _, *mask in places])
        return [[*words, (ONLY_SKETCHED, 0.1)] for words in filled]

    def _some(self, *key):
        chosen = random.Random(repr(key)).sample(self.words, min(5, len(self.words)))
        return [(word, 0.2**rank / 2) for rank, word in enumerate(chosen)]

    def rephrase(self, places):
        return [[word for word in self.words if word != "cold"] for _ in places]

    def entailment(self, pairs):
        """Only "awful" changes what a text says."""
        return [float(("awful" in first) == ("awful" in second)) for first, second in pairs]

    def vocabulary(self):
        return self.words

    def vector(self, text):
        return torch.tensor([3.0] + [noise(text, axis) for axis in range(3)], dtype=torch.float64)

    def compare(self, pairs):
        self.compared += pairs
        return [float(torch.cosine_similarity(*map(self.vector, pair), dim=0)) for pair in pairs]

    def embed(self, texts):
        return [
            torch.nn.functional.normalize(self.vector(text) - 1, dim=0).numpy() for text in texts
        ]

    def neighbours(self, words):
        return [self.words for _ in words]

    def substitute(self, places):
        return [[word for word, _ in self._some(*place)] for place in places]

    def loss(self, texts):
        return [noise(text) for text in texts]

    def doubt(self, changes):
        def negated(texts):
            return "not" in (texts if isinstance(texts, str) else " ".join(texts)).split()

        return [float(negated(after) and not negated(before)) for before, after in changes]

    def opinions(self, questions):
        """Sure of the second class, unless the text says "dull"."""
        return [[0.8, 0.2] if "dull" in "".join(text) else [0.1, 0.9] for text, *_ in questions]

    # What the plain reference calls.

    def predictions(self, left, right, top_k):
        return self._some(left, right)[:top_k]

    def probabilities(self, text):
        return victim([text])[0]


def engine_for(victim, **options):
    return Engine(partial(load_classifier, victim), **options)


def engine(classifier=victim, models=None, **options):
    return engine_for(
        classifier,
        device="cpu",
        precision="fp32",
        **dict.fromkeys(ROLES, models or Models()),
        **options,
    )


def attack(text, classifier=victim, method="clare", pair=None, models=None, **settings):
    chosen = make_settings(settings.pop("preset", None) or "paper", method, **settings)
    [result] = engine(classifier, models).attack([Row(0, text, pair)], method, chosen)
    return result


def editor(text, settings, method="clare"):
    return Editor(text, None, settings, parts_for(settings, method))


def helpers():
    """Arguments that make an `Attacker` use the stubs."""
    return dict.fromkeys(ROLES, Models()) | {"precision": "fp32", "device": "cpu"}


def options():
    """The same for `clarelib.attack`, under the paper's settings."""
    return helpers() | {"preset": "paper"}


def with_paths(engine, text=TEN_WORDS, **paths):
    """The engine, with some of the ways in which it asks its victim replaced."""
    engine.predict([text])
    engine.victim = replace(engine.victim, **paths)
    engine.services |= victim_services(engine.victim, 1000)
    return engine


def victim_of(classifier, runner):
    """A victim that has passed the check."""
    loaded = load_classifier(classifier, runner)
    return check(loaded, loaded.classes(Naming()), TEXTS[:2])
