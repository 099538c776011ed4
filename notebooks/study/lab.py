"""The side of a study that computes: it trains the victims, runs the attacks and measures them."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock

from clarelib import Attacker, ClareError, Results
from clarelib.files.digest import digest
from clarelib.files.identity import differences
from clarelib.files.manifests import read_manifest
from clarelib.files.records import Recorder, row_digest
from clarelib.files.rows import label_key
from clarelib.models import hardware
from clarelib.quality.grammar import Grammar
from clarelib.quality.metrics import Metrics
from clarelib.requests import predicted
from clarelib.results import Json

from . import datasets, sampled
from .exports import Run
from .folders import home
from .plans import Plan, VictimPlan, victim_title
from .profiles import TEXTCNN, Profile, Recipe
from .training import train

# Large enough that the ablations and the sweeps of a data set find each other's answers.
CACHE_SIZE = 1_000_000


def records_name(identity: Json, *data: object) -> str:
    """The file that keeps a run. `data` tell its rows from others."""
    _, _, method = identity["method"].rpartition(":")
    # The fingerprint stands for the victim, wherever its folder is.
    return f"{method}-{digest([identity | {'victim': None}, *data])}.jsonl"


def _restore_records(export: Run, rows: pd.DataFrame, identity: Json, out: Path) -> None:
    """Writes the export's rows to `out`, with their text, if they are the beginning of this run."""
    identity = identity | {"first_row": row_digest(rows.text.iloc[0], rows.text_pair.iloc[0])}
    if differences(export.manifest["identity"], identity) or not export.begins(rows):
        return
    with Recorder(out, identity) as recorder:
        recorder.begin(len(export.rows), export.manifest["noted"]["hardware"], answers={})
        for result in export.with_text(rows):
            recorder.append(result)


