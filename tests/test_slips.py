"""Typing slips, and what a run says of how sure its victim was."""

import json
from pathlib import Path

import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st
from wordfreq import top_n_list

import clarelib
from clarelib.audit.slips import slips_of
from clarelib.cli import main
from clarelib.language import ENGLISH, LANGUAGES

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def needs_intact(*words, sure=0.9):
    def victim(texts):
        is_whole = [all(word in text for word in words) for text in texts]
        return [[1 - sure, sure] if whole else [0.8, 0.2] for whole in is_whole]

    return victim


class Unusable:
    def __getattr__(self, name):
        pytest.fail("a helper model was used")


@pytest.mark.parametrize("code", ["en", "de", "fr", "es", "ru"])
@given(rank=st.integers(0, 2999))
def test_a_slip_is_one_keystroke_and_spells_no_other_word(code, rank):
    from nltk import edit_distance

    common = top_n_list(code, 30_000)
    word = common[rank]
    for slip in slips_of(word, LANGUAGES[code]):
        assert edit_distance(word, slip, transpositions=True) == 1
        is_same_word = slip.lower() == word or (len(slip) == len(word) and not word.isascii())
        assert is_same_word or slip not in common


def test_each_kind_of_slip_is_made():
    assert {"Wondrful", "Woonderful", "Wodnerful", "Wonferful", "wonderful", "WOnderful"} <= set(
        slips_of("Wonderful", ENGLISH)
    )
    assert not {"treat", "greet", "grat", "greats"} & set(slips_of("great", ENGLISH))
    assert "tambien" in slips_of("también", LANGUAGES["es"])
    assert "schon" not in slips_of("schön", LANGUAGES["de"])


def test_short_words_negations_numbers_markup_and_protected_phrases_are_left_alone():
    kept = ["bad", "nothing", "twenty", "12345", "<strong>", "@someone", "green trees"]
    asked = []

    def victim(texts):
        asked.extend(texts)
        return [[0.1, 0.9]] * len(texts)

    text = f"The lovely {' and '.join(kept)} stayed"
    clarelib.attack(text, victim, actions="slip", protect="green trees", protect_negations=False)
    edited = [one for one in asked if " " in one and one != text]
    assert len(edited) > 10 and all(word in one for one in edited for word in kept)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(
    ("code", "text", "word", "options"),
    [
        ("en", "The cast is wonderful.", "wonderful", {"actions": ["slip"]}),
        ("de", "Das Essen war wunderbar.", "Essen", {"actions": ["slip"]}),
        ("pl", "To jest naprawdę wspaniały film.", "wspaniały", {}),
        ("ru", "Это был прекрасный фильм.", "прекрасный", {}),
    ],
)
def test_slips_need_no_helper_model_in_any_language(code, text, word, options):
    helpers = dict.fromkeys(stubs.NAMES, Unusable())
    results = clarelib.attack([text], needs_intact(word), language=code, **options, **helpers)
    assert results[0].is_slip and len(results.training_rows()) == 1


def test_the_default_tries_a_word_before_a_slip_and_counts_them_apart():
    def either(texts):
        return [
            [0.8, 0.2] if "small" in text or "Lovely" not in text else [0.1, 0.9] for text in texts
        ]

    options = stubs.helpers() | {"max_loss_rise": 2}
    models = stubs.Models(["small"])
    results = clarelib.attack(
        ["Lovely old film", "Lovely!"], either, **options | {"infiller": models}
    )
    assert [result.edits[0].word == "small" for result in results] == [True, False]
    assert results.summary()["slips"] == 1


def test_a_budget_leaves_room_for_the_slips():
    options = stubs.helpers() | {"query_budget": 30, "max_loss_rise": -10}
    result = clarelib.attack(stubs.TEXTS[0], needs_intact("storm"), **options)
    assert result.is_slip and result.queries <= 30


def test_a_record_has_the_victims_confidence_unless_it_gives_only_labels():
    options = {"actions": "slip", "out": "run.jsonl"}
    clarelib.attack(["A lovely day", "A day"], needs_intact("lovely"), **options)
    broken, other = clarelib.read_results("run.jsonl")
    assert (broken.confidence_before, broken.confidence_after) == (0.9, 0.2)
    assert (other.confidence_before, other.confidence_after) == (0.8, None)

    def labels(texts):
        return ["yes" if "lovely" in text else "no" for text in texts]

    result = clarelib.attack("A lovely day", labels, class_names=["no", "yes"], actions="slip")
    assert result.edits and result.confidence_before is result.confidence_after is None


def test_the_report_opens_with_the_surest_and_counts_near_ties_apart(page):
    sureness = {"Monday": 0.55, "Friday": 0.99, "Sunday": 0.8}

    def victim(texts):
        sure = [next((sureness[day] for day in sureness if day in text), 0.1) for text in texts]
        return [[1 - one, one] for one in sure]

    rows = [f"It is {day}" for day in sureness]
    results = clarelib.attack(rows, victim, labels=[1] * 3, actions="slip", out="run.jsonl")
    assert results.summary()["near_ties"] == 1
    assert main(["report", "run.jsonl", "--out", "page.html"]) == 0
    page.goto(Path("page.html").resolve().as_uri())
    assert page.locator("#best del").all_inner_texts() == ["Friday", "Sunday", "Monday"]
    assert "99.0% → 10.0%" in page.inner_text("#best")
    assert "typing slips 3" in page.inner_text("#kinds") and "In 1 of" in page.inner_text("#ties")


def test_a_retest_has_the_new_victims_confidence():
    clarelib.attack(["A lovely day"], needs_intact("lovely"), actions="slip", out="run.jsonl")
    clarelib.Attacker(needs_intact("lovely", sure=0.7)).retest("run.jsonl", "again.jsonl")
    assert json.loads(Path("again.jsonl").read_text())["confidence_before"] == 0.7
