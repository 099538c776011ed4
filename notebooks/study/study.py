"""What a notebook holds: a profile, its folders, and all that has been exported to them."""

import copy
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pydantic

from clarelib import ClareError, Results
from clarelib.errors import one_line
from clarelib.files.digest import digest
from clarelib.files.identity import is_outdated
from clarelib.files.manifests import FORMAT
from clarelib.files.outputs import write_whole
from clarelib.quality.grammar import Grammar
from clarelib.results import Json

from . import datasets
from .exports import Run, Runs
from .folders import default_root, home, is_checkout, job_name
from .parameters import notebook_parameters
from .plans import Plan, VictimPlan, file_name
from .presentation import Figures
from .profiles import KEYS, load_profile, profile_path

if TYPE_CHECKING:
    from .lab import Lab

OPTIONS = ["profile", "replay", "output_dir"]
EXAMPLES_DATASET = "demo_topics"


class Study:
    """One job: a profile, perhaps with changes, and the folders that it writes to.

    Args:
        profile: "demo", "cpu", "paper" or a YAML file.
        replay: Train and attack nothing, and only read what has been exported.
        output_dir: Where its folders go. By default the checkout, or else the working directory.
        **changes: Any key of a profile.
    """

    def __init__(
        self,
        profile: str = "demo",
        replay: object = False,
        output_dir: object = None,
        **changes: object,
    ) -> None:
        path = profile_path(str(profile or "demo"))
        root = Path(str(output_dir or default_root())).expanduser().resolve()
        self.name = path.stem
        self.profile = load_profile(str(path), **changes)
        self.replay = _as_bool(replay)

        is_committed = is_checkout(root) and self.name != "demo"
        self._changes = self._changes_to(path)
        self._ending = ""  # of the names of its runs and victims in the exports
        self.job = job_name(self.name, self._changes, is_committed)
        self.work = root / "runs" / self.name  # shared by all the profile's jobs
        self.own_work = self.work if self.job == self.name else self.work / self.job
        self.figures = Figures(root / "figures" / self.job)
        self.exported = root / "data" / "results" / self.job
        if self.replay:
            self.exported = self._folder_to_replay()
        elif not (is_committed and self.job == self.name):
            values = {"profile": self.profile.model_dump(mode="json")}
            write_whole(self.exported / "job.json", json.dumps(values, indent=1))

    def _changes_to(self, path: Path) -> Json:
        before = load_profile(str(path)).model_dump(mode="json")
        after = self.profile.model_dump(mode="json")
        changes = {key: value for key, value in after.items() if value != before[key]}
        # A user's own cpu.yml must not take the folder of ours.
        namesake = home() / "data" / "profiles" / f"{self.name}.yml"
        if namesake.is_file() and not namesake.samefile(path):
            changes["profile"] = digest(before)
        return changes

    def _folder_to_replay(self) -> Path:
        """This job's exports, else those of its unchanged profile, else the committed ones."""
        committed = home() / "data" / "results" / self.name
        for folder in (self.exported, self.exported.with_name(self.name), committed):
            if any(folder.glob("*/**/*.json")):
                return folder
        raise ClareError(
            f"there are no records to replay in {self.exported}; run without replay first"
        )

    @classmethod
    def from_notebook(cls, namespace: Json) -> "Study":
        """The study that a notebook's parameters ask for. It says what will run, and where."""
        study = cls(**notebook_parameters(namespace, OPTIONS + KEYS))
        how = ", replayed from its exported records" if study.replay else ""
        print(f"Profile: {study.name}{how}.")
        if study.job != study.name:
            print(f"This job changes the profile, so it has its own folder: {study.figures.folder}")
        return study

    @cached_property
    def lab(self) -> "Lab":
        """The side that trains and attacks. It loads torch, which a replay never needs."""
        from .lab import Lab

        return Lab(self.profile, self.work)

    @cached_property
    def large(self) -> "Study":
        """The same job against the large victims. A key that the job changes holds there too."""
        study = copy.copy(self)
        vars(study).pop("lab", None)
        study.profile = self.profile.against_large_victim(fixed=self._changes)
        study._ending = "-large"
        return study

    def of_table_2(self, dataset: str) -> "Study":
        """The paper attacks a large victim, so Table 2 does wherever there is one."""
        return self.large if dataset in self.large.profile.main_datasets else self

    def computes(self, dataset: str) -> bool:
        return not self.replay and dataset in (self.profile.only or [dataset])

    def data(self, dataset: str, split: str | None = None) -> pd.DataFrame:
        profile = self.profile
        source = profile.sources[dataset]
        split = profile.split_of(dataset, split)
        if split != "validation":
            return datasets.load(source, split)
        # n_train is for victims still to be trained. Our adapters held these rows out of them all.
        size = None if dataset in profile.trained_victims else profile.train_size(dataset)
        _, validation = datasets.training_rows(
            source, size, profile.n_validation, profile.training_seed
        )
        return validation

    def rows(self, dataset: str, size: int | None = None, split: str | None = None) -> pd.DataFrame:
        """The seeded held-out rows that are attacked."""
        size = self.profile.sample_size(dataset, size)
        return datasets.sample(self.data(dataset, split), size, self.profile.seed)

    def measured(
        self, name: str, compute: Callable[[], object] | None = None, key: object = None
    ) -> Any:
        """An exported measurement, or None. It is computed if there is none with this key."""
        path = self.exported / f"{name}.json"
        try:
            stored = dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (ValueError, TypeError) as error:
            raise ClareError(
                f"{path} is damaged ({one_line(error)}); delete it, and it is measured again"
            ) from error
        if compute and not self.replay and stored.get("key") != digest(key):
            stored = {"format": FORMAT, "key": digest(key), "value": compute()}
            write_whole(path, json.dumps(stored, indent=1) + "\n")
        return stored.get("value")

    def victim(self, victim: VictimPlan) -> Json | None:
        """The victim's recipe, accuracy and data, or None. It is trained if need be."""
        name = victim.export_name + self._ending
        if not self.computes(victim.dataset):
            return self.measured(name)
        attacker = self.lab.attacker(victim)
        key = [
            Path(self.lab.model(victim)).name,
            attacker.fingerprint,
            attacker.classes,
            self.profile.n_accuracy,
            self.profile.seed,
        ]
        return dict(self.measured(name, lambda: self.lab.describe(victim), key))

    def run(self, plans: Iterable[Plan]) -> Runs:
        """Each plan's run, by data set and title. It attacks and measures whatever is missing."""
        with Grammar() as grammar:
            return {
                plan.key: self._compute(plan, grammar)
                if self.computes(plan.dataset)
                else self.read(*plan.key)
                for plan in plans
            }

    def _compute(self, plan: Plan, grammar: Grammar) -> Run:
        self.victim(plan.victim)
        earlier = None
        with suppress(ClareError):  # a damaged export is about to be written anew
            earlier = self.read(*plan.key)
        rows = self.rows(plan.dataset, plan.size, plan.split)
        run = self.lab.run(plan, rows, grammar, earlier)
        # A trial on a few rows never takes the place of hours of work.
        if not earlier or len(run.rows) >= len(earlier.rows):
            run.write(self._path(*plan.key))
        return run

    def exact(self, dataset: str) -> Plan:
        """`clare` without drafts. Where the profile drafts, it is its own run, on fewer rows."""
        if not self.profile.draft:
            return Plan(dataset)
        size = None if dataset in self.profile.draft_datasets else self.profile.n_exact
        return Plan(dataset, name="clare, exact", settings={"draft": False}, size=size)

    def read(self, dataset: str, title: str) -> Run | None:
        """An exported run. It is None too if its victim or its method has changed since."""
        run = Run.read(self._path(dataset, title))
        if run and self.victim_of(dataset, run) and not is_outdated(run.manifest["identity"]):
            return run
        return None

    def victim_of(self, dataset: str, run: Run) -> Json | None:
        """The exported facts of the victim that a run attacked."""
        for path in sorted((self.exported / dataset / "victims").glob("*.json")):
            facts: Json = self.measured(f"{dataset}/victims/{path.stem}")
            if facts["fingerprint"] == run.manifest["identity"]["victim_fingerprint"]:
                return facts
        return None

    def examples(self, methods: Sequence[str]) -> tuple[str, list[Results]]:
        """A data set, and each method's results on it with their text.

        That is the focus if its runs and its text are at hand, and otherwise the demo.
        """
        dataset = self.profile.focus
        runs = [self.read(dataset, method) for method in methods]
        has_text = self.computes(dataset) or self.profile.sources[dataset].is_demo
        if not (all(runs) and has_text):
            dataset = EXAMPLES_DATASET
            runs = [demo_run(method) for method in methods]
        results = [run.with_text(self.data(dataset, run.manifest["split"])) for run in runs if run]
        return dataset, results

    def _path(self, dataset: str, title: str) -> Path:
        return self.exported / dataset / f"{file_name(title)}{self._ending}.jsonl"


def demo_run(method: str) -> Run:
    """A stored run on the demo's model-written texts, which may be shown, as real ones may not."""
    run = Run.read(home() / "data" / "examples" / f"{method}.jsonl")
    if not run:
        raise ClareError(f"the demo has no stored run of {method}")
    return run


def _as_bool(replay: object) -> bool:
    try:
        return pydantic.TypeAdapter(bool).validate_python(replay or False)
    except pydantic.ValidationError:
        raise ClareError(f"replay must be true or false, not {replay!r}") from None
