"""What a notebook holds: it gives victims, rows and runs, under one profile."""

import json
import os
from collections.abc import Callable
from typing import Any

import pandas as pd
import pydantic

from clarelib import ClareError
from clarelib.errors import check_names
from clarelib.files import FORMAT, digest, write_whole
from clarelib.results import Json
from clarelib.search import Search

from . import datasets
from .attacks import Attack
from .folders import Folders, named, read_measurement
from .presentation import Figures
from .profiles import KEYS, load_profile, profile_path
from .runs import Run, code_digest
from .victims import FineTune, Victim, describe, find_model

OPTIONS = ["profile", "replay", "output_dir"]
DEMO_NOTE = "A demo on model-written texts, which says nothing of the paper."


class Study:
    """One job: a profile, perhaps with changes, and the folders that it writes to.

    Args:
        profile: "demo", "cpu", "paper" or a YAML file.
        replay: Train and attack nothing, and only look up what has been exported.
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
        self.profile = load_profile(str(path), **changes)
        self.replay = _as_bool(replay)
        self.folders = Folders(path, self.profile, output_dir, self.replay)
        is_demo = self.profile.sources[self.profile.focus].is_demo
        self.figures = Figures(self.folders.figures, DEMO_NOTE if is_demo else "")

    @classmethod
    def from_notebook(cls, namespace: Json, **fixed: Any) -> "Study":
        """The study that a notebook's parameters ask for. `namespace` is its globals."""
        given = parameters(namespace, OPTIONS + KEYS)
        # nbval cannot pass parameters, so they may also come from the environment.
        given |= json.loads(os.environ.get("CLARE_PARAMETERS", "{}"))
        study = cls(**given | fixed)
        how = ", replayed from its exported records" if study.replay else ""
        print(f"Profile: {study.folders.name}{how}.")
        if study.folders.job != study.folders.name:
            print(f"This job's tables and figures go to {study.figures.folder}")
        return study

    def computes(self, dataset: str) -> bool:
        return not self.replay and dataset in (self.profile.only or [dataset])

    def rows(self, dataset: str, size: int | None = None, split: str | None = None) -> pd.DataFrame:
        """Seeded held-out rows. A smaller sample is the beginning of a larger one.

        A replay needs no data, so there they are blank, and only say which rows are meant.
        """
        profile = self.profile
        source = profile.sources[dataset]
        split = split or profile.own_keys(dataset).get("split") or profile.split_of(dataset)
        size = profile.sample_size(dataset, size)
        if not self.computes(dataset) and not source.is_demo:
            rows = pd.DataFrame(index=range(size), columns=["label", "text", "text_pair"])
        elif split == "validation":
            # n_train is for victims still to be trained. Our adapters had all the other rows.
            trained_on = None if dataset in profile.trained_victims else profile.train_size(dataset)
            _, validation = self.training_rows(dataset, trained_on)
            rows = datasets.sample(validation, size, profile.seed)
        else:
            # The authors' own samples are taken whole: they counted the words in their own way.
            most_words = None if split == "paper_eval" else datasets.MAX_SAMPLE_WORDS
            rows = datasets.sample(datasets.load(source, split), size, profile.seed, most_words)
        rows.attrs["split"] = split
        return rows

    def training_rows(self, dataset: str, size: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """So many seeded rows to train on, or all, and the rows to validate on."""
        profile = self.profile
        source = profile.sources[dataset]
        rows = datasets.load(source, "train")
        if profile.split_of(dataset) == "paper_eval":
            # The authors drew their rows of MNLI and QNLI from the training sets.
            rows = datasets.without(rows, datasets.load(source, "paper_eval"))
        return datasets.hold_out(source, rows, size, profile.n_validation, profile.training_seed)

    def victim(
        self,
        dataset: str,
        model: str = "victim",
        rows: pd.DataFrame | None = None,
        name: str | None = None,
        origin: Json | None = None,
        fine_tune: FineTune | None = None,
        **changes: Any,
    ) -> Victim:
        """The data set's victim: the one that the profile names, or else one that is trained.

        Args:
            model: The profile's recipe, "victim" or "textcnn".
            rows: Other rows to train on. A replay has no rows, and knows such a victim by its
                `name` and its `origin`, which says in a few values how the rows were made.
            fine_tune: Your changed copy of `training.fine_tune`.
            **changes: To the recipe, such as `epochs=1`.
        """
        profile = self.profile
        if fine_tune:
            origin = {**(origin or {}), "code": code_digest(fine_tune)}
        if rows is not None and not origin:
            origin = {"rows": digest(rows.to_numpy().tolist())}
        name = name or named(model, changes | (origin or {}))
        recipe = profile.recipe(dataset, model, **changes)
        trained = profile.trained_victims.get(dataset) if name == "victim" else None
        options = profile.attack_keys(dataset, is_named=bool(trained))
        if trained:
            asked: Json = {"model": trained.model, "classes": trained.classes}
        else:
            size = profile.train_size(dataset)
            asked = {"recipe": recipe.stored(), "origin": origin or {"rows": size}}
            options["draft"] &= not recipe.is_textcnn
        export = f"{dataset}/victims/{named(name)}"
        if not self.computes(dataset):
            return Victim(dataset, name, "", options, self.measured(export, None, asked) or {})

        if trained:
            folder = find_model(trained.model)
            options["class_names"] = trained.classes
        else:
            from .training import train  # it loads torch, which a replay never needs

            usual_rows, validation = self.training_rows(dataset, size)
            rows = usual_rows if rows is None else rows
            labels = profile.sources[dataset].labels
            machine = (profile.device, profile.precision)
            root = self.folders.work / "victims"
            folder = str(train(recipe, rows, validation, labels, root, *machine, fine_tune))
        victim = Victim(dataset, name, folder, options)
        key = [victim.attacker().fingerprint, profile.n_accuracy, profile.seed]
        victim.facts = self.measured(export, lambda: describe(victim, profile), asked, key)
        return victim

    def attack(
        self, victim: Victim, rows: pd.DataFrame, method: str | Search = "clare", **changes: Any
    ) -> Run:
        """One run, measured and exported. What has been done before is not done again.

        A run is known by its victim, rows, method, settings and helper models, so a variant never
        takes the place of the original. `changes` are settings, a `preset`, a `precision` or
        helper models. Each changes that one thing, and keeps the rest of the profile's.
        """
        attack = self.prepare(victim, rows, method, **changes)
        return attack.run() if self.computes(victim.dataset) else attack.look_up()

    def prepare(
        self, victim: Victim, rows: pd.DataFrame, method: str | Search = "clare", **changes: Any
    ) -> Attack:
        """The same attack, not yet run. Its `results()` are neither measured nor exported."""
        return Attack(self.profile, self.folders, victim, rows, method, changes)

    def measured(
        self, name: str, compute: Callable[[], object] | None, asked: object, key: object = None
    ) -> Any:
        """A measurement other than a run, or None if it cannot be computed and was never exported.

        `asked` says what is measured. `key` is whatever else should have it measured again.
        """
        asked = json.loads(json.dumps(asked))
        if self.replay or not compute:
            exported = (read_measurement(shelf / f"{name}.json") for shelf in self.folders.shelves)
            return next((one["value"] for one in exported if one and _answers(one, asked)), None)
        kept = self.folders.work / "measured" / f"{digest([name, asked, key])}.json"
        stored = read_measurement(kept) or {"format": FORMAT, "asked": asked, "value": compute()}
        for path in (kept, self.folders.exported / f"{name}.json"):
            write_whole(path, json.dumps(stored, indent=1) + "\n")
        return stored["value"]


def _answers(stored: Json, asked: object) -> bool:
    # A file that does not say what was asked is known by its name alone.
    return bool(stored.get("asked", asked) == asked)


def parameters(namespace: Json, allowed: list[str]) -> Json:
    """Those that are set in a notebook. A misspelt name is refused; papermill lets it pass."""
    # Before the first study is made, a notebook holds no plain value but its parameters.
    for name, value in list(namespace.items() if "study" not in namespace else []):
        is_plain = isinstance(value, str | int | float | list | dict | None)
        if is_plain and name.islower() and not name.startswith("_") and name not in allowed:
            del namespace[name]  # so that it stays mended once its cell is
            check_names([name], allowed, "parameter")
    return {name: namespace[name] for name in allowed if namespace.get(name, ...) is not ...}


def _as_bool(replay: object) -> bool:
    try:
        return pydantic.TypeAdapter(bool).validate_python(replay or False)
    except pydantic.ValidationError:
        raise ClareError(f"replay must be true or false, not {replay!r}") from None
