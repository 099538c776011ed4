"""The side of a study that computes: trains its victims, runs its attacks, and measures them."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock

from clarelib.engine.cluster import start_cluster
from clarelib.engine.engine import Engine
from clarelib.engine.resume import run_attack
from clarelib.engine.scheduler import Cache
from clarelib.errors import ClareError
from clarelib.files.examples import read_examples
from clarelib.files.identity import records_name
from clarelib.files.records import read_manifest
from clarelib.files.rows import label_key
from clarelib.models import hardware
from clarelib.quality.grammar import Grammar
from clarelib.quality.metrics import Metrics
from clarelib.requests import predicted
from clarelib.results import Json, Results
from clarelib.search import METHODS
from clarelib.settings import Settings, make_settings
from clarelib.study import datasets
from clarelib.study.exports import Run
from clarelib.study.folders import home
from clarelib.study.plans import Plan, VictimPlan, victim_title
from clarelib.study.profiles import TEXTCNN, Profile, Trained
from clarelib.study.training import train, victim_inputs

# Large enough that the ablations and threshold sweeps of a data set find each other's answers.
CACHE_SIZE = 1_000_000


class Lab:
    def __init__(self, profile: Profile, work: Path) -> None:
        self.profile, self.work = profile, work
        self._checkpoints: dict[VictimPlan, Path] = {}
        self._caches: dict[object, Cache] = {}
        self._latest: tuple[object, Engine] | None = None

    def training_rows(self, victim: VictimPlan) -> tuple[pd.DataFrame, pd.DataFrame]:
        profile, source = self.profile, self.profile.sources[victim.dataset]
        size = profile.train_size(victim.dataset) if victim.share is None else profile.n_augmented
        rows, validation = datasets.training_rows(source, size, profile.n_validation, profile.training_seed)
        rows = rows.head(max(1, round(len(rows) * (victim.share or 1))))
        if victim.extra != "none":
            seed, clean = {"seed": profile.training_seed}, replace(victim, extra="none")
            plan = Plan(victim.dataset, profile.augment_method, settings=seed, against=clean)
            adversarial = self.attack(plan, rows)[0].training_rows()
            # The control repeats as many clean rows, and so trains for as many steps.
            rows = pd.concat([rows, adversarial if victim.extra == "adversarial" else rows.head(len(adversarial))])
        return rows, validation

    def checkpoint(self, victim: VictimPlan) -> Path:
        if victim not in self._checkpoints:
            device, (rows, validation) = self.device(), self.training_rows(victim)
            precision = hardware.best_precision(device, self.profile.precision)
            recipe, fp16 = replace(self.profile.recipe(victim), bf16=precision == "bf16"), precision == "fp16"
            labels, root = self.profile.sources[victim.dataset].labels, self.work / "victims"
            fp16 &= device.type == "cuda"
            self._checkpoints[victim] = train(recipe, rows, validation, labels, root, self.profile.device, fp16)
        return self._checkpoints[victim]

    def _named(self, victim: VictimPlan) -> Trained | None:
        """The profile's entry for a victim that is already trained."""
        named = {"victim": self.profile.trained_victims, "large_victim": self.profile.trained_large_victims}
        return named.get(victim.model, {}).get(victim.dataset) if victim.share is None else None

    def model(self, victim: VictimPlan) -> str:
        """Its name on the hub, or its folder. It is trained if need be."""
        if not (named := self._named(victim)):
            return str(self.checkpoint(victim))
        places = Path(named.model).expanduser(), home() / named.model
        return str(next((place.resolve() for place in places if place.is_dir()), named.model))

    def training(self, victim: VictimPlan) -> Json:
        """What is known of its training. Of another's model, that is only its name."""
        log, named = Path(self.model(victim)) / "training.json", self._named(victim)
        known = {"recipe": {"base": named.model}} if named and not log.is_file() else json.loads(log.read_bytes())
        return {key: known.get(key) for key in ("recipe", "train_rows", "steps", "validation")}

    def engine_options(self) -> Json:
        return self.profile.model_dump(include={"device", "precision", "encoder", "language_model", "synonyms"})

    def engine(self, victim: VictimPlan, **changes: str) -> Engine:
        """Only the latest stays in memory. The helper models' answers are kept for the next."""
        model, named, labels = self.model(victim), self._named(victim), self.profile.sources[victim.dataset].labels
        if self._latest is None or self._latest[0] != (victim, changes):
            options: Json = {**self.engine_options(), **changes, "class_names": named and named.classes}
            engine = Engine(model, cache_size=CACHE_SIZE, caches=self._caches, **options)
            if set(map(label_key, engine.victim.labels)) != set(map(label_key, labels)):
                raise ClareError(
                    f"the classes of {model} are {engine.victim.labels}; in trained_victims, `classes` must list those "
                    f"of {victim.dataset} ({', '.join(labels)}) in the order of the model's outputs"
                )
            self._latest = (victim, changes), engine
        return self._latest[1]

    def device(self) -> torch.device:
        return hardware.best_device(self.profile.device)

    def reduced_precision(self) -> str:
        return hardware.reduced_precision(self.device())

    def settings(self, plan: Plan) -> Settings:
        profile = self.profile
        draft = profile.draft and METHODS[plan.method].drafts and profile.recipe(plan.victim).base != TEXTCNN
        presets = [*filter(None, [profile.sources[plan.dataset].preset]), *["natural"] * plan.natural]
        changes = {"seed": profile.seed, "draft": draft, **profile.settings, **plan.settings}
        return make_settings(presets, plan.method, **changes)

    def describe(self, victim: VictimPlan) -> Json:
        """How it was trained, and which of the seeded test rows it gets right."""
        profile, test = self.profile, datasets.load(self.profile.sources[victim.dataset], "test")
        rows = test.sample(frac=1, random_state=profile.seed).iloc[: profile.n_accuracy]
        engine, words = self.engine(victim), list(map(datasets.word_count, rows.text, rows.text_pair))
        answers = [label_key(engine.victim.labels[predicted(p)]) for p in engine.ask("confirm", victim_inputs(rows))]
        return {
            **self.training(victim),
            "labels": engine.victim.labels,
            "fingerprint": engine.victim.fingerprint,
            "augment_method": None if victim.extra == "none" else profile.augment_method,
            "test_rows": len(test),
            "mean_words": sum(words) / len(rows),
            "majority": float(rows.label.value_counts(normalize=True).max()),
            "correct": "".join(str(int(right)) for right in rows.label.map(label_key) == answers),
            "short": "".join(str(int(count <= datasets.MAX_SAMPLE_WORDS)) for count in words),
        }

    def attack(self, plan: Plan, rows: pd.DataFrame) -> tuple[Results, Path]:
        """Plans with one identity and the same first rows share their records, whichever notebook or job made them."""
        profile, settings, examples = self.profile, self.settings(plan), read_examples(rows)
        changes = {name: value for name in ("infiller", "precision") if (value := getattr(plan, name))}
        engine, named = self.engine(plan.victim, **changes), self._named(plan.victim)
        options = self.engine_options() | changes | {"class_names": engine.victim.labels}
        workers = start_cluster(profile.workers, profile.ray_address, engine.victim.name, options)
        with workers if profile.workers or profile.ray_address else nullcontext(engine) as attacker:
            data = examples.texts[0], examples.pairs[0], *(named and named.classes or ())
            out = self.work / plan.dataset / records_name(attacker.identity(plan.method, settings), *data)
            out.parent.mkdir(parents=True, exist_ok=True)
            # Another job may be making the same records. It is waited for, where a second writer would be refused.
            with FileLock(out.with_suffix(".turn")):
                return run_attack(attacker, examples, plan.method, settings, out), out

    def run(self, plan: Plan, rows: pd.DataFrame, grammar: Grammar, earlier: Run | None) -> Run:
        results, path = self.attack(plan, rows)
        profile, recorded = self.profile, read_manifest(path)
        fingerprint = recorded["identity"]["victim_fingerprint"]
        metrics = Metrics(profile.language_model, profile.sim_encoder, profile.device, grammar, fingerprint)
        known = earlier.rows if earlier and earlier.manifest["metrics"] == metrics.models else []
        measured = metrics.rows(results, known)
        manifest = {
            "identity": recorded["identity"] | {"victim": victim_title(self.training(plan.victim)["recipe"])},
            "noted": recorded["noted"],
            "split": profile.split_of(plan.dataset),
            "metrics": metrics.models,
            "grammar_failure": grammar.failure
            if any(row["edits"] and row["gerr"] is None for row in measured)
            else None,
        }
        return Run(manifest, measured)
