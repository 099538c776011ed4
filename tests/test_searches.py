"""What every search must do, on stub models."""

import math

import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st
from reference import algorithm_1, on_stubs
from stubs import ALL_METHODS, SCORED_METHODS, TEN_WORDS, TEXTS, Models, attack, needs

from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.engine.scheduler import Pooling
from clarelib.files.rows import Row
from clarelib.search import clare
from clarelib.settings import PRESETS
from clarelib.text import apply, split_words

every_method = pytest.mark.parametrize("method", ALL_METHODS)
scored_methods = pytest.mark.parametrize("method", SCORED_METHODS)
pieces = st.sampled_from(
    [*stubs.WORDS, "the", "dog", "isn't", " ", " ", " ", "  ", ", ", ". ", "\n"]
) | st.text(max_size=3)
texts = st.lists(pieces, max_size=25).map("".join) | st.lists(pieces, max_size=15).map(" ".join)


@pytest.mark.parametrize("preset", [None, *PRESETS])
@pytest.mark.parametrize(
    "changes", [{}, {"window": 5}, {"max_edits": 2}, {"actions": ["insert", "merge"]}]
)
def test_the_engine_makes_the_edits_of_a_plain_algorithm_1(preset, changes):
    outcomes = set()
    for text, pair in [
        *((text, None) for text in TEXTS),
        ("A bridge fell.", TEXTS[0]),
        (TEXTS[2], "The wine was warm."),
    ]:
        result = attack(text, pair=pair, preset=preset, **changes)
        edits, queries = algorithm_1(
            text, pair, on_stubs(Models()), make_settings(preset, **changes)
        )
        assert (result.edits, result.queries) == (edits, queries)
        outcomes.add(result.status)
    assert "success" in outcomes


@every_method
def test_results_do_not_depend_on_pooling_row_order_or_caches(method):
    rows, settings = (
        [Row(n, text) for n, text in enumerate(TEXTS * 2)],
        make_settings("paper", sim=0.5),
    )

    def results(rows, **options):
        return {
            result.index: result
            for result in stubs.engine(**options).attack(rows, method, settings)
        }

    alone = results(rows, pooling=Pooling(rows=1))
    assert any(result.edits for result in alone.values())
    assert results(rows[::-1], pooling=Pooling(rows=5, items=3, lanes=3), cache_size=4) == alone
    assert results(rows, pooling=Pooling(rows=64, items=10**6)) == alone


@every_method
@given(
    text=texts,
    pair=st.none() | texts,
    budget=st.none() | st.integers(0, 80),
    max_edits=st.none() | st.integers(0, 3),
    cap=st.none() | st.floats(0, 1),
    keep_label=st.booleans(),
)
def test_invariants_hold_for_any_text(method, text, pair, budget, max_edits, cap, keep_label):
    asked = []

    def victim(batch):
        asked.extend(batch)
        return stubs.victim(batch)

    limits = {
        "query_budget": budget,
        "max_edits": max_edits,
        "max_modified": cap,
        "keep_label": keep_label,
    }
    engine = stubs.engine(victim)
    engine.predict([TEN_WORDS])
    asked.clear()  # no row pays for the check
    [result] = engine.attack(
        [Row(0, text, pair)], method, make_settings("paper", method, sim=0.5, **limits)
    )
    assert result.reason and len(set(asked)) <= result.queries
    assert max(len(asked), result.queries) <= (math.inf if budget is None else budget)
    assert bool(result.edits) == (result.status == "success") == (result.adversarial is not None)
    if result.edits:
        rebuilt, end = "", 0
        for edit in result.edits:
            assert end <= edit.start <= edit.end
            rebuilt, end = rebuilt + result.original[end : edit.start] + edit.new, edit.end
        assert rebuilt + result.original[end:] == result.adversarial
        assert max_edits is None or len(result.edits) <= max_edits
        assert cap is None or result.modified <= cap
        final = {"text": text, "text_pair": pair} | {result.attacked: result.adversarial}
        [probabilities] = stubs.victim([tuple(final.values()) if pair else final["text"]])
        assert (
            probabilities[result.predicted] >= probabilities[result.label]
            and result.predicted != result.label
        )


@every_method
@pytest.mark.parametrize("budget", [0, 1, 5])
def test_a_tiny_budget_gives_a_clean_result(method, budget):
    result = attack(TEN_WORDS, needs(9), method, query_budget=budget, sim=None)
    assert (result.status, result.reason) == (
        "failed",
        "the query budget ran out",
    ) and result.queries <= budget


@every_method
def test_the_cap_is_never_passed(method):
    options = {"models": Models(["bad"]), "sim": None, "actions": ["replace"], "method": method}
    text = "red big hot wet dry old fat shy sad mad" if "textfooler" in method else TEN_WORDS
    capped = attack(text, needs(3), max_modified=0.2, **options)
    # The default search always has a cap, so for it that is no reason of its own.
    assert capped.stop == ("held" if method == "clare-natural" else "cap")
    assert len(attack(text, needs(3), max_modified=0.3, **options).edits) == 3


