"""Spliced token ids against the tokenizer's own."""

import copy
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stubs import NAMES as DEFAULT_MODELS
from stubs import TEXTS

from clarelib.models.loading import load_tokenizer
from clarelib.models.runner import read_ids, spell
from clarelib.models.tokenizing import Tokenizer

pytestmark = pytest.mark.slow

NAMES = [DEFAULT_MODELS[role] for role in ("substituter", "infiller", "language_model", "judge")]
PIECES = [
    *" \n\t\xa0\x1c\u200b\u0301",
    "  ",
    "'s",
    "'",
    "n't",
    "<mask>",
    "[SEP]",
    "</s>",
    "Σ",
    "歯",
    "🎉",
    "12",
    ".",
    "x" * 101,
]
words = st.sampled_from(" ".join(TEXTS).split() + PIECES * 4) | st.text(max_size=3)
texts = st.lists(words, max_size=8).map(" ".join) | st.lists(words | st.just(" "), max_size=12).map(
    "".join
)


@cache
def tokenizer(name, limit, plain_text):
    return Tokenizer(load_tokenizer(name), limit, plain_text)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("limit", "plain_text"), [(None, False), (12, False), (None, True)])
@settings(max_examples=80)
@given(text=texts | st.tuples(texts, texts.filter(bool)))
@example(text="a\n \nb   c")
def test_the_ids_and_types_are_the_tokenizers_own(name, limit, plain_text, text):
    ours = tokenizer(name, limit, plain_text)
    options = {"truncation": bool(limit), "max_length": limit, "add_special_tokens": not plain_text}
    theirs = ours.tokenizer(
        *([text] if isinstance(text, str) else text), split_special_tokens=plain_text, **options
    )
    [tokens] = ours([text])
    assert read_ids(tokens.ids).tolist() == theirs.input_ids
    if "token_type_ids" in theirs:
        assert (
            len(tokens.ids) if tokens.first_segment is None else tokens.first_segment
        ) == theirs.token_type_ids.count(0)


@pytest.mark.parametrize("name", NAMES[:2])
@given(
    left=texts,
    right=texts,
    middles=st.lists(words | st.just(""), min_size=3, max_size=6),
    other=st.sampled_from([None, "So?"]),
)
@example(left="a ", right=" a", middles=["b", "c", "", "a a"], other=None)
def test_texts_that_differ_in_one_place_get_the_tokenizers_own_ids(
    name, left, right, middles, other
):
    ours, strings = (
        tokenizer(name, None, False),
        [*(left + middle + right for middle in middles), left, right],
    )
    strings = [string or "a" for string in strings]
    expected = [spell(ours.tokenizer.encode(*filter(None, [other, string]))) for string in strings]
    assert [
        tokens.ids for tokens in ours([(other, string) if other else string for string in strings])
    ] == expected


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_candidate_of_known_words_never_reaches_the_tokenizer(name):
    ours = Tokenizer(load_tokenizer(name))
    ours(["The soup was good.", "The bad cook"])
    ours.splicer.first_word.backend = ours.splicer.later_word.backend = None
    ours._whole = None
    assert ours(["The bad soup was good."])[0].ids == spell(
        ours.tokenizer.encode("The bad soup was good.")
    )


def test_an_added_token_may_span_a_space():
    extended = copy.deepcopy(load_tokenizer(NAMES[0]))
    extended.add_tokens(["new york"])
    assert Tokenizer(extended)(["in new york"])[0].ids == spell(extended.encode("in new york"))


def test_a_pair_may_be_all_of_one_type():
    roberta = copy.deepcopy(load_tokenizer(NAMES[1]))
    roberta.model_input_names = [*roberta.model_input_names, "token_type_ids"]
    assert not any(roberta(*TEXTS[:2]).token_type_ids)
    assert Tokenizer(roberta)([tuple(TEXTS[:2])])[0].first_segment is None


def test_any_id_survives_being_spelt():
    ids = [0, 0xD800, 0xDC00, 0xFEFF, 250_001]
    assert read_ids(spell(ids)).tolist() == ids
