"""Text as people type it: what is edited in it, and what is left alone."""

import pytest
import stubs
from stubs import Models

from clarelib.audit.presets import make_settings
from clarelib.cli import _assignment


def tried(text, words=("warm", "bad"), pair=None, **settings):
    """Every edited text that the victim is asked about."""
    asked = []
    engine = stubs.engine(
        lambda texts: asked.extend(texts) or stubs.needs(99)(texts), Models(list(words))
    )
    engine.predict([stubs.TEN_WORDS])
    asked.clear()
    list(
        engine.attack(
            [stubs.Row(0, text, pair)], "clare", make_settings("paper", sim=None, **settings)
        )
    )
    return asked[1:]


@pytest.mark.parametrize(
    "negation", ["cant", "can't", "can’t", "can`t", "can´t", "DONT", "do nt", "wont"]
)
def test_a_negation_is_one_however_it_is_typed(negation):
    edited = tried(f"i {negation} recommend this hotel", ["warm", "dont", "isnt"])
    assert edited and all(f"{negation.split()[-1]} " in text for text in edited)
    assert not any({"dont", "isnt"} & set(text.split()) for text in edited)


@pytest.mark.parametrize(
    "markup",
    ["@support", "#refund", "https://a.org/b?c=1", "www.a.org", "me@a.org", "[SEP]", "[CITY]"]
    + ["team # 39 ; s", "don # 39 ; t", "# 151 ;", "quot ;", "amp ;"],
)
def test_handles_tags_links_tokens_and_spaced_escapes_are_markup(markup):
    edited = tried(f"thanks {markup} again", actions=["insert", "replace"], protect="team")
    assert len(edited) > 3 and all(markup in text for text in edited)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("<--- best pizza in town --->", "pizza"),
        ("3<4 and it works>fine", "works"),
        ("x<y and it works>z", "works"),
    ],
)
def test_prose_between_angle_brackets_is_attacked(text, word):
    assert any(word not in edited for edited in tried(text))


def test_careful_words_treat_a_text_in_capitals_as_one_in_lower_case():
    text = "great phone but the case is thin"
    lower = tried(text, stubs.WORDS, careful_words=True, max_edits=1)
    assert lower and tried(text.upper(), stubs.WORDS, careful_words=True, max_edits=1) == [
        one.upper() for one in lower
    ]


def test_one_word_that_is_english_too_does_not_make_a_text_english():
    assert "not English" in stubs.attack("Ich weiß nicht, was das soll").reason


@pytest.mark.parametrize(
    ("side", "edited"), [("longer", 1), ("shorter", 0), ("text", 0), ("text_pair", 1)]
)
def test_a_setting_chooses_the_text_of_a_pair(side, edited):
    pair = "Who won today?", "The home side beat the visitors again."
    asked = tried(pair[0], pair=pair[1], side=side)
    assert asked and all(
        one[edited] != pair[edited] and one[1 - edited] == pair[1 - edited] for one in asked
    )


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("banned=[no,yes]", ("no", "yes")),
        ("banned=[none, off]", ("none", "off")),
        ("seed=010", 10),
        ("k_merge=5e-3", 0.005),
        ("max_edits=None", None),
        ("keep_label=yes", True),
        ("question=no", "no"),
    ],
)
def test_a_typed_setting_means_what_it_says(typed, value):
    name, parsed = _assignment(typed)
    assert getattr(make_settings(**{name: parsed}), name) == value


def test_a_notebook_shows_an_error_as_its_one_line():
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    with capture_output() as shown:
        InteractiveShell().run_cell("import clarelib; clarelib.attack('a', None, max_edit=1)")
    assert shown.stdout.strip() == "ClareError: unknown setting 'max_edit'; did you mean max_edits?"
