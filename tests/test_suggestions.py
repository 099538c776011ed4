"""The notebooks' "Things to try" show what they promise. nbval only checks that they all run."""

import re

import nbformat
import pytest
from stored_outputs import NOTEBOOKS

from clarelib.language import ENGLISH

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]


@pytest.fixture
def tried(monkeypatch):
    """Runs a notebook's small case and then one thing to try, as written, and gives its names."""
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)

    def run(number, thing):
        cells = nbformat.read(NOTEBOOKS[number], 4).cells
        names = {"display": print}
        for cell in cells:
            if "## The experiment" in cell.source:
                break
            if cell.cell_type == "code":
                exec(cell.source, names)
        _, things = cells[-1].source.split("## Things to try")
        *steps, last = re.findall(r"```python\n(.*?)\n```", things, re.S)[thing - 1].splitlines()
        exec("\n".join([*steps, f"shown = {last}"]), names)
        return names

    return run


def test_04_an_insert_that_may_negate_does_and_no_loose_filter_swears(tried):
    names = tried(4, 3)
    assert any(ENGLISH.is_negation(edit.word) for edit in names["shown"].edits)
    written = [edit.word for result in names["found"].values() for edit in result.edits]
    assert written and not any(map(ENGLISH.is_obscene, written))


def test_06_a_second_round_adds_rows(tried):
    assert len(tried(6, 1)["more"])


def test_08_says_how_many_were_asked_about(tried, capsys):
    tried(8, 1)
    assert capsys.readouterr().out.splitlines()[-1].startswith("Those 8 of")
