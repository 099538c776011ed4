"""What a notebook holds: a profile, its folders, and the runs and measurements that were exported to them."""

import ast
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pydantic

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest
from clarelib.files.identity import is_outdated
from clarelib.files.outputs import write_whole
from clarelib.files.records import FORMAT
from clarelib.quality.grammar import Grammar
from clarelib.results import Json, Results
from clarelib.study import datasets
from clarelib.study.exports import Run, Runs
from clarelib.study.folders import default_root, home, job_name
from clarelib.study.plans import Plan, VictimPlan, file_name
from clarelib.study.presentation import Figures
from clarelib.study.profiles import FIELDS, check_names, load_profile, profile_path

if TYPE_CHECKING:
    from clarelib.study.lab import Lab

OPTIONS = ["profile", "replay", "output_dir"]
EXAMPLES_DATASET = "demo_topics"


def notebook_parameters(namespace: Json, allowed: list[str]) -> Json:
    """What the parameters cell and papermill's injected one assign. Papermill would let a misspelt name pass."""
    wanted, assigned = set(OPTIONS), list[str]()
    for cell in namespace.get("In", []):
        if cell.startswith("# Parameters"):
            names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
            assigned = [name.id for name in names if isinstance(name.ctx, ast.Store)]
            wanted.update(assigned)
    # Only the latest such cell is checked, so that a mistake mended in JupyterLab stays mended.
    check_names(assigned, allowed)
    given = {name: namespace[name] for name in allowed if name in wanted and namespace.get(name, ...) is not ...}
    # nbval cannot pass parameters, so they may also come from the environment.
    return given | dict(json.loads(os.environ.get("CLARE_PARAMETERS", "{}")))


