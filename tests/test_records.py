"""Runs on disk: resuming, refusing to mix, and surviving what can stop a process."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import stubs
from hypothesis import given, settings
from hypothesis import strategies as st

import clarelib
from clarelib import ClareError
from clarelib.files.manifests import manifest_path

TEXTS = [f"{text} {n}" for n in range(4) for text in stubs.TEXTS]
# The command itself, with stub helpers, and a victim that waits at the last row for a file to go.
PROGRAM = """
import os, resource, sys, time, stubs, test_records
from functools import partial
import clarelib
from clarelib import cli
clarelib.attack = partial(clarelib.attack, **stubs.options())
def victim(texts):
    if os.path.exists("run.jsonl") and os.path.exists("full"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))
    while test_records.TEXTS[-1] in texts and os.path.exists("hold"):
        open("waiting", "w").close()
        time.sleep(0.05)
    return stubs.victim(texts)
sys.exit(cli.main("attack rows.txt --victim __main__:victim --out run.jsonl".split()))
"""


def attack(out, texts=TEXTS, **options):
    return clarelib.attack(texts, stubs.victim, out=out, **stubs.options() | options)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "run.jsonl"
    attack(out)
    return out


@settings(max_examples=20)
@given(cut=st.floats(0, 1))
def test_a_run_cut_at_any_byte_resumes_to_the_same_file(whole, cut):
    content = whole.read_bytes()
    whole.write_bytes(content[: int(cut * len(content))])
    attack(whole)
    assert whole.read_bytes() == content


def test_a_run_is_extended_and_finished_rows_are_not_attacked_again(tmp_path, whole):
    out, models = tmp_path / "run.jsonl", stubs.Models()
    attack(out, limit=3)
    assert attack(out) == clarelib.read_results(whole)
    assert len(attack(out, limit=2, infiller=models)) == 2 and not models.filled
    assert out.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top_k": 3}, "top_k was 50, is now 3"),
        ({"method": "clare-frugal"}, "method was"),
        ({"precision": "bf16"}, "precision was"),
        ({"texts": [*TEXTS[:5], "another"]}, "row 5 differs"),
        ({"labels": [0] * len(TEXTS)}, "row 0 differs"),
    ],
)
def test_another_run_is_refused_naming_what_differs(whole, change, message):
    content = whole.read_bytes()
    with pytest.raises(ClareError, match=message):
        attack(whole, **change)
    assert whole.read_bytes() == content


def test_a_file_that_is_not_a_run_is_never_overwritten(tmp_path):
    (tmp_path / "data.jsonl").write_text('{"text": "mine"}')
    with pytest.raises(ClareError, match="not a run's records"):
        attack(tmp_path / "data.jsonl")
    assert (tmp_path / "data.jsonl").read_text() == '{"text": "mine"}'


def test_format_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    stored = Path(__file__).parent / "released" / "format_1.jsonl"
    for result, line in zip(
        clarelib.read_results(stored), stored.read_text().splitlines(), strict=True
    ):
        assert result.to_record() == json.loads(line) | {"stop": result.stop}
    (tmp_path / "run.jsonl").touch()
    (tmp_path / "run.manifest.json").write_text('{"format": 3}')
    with pytest.raises(ClareError, match="newer clarelib"):
        clarelib.read_results(tmp_path / "run.jsonl")


def released(method, folder, rows):
    """The first rows of a run that the release of format 1 made, on the stub models."""
    stored, out = (
        Path(__file__).parent / "released" / f"format_1_{method}.jsonl",
        folder / "run.jsonl",
    )
    out.write_bytes(b"".join(stored.read_bytes().splitlines(keepends=True)[:rows]))
    shutil.copy(manifest_path(stored), manifest_path(out))
    return stored, out


@pytest.mark.parametrize("method", ["clare", "clare-released"])
def test_a_half_finished_run_of_format_1_ends_as_it_did_then(method, tmp_path):
    (stored, out), models = released(method, tmp_path, 3), stubs.Models()
    attack(out, stubs.TEXTS, method=method, infiller=models)
    assert clarelib.read_results(out) == clarelib.read_results(stored)
    assert all("stop" in json.loads(line) for line in out.read_text().splitlines())
    assert json.loads(manifest_path(out).read_text()).items() >= {"format": 2, "rows": 6}.items()
    assert not any("bridge" in left for left, *_ in models.filled)


def test_a_run_of_a_baseline_since_corrected_opens_and_is_not_resumed(tmp_path):
    _, out = released("textfooler", tmp_path, 3)
    with pytest.raises(ClareError, match="textfooler has been corrected since"):
        attack(out, stubs.TEXTS, method="textfooler", synonyms=stubs.Models())
    assert len(clarelib.read_results(out)) == 3


@pytest.mark.slow
def test_ctrl_c_kill_and_a_full_disk_each_leave_a_run_that_resumes(tmp_path, whole):
    def start(**options):
        environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parent),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, **pipes, **options
        )

    def held():
        (tmp_path / "waiting").unlink(missing_ok=True)
        process = start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while not (tmp_path / "waiting").exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        return process

    (tmp_path / "rows.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    (tmp_path / "hold").touch()
    (tmp_path / "full").touch()
    full = start()
    assert "the same command resumes" in full.communicate()[1] and full.returncode == 1
    assert (tmp_path / "run.jsonl").stat().st_size == 2500
    (tmp_path / "full").unlink()

    interrupted = held()
    with pytest.raises(ClareError, match="another process is writing"):
        attack(tmp_path / "run.jsonl")
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.communicate()[1] == "clare: interrupted; the same command resumes\n"

    killed = held()
    killed.kill()
    killed.communicate()
    (tmp_path / "hold").unlink()
    assert "24 rows" in start().communicate()[0]
    assert (tmp_path / "run.jsonl").read_bytes() == whole.read_bytes()


def test_a_row_that_was_deleted_from_the_input_is_noticed(whole):
    with pytest.raises(ClareError, match="its row 23 is gone"):
        attack(whole, TEXTS[:-1])


@pytest.mark.parametrize("other", [{"texts": TEXTS[::-1]}, {"top_k": 2}])
def test_records_beside_another_runs_manifest_are_refused(tmp_path, whole, other):
    attack(tmp_path / "run.jsonl", **other)
    shutil.copy(whole, tmp_path / "run.jsonl")
    with pytest.raises(ClareError, match="manifest of another run"):
        clarelib.read_results(tmp_path / "run.jsonl")
