"""Every notebook: live at a tiny size through papermill, and as it is stored through nbval."""

import ast
import os
import re
import subprocess
import sys

import nbformat
import pandas as pd
import papermill
import pytest
from stored_outputs import DOCS, NOTEBOOKS, ROOT, parameters_cell, replay_environment, with_tables

from clare_study import Study
from clare_study.profiles import KEYS
from clare_study.reproduce import reproduce
from clarelib import ClareError, read_results

PAPER = [f"table{n:02}_*.{kind}" for n in (1, 2, 3, 5, 6, 7, 8, 9, 10) for kind in ("csv", "tex")]
PAPER += [
    "table04_*.html",
    "figure02_*.pdf",
    "figure02_*.png",
    "figure03_*.html",
    "figure04_*.html",
    "claims.csv",
]
TINY = {
    "n_examples": 2,
    "extra_datasets": ["demo_pairs"],
    "n_other": 1,
    "n_speed": 1,
    "n_augmented": 4,
    "n_train": 16,
    "n_validation": 4,
    "n_accuracy": 8,
    "victim": {"epochs": 2, "learning_rate": 3e-4},
    "retrained_changes": {"epochs": 1},
    "main_datasets": ["demo_topics"],
    "settings": {"top_k": 3},
    "random_words": 3,
    "sweep": [0.5],
    "infillers": ["google-bert/bert-base-uncased"],
}


pytestmark = pytest.mark.slow
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def tags(cell):
    return cell.metadata.get("tags", [])


def nbval(path, folder):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--nbval",
        "--nbval-current-env",
        "-p",
        "no:cacheprovider",
        path,
    ]
    return subprocess.run(
        command, env=os.environ | replay_environment(folder), capture_output=True, text=True
    )


@pytest.mark.longest
def test_the_notebooks_write_the_whole_paper_and_a_rerun_skips_finished_work(tmp_path):
    parameters = TINY | {"output_dir": str(tmp_path)}
    reproduce([path.name for path in NOTEBOOKS[1:]], parameters)
    study = Study(**parameters)
    assert [pattern for pattern in PAPER if not list(study.figures.folder.glob(pattern))] == []
    [exported] = study.folders.exported.glob("demo_topics/clare-????????.jsonl")
    assert len(exported.read_text().splitlines()) == TINY["n_examples"]
    claims = pd.read_csv(study.figures.folder / "claims_parts.csv")
    assert "Not run" not in claims.Note.fillna("")[0]
    texts = {
        result.text
        for path in (tmp_path / "runs/demo").glob("*/*.jsonl")
        for result in read_results(path)
    }
    assert not any(
        text in path.read_text() for path in (tmp_path / "data").rglob("*.json*") for text in texts
    )

    def work():
        kinds = ("*.jsonl", "*.safetensors")
        return {
            path: path.stat().st_mtime_ns
            for kind in kinds
            for path in tmp_path.glob(f"runs/**/{kind}")
        }

    before = work()
    study.attack(study.victim("demo_topics"), study.rows("demo_topics"))
    assert work() == before


def with_things_to_try(path, folder):
    """A copy that ends in a cell for each block of code under "Things to try"."""
    notebook = nbformat.read(path, 4)
    _, things = notebook.cells[-1].source.split("## Things to try")
    blocks = re.findall(r"```python\n(.*?)```", things, re.DOTALL)
    assert len(blocks) == len(re.findall(r"^\d\. ", things, re.MULTILINE)) > 0
    ignored = {"tags": ["nbval-ignore-output"]}
    notebook.cells += [nbformat.v4.new_code_cell(block, metadata=ignored) for block in blocks]
    nbformat.write(notebook, folder / path.name)
    return folder / path.name


@each_notebook
def test_nbval_passes_with_the_things_to_try_and_the_committed_tables_are_the_records(
    path, tmp_path
):
    checked = nbval(with_things_to_try(path, tmp_path), tmp_path)
    assert checked.returncode == 0, checked.stdout[-5000:]
    written = list((tmp_path / "figures/cpu").glob("*"))
    assert written or path == NOTEBOOKS[0]
    for file in written:
        # Pictures differ with the fonts at hand, so only their names are compared.
        committed = (ROOT / "figures/cpu" / file.name).read_bytes()
        assert file.suffix in (".png", ".pdf") or file.read_bytes() == committed, file.name


def test_nbval_fails_when_a_stored_number_is_changed(tmp_path):
    stored = NOTEBOOKS[6].read_text(encoding="utf-8")
    notebook = nbformat.reads(stored.replace("accuracy changes by -", "accuracy changes by "), 4)
    notebook.cells = [cell for cell in notebook.cells if "skip-execution" not in tags(cell)]
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    checked = nbval(tmp_path / "changed.ipynb", tmp_path)
    assert (
        checked.returncode == 1
        and "1 failed" in checked.stdout
        and "Cell outputs differ" in checked.stdout
    )


