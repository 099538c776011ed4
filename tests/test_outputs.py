"""No command overwrites an input or another's file, and no two runs share a manifest."""

import csv
import io
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st

import clarelib
from clarelib import ClareError
from clarelib.cli import main
from clarelib.files.outputs import spreadsheet_csv

RELEASED = Path(__file__).parent / "released"


def attack(out, **options):
    return clarelib.attack(stubs.TEXTS, stubs.victim, out=out, **stubs.options() | options)


@pytest.mark.parametrize(
    "names", [("sweep_0.6", "sweep_0.7"), ("exp.jsonl", "exp.frugal", "exp", "exp.frugal.jsonl")]
)
def test_runs_with_like_names_are_independent(tmp_path, names):
    first = [attack(tmp_path / name, top_k=k, limit=2) for k, name in enumerate(names, 1)]
    assert [attack(tmp_path / name, top_k=k)[:2] for k, name in enumerate(names, 1)] == first


def test_a_run_of_format_1_under_such_a_name_opens_and_resumes_after_a_namesake_begins(tmp_path):
    shutil.copy(RELEASED / "format_1_clare.jsonl", tmp_path / "exp.old")
    shutil.copy(RELEASED / "format_1_clare.manifest.json", tmp_path / "exp.manifest.json")
    stored = clarelib.read_results(tmp_path / "exp.old")
    attack(tmp_path / "exp.jsonl", top_k=2)
    assert len(stored) == 6 and attack(tmp_path / "exp.old") == stored


@pytest.mark.parametrize(
    "command",
    [
        "attack rows.jsonl --victim stubs:victim --out rows.jsonl",
        "attack rows.jsonl --victim stubs:victim --out notes.jsonl",
        "attack rows.jsonl --victim stubs:victim --out mine.jsonl",
        "attack rows.jsonl --victim stubs:victim --out .",
        "report run.jsonl --no-judge --out rows.jsonl",
        "report run.jsonl --no-judge --out run.manifest.json",
        "report run.jsonl --no-judge --out link.html",
        "report run.jsonl --no-judge --out .",
        "export run.jsonl --out rows.jsonl",
        "export run.jsonl --out run.jsonl",
        "retest run.jsonl --victim stubs:victim --out run.jsonl",
        "retest run.jsonl --victim stubs:victim --out rows.jsonl",
    ],
)
def test_no_command_overwrites_what_is_not_its_own(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    attack("run.jsonl")
    Path("link.html").symlink_to("run.jsonl")
    for name in ("rows.jsonl", "notes.jsonl", "mine.manifest.json"):
        Path(name).write_text('{"text": "a film"}')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 1 and capsys.readouterr().err.count("\n") == 1
    assert {path: path.read_bytes() for path in before} == before


def test_its_own_output_is_replaced_until_the_user_edits_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    attack("first.jsonl"), attack("second.jsonl", top_k=2)
    assert [
        main(["export", run, "--out", "rows.csv", "--no-valid-only"])
        for run in ("first.jsonl", "second.jsonl")
    ] == [0, 0]
    whole = Path("rows.csv").read_bytes()
    Path("rows.csv").write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    assert main(["export", "second.jsonl", "--out", "rows.csv"]) == 1, (
        "a deleted row is an edit too"
    )
    Path("rows.csv").write_bytes(whole + b"my own row,1\n")
    assert (
        main(["export", "first.jsonl", "--out", "rows.csv"]) == 1
        and "my own" in Path("rows.csv").read_text()
    )


@given(
    st.lists(
        st.text("ab ,;\"'=+-@\t\r\n1", min_size=1)
        | st.text(st.characters(codec="utf-8"), min_size=1),
        min_size=1,
    )
)
def test_an_exported_text_stays_one_cell_and_stays_text(texts):
    written = spreadsheet_csv(pd.DataFrame({"text": texts, "label": "yes"}))
    _, *rows = csv.reader(io.StringIO(written, newline=""))
    assert [label for _, label in rows] == ["yes"] * len(texts)
    for (cell, _), text in zip(rows, texts, strict=True):
        assert cell in (text, "'" + text) and not cell.lstrip().startswith(("=", "+", "@"))


@pytest.mark.parametrize("manifest", ['{"format": 1}', "[]", "", "[" * 100_000], ids=range(4))
def test_a_damaged_manifest_is_named(tmp_path, manifest):
    attack(tmp_path / "run.jsonl", limit=1)
    (tmp_path / "run.manifest.json").write_text(manifest)
    with pytest.raises(ClareError, match="run.manifest.json is damaged"):
        attack(tmp_path / "run.jsonl")


def test_a_pair_runs_export_has_its_second_column_even_with_no_success(tmp_path):
    pairs = [("a red film", "a film")]
    [result] = clarelib.attack(
        pairs,
        lambda asked: [[0.1, 0.9]] * len(asked),
        out=tmp_path / "run.jsonl",
        **stubs.options(),
    )
    assert (
        result.status == "failed"
        and main(["export", str(tmp_path / "run.jsonl"), "--out", str(tmp_path / "rows.csv")]) == 0
    )
    assert (tmp_path / "rows.csv").read_text().split() == ["text,text_pair,victim_label,source_row"]


@pytest.mark.parametrize("name", ["run.jsonl", "page.html"])
def test_an_output_is_written_through_a_link_and_keeps_its_mode(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("private").touch(mode=0o600)
    Path(name).symlink_to("private")
    attack("run.jsonl")
    assert main(["report", "run.jsonl", "--no-judge", "--out", "page.html"]) == 0
    status = Path("private").stat()
    assert Path(name).is_symlink() and status.st_size and stat.S_IMODE(status.st_mode) == 0o600


def test_a_report_is_written_into_a_pipe_and_records_are_not(tmp_path):
    attack(tmp_path / "run.jsonl")
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        assert main(["report", str(tmp_path / "run.jsonl"), "--no-judge", "--out", str(pipe)]) == 0
    assert "<html" in read.result() and pipe.is_fifo()
    with pytest.raises(ClareError, match="is no file"):
        attack(pipe)
