"""The searches that each differ from a published one in one thing."""

import pytest
import stubs
from stubs import Models, attack, needs

import clarelib
from clare_study import suspects
from clarelib import Edit
from clarelib.search import Mask

TEXT = (
    "Last night we walked to the old market near our house and bought some fresh bread "
    "from a friendly baker who sang"
)
WORDS = TEXT.split()


def off_by_one():
    attacker = clarelib.Attacker(stubs.victim, **stubs.helpers())
    return suspects.OffByOne(attacker.target(TEXT, preset="paper"))


@pytest.mark.parametrize("position", range(len(WORDS) - 1))
def test_an_inserts_window_begins_a_word_early_or_is_empty(position):
    target = off_by_one()
    edit = Mask.at(target.text, "insert", position).filled("new")
    [(original, edited)] = target.windows(position, [edit])

    first = WORDS.index(original.split()[0])
    with_insert = [*WORDS[: position + 1], "new", *WORDS[position + 1 :]]
    assert original.split() == WORDS[first : first + 15]
    assert edited.split() == (with_insert[first - 1 : first + 15] if first else [])


def test_a_replaces_window_stays_aligned():
    target = off_by_one()
    [(original, edited)] = target.windows(12, [Edit("replace", *target.text.spans[12], "new")])
    assert edited == original.replace(WORDS[12], "new") != original


@pytest.mark.parametrize(("place", "is_broken"), [(7, True), (8, False)])
def test_textfooler_nearest_tries_the_first_eight_neighbours_alone(place, is_broken):
    words = ["good", "dull", "warm", "cold", "small", "tall", "green", "happy"]
    words.insert(place, "bad")
    options = {"models": Models(words), "sim": None}
    assert attack("big", needs(1), "textfooler", **options).edits
    nearest = attack("big", needs(1), suspects.textfooler_nearest, **options)
    assert bool(nearest.edits) == is_broken
