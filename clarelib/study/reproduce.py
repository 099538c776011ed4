"""Runs the notebooks in order through papermill, keeping the executed copies."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import papermill
from nbclient.exceptions import DeadKernelError

from clarelib.errors import ClareError
from clarelib.results import Json
from clarelib.study.folders import home
from clarelib.study.study import Study

TOUR = "00_tour"


def reproduce(names: Sequence[str], parameters: Json) -> None:
    study, folder = Study(**parameters), home() / "notebooks"
    notebooks = sorted(folder.glob("[0-9]*.ipynb"))
    if unknown := [name for name in names if not any(path.name.startswith(name) for path in notebooks)]:
        raise ClareError(f"no notebook in {folder} begins with {unknown[0]!r}")
    # The kernel is started as `python`, which must be this one even if its environment was not activated.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ.get("PATH", "")
    logging.getLogger("papermill").setLevel(logging.ERROR)
    for path in notebooks:
        if (names and not path.name.startswith(tuple(names))) or (study.replay and path.stem == TOUR):
            continue
        began, copy = time.perf_counter(), study.own_work / ("replayed" if study.replay else "notebooks") / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            papermill.execute_notebook(
                path,
                copy,
                {} if path.stem == TOUR else parameters,
                progress_bar=sys.stderr.isatty(),
                # A kernel is interrupted as it is shut down, and may log that as an error.
                extra_arguments=["--log-level=CRITICAL"],
            )
        except papermill.PapermillExecutionError as error:
            raise ClareError(
                f"{path.name} failed in cell [{error.exec_count}] with {error.ename}: {error.evalue} (see {copy})"
            ) from error
        except DeadKernelError as error:
            raise ClareError(
                f"the kernel died in {path.name}, perhaps out of memory; the same command resumes"
            ) from error
        print(f"{path.stem:<26}{time.perf_counter() - began:7,.0f} s", flush=True)
    if study.job != study.name:
        print("This job changes the profile, so its results have a folder of their own.")
    print(f"The tables and figures are in {study.figures.folder}")
