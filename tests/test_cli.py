"""The `clare` command, its report, and the installed package."""

import json
import os
import shlex
import shutil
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
SPREADSHEET = "\ufeffMy reviews;\r\nSentence;Label\r\n"
SPREADSHEET += "A warm film.;Positive\r\n;\r\nA dull story.;negative\r\n"
OWN_PROFILE = f"""
based_on: demo
own_datasets:
  films: {{test: rows.csv, columns: [sentence], labels: [negative, positive]}}
trained_victims:
  films: {{model: {SST2}}}
main_datasets: [films]
extra_datasets: []
focus: films
sweep: []
settings: {{top_k: 3}}
"""


@pytest.fixture
def run(tmp_path):
    texts, victim = [MARKUP, "=SUM(A1) is a film", "bad film", "!!!", "half \ud83d"], stubs.needs(1)
    options = stubs.options() | {
        "infiller": stubs.Models(["bad"]),
        "class_names": ["<b>no", "yes"],
        "sim": None,
    }
    clarelib.attack(texts, victim, labels=["yes"] * 5, out=tmp_path / "run.jsonl", **options)
    return tmp_path / "run.jsonl"


def test_help_loads_nothing_heavy():
    code = "import sys; from clarelib import cli; cli._parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "clarelib.cli" in loaded and not {"torch", "transformers", "pandas"} & set(loaded)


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


@pytest.mark.slow
def test_a_pickle_is_loaded_only_when_asked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
        ["warm film", "dull story"], ["positive", "negative"]
    )
    joblib.dump(model, "model.joblib")
    Path("rows.csv").write_bytes(SPREADSHEET.encode())
    command = shlex.split(
        "attack rows.csv --text-column sentence --victim model.joblib --out run.jsonl --set top_k=3"
    )
    assert main(command) == 1 and "--allow-pickle" in capsys.readouterr().err
    assert main([*command, "--allow-pickle"]) == 0
    assert [result.label for result in clarelib.read_results("run.jsonl")] == [
        "positive",
        "negative",
    ]


def test_successes_are_exported_with_their_true_labels(run, stub_judge):
    expected = [
        {"text": r.adversarial, "label": "yes", "source_row": r.index}
        for r in clarelib.read_results(run)
        if r.edits
    ]
    for suffix in (".jsonl", ".parquet", ".csv"):
        assert main(["export", str(run), "--out", str(run.with_name("rows" + suffix))]) == 0
    assert list(map(json.loads, run.with_name("rows.jsonl").read_text().splitlines())) == expected
    assert pd.read_parquet(run.with_name("rows.parquet")).to_dict("records") == expected
    assert list(pd.read_csv(run.with_name("rows.csv")).text) == [
        expected[0]["text"],
        "'" + expected[1]["text"],
    ]


@pytest.mark.slow
def test_the_wheel_attacks_reports_and_compares_on_an_own_data_set_outside_the_checkout(tmp_path):
    root, source = Path(__file__).parents[1], tmp_path / "source"
    for name in ("clarelib", "notebooks", "data"):
        shutil.copytree(root / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next((source / "dist").glob("*.whl"))).extractall(tmp_path / "installed")
    (tmp_path / "rows.csv").write_bytes(SPREADSHEET.encode())
    (tmp_path / "mine.yml").write_text(OWN_PROFILE)
    # The wheel's files come before the editable install's, in the notebook's kernel too.
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "PATH": ""}
    attack = f"attack rows.csv --text-column sentence --victim {SST2} --out run.jsonl --set top_k=5"
    for command in (
        attack,
        "report run.jsonl --out report.html --no-judge",
        "reproduce 03 --profile mine.yml",
    ):
        subprocess.run(
            [sys.executable, "-m", "clarelib", *command.split()],
            cwd=tmp_path,
            env=environment,
            check=True,
        )
    assert "POSITIVE" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        str(tmp_path / "installed")
        in (tmp_path / "runs/mine/notebooks/03_baselines.ipynb").read_text()
    )
    table = pd.read_csv(tmp_path / "figures/mine/table02_main.csv")
    assert set(table["Data set"]) == {"films"} and set(table.Rows) == {2} and len(table) == 4
    searches = pd.read_csv(tmp_path / "figures/mine/table02_variants.csv")
    assert "clare-released" in list(searches.Method)
