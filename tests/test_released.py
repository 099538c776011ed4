"""What earlier releases have stored opens whole. `released/` holds their very files."""

import json
import shutil
from pathlib import Path

import pytest
import stubs

import clarelib
from clare_study.runs import Run
from clarelib.audit.report.marks import accepted_successes
from clarelib.files.manifests import manifest_path

RELEASED = Path(__file__).parent / "released"
RUNS = [path for path in sorted(RELEASED.glob("*.jsonl")) if "export" not in path.name]
PUBLISHED = ["clare", "clare-released", "textfooler", "textfooler-lm", "bert-attack"]


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.stem)
def test_a_run_opens_with_every_field(path):
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    opened = [result.to_record() for result in clarelib.read_results(path)]
    assert len(opened) == len(stored) > 0
    assert all(new.items() >= old.items() for new, old in zip(opened, stored, strict=True))


@pytest.mark.parametrize("method", [*PUBLISHED, "clare-labels"])
def test_a_half_finished_run_of_format_2_ends_as_it_did_then(method, tmp_path):
    stored = RELEASED / f"format_2_{method}.jsonl"
    out = tmp_path / "run.jsonl"
    out.write_bytes(b"".join(stored.read_bytes().splitlines(keepends=True)[:2]))
    shutil.copy(manifest_path(stored), manifest_path(out))
    clarelib.attack(stubs.TEXTS, stubs.victim, method=method, out=out, **stubs.options())
    now, then = ([json.loads(line) for line in path.open()] for path in (out, stored))
    assert now[:2] == then[:2]
    assert all(new.items() > old.items() for new, old in zip(now[2:], then[2:], strict=True))


def test_a_run_of_a_search_that_has_changed_since_is_refused_and_left_as_it_is(tmp_path):
    stored = RELEASED / "format_2_clare-frugal.jsonl"
    out = Path(shutil.copy(stored, tmp_path / "run.jsonl"))
    shutil.copy(manifest_path(stored), manifest_path(out))
    with pytest.raises(clarelib.ClareError, match="revision was 1, is now 2"):
        clarelib.attack(
            stubs.TEXTS, stubs.victim, method="clare-frugal", out=out, **stubs.options()
        )
    assert out.read_bytes() == stored.read_bytes()
    assert manifest_path(out).read_bytes() == manifest_path(stored).read_bytes()


def test_the_marks_of_format_2_find_their_row():
    results = clarelib.read_results(RELEASED / "format_2.jsonl")
    accepted = accepted_successes(results, RELEASED / "format_2.marks.json")
    assert [result.index for result in accepted] == [0] and len(results.successes) > 1


@pytest.mark.parametrize("name", ["format_1_export", "format_2_export"])
def test_an_export_opens_with_its_scores(name):
    run = Run.read(RELEASED / f"{name}.jsonl")
    broken = [row for row in run.rows if row["status"] == "success"]
    assert len(broken) == run.scores.Mod.count() > 0
