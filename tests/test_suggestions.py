"""The notebooks' "Things to try", done as a student would. Each must show what it promises."""

import nbformat
import pytest
from stored_outputs import NOTEBOOKS

from clarelib.language import ENGLISH
from clarelib.text import split_words

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]


@pytest.fixture
def small_case(monkeypatch):
    """Runs a notebook up to its experiment, perhaps with a change, and gives its names."""
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)

    def run(number, old="", new=""):
        shown = []
        names = {"display": shown.append, "shown": shown}
        sources = []
        for cell in nbformat.read(NOTEBOOKS[number], 4).cells:
            if "## The experiment" in cell.source:
                break
            if cell.cell_type == "code" and "parameters" not in cell.metadata.get("tags", []):
                sources.append(cell.source.replace("Study.from_notebook(globals())", "None"))
        assert old in "\n".join(sources)
        exec("\n".join(sources).replace(old, new), names)
        return names

    return run


def test_02_with_one_edit_both_searches_break_the_same_rows(small_case):
    names = small_case(2, "options = {", 'options = {"max_edits": 1, ')
    ours, mine = ([result.outcome == "broken" for result in names[key]] for key in ("ours", "mine"))
    assert ours == mine and any(ours)


@pytest.mark.filterwarnings("ignore:.*inconclusive")
def test_02_on_a_small_budget_clare_cannot_begin(small_case):
    names = small_case(2, "options = {", 'options = {"query_budget": 20, ')
    assert names["ours"].summary()["inconclusive"] == len(names["reviews"])


def test_03_frugal_asks_far_less(small_case):
    names = small_case(3)
    full, frugal = (
        names["attacker"].attack(names["text"], method=method, **names["choices"])
        for method in ("clare", "clare-frugal")
    )
    assert full.outcome == "broken" and frugal.queries < full.queries / 3


def test_04_an_insert_that_may_negate_does_and_no_loose_filter_swears(small_case):
    names = small_case(4)
    names["text"] = "The room is worth the price."
    negating = {"add_negations": True, "protect_negations": False}
    names["show"]("Negations", actions=["insert"], sim=None, **negating)
    assert any(ENGLISH.is_negation(edit.word) for edit in names["shown"][-1].edits)

    written = [word for result in names["shown"] for word in split_words(result.adversarial or "")]
    assert written and not any(map(ENGLISH.is_obscene, written))