class Lab:
    def __init__(self, profile: Profile, work: Path) -> None:
        self.profile = profile
        self.work = work
        self._checkpoints: dict[VictimPlan, Path] = {}
        self._latest: tuple[object, Attacker] | None = None

    def device(self) -> torch.device:
        return hardware.best_device(self.profile.device)

    def reduced_precision(self) -> str:
        return hardware.reduced_precision(self.device())

    # --- Victims ---

    def training_rows(self, victim: VictimPlan) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Those that it is trained on, and those that it is validated on."""
        profile = self.profile
        source = profile.sources[victim.dataset]
        size = profile.train_size(victim.dataset)
        if victim.share:
            # The paper's shares are of the official training set, of which we may have a part.
            whole = profile.n_augmented or source.train_size or len(datasets.load(source, "train"))
            size = max(1, round(victim.share * whole))
        rows, validation = datasets.training_rows(
            source, size, profile.n_validation, profile.training_seed
        )
        if victim.extra == "none":
            return rows, validation

        results, _ = self.attack(self.augmenting(victim), rows)
        adversarial = results.training_rows(valid_only=False)  # the paper trains on them all
        # The control repeats as many clean rows, and so trains for as many steps.
        extra = adversarial if victim.extra == "adversarial" else rows.head(len(adversarial))
        return pd.concat([rows, extra]), validation

    def augmenting(self, victim: VictimPlan) -> Plan:
        """The attack that makes its adversarial rows. It takes hours, so the repeats share it."""
        profile = self.profile
        is_sampled = profile.augment_method == sampled.NAME
        return Plan(
            victim.dataset,
            sampled.clare_sampled if is_sampled else profile.augment_method,
            settings={"seed": profile.training_seed, "max_edits": profile.augment_edits},
            against=replace(victim, extra="none", repeat=0),
        )

    def checkpoint(self, victim: VictimPlan) -> Path:
        if victim not in self._checkpoints:
            rows, validation = self.training_rows(victim)
            recipe = self.profile.recipe(victim)
            self._checkpoints[victim] = self.trained_on(recipe, rows, validation, victim.dataset)
        return self._checkpoints[victim]

    def trained_on(
        self, recipe: Recipe, rows: pd.DataFrame, validation: pd.DataFrame, dataset: str
    ) -> Path:
        """The folder of a model that is trained on these rows."""
        device = self.device()
        wanted = "int8" if recipe.int8 else self.profile.precision
        precision = hardware.best_precision(device, wanted)
        return train(
            replace(recipe, bf16=precision == "bf16"),
            rows,
            validation,
            labels=self.profile.sources[dataset].labels,
            root=self.work / "victims",
            device_name=self.profile.device,
            fp16=precision == "fp16" and device.type == "cuda",
        )

    def model(self, victim: VictimPlan) -> str:
        """Its name on the hub, or its folder. It is trained if need be."""
        trained = self.profile.trained(victim)
        if not trained:
            return str(self.checkpoint(victim))
        for folder in (Path(trained.model).expanduser(), home() / trained.model):
            if folder.is_dir():
                return str(folder.resolve())
        return trained.model

    def training(self, victim: VictimPlan) -> Json:
        """What is known of its training. Of someone else's model, that is only its name."""
        log = Path(self.model(victim)) / "training.json"
        trained = self.profile.trained(victim)
        if trained and not log.is_file():
            known = {"recipe": {"base": trained.model}}
        else:
            known = json.loads(log.read_bytes())
        return {key: known.get(key) for key in ("recipe", "train_rows", "steps", "validation")}

    def attacker_options(self, victim: VictimPlan) -> Json:
        trained = self.profile.trained(victim)
        options = self.profile.model_dump(include={"device", "precision", "encoder", "synonyms"})
        return options | {"class_names": trained and trained.classes}

    def attacker(self, victim: VictimPlan, **changes: str) -> Attacker:
        """Only the latest stays in memory."""
        if self._latest and self._latest[0] == (victim, changes):
            return self._latest[1]
        model = self.model(victim)
        options: Json = self.attacker_options(victim) | changes
        attacker = Attacker(model, cache_size=CACHE_SIZE, **options)
        labels = self.profile.sources[victim.dataset].labels
        if set(map(label_key, attacker.classes)) != set(map(label_key, labels)):
            raise ClareError(
                f"the classes of {model} are {attacker.classes}; in trained_victims, `classes` "
                f"must list those of {victim.dataset} ({', '.join(labels)}) in the order of the "
                "model's outputs"
            )
        self._latest = ((victim, changes), attacker)
        return attacker

    def describe(self, victim: VictimPlan) -> Json:
        """How it was trained, and which of the seeded test rows it gets right."""
        profile = self.profile
        test = datasets.load(profile.sources[victim.dataset], "test")
        rows = test.sample(frac=1, random_state=profile.seed).iloc[: profile.n_accuracy]
        attacker = self.attacker(victim)
        classes = attacker.classes
        answers = attacker.predict(datasets.victim_inputs(rows))
        predictions = [label_key(classes[predicted(answer)]) for answer in answers]
        is_right = rows.label.map(label_key) == predictions
        lengths = list(map(datasets.word_count, rows.text, rows.text_pair))
        return {
            **self.training(victim),
            "labels": classes,
            "fingerprint": attacker.fingerprint,
            "augment_method": None if victim.extra == "none" else profile.augment_method,
            "augment_edits": None if victim.extra == "none" else profile.augment_edits,
            "test_rows": len(test),
            "mean_words": sum(lengths) / len(rows),
            "majority": float(rows.label.value_counts(normalize=True).max()),
            # A digit for each row.
            "correct": "".join(str(int(right)) for right in is_right),
            "short": "".join(str(int(length <= datasets.MAX_SAMPLE_WORDS)) for length in lengths),
        }

    # --- Attacks ---

    def options(self, plan: Plan) -> Json:
        """The plan's method, preset and settings, as `Attacker.attack` takes them."""
        profile = self.profile
        has_drafts = plan.method in ("clare", "clare-released", sampled.clare_sampled)
        is_transformer = profile.recipe(plan.victim).base != TEXTCNN
        return {
            "method": plan.method,
            "preset": plan.preset or profile.preset_of(plan.dataset),
            "seed": profile.seed,
            "draft": profile.draft and has_drafts and is_transformer,
            **profile.settings,
            **plan.settings,
        }

    def _attacker_of(self, plan: Plan) -> AbstractContextManager[Attacker]:
        profile = self.profile
        asked_for = {name: getattr(plan, name) for name in ("infiller", "precision")}
        changes = {name: value for name, value in asked_for.items() if value}
        if not (profile.workers or profile.ray_address):
            return nullcontext(self.attacker(plan.victim, **changes))
        cluster: Json = {"workers": profile.workers, "ray_address": profile.ray_address}
        options: Json = self.attacker_options(plan.victim) | changes | cluster
        return Attacker(self.model(plan.victim), **options)

    def attack(
        self, plan: Plan, rows: pd.DataFrame, earlier: Run | None = None
    ) -> tuple[Results, Path]:
        """Plans with one identity and the same first row share their records, across all jobs.

        A larger sample goes on from an `earlier` export of the same run, so that a study can grow
        on another machine. A sample of the same size is a rerun, and takes nothing from it.
        """
        options = self.options(plan)
        first = rows.iloc[0]
        class_names = self.attacker_options(plan.victim)["class_names"] or ()
        with self._attacker_of(plan) as attacker:
            identity = attacker.identity(**options)
            name = records_name(identity, first.text, first.text_pair or None, *class_names)
            out = self.work / plan.dataset / name
            out.parent.mkdir(parents=True, exist_ok=True)
            # Another job may be making the same records, and is waited for.
            with FileLock(out.with_suffix(".turn")):
                if earlier and len(earlier.rows) < len(rows) and not out.exists():
                    _restore_records(earlier, rows, identity, out)
                # With a limit, records of a larger sample are no sign that rows have been lost.
                return attacker.attack(rows, out=out, limit=len(rows), **options), out

    def run(self, plan: Plan, rows: pd.DataFrame, grammar: Grammar, earlier: Run | None) -> Run:
        """The attack, measured. What an `earlier` export has measured is not measured again."""
        results, records = self.attack(plan, rows, earlier)
        recorded = read_manifest(records)
        metrics = Metrics(
            grammar,
            encoder=self.profile.sim_encoder,
            device=self.profile.device,
            victim_fingerprint=recorded["identity"]["victim_fingerprint"],
        )
        known = earlier.rows if earlier and earlier.manifest["metrics"] == metrics.models else []
        measured = metrics.rows(results, known)
        lacks_gerr = any(row["edits"] and row["gerr"] is None for row in measured)
        title = victim_title(self.training(plan.victim)["recipe"])
        manifest = {
            "identity": recorded["identity"] | {"victim": title},
            "noted": recorded["noted"],
            "split": self.profile.split_of(plan.dataset, plan.split),
            "metrics": metrics.models,
            "grammar_failure": grammar.failure if lacks_gerr else None,
        }
        return Run(manifest, measured)