@every_method
@pytest.mark.parametrize("text", ["Great", "", "!!!", "the of and"])
def test_a_text_with_little_to_edit_gets_a_status_and_a_reason(method, text):
    result = attack(text, needs(9), method)
    assert result.status == ("failed" if text else "refused") and result.reason


def test_a_long_row_is_refused_by_name_and_the_rest_go_on():
    rows = [Row(0, "word " * 600), Row(1, "x" * 20_000), Row(2, "half \ud83d"), Row(3, TEXTS[3])]
    results = sorted(
        stubs.engine().attack(rows, "clare", make_settings()), key=lambda result: result.index
    )
    assert [result.status == "refused" for result in results] == [True, True, True, False]
    assert (
        "600 words" in results[0].reason and "500" in results[0].reason and results[0].queries == 0
    )


def test_400_words_are_attacked_in_bounded_parts():
    engine, sizes = stubs.engine(needs(2), Models(["bad", "fine"])), []
    stubs.with_paths(engine, classify=lambda texts: sizes.append(len(texts)) or needs(2)(texts))
    [result] = engine.attack([Row(0, "big dog, " * 200)], "clare", make_settings(sim=None))
    assert result.status == "success" and max(sizes) <= 2 * clare.MASKS_AT_ONCE < result.queries


def test_the_first_and_last_words_can_be_edited_and_no_window_is_empty():
    models = Models()
    attack("Lovely food, awful service", needs(9), models=models)
    contexts = {mask[:2] for mask in models.filled}
    assert {
        ("", " food, awful service"),
        ("Lovely food, awful ", ""),
        ("Lovely food, awful service ", ""),
    } <= contexts
    assert models.compared and all(before and after for before, after in models.compared)


@every_method
def test_a_pair_keeps_its_shorter_text_and_its_shared_words(method):
    asked = []

    def victim(batch):
        asked.extend(batch)
        return needs(30)(batch)

    attack("A bridge fell.", victim, method, "The old stone bridge fell last night.", sim=None)
    asked = [pair for pair in asked if pair[0] != "A"]  # the check's short text
    assert len(asked) > 3
    assert all(
        short == "A bridge fell." and {"bridge", "fell"} <= set(split_words(long))
        for short, long in asked
    )
    assert any("bridge fell" not in long for _, long in asked) == method.startswith("clare")


@every_method
@pytest.mark.parametrize(
    "markup",
    [
        "<p>",
        "</p>",
        "<br/>",
        '<a href="http://a.org/b c">',
        "<!-- old note -->",
        "&amp;",
        "&nbsp;",
        "caf&eacute;",
        "\\n",
    ]
    + [
        "[[big word]]",
        "don&#39;t",
        "caf\\u00e9",
        "#39;s",
        "quot;",
        '&lt;A HREF="http://a.org/b c"&gt;',
    ],
)
@pytest.mark.parametrize("frame", ["big soup {} hot dog", "{} big soup", "(big soup.{})"])
def test_markup_is_never_edited(method, markup, frame):
    asked = []
    attack(
        frame.format(markup),
        lambda batch: asked.extend(batch) or needs(99)(batch),
        method,
        sim=None,
    )
    edited = [text for text in asked if " " in text and text != frame.format(markup)]
    assert len(edited) > 2 and all(
        markup in text for text in edited if text != frame.format(markup).split()[0]
    )


def test_one_insert_in_four_words_is_a_quarter():
    result = attack(
        "a good film overall",
        needs(1, "very"),
        models=Models(["very"]),
        sim=None,
        actions=["insert"],
    )
    assert (result.adversarial, result.modified) == ("a very good film overall", 0.25)


@every_method
def test_similarity_is_always_to_the_original(method):
    models, text = Models(["bad"]), "red big hot wet dry old fat shy sad mad new odd raw tan low"
    result = attack(text, needs(5), method, models=models, sim=-1.0, actions=["replace"])
    assert len(result.edits) == 5 and {before for before, _ in models.compared} == {text}


@every_method
def test_a_flip_that_is_not_confirmed_costs_a_query_and_the_search_goes_on(method):
    def hasty(batch):
        return [[1 - 0.8 / 2 ** text.count("bad"), 0.8 / 2 ** text.count("bad")] for text in batch]

    engine = stubs.with_paths(stubs.engine(needs(2), Models(["bad"])), classify=hasty)
    [result] = engine.attack(
        [Row(0, "red big hot wet dry old")],
        method,
        make_settings("paper", sim=None, actions=["replace"]),
    )
    assert result.status == "success" and result.adversarial.split().count("bad") == 2


