"""The `clare` command, its report, and the installed package."""

import json
import os
import shlex
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import pandas as pd
import pytest
import stubs
from conftest import SST2
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clarelib
from clarelib.cli import main

MARKUP = '<script>alert(1)</script> & <img src=x onerror="alert(2)"> film'
SPREADSHEET = "\ufeffMy reviews;\r\nSentence;Label\r\nA warm film.;Positive\r\n;\r\nA dull story.;negative\r\n"


@pytest.fixture
def run(tmp_path):
    texts, victim = [MARKUP, "=SUM(A1) is a film", "bad film", "!!!", "half \ud83d"], stubs.needs(1)
    options = stubs.options() | {"infiller": stubs.Models(["bad"]), "class_names": ["<b>no", "yes"], "sim": None}
    clarelib.attack(texts, victim, labels=["yes"] * 5, out=tmp_path / "run.jsonl", **options)
    return tmp_path / "run.jsonl"


def test_help_loads_nothing_heavy():
    code = "import sys; from clarelib import cli; cli._parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "clarelib.cli" in loaded and not {"torch", "transformers", "pandas", "numpy"} & set(loaded)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("attack missing.csv --victim x --out o.jsonl", "missing.csv"),
        ("attack missing.csv --victim x --out o.jsonl --method clair", "unknown method"),
        ("attack missing.csv --victim x --out o.jsonl --set limit=3", "unknown setting"),
        ("report missing.jsonl --out o.html", "does not exist"),
        ("report run.jsonl --out run.jsonl", "would be overwritten"),
        ("export run.jsonl --out run.jsonl", "would be overwritten"),
        ("reproduce --profile demmo", "no profile"),
        ("reproduce --set n_exmples=3", "did you mean n_examples"),
    ],
)
def test_an_error_is_one_line_and_a_failing_exit(run, monkeypatch, capsys, command, message):
    monkeypatch.chdir(run.parent)
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1


def test_a_pickle_is_loaded_only_when_asked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
        ["warm film", "dull story"], ["positive", "negative"]
    )
    joblib.dump(model, "model.joblib")
    Path("rows.csv").write_bytes(SPREADSHEET.encode())
    command = shlex.split("attack rows.csv --text-column sentence --victim model.joblib --out run.jsonl --set top_k=3")
    assert main(command) == 1 and "--allow-pickle" in capsys.readouterr().err
    assert main([*command, "--allow-pickle"]) == 0
    assert [result.label for result in clarelib.read_results("run.jsonl")] == ["positive", "negative"]


def test_the_report_shows_markup_as_text_and_filters(run, page):
    assert main(["report", str(run), "--out", str(run.with_suffix(".html"))]) == 0
    page.goto(run.with_suffix(".html").as_uri())
    tiles = page.locator(".tiles div").all_inner_texts()
    assert ["3 of 4" in tiles[0], "1 of 4" in tiles[1], "2 of 3" in tiles[2], "of 3" in tiles[3]] == [True] * 4
    assert "<b>no" in page.inner_text("#flips") and "bad" in page.inner_text("#words")
    rows = page.locator("#examples tbody tr:visible")
    assert (
        rows.count() == 5
        and 'onerror="alert(2)">' in rows.first.inner_text()
        and rows.first.locator("ins").count() == 1
    )
    page.select_option("#status", "success")
    assert rows.count() == 2
    page.fill("#search", "(a1")
    assert rows.count() == 1 and page.inner_text("#count") == "1 of 5 shown"


def test_successes_are_exported_with_their_true_labels(run):
    expected = [{"text": r.adversarial, "label": "yes"} for r in clarelib.read_results(run) if r.edits]
    for suffix in (".jsonl", ".parquet", ".csv"):
        assert main(["export", str(run), "--out", str(run.with_name("rows" + suffix))]) == 0
    assert list(map(json.loads, run.with_name("rows.jsonl").read_text().splitlines())) == expected
    assert pd.read_parquet(run.with_name("rows.parquet")).to_dict("records") == expected
    assert list(pd.read_csv(run.with_name("rows.csv")).text) == [expected[0]["text"], "'" + expected[1]["text"]]


def test_the_wheel_attacks_and_reports_outside_the_checkout(tmp_path):
    root, source = Path(__file__).parents[1], tmp_path / "source"
    shutil.copytree(root / "clarelib", source / "clarelib")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    zipfile.ZipFile(next((source / "dist").glob("*.whl"))).extractall(tmp_path / "installed")
    (tmp_path / "rows.csv").write_bytes(SPREADSHEET.encode())
    # -S leaves out the editable install, so only the wheel's files can be found.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "installed"), *site.getsitepackages()])}
    attack = f"attack rows.csv --text-column sentence --victim {SST2} --out run.jsonl --set top_k=5"
    for command in (attack, "report run.jsonl --out report.html --no-judge"):
        subprocess.run(
            [sys.executable, "-S", "-m", "clarelib", *command.split()], cwd=tmp_path, env=environment, check=True
        )
    assert "POSITIVE" in (tmp_path / "report.html").read_text(encoding="utf-8")
