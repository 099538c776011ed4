"""Actions and constraints that a user gives as plain functions."""

import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st

import clarelib
from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.search import METHODS, parts_for

pytestmark = pytest.mark.usefixtures("in_tmp_path")
every_method = pytest.mark.parametrize("method", METHODS)


def shout(words, position):
    return [words[position].upper()]


def delete(words, position):
    yield ""


def same_length(original, edited):
    return len(original.split()) == len(edited.split())


def afraid_of(*signs):
    """Each sign moves it, and it takes them all to flip it."""

    def victim(texts):
        shares = [sum(sign(text) for sign in signs) / len(signs) for text in texts]
        return [[0.1 + 0.5 * share, 0.9 - 0.5 * share] for share in shares]

    return victim


def attack(text, victim, **options):
    return clarelib.attack(text, victim, **stubs.options() | {"sim": None} | options)


@every_method
def test_every_method_takes_a_users_action(method):
    victim = afraid_of(lambda text: "GARDEN" in text)
    result = attack("We liked the quiet garden.", victim, method=method, actions=["replace", shout])
    assert result.edits[-1] == ("shout", 19, 25, "GARDEN")


def test_the_default_tries_a_users_action_under_its_judges():
    options = stubs.helpers() | {"actions": shout, "max_loss_rise": 2}
    loud = afraid_of(lambda text: "GARDEN" in text)
    assert clarelib.attack("We liked the quiet garden.", loud, **options).edits
    changed = afraid_of(lambda text: "AWFUL" in text)  # to the stub's judge, that is another word
    assert not clarelib.attack("We left the awful garden.", changed, **options).edits


@pytest.mark.parametrize("method", ["clare", "clare-released", "textfooler"])
def test_an_empty_string_deletes_a_word_with_its_space(method):
    victim = afraid_of(lambda text: "quiet" not in text, lambda text: "green" not in text)
    result = attack("We liked the quiet green garden.", victim, method=method, actions=[delete])
    assert result.adversarial == "We liked the garden."


@every_method
@given(text=st.sampled_from(stubs.TEXTS), deleting=st.booleans())
def test_the_victim_is_never_asked_about_a_text_that_a_constraint_forbids(method, text, deleting):
    asked = []
    attacker = clarelib.Attacker(
        lambda texts: asked.extend(texts) or stubs.victim(texts), **stubs.helpers()
    )
    attacker.predict([text])
    asked.clear()
    actions = ["replace", "insert", "merge", *([delete, shout] if deleting else [])]
    options = {"preset": "paper", "sim": None, "actions": actions, "constraints": [same_length]}
    attacker.attack(text, method=method, **options)
    assert len(asked) > 1 and all(same_length(text, one) for one in asked)


def test_a_constraint_holds_for_the_edits_together():
    def one_change(original, edited):
        return sum(a != b for a, b in zip(original.split(), edited.split(), strict=True)) < 2

    options = {"actions": "replace"}
    assert len(attack(stubs.TEN_WORDS, stubs.needs(2), **options).edits) == 2
    assert (
        attack(stubs.TEN_WORDS, stubs.needs(2), constraints=one_change, **options).outcome == "held"
    )


def test_a_run_resumes_with_the_same_function_and_not_with_a_changed_one():
    def with_suffix(suffix):
        def extend(words, position):
            return [words[position] + suffix]

        return {"actions": [extend], "out": "run.jsonl"}

    attack(stubs.TEXTS, stubs.victim, limit=2, **with_suffix("s"))
    results = attack(stubs.TEXTS, stubs.victim, **with_suffix("s"))
    assert results.successes and clarelib.read_results("run.jsonl") == results
    with pytest.raises(ClareError, match="actions was .'extend#"):
        attack(stubs.TEXTS, stubs.victim, **with_suffix("y"))

    upper = {"actions": lambda words, _: [word.upper() for word in words], "out": "other.jsonl"}
    attack(stubs.TEXTS, stubs.victim, **upper)
    with pytest.raises(ClareError, match="actions was"):
        lower = {"actions": lambda words, _: [word.lower() for word in words]}
        attack(stubs.TEXTS, stubs.victim, **upper | lower)


def test_a_users_search_cannot_get_past_a_constraint():
    def search(target):
        yield from ()
        return [clarelib.Edit("insert", 3, 3, " bad")]

    assert attack(stubs.TEN_WORDS, stubs.needs(1), method=search).edits
    assert not attack(stubs.TEN_WORDS, stubs.needs(1), method=search, constraints=same_length).edits


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"actions": [lambda words, position: 1 / 0]}, "the action <lambda> raised ZeroDivision"),
        ({"actions": [lambda words, position: "word"]}, "gave 'word'; it must give a list"),
        ({"actions": [lambda words, position: None]}, "gave None; it must give a list"),
        ({"actions": [lambda words, position: [3]]}, "list of strings"),
        ({"actions": [lambda words: []]}, "raised TypeError"),
        ({"actions": [lambda *_: [], lambda *_: []]}, "two actions are named <lambda>"),
        ({"actions": ["insert"], "method": "textfooler"}, "none of those actions"),
        ({"constraints": [lambda original, edited: None]}, "gave None; it must give True or"),
        ({"constraints": [lambda original, edited: {}[1]]}, "constraint <lambda> raised KeyError"),
        ({"constraints": ["same_length"]}, "constraints"),
    ],
)
def test_a_part_that_fails_is_named_in_one_line(part, message):
    with pytest.raises(ClareError, match=message) as caught:
        attack(stubs.TEXTS[0], stubs.victim, **part)
    assert "\n" not in str(caught.value)


def test_a_part_that_is_not_wanted_names_no_model():
    def models(method, **changes):
        return set(parts_for(make_settings(None, method, **changes), method).models)

    assert models("clare") == {"infiller", "encoder"}
    assert models("bert-attack", sim=None) == {"substituter"}
    assert models("clare-natural") == {"infiller", "language_model", "judge"}
    assert models("clare-natural", actions="slip") == set()


def test_the_papers_attack_has_no_part_from_audit():
    parts = parts_for(make_settings("paper"))
    used = [*parts.constraints, *(action.propose for action in parts.actions.values())]
    assert all(part.__module__.startswith("clarelib.search.") for part in used)
