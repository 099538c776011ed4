"""Runs the notebooks in order through papermill, and keeps the executed copies."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import papermill
from nbclient.exceptions import DeadKernelError

from clarelib import ClareError
from clarelib.results import Json

from .folders import BATCH_JOB
from .paths import home
from .study import Study

TOUR = "00_tour"  # it has no profile, and writes no table
NOT_THE_PAPERS = (TOUR, "07_beyond", "08_speed")  # these run when they are named


def reproduce(names: Sequence[str], parameters: Json) -> None:
    """`names` are the beginnings of the notebooks' names. With none, the paper's are run."""
    defaults: Json = {"profile": "demo", "replay": False}  # whatever a notebook's own are
    parameters = defaults | parameters
    os.environ[BATCH_JOB] = "1"
    try:
        _run(names, parameters)
    finally:
        del os.environ[BATCH_JOB]


def _run(names: Sequence[str], parameters: Json) -> None:
    study = Study(**parameters)
    if study.profile.device != "auto" and not study.replay:
        from clarelib.models.public import best_device

        best_device(study.profile.device)  # so that a card that cannot be used is named at once
    # The kernel is started as `python`, which must be this one even if it was never activated.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ.get("PATH", "")
    logging.getLogger("papermill").setLevel(logging.ERROR)

    copies = study.folders.own_work / ("replayed" if study.replay else "notebooks")
    copies.mkdir(parents=True, exist_ok=True)
    for path in _chosen_notebooks(names):
        began = time.perf_counter()
        _execute(path, copies / path.name, {} if path.stem == TOUR else parameters)
        print(f"{path.stem:<26}{time.perf_counter() - began:7,.0f} s", flush=True)

    if study.folders.job != study.folders.name:
        print("This job changes the profile, so its results have a folder of their own.")
    print(f"The tables and figures are in {study.figures.folder}")


def _chosen_notebooks(names: Sequence[str]) -> list[Path]:
    folder = home() / "notebooks"
    notebooks = sorted(folder.glob("[0-9]*.ipynb"))
    for name in names:
        if not any(path.name.startswith(name) for path in notebooks):
            raise ClareError(f"no notebook in {folder} begins with {name!r}")
    if not names:
        return [path for path in notebooks if path.stem not in NOT_THE_PAPERS]
    return [path for path in notebooks if path.name.startswith(tuple(names))]


def _execute(path: Path, copy: Path, parameters: Json) -> None:
    try:
        papermill.execute_notebook(
            path,
            copy,
            parameters,
            progress_bar=sys.stderr.isatty(),
            # A kernel is interrupted as it is shut down, and may log that as an error.
            extra_arguments=["--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        raise ClareError(
            f"{path.name} failed in cell [{error.exec_count}] with {error.ename}: {error.evalue} "
            f"(see {copy})"
        ) from error
    except DeadKernelError as error:
        raise ClareError(
            f"the kernel died in {path.name}, perhaps out of memory; the same command resumes"
        ) from error
