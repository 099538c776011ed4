"""The examples in the docstrings and in the docs, run with real helper models."""

import doctest
import importlib
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import pytest

import clarelib
from clare_study import datasets
from clarelib.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]
DOCS = Path(__file__).parents[1] / "docs"
MODULES = [
    module.name
    for module in pkgutil.walk_packages(clarelib.__path__, "clarelib.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
]


class Keywords:
    """The `victim` of the docstrings. It is pleased by the words "good film" alone."""

    labels = ("negative", "positive")

    def predict_proba(self, texts):
        return [[0.1, 0.9] if "good film" in text else [0.9, 0.1] for text in texts]


@pytest.mark.filterwarnings("ignore:.*successes are left out")
@pytest.mark.parametrize("name", MODULES)
def test_each_docstrings_example_runs(name, tmp_path, monkeypatch):
    names = {"clarelib": clarelib, "victim": Keywords()}
    for test in doctest.DocTestFinder().find(importlib.import_module(name), globs=names):
        (tmp_path / test.name).mkdir()
        monkeypatch.chdir(tmp_path / test.name)
        assert not doctest.DocTestRunner().run(test).failed, test.name


def test_each_public_name_has_an_example():
    for name in clarelib.__all__:
        assert ">>>" in getattr(clarelib, name).__doc__, name


def marked_blocks(page):
    """The code that stands right after <!-- run -->, or after <!-- save NAME -->."""
    pattern = r"<!-- (?:run|save (\S+)) -->\n```(\w*)\n(.*?)```"
    return re.findall(pattern, (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore:left out for")
@pytest.mark.parametrize("page", ["own-model.md", "natural.md", "architecture.md", "batch-jobs.md"])
def test_the_marked_lines_of_the_docs_run(page, monkeypatch):
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    Path("me/reviews").mkdir(parents=True)  # `datasets` takes a folder for a name on the hub
    for split in ("train", "test"):
        rows = datasets.load("demo_reviews", split).drop(columns="text_pair")
        rows.to_parquet(f"me/reviews/{split}.parquet")
        chosen = rows.sample(40 if split == "train" else 3, random_state=0)
        chosen.to_csv(f"{split}.csv", index=False)
    rows.tail(3).to_csv("fresh.csv", index=False)

    namespace = {"clarelib": clarelib, "victim": Keywords(), "texts": ["A good film."]}
    blocks = marked_blocks(page)
    assert blocks
    for name, language, code in blocks:
        if name:
            Path(name).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "clare" and main(arguments) == 0, line
