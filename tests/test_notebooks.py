"""nbval on the stored outputs, and every notebook run live through papermill."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import papermill
import pytest
from stored_outputs import NOTEBOOKS, ROOT, replay_environment

from clarelib import ClareError, read_results
from clarelib.study.reproduce import reproduce

PAPER = [f"table{n:02}_*.{kind}" for n in (1, 2, 3, 5, 6, 7, 8, 9, 10) for kind in ("csv", "tex")]
PAPER += ["table04_*.html", "figure02_*.pdf", "figure02_*.png", "figure03_*.html", "figure04_*.html", "claims.csv"]
TINY = {
    "n_examples": 3,
    "n_ablation": 2,
    "n_costly": 1,
    "n_retrained": 1,
    "n_speed": 1,
    "n_augmented": 6,
    "n_train": 32,
    "main_datasets": ["demo_topics"],
    "settings": {"top_k": 3},
    "random_words": 3,
    "sweep": [0.5],
    "infillers": ["google-bert/bert-base-uncased"],
}


def nbval(paths, folder):
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "-p", "no:cacheprovider", *paths]
    return subprocess.run(command, env=os.environ | replay_environment(folder), capture_output=True, text=True)


def test_nbval_passes(tmp_path):
    checked = nbval(NOTEBOOKS, tmp_path)
    assert checked.returncode == 0, checked.stdout[-5000:]


def test_nbval_fails_when_a_stored_number_is_changed(tmp_path):
    stored = (ROOT / "notebooks" / "02_attack.ipynb").read_text(encoding="utf-8")
    cell = pd.Series([stored]).str.extract(r"<td>(\d+\.\d \[)")[0][0]
    (tmp_path / "changed.ipynb").write_text(stored.replace(cell, "1" + cell), encoding="utf-8")
    checked = nbval([tmp_path / "changed.ipynb"], tmp_path)
    assert checked.returncode == 1 and "1 failed" in checked.stdout and "Cell outputs differ" in checked.stdout


def test_a_misspelt_parameter_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", replay_environment(tmp_path)["PATH"])
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean n_examples"):
        papermill.execute_notebook(NOTEBOOKS[2], tmp_path / "out.ipynb", {"n_exampels": 3, "output_dir": str(tmp_path)})


def test_a_failure_names_its_notebook_and_cell(tmp_path):
    (tmp_path / "data/results/demo/demo_topics").mkdir(parents=True)
    (tmp_path / "data/results/demo/demo_topics/clare.jsonl").touch()
    with pytest.raises(ClareError, match=r"02_attack.ipynb failed in cell \[3\] with ClareError"):
        reproduce(["02"], {"replay": True, "output_dir": str(tmp_path)})
    assert (tmp_path / "runs/demo/replayed/02_attack.ipynb").is_file()


def test_the_notebooks_write_the_whole_paper_and_a_rerun_skips_finished_work(tmp_path):
    parameters = TINY | {"output_dir": str(tmp_path)}
    reproduce([path.name for path in NOTEBOOKS[1:]], parameters)
    assert [pattern for pattern in PAPER if not list((tmp_path / "figures/demo").glob(pattern))] == []
    exported = (tmp_path / "data/results/demo/demo_topics/clare.jsonl").read_text().splitlines()
    assert len(exported) == 3
    texts = {result.text for path in (tmp_path / "runs/demo").glob("*/*.jsonl") for result in read_results(path)}
    assert not any(text in path.read_text() for path in (tmp_path / "data").rglob("*.json*") for text in texts)

    def work():
        return {
            path: path.stat().st_mtime_ns
            for kind in ("*.jsonl", "*.safetensors")
            for path in tmp_path.glob(f"runs/**/{kind}")
        }

    before = work()
    reproduce(["02"], parameters)
    assert work() == before


def test_the_committed_tables_are_those_of_the_committed_records(tmp_path):
    shutil.copytree(ROOT / "data/results/cpu", tmp_path / "data/results/cpu")
    reproduce([], {"profile": "cpu", "replay": True, "output_dir": str(tmp_path)})

    def files(root):
        """Pictures differ with the fonts at hand, so only their names are compared."""
        return {p.name: p.suffix in (".png", ".pdf") or p.read_bytes() for p in (root / "figures/cpu").iterdir()}

    assert files(tmp_path) == files(ROOT)
