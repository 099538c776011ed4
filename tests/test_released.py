"""Programs written against the release of format 1. `released/` holds its tour and its docs' examples, frozen."""

import re
import shlex
from pathlib import Path

import nbformat
import pytest
import stubs
from conftest import SST2

import clarelib
from clarelib.cli import main
from clarelib.search import METHODS, Method

RELEASED = Path(__file__).parent / "released"
BLOCKS = re.findall(r"```\w*\n(.*?)```", (RELEASED / "examples.md").read_text(), re.DOTALL)


def example(holding):
    return next(block for block in BLOCKS if holding in block).replace("\\\n", "")


def test_the_released_tour_prints_what_it_printed(capsys, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    namespace = {}
    for cell in nbformat.read(RELEASED / "00_tour.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
            assert capsys.readouterr().out == "".join(output.get("text", "") for output in cell.outputs)
    assert namespace["result"].adversarial == "The old hotel probably has a seemingly decent view of below the lake."


def test_the_released_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("reviews.csv").write_text(example("Sentence;Label"))
    Path("my_model.py").write_text(example("TfidfVectorizer"))
    for command in 2 * (example("--out hub.jsonl") + example("my_model:model")).splitlines():
        assert main(shlex.split(command)[1:]) == 0
    assert SST2 in Path("hub.html").read_text() and Path("extra_rows.jsonl").read_text()

    namespace = {"texts": ["A good film"], "labels": ["positive"], "my_function": stubs.victim}
    exec(example("results.summary()"), namespace)
    exec(example("The plot is thin"), namespace)
    assert namespace["results"].summary()["rows"] == 1


@pytest.mark.parametrize("text", stubs.TEXTS[1:4:2])
def test_the_released_example_of_a_search_runs(text, monkeypatch):
    namespace = {}
    exec(example("def first_flip"), namespace)
    monkeypatch.setitem(METHODS, "first-flip", Method(namespace["first_flip"], ("infiller",)))
    options = stubs.options() | {"infiller": stubs.Models(["bad"]), "sim": None}
    result = clarelib.attack(text, stubs.needs(1), method="first-flip", **options)
    assert [edit.new for edit in result.edits] == ["bad"]