def test_the_defaults_neither_remove_nor_add_a_negation():
    asked = []
    attack("It is not a good film", lambda batch: asked.extend(batch) or needs(9)(batch), sim=None)
    edited = set(asked) - {"It"}  # the check's short text
    assert len(edited) > 10 and all(
        text.split().count("not") == 1 and "is not" in text for text in edited
    )


@every_method
def test_keep_label_goes_on_past_an_invalid_flip(method):
    def victim(batch):
        return [[0.9, 0.1] if "not" in text.split() else needs(2)([text])[0] for text in batch]

    options = {
        "models": Models(["not", "bad"]),
        "sim": None,
        "add_negations": True,
        "method": method,
    }
    text = "red big hot wet dry old"
    if method.startswith("clare"):
        assert "not" in attack(text, victim, **options).adversarial.split()
    kept = attack(text, victim, keep_label=True, **options)
    assert kept.status == "success" and "not" not in kept.adversarial.split()


def test_only_the_users_cap_limits_the_edits_of_clare_released():
    result = attack("red big", needs(3), "clare-released", models=Models(["bad"]), sim=None)
    assert result.adversarial == "bad bad bad"


def test_random_words_depend_on_the_seed_and_not_on_the_infiller():
    def asked(seed):
        seen, models = [], Models()
        attack(
            TEXTS[3],
            lambda batch: seen.extend(batch) or needs(9)(batch),
            models=models,
            random_words=3,
            seed=seed,
        )
        assert not models.filled
        return seen

    assert asked(0) == asked(0) != asked(1)


def test_the_released_search_has_the_masks_of_the_released_code():
    target = stubs.editor(
        "The big dog and the very small cat ran", make_settings(), "clare-released"
    )
    places = {(mask.kind, target.text.words[mask.position]) for mask in clare.masks(target)}
    assert {("replace", "dog"), ("insert", "The"), ("merge", "small")} <= places
    assert not places & {("replace", "and"), ("insert", "ran"), ("merge", "big")}


def test_the_released_search_fills_again_on_the_current_text_and_keeps_inserts_apart():
    models = Models(["bad"])
    result = attack(
        TEN_WORDS, needs(3), "clare-released", models=models, sim=None, actions=["insert"]
    )
    assert result.adversarial == "one bad dog saw bad two cats bad near three tall green trees"
    assert any("bad" in left for left, *_ in models.filled)
    assert (
        attack(
            TEN_WORDS, needs(3), "clare-released", models=models, sim=None, least_drop=0.5
        ).status
        == "failed"
    )


def test_frugal_asks_far_less_and_uses_only_clares_candidates():
    models, text = Models([f"word{n}" for n in range(40)]), " ".join([TEXTS[0], TEXTS[4], TEXTS[2]])
    engine, settings = stubs.engine(models=models), make_settings("paper", sim=0.5)
    target = engine.target(Row(0, text), settings)
    allowed = {
        edit
        for edits in engine.run(clare.candidates(target, clare.masks(target)))
        for edit in edits
    }
    full, frugal = (
        attack(text, method=method, models=models, sim=0.5) for method in ("clare", "clare-frugal")
    )
    assert (
        frugal.status == "success"
        and set(frugal.edits) <= allowed
        and frugal.queries < full.queries / 2
    )


def test_frugal_undoes_an_edit_that_the_flip_does_not_need():
    def victim(batch):
        leans = [
            0.6 if text.count("bad") > 1 else 0.1 + 0.2 * ("dull" in text) + 0.1 * ("bad" in text)
            for text in batch
        ]
        return [[lean, 1 - lean] for lean in leans]

    result = attack(TEN_WORDS, victim, "clare-frugal", models=Models(["bad", "dull"]), sim=None)
    assert [edit.new.strip() for edit in result.edits] == ["bad", "bad"]
    assert apply(TEN_WORDS, result.edits) == result.adversarial


def test_the_scale_is_explicit():
    assert make_settings(sim=0.7).least_cosine("merge") == pytest.approx(0.955, abs=1e-3)
    assert make_settings(sim=0.7, sim_scale="cosine").least_cosine("merge") == 0.7
    assert make_settings(sim_scale="cosine").least_cosine("merge") == make_settings().least_cosine(
        "merge"
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"top_kk": 1},
        {"max_modified": 20},
        {"query_budget": -1},
        {"actions": ["swap"]},
        {"top_k": None},
        {"keep_label": "perhaps"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ClareError, match=next(iter(setting))):
        make_settings(**setting)


@pytest.mark.parametrize("allowed", [True, False])
def test_an_obscenity_is_a_candidate_only_if_the_settings_allow_it(allowed):
    engine = stubs.engine(models=Models(["damn", "quite"]))
    target = engine.target(Row(0, TEXTS[0]), make_settings("paper", add_obscenities=allowed))
    words = {edit.word for _, edit in engine.run(clare.options(target, clare.masks(target)))}
    assert words == ({"damn", "quite"} if allowed else {"quite"})
