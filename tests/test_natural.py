"""The natural preset, and the words that a user protects or bans."""

import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st
from stubs import SCORED_METHODS, TEN_WORDS, Models, attack, needs

import clarelib
from clarelib import ClareError
from clarelib.audit.careful import article as article_of
from clarelib.audit.presets import make_settings
from clarelib.audit.task_judge import TaskJudge
from clarelib.models.helpers import Helpers, shared_runner
from clarelib.models.runner import Runner
from clarelib.text import split_words

every_method = pytest.mark.parametrize("method", SCORED_METHODS)


def asked_about(text, method, words=stubs.WORDS, **settings):
    """Every edited text that the victim saw, but for the baselines' ranking."""
    asked = []
    attack(
        text,
        lambda batch: asked.extend(batch) or needs(99)(batch),
        method,
        models=Models(words),
        sim=None,
        **settings,
    )
    edited = [one for one in asked if "[UNK]" not in one and one != text and " " in one]
    assert edited
    return edited


@every_method
def test_a_protected_phrase_is_never_touched_and_a_banned_word_never_written(method):
    for text in asked_about(
        "big hot Best  Buy sold a best dog", method, protect=["best buy"], banned=["Bad", "dull"]
    ):
        assert "Best  Buy" in text and not {"bad", "dull"} & set(text.lower().split())


@every_method
def test_careful_words_leave_names_numbers_and_articles_right(method):
    words = ["mal", "Paris", "12", "ten", "old", "warm", "an", "dog", "hot"]
    for text in asked_about(
        "We saw a big dog near New York at 5, with two friends.", method, words, careful_words=True
    ):
        found = split_words(text)
        assert (
            "New York" in text
            and {"5", "two"} <= set(found)
            and not {"mal", "Paris", "12", "ten"} & set(found)
        )
        assert all(
            article_of(b) == a for a, b in zip(found, found[1:], strict=False) if a in ("a", "an")
        )
        assert found.count("warm") <= 1 and text[0].isupper()


@pytest.mark.parametrize(
    ("word", "article"),
    [
        ("hour", "an"),
        ("useful", "a"),
        ("unusual", "an"),
        ("unique", "a"),
        ("old", "an"),
        ("hot", "a"),
    ],
)
def test_a_or_an(word, article):
    assert article_of(word) == article


@every_method
def test_the_task_judge_and_the_bound_on_loss_each_turn_an_edit_away(method):
    def victim(texts):
        return [[0.9, 0.1] if "dull" in text else needs(2)([text])[0] for text in texts]

    models = Models(["dull", "bad"])
    models.loss = lambda texts: [float("dull" in text) for text in texts]

    def written(**settings):
        engine = stubs.engine(victim, models, class_names=["negative", "positive"])
        [result] = engine.attack(
            [stubs.Row(0, "red big hot wet dry old")],
            method,
            make_settings("paper", sim=None, **settings),
        )
        return {edit.new.strip() for edit in result.edits}

    assert method == "textfooler-lm" or "dull" in written()
    assert written(max_task_doubt=0.5) == written(max_loss_rise=0.5) == {"bad"}


@every_method
@given(text=st.sampled_from(stubs.TEXTS), seed=st.integers(0, 3))
def test_with_undo_no_edit_of_a_success_can_be_spared(method, text, seed):
    result = attack(f"{text} {seed}", method=method, undo=True, sim=None)
    for edit in result.edits:
        fewer = clarelib.text.apply(result.text, [other for other in result.edits if other != edit])
        assert stubs.victim([fewer])[0][result.label] > 0.5


def test_natural_goes_on_top_of_a_data_sets_preset_and_needs_named_classes():
    both = make_settings("natural, yelp")
    assert (
        both == make_settings(["yelp", "natural"]) and both.careful_words and not both.add_negations
    )
    assert both.protect_modifiers and make_settings("natural", max_edits=9).max_edits == 9
    with pytest.raises(ClareError, match="cannot be joined"):
        make_settings("yelp,sst2")
    with pytest.raises(ClareError, match="give class_names"):
        clarelib.attack(TEN_WORDS, stubs.victim, max_task_doubt=0.1, **stubs.options())


@pytest.mark.slow
def test_the_task_judge_answers_the_tasks_own_question_as_stock_transformers_would():
    questions = [
        ("The pasta was terrible.", ("negative", "positive"), None),
        (
            "The striker scored twice in the final.",
            ("World", "Sports", "Business", "Sci/Tech"),
            None,
        ),
        (
            ("A man walks his dog.", "Nobody has a dog."),
            ("entailment", "neutral", "contradiction"),
            None,
        ),
        (("How do I bake bread?", "How can I bake bread?"), ("not_duplicate", "duplicate"), None),
    ]
    small = {"task_judge": "google/flan-t5-base"}
    found = Helpers(shared_runner("cpu", "fp32"), **small)["task_judge"].opinions(questions)
    assert [row.index(max(row)) for row in found] == [0, 1, 2, 1]
    plain = TaskJudge(small["task_judge"], Runner("cpu", "fp32", fast_paths=False)).opinions(
        questions[:1]
    )
    assert found[0] == pytest.approx(plain[0], abs=1e-4)
