"""What the notebooks share: a profile, its victims, and attacks that are run once and exported."""

import ast
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from clarelib.digest import digest
from clarelib.identity import is_outdated
from clarelib.records import FORMAT, write_whole
from clarelib.results import Results
from clarelib.study import datasets
from clarelib.study.exports import Run
from clarelib.study.grammar import Grammar
from clarelib.study.plans import Plan, Runs, Victim, file_name
from clarelib.study.presentation import Figures
from clarelib.study.profiles import FIELDS, check_names, checkout, load_profile

if TYPE_CHECKING:
    from clarelib.study.lab import Lab

OPTIONS = ["profile", "replay", "output_dir"]
PARAMETERS = OPTIONS + FIELDS
EXAMPLES_DATASET = "demo_topics"


def notebook_parameters(namespace: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    """What the parameters cell and papermill's injected one assign. Papermill would let a misspelt name pass."""
    wanted, assigned = {*OPTIONS, "n_examples"}, list[str]()
    for cell in namespace.get("In", []):
        if cell.startswith("# Parameters"):
            names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
            assigned = [name.id for name in names if isinstance(name.ctx, ast.Store)]
            wanted.update(assigned)
    # Only the latest such cell is checked, so that a mistake mended in JupyterLab stays mended.
    check_names(assigned, allowed)
    given = {name: namespace[name] for name in allowed if name in wanted and name in namespace}
    # nbval cannot pass parameters, so they may also come from the environment.
    return given | dict(json.loads(os.environ.get("CLARE_PARAMETERS", "{}")))


class Study:
    """With `replay`, nothing is trained or attacked: only what was exported is read."""

    def __init__(self, profile: str = "demo", replay: bool = False, output_dir: str | None = None, **changes: Any):
        self.name, self.replay, self.profile = Path(profile).stem, replay, load_profile(profile, **changes)
        root = checkout() / (output_dir or "")
        self.work, self.exported = root / "runs" / self.name, root / "data" / "results" / self.name
        self.figures = Figures(root / "figures" / self.name)
        self._lab: Lab | None = None

    @classmethod
    def from_notebook(cls, namespace: dict[str, Any]) -> "Study":
        """In a notebook, None leaves a value to the profile."""
        parameters = notebook_parameters(namespace, PARAMETERS)
        return cls(**{name: value for name, value in parameters.items() if value is not None})

    @property
    def lab(self) -> "Lab":
        """The side that trains and attacks. It loads torch, which a replay never needs."""
        from clarelib.study.lab import Lab

        self._lab = self._lab or Lab(self.profile, self.work)
        return self._lab

    def computes(self, dataset: str) -> bool:
        return not self.replay and dataset in (self.profile.only or [dataset])

    def rows(self, dataset: str, size: int | None = None) -> pd.DataFrame:
        """The seeded held-out rows that are attacked."""
        size = min(size or self.profile.n_examples, self.profile.n_examples)
        return datasets.sample(datasets.load(dataset, self.profile.split_of(dataset)), size, self.profile.seed)

    def measured(self, name: str, compute: Callable[[], Any] | None = None, key: Any = None) -> Any:
        """An exported measurement, or None. It is computed when there is none with this key."""
        path = self.exported / f"{name}.json"
        stored = json.loads(path.read_bytes()) if path.is_file() else {}
        if compute and not self.replay and stored.get("key") != digest(key):
            stored = {"format": FORMAT, "key": digest(key), "value": compute()}
            write_whole(path, json.dumps(stored, indent=1) + "\n")
        return stored.get("value")

    def exported_victim(self, victim: Victim) -> Any:
        return self.measured(victim.export_name)

    def victim(self, victim: Victim) -> Any:
        """The victim's recipe, accuracy and data, or None. It is trained if need be."""
        if not self.computes(victim.dataset):
            return self.exported_victim(victim)
        loaded = self.lab.engine(victim).victim
        key = [Path(loaded.name).name, loaded.fingerprint, loaded.labels, self.profile.n_accuracy, self.profile.seed]
        return self.measured(victim.export_name, lambda: self.lab.describe(victim), key)

    def run(self, plans: Iterable[Plan]) -> Runs:
        """Each plan's exported run, attacking and measuring whatever is missing."""
        plans = list(plans)
        if live := [plan for plan in plans if self.computes(plan.dataset)]:
            with Grammar() as grammar:
                for plan in live:
                    self.victim(plan.target)
                    path = self._path(plan.dataset, plan.title)
                    self.lab.run(plan, self.rows(plan.dataset, plan.size), grammar, Run.read(path)).write(path)
        return self.read((plan.dataset, plan.title) for plan in plans)

    def read(self, names: Iterable[tuple[str, str]]) -> Runs:
        """The exported run of each (data set, title), or None where there is none."""
        return {(dataset, title): self._current(dataset, title) for dataset, title in names}

    def _current(self, dataset: str, title: str) -> Run | None:
        """None if its victim has been trained anew or its method corrected, so that no table mixes old and new."""
        run = Run.read(self._path(dataset, title))
        return run if run and self.victim_of(dataset, run) and not is_outdated(run.manifest["identity"]) else None

    def victim_of(self, dataset: str, run: Run) -> Any:
        """The exported facts of the victim that a run attacked, or None."""
        paths = sorted((self.exported / dataset / "victims").glob("*.json"))
        victims = (self.measured(f"{dataset}/victims/{path.stem}") for path in paths)
        return next((v for v in victims if v["fingerprint"] == run.manifest["identity"]["victim_fingerprint"]), None)

    def examples(self, methods: Sequence[str]) -> tuple[str, list[Results]]:
        """A data set, and each method's results on it: the focus if its runs and text are at hand, or else the demo."""
        dataset = self.profile.focus
        runs = [run for run in self.read((dataset, method) for method in methods).values() if run]
        has_text = self.computes(dataset) or not datasets.source(dataset).hub
        if len(runs) < len(methods) or not has_text:
            dataset, folder = EXAMPLES_DATASET, checkout() / "data" / "examples"
            runs = [run for method in methods if (run := Run.read(folder / f"{method}.jsonl"))]
        return dataset, [run.with_text(datasets.load(dataset, run.manifest["split"])) for run in runs]

    def _path(self, dataset: str, title: str) -> Path:
        return self.exported / dataset / f"{file_name(title)}.jsonl"
