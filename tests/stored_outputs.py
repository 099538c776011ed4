"""The outputs stored in the notebooks are a replay of the cpu profile's records. Running this stores them again."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def replay_environment(folder):
    shutil.copytree(ROOT / "data/results/cpu", Path(folder) / "data/results/cpu")
    parameters = json.dumps({"profile": "cpu", "replay": True, "output_dir": str(folder)})
    return {"CLARE_PARAMETERS": parameters, "PATH": str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= replay_environment(folder)
        for path in NOTEBOOKS:
            if path.name.startswith(tuple(sys.argv[1:]) or ""):
                notebook = nbformat.read(path, as_version=4)
                NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=path.parent)
                for cell in notebook.cells:
                    if "nbval-ignore-output" in cell.metadata.get("tags", []):
                        cell.outputs = []
                nbformat.write(notebook, path)