def test_no_committed_figure_and_no_table_in_the_docs_is_stale():
    sources = "".join(cell.source for path in NOTEBOOKS for cell in code_cells(path))
    assert [
        file.name for file in (ROOT / "figures/cpu").iterdir() if file.stem not in sources
    ] == []
    pages = [path.read_text(encoding="utf-8") for path in DOCS]
    pages.append(nbformat.read(NOTEBOOKS[9], 4).cells[0].source)
    assert list(map(with_tables, pages)) == pages
    assert with_tables(changed := pages[0].replace("| clare", "| CLARE")) != changed


@each_notebook
def test_no_stored_output_holds_a_download_bar(path):
    assert not any("B/s]" in str(cell.outputs) for cell in code_cells(path))


@each_notebook
def test_only_the_parameters_cell_sets_a_parameter(path):
    for cell in code_cells(path):
        if "parameters" not in tags(cell):
            names = (
                node for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Name)
            )
            assert not {name.id for name in names if isinstance(name.ctx, ast.Store)} & {
                "profile",
                "replay",
                *KEYS,
            }
        elif path != NOTEBOOKS[0]:
            assert cell.source == parameters_cell(path)
            found = papermill.inspect_notebook(path)
            assert len(found) == len(cell.source.splitlines()) - 1 and all(
                p["help"] and p["inferred_type_name"] != "None" for p in found.values()
            )


@pytest.mark.parametrize(
    ("sentence", "line"),
    [
        ("No.", "No masks"),
        ("I loved it.", "No candidates"),
        ("A truly wonderful, superb film.", "cannot break"),
    ],
)
def test_the_tour_says_where_a_sentence_stops(sentence, line, capsys, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    namespace = {"display": print}
    for cell in code_cells(NOTEBOOKS[0]):
        exec(cell.source, namespace)
        namespace["sentence"] = sentence
    printed = capsys.readouterr().out
    assert "The same edits: True" in printed
    assert [said for said in ("No masks", "No candidates", "cannot break") if said in printed] == [
        line
    ]


def test_06_and_07_end_well_when_no_row_breaks(tmp_path):
    none_breaks = {"settings": {"top_k": 1, "max_edits": 0}, "textcnn": {"epochs": 1}}
    victim = {"base": "textcnn", "epochs": 1, "learning_rate": 0.003}
    changes = none_breaks | {"victim": victim, "augment_shares": 1, "output_dir": str(tmp_path)}
    reproduce(["06", "07"], TINY | changes)
    [table] = map(pd.read_csv, tmp_path.glob("figures/*/table08_training.csv"))
    assert set(table.Train.dropna()) == {TINY["n_augmented"]}


def test_a_misspelt_parameter_fails_the_run_and_a_valid_one_is_known(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", replay_environment()["PATH"])
    caplog.set_level("WARNING", "papermill")
    parameters = {"n_exampels": 3, "n_examples": 2, "output_dir": str(tmp_path)}
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean n_examples"):
        papermill.execute_notebook(NOTEBOOKS[2], tmp_path / "out.ipynb", parameters)
    assert [message for message in caplog.messages if "unknown" in message] == [
        "Passed unknown parameter: n_exampels"
    ]


def test_a_failure_or_a_dead_kernel_names_its_notebook(tmp_path, monkeypatch):
    (tmp_path / "data/results/demo/demo_topics").mkdir(parents=True)
    for name in ("clare.jsonl", "clare.manifest.json"):
        (tmp_path / "data/results/demo/demo_topics" / name).touch()
    with pytest.raises(ClareError, match=r"02_attack.ipynb failed in cell \[\d\] with ClareError"):
        reproduce(["02"], {"replay": True, "output_dir": str(tmp_path)})
    assert (tmp_path / "runs/demo/replayed/02_attack.ipynb").is_file()

    notebook = nbformat.read(NOTEBOOKS[2], 4)
    notebook.cells = [nbformat.v4.new_code_cell("import os; os._exit(9)")]
    (tmp_path / "notebooks").mkdir()
    nbformat.write(notebook, tmp_path / "notebooks/01_dying.ipynb")
    monkeypatch.setattr("clare_study.reproduce.home", lambda: tmp_path)
    with pytest.raises(ClareError, match="the kernel died in 01_dying"):
        reproduce([], {"output_dir": str(tmp_path)})


@each_notebook
def test_no_stored_output_is_a_warning_which_would_name_its_authors_folders(path):
    outputs = [output for cell in code_cells(path) for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
