"""Stores again the notebooks' outputs and parameters, and the docs' tables.

Give the beginnings of notebooks' names to run only those. It is a replay of the cpu profile.
"""

import json
import linecache
import os
import re
import sys
from functools import cache
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

from clare_study.folders import BATCH_JOB
from clare_study.profiles import Profile

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(
    r"(<!-- figures/cpu/(\w+)\.csv(?:: ([^;>]+))?(?:; where ([^>]+))? -->\n).*?(<!-- end -->)",
    re.DOTALL,
)


# Besides those that every notebook lists, the keys that matter most to each.
KEYS_OF = {
    "01": "main_datasets extra_datasets trained_victims victim n_train n_accuracy",
    "02": "focus n_examples n_variants settings draft precision encoder",
    "03": "main_datasets extra_datasets focus n_examples n_other baselines settings sweep",
    "04": "focus n_variants infillers random_words settings",
    "05": "focus n_examples",
    "06": "focus n_augmented augment_shares augment_method augment_edits n_seeds n_other textcnn",
    "07": "beyond_datasets n_examples n_other n_augmented settings",
    "08": "speed_cases n_speed draft_datasets textattack_python precision",
    "09": "main_datasets extra_datasets focus",
}


def parameters_cell(path):
    """In the one form from which papermill reads types and help."""
    # The verdicts are of interest on the committed study, which needs no computing.
    profile, replay = ("cpu", True) if path.stem == "09_claims" else ("demo", False)
    lines = [
        "# Parameters. Any key of a profile may be added. A value of ... is left to the profile.",
        f'profile: str = "{profile}"  # demo, cpu, paper or a YAML file',
        f"replay: bool = {replay}  # only rebuild tables and figures from the exported records",
        "output_dir: str = ...  # where runs, records and figures go",
    ]
    for name in [*KEYS_OF[path.name[:2]].split(), "seed", "device"]:
        field = Profile.model_fields[name]
        kind = re.search(r"\b(list|dict|int|bool|str|Literal)\b", str(field.annotation))[1]
        lines.append(f"{name}: {kind.replace('Literal', 'str')} = ...  # {field.description}")
    return "\n".join(lines)


def with_tables(page):
    """A marked block gets the table's named columns, of the lines that were run."""

    def block(match):
        opening, name, columns, condition, closing = match.groups()
        table = pd.read_csv(ROOT / f"figures/cpu/{name}.csv", dtype=str, keep_default_na=False)
        table = table[~table.eq("not run").any(axis=1)].query(condition or "index == index")
        table = table[columns.split(", ")] if columns else table.drop(columns="Note")
        lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        return opening + "".join(f"| {' | '.join(line)} |\n" for line in lines) + closing

    return _BLOCK.sub(block, page)


@cache
def _cells(path):
    return nbformat.read(path, as_version=4).cells


def definitions(name):
    """What a notebook's cells with that tag define, so that a test can call it."""
    [path] = [path for path in NOTEBOOKS if path.name.startswith(name)]
    namespace = {"__name__": __name__}
    for number, cell in enumerate(_cells(path)):
        if "definitions" in cell.metadata.get("tags", []):
            file = f"<{path.stem}, cell {number}>"
            linecache.cache[file] = (0, None, cell.source.splitlines(keepends=True), file)
            exec(compile(cell.source, file, "exec"), namespace)
    return namespace


def replay_environment(folder=None):
    parameters = {"profile": "cpu", "replay": True} | (
        {"output_dir": str(folder)} if folder else {}
    )
    path = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    return {"CLARE_PARAMETERS": json.dumps(parameters), "PATH": path, BATCH_JOB: "1"}


if __name__ == "__main__":
    os.environ |= replay_environment() | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    for path in NOTEBOOKS:
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            notebook = nbformat.read(path, as_version=4)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = with_tables(cell.source)
                if "parameters" in cell.metadata.get("tags", []) and path != NOTEBOOKS[0]:
                    cell.source = parameters_cell(path)
            options = {
                "record_timing": False,
                "store_widget_state": False,
                "skip_cells_with_tag": "none",
            }
            NotebookClient(notebook, **options).execute(cwd=path.parent)
            nbformat.write(notebook, path)
    for path in DOCS:
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
