import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st

from clarelib.language import ENGLISH
from clarelib.search import clare
from clarelib.settings import Settings
from clarelib.text import Edit, Text, apply, changes_to_judge, split_words, words_modified


@pytest.mark.parametrize(
    "word",
    [
        "We’re",
        "isn’t",
        "don't",
        "U.S.",
        "4,000",
        "https://a.org/b?c=1",
        "👩‍👩‍👧",
        "café",
        "a@b.org",
    ],
)
def test_it_is_one_word(word):
    assert split_words(f"so {word} here") == ["so", word, "here"]


def test_markup_parts_the_words_beside_it_and_comparisons_are_no_markup():
    text = Text(r"<p>Good&nbsp;soup\nhere, if 1 < x and y > 2; R&D;</p>")
    editable = [word for position, word in enumerate(text.words) if text.is_lexical(position)]
    assert editable == ["Good", "soup", "here", "if", "1", "x", "and", "y", "2", "R&D"]


@given(
    st.text()
    | st.lists(st.sampled_from([*"<>&;#[]\\ n/", "amp", "lt", "gt", "39", "[["])).map("".join)
)
def test_words_are_in_order_and_only_white_space_lies_between(string):
    text, end = Text(string), 0
    for start, stop in text.spans:
        assert end <= start < stop and not string[end:start].strip()
        end = stop
    assert not string[end:].strip() and len(text.tags) == len(text)


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        apply("a big dog", [Edit("merge", 2, 9, "cat"), Edit("replace", 6, 9, "fox")])


@pytest.mark.parametrize(
    ("edit", "count"),
    [
        (Edit("insert", 1, 1, " very"), 1),
        (Edit("merge", 2, 11, "film"), 1),
        (Edit("merge", 2, 11, "hit"), 2),
    ],
)
def test_modified_words_are_counted_from_the_edits(edit, count):
    assert words_modified("a good film overall", [edit]) == count


@given(st.integers(1, 40), st.data())
def test_a_window_has_its_full_size_and_holds_its_word(length, data):
    text, position = (
        Text(" ".join(f"w{i}" for i in range(length))),
        data.draw(st.integers(0, length - 1)),
    )
    start, end, _ = text.window(position, 15)
    assert len(text.string[start:end].split()) == min(15, length)
    assert f"w{position}" in text.string[start:end].split()


def test_only_the_sentences_that_hold_an_edit_are_judged():
    text = Text("It was late. The soup was good. We left.")
    assert text.changed_sentences([Edit("replace", 26, 30, "bad")]) == [
        ("The soup was good.", "The soup was bad.")
    ]


def test_a_pair_is_judged_whole_and_in_its_order():
    text, edits = Text("It was late."), [Edit("replace", 7, 11, "dark")]
    assert changes_to_judge(text, edits, "Why?", "text") == [
        (("It was late.", "Why?"), ("It was dark.", "Why?"))
    ]
    assert changes_to_judge(text, edits, "Why?", "text_pair") == [
        (("Why?", "It was late."), ("Why?", "It was dark."))
    ]


def test_fragments_are_told_from_words():
    assert all(map(ENGLISH.is_whole_word, ["garden", "a", "Paris", "2004"]))
    assert not any(
        map(ENGLISH.is_whole_word, ["recomm", "##ing", "Ġthe", "</s>", "[MASK]", ",", "x"])
    )


@pytest.mark.parametrize(
    ("kept", "settings"),
    [
        ("movies/film.mp4", {}),
        ("/usr/local/share", {}),
        (r"C:\Films\old.avi", {}),
        ("{item}", {}),
        ("{{ user.name }}", {}),
        ("300 meters", {"careful_words": True}),
        ("three square miles", {"careful_words": True}),
        ("children’s menu", {"protect": ["children's menu"]}),
        ("children's menu", {"protect": ["Children’s menu"]}),
        ("cafe\u0301 check–in", {"protect": ["café check-in"]}),
    ],
)
def test_no_mask_lies_within_a_path_a_slot_a_measure_or_a_protected_phrase(kept, settings):
    text = f"Please find {kept} in the good/bad place"
    start = text.index(kept)
    masks = clare.masks(stubs.editor(text, Settings(**settings)))
    assert masks and not any(start < one.end and one.start < start + len(kept) for one in masks)
