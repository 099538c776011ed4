"""Each baseline against its plain reference, and under its own constraints."""

import math

import pytest
import stubs
from reference_baselines import baseline
from stubs import TEN_WORDS, TEXTS, Models, attack, needs

import clarelib
from clarelib import Edit
from clarelib.audit.presets import make_settings
from clarelib.settings import BASELINES, PRESETS
from clarelib.text import split_words

NOUNS_AND_VERBS = [
    "dog",
    "table",
    "river",
    "song",
    "eat",
    "ran",
    "market",
    "child",
    "road",
    "window",
    "said",
    "took",
    "garden",
    "book",
    "city",
]  # noqa: SIM905
LONG = [f"{first} {second}" for first in TEXTS for second in TEXTS if first != second][::2]
ROWS = [
    *((text, None) for text in TEXTS + LONG),
    ("A bridge fell.", TEXTS[0]),
    (TEXTS[2], "The wine was warm."),
]


def three_classes(confidence):
    """With a third class, the new label's rise is not just the gold label's drop again."""

    def victim(texts):
        leans = [
            [
                sum(stubs.noise(word, label) for word in split_words("".join(text).lower())) / 2
                + confidence * (label == 0)
                for label in range(3)
            ]
            for text in texts
        ]
        return [[math.exp(lean) / sum(map(math.exp, row)) for lean in row] for row in leans]

    return victim


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize(
    "changes", [{}, {"preset": "sst2"}, {"preset": "mnli", "window": 9}, {"sim": None}]
)
@pytest.mark.slow
def test_a_baseline_makes_the_edits_and_queries_of_its_plain_reference(method, changes):
    lengths = set()
    for victim in (stubs.victim, three_classes(0), three_classes(6)):
        models = Models([*stubs.WORDS, *NOUNS_AND_VERBS, "the"])
        models.probabilities = lambda text, victim=victim: victim([text])[0]
        for text, pair in ROWS:
            result = attack(text, victim, method, pair, models, **changes)
            edits, queries = baseline(method, text, pair, models, make_settings(**changes))
            assert (result.edits, result.queries) == (edits or [], queries)
            lengths.add(len(result.edits))
    assert {0, 1, 2, 3} <= lengths


@pytest.mark.parametrize("method", [*BASELINES, "clare"])
@pytest.mark.parametrize(
    "preset", [name for name, values in PRESETS.items() if values.get("protect_modifiers")]
)
def test_a_preset_keeps_only_clare_from_adjectives_and_a_user_can_keep_any_method(
    method, preset, monkeypatch
):
    models = Models(["bad"])
    monkeypatch.setattr("clarelib.models.helpers._load", lambda *_: models)
    options = {"method": method, "preset": preset, "sim": None, "actions": ["replace"]}
    assert bool(clarelib.attack("very big, very hot", needs(1), **options).edits) == (
        method != "clare"
    )
    assert not clarelib.attack(
        "very big, very hot", needs(1), protect_modifiers=True, **options
    ).edits


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize("words", [14, 15])
def test_textfooler_alone_leaves_a_text_shorter_than_the_window_unfiltered(method, words):
    result = attack("big " * words, needs(1), method, models=Models(["bad"]), sim=1.0)
    assert bool(result.edits) == (words < 15 and method != "bert-attack")


def test_textfooler_takes_the_most_important_word_first_and_keeps_its_part_of_speech_and_case():
    def victim(batch):
        return [
            [0.1, 0.9] if "Lovely" in text else [0.4, 0.6] if "[UNK]" in text else [0.6, 0.4]
            for text in batch
        ]

    result = attack(
        "Lovely food today",
        victim,
        "textfooler",
        models=Models(["quickly", "table", "good"]),
        sim=None,
    )
    assert result.edits == [Edit("replace", 0, 6, "Good")]


def test_the_language_model_keeps_a_fifth_of_textfoolers_candidates():
    models = Models(["good", "bad", "dull", "warm", "cold", "small"])
    plain, fluent = (
        attack("big", needs(9), m, models=models, sim=None) for m in ("textfooler", "textfooler-lm")
    )
    assert (plain.queries, fluent.queries) == (2 + 6, 2 + 2)


def test_bert_attack_changes_at_most_two_fifths_of_the_words():
    outcomes = [
        attack(TEN_WORDS, needs(n), "bert-attack", models=Models(["bad"]), sim=None).status
        for n in (4, 5)
    ]
    assert outcomes == ["success", "failed"]