class Study:
    """With `replay`, nothing is trained or attacked: only what was exported is read."""

    def __init__(self, profile: str = "demo", replay: object = False, output_dir: object = None, **changes: object):
        path = profile_path(str(profile or "demo"))
        root = Path(str(output_dir or default_root())).expanduser().resolve()
        self.name, self.profile = path.stem, load_profile(str(path), **changes)
        try:
            self.replay = pydantic.TypeAdapter(bool).validate_python(replay or False)
        except pydantic.ValidationError:
            raise ClareError(f"replay must be true or false, not {replay!r}") from None
        before, values = (one.model_dump(mode="json") for one in (load_profile(str(path)), self.profile))
        differing = {key: value for key, value in values.items() if value != before[key]}
        if (namesake := home() / "data" / "profiles" / f"{self.name}.yml").is_file() and not namesake.samefile(path):
            differing["profile"] = digest(before)
        self.job = job_name(root, self.name, differing, None if self.replay else values)
        self.work, self.exported = root / "runs" / self.name, root / "data" / "results" / self.job
        self.own_work = self.work if self.job == self.name else self.work / self.job
        self.figures = Figures(root / "figures" / self.job)
        if self.replay:
            places = [self.exported, self.exported.with_name(self.name), home() / "data" / "results" / self.name]
            if not (found := [place for place in places if any(place.glob("*/**/*.json"))]):
                raise ClareError(f"there are no records to replay in {self.exported}; run without replay first")
            self.exported = found[0]

    @classmethod
    def from_notebook(cls, namespace: Json) -> "Study":
        """It says what will run and where, and lets the notebook import the helpers that lie beside it."""
        study = cls(**notebook_parameters(namespace, OPTIONS + FIELDS))
        sys.path.append(str(home() / "notebooks"))
        print(f"Profile: {study.name}{', replayed from its exported records' * study.replay}.")
        if study.job != study.name:
            print(f"This job changes the profile, so its results have a folder of their own: {study.figures.folder}")
        return study

    @cached_property
    def lab(self) -> "Lab":
        """The side that trains and attacks. It loads torch, which a replay never needs."""
        from clarelib.study.lab import Lab

        return Lab(self.profile, self.work)

    def computes(self, dataset: str) -> bool:
        return not self.replay and dataset in (self.profile.only or [dataset])

    def data(self, dataset: str) -> pd.DataFrame:
        return datasets.load(self.profile.sources[dataset], self.profile.split_of(dataset))

    def rows(self, dataset: str, size: int | None = None) -> pd.DataFrame:
        """The seeded held-out rows that are attacked."""
        profile = self.profile
        further = profile.n_further if dataset in set(profile.extra_datasets) - set(profile.main_datasets) else None
        return datasets.sample(
            self.data(dataset), min(size or further or profile.n_examples, profile.n_examples), profile.seed
        )

    def measured(self, name: str, compute: Callable[[], object] | None = None, key: object = None) -> Any:
        """An exported measurement, or None. It is computed when there is none with this key."""
        path = self.exported / f"{name}.json"
        try:
            stored = dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (ValueError, TypeError) as error:
            raise ClareError(f"{path} is damaged ({one_line(error)}); delete it, and it is measured again") from error
        if compute and not self.replay and stored.get("key") != digest(key):
            stored = {"format": FORMAT, "key": digest(key), "value": compute()}
            write_whole(path, json.dumps(stored, indent=1) + "\n")
        return stored.get("value")

    def victim(self, victim: VictimPlan) -> Json | None:
        """The victim's recipe, accuracy and data, or None. It is trained if need be."""
        if not self.computes(victim.dataset):
            return self.measured(victim.export_name)
        loaded = self.lab.engine(victim).victim
        key = [Path(loaded.name).name, loaded.fingerprint, loaded.labels, self.profile.n_accuracy, self.profile.seed]
        return self.measured(victim.export_name, lambda: self.lab.describe(victim), key)

    def run(self, plans: Iterable[Plan]) -> Runs:
        """Each plan's exported run, attacking and measuring whatever is missing."""
        plans = list(plans)
        with Grammar() as grammar:
            for plan in (plan for plan in plans if self.computes(plan.dataset)):
                self.victim(plan.victim)
                path, earlier = self._path(plan.dataset, plan.title), None
                # A damaged export is about to be written anew.
                with suppress(ClareError):
                    earlier = Run.read(path)
                self.lab.run(plan, self.rows(plan.dataset, plan.size), grammar, earlier).write(path)
        return {(plan.dataset, plan.title): self.read(plan.dataset, plan.title) for plan in plans}

    def exact(self, dataset: str) -> Plan:
        """`clare` without drafts. In a profile that drafts, that is a run of its own, on fewer rows."""
        if not self.profile.draft:
            return Plan(dataset)
        size = None if dataset in self.profile.draft_datasets else self.profile.n_exact
        return Plan(dataset, name="clare, exact", settings={"draft": False}, size=size)

    def read(self, dataset: str, title: str) -> Run | None:
        """None also if its victim has been trained anew or its method corrected, so that no table mixes old and new."""
        run = Run.read(self._path(dataset, title))
        return run if run and self.victim_of(dataset, run) and not is_outdated(run.manifest["identity"]) else None

    def victim_of(self, dataset: str, run: Run) -> Json | None:
        """The exported facts of the victim that a run attacked."""
        paths = sorted((self.exported / dataset / "victims").glob("*.json"))
        victims = (self.measured(f"{dataset}/victims/{path.stem}") for path in paths)
        return next((v for v in victims if v["fingerprint"] == run.manifest["identity"]["victim_fingerprint"]), None)

    def examples(self, methods: Sequence[str]) -> tuple[str, list[Results]]:
        """A data set, and each method's results on it: the focus if its runs and text are at hand, or else the demo."""
        dataset = self.profile.focus
        runs = [run for method in methods if (run := self.read(dataset, method))]
        if len(runs) < len(methods) or not (self.computes(dataset) or self.profile.sources[dataset].is_demo):
            dataset, folder = EXAMPLES_DATASET, home() / "data" / "examples"
            runs = [run for method in methods if (run := Run.read(folder / f"{method}.jsonl"))]
        source = self.profile.sources[dataset]
        return dataset, [run.with_text(datasets.load(source, run.manifest["split"])) for run in runs]

    def _path(self, dataset: str, title: str) -> Path:
        return self.exported / dataset / f"{file_name(title)}.jsonl"
