"""The side of a study that computes: trains its victims, runs its attacks, and measures them."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from clarelib.cluster import start_cluster
from clarelib.engine import DEFAULT_MODELS, Engine
from clarelib.errors import ClareError
from clarelib.identity import records_name
from clarelib.inputs import read_examples
from clarelib.models import hardware
from clarelib.records import read_manifest
from clarelib.results import Results
from clarelib.search import method_named
from clarelib.search.target import top_class
from clarelib.session import run_attack
from clarelib.settings import Settings, make_settings
from clarelib.study import datasets
from clarelib.study.exports import Run
from clarelib.study.grammar import Grammar
from clarelib.study.metrics import Metrics
from clarelib.study.plans import Plan, Victim, victim_title
from clarelib.study.profiles import Profile, checkout
from clarelib.study.training import TEXTCNN, Recipe, train, victim_inputs

# Large enough that the ablations and threshold sweeps of a data set find each other's answers.
CACHE_SIZE = 3_000_000


class Lab:
    def __init__(self, profile: Profile, work: Path) -> None:
        self.profile, self.work = profile, work
        self._checkpoints: dict[Victim, Path] = {}
        self._engine: tuple[Victim, Engine] | None = None

    def training_rows(self, victim: Victim) -> tuple[pd.DataFrame, pd.DataFrame]:
        profile = self.profile
        size = profile.train_size(victim.dataset) if victim.share is None else profile.n_augmented
        rows, validation = datasets.training_rows(victim.dataset, size, profile.n_validation, profile.seed)
        rows = rows.head(max(1, round(len(rows) * (victim.share or 1))))
        if victim.extra != "none":
            plan = Plan(victim.dataset, profile.augment_method, victim=replace(victim, extra="none"))
            adversarial = self.attack(plan, rows)[0].training_rows()
            # The control repeats as many clean rows, and so trains for as many steps.
            rows = pd.concat([rows, adversarial if victim.extra == "adversarial" else rows.head(len(adversarial))])
        return rows, validation

    def checkpoint(self, victim: Victim) -> Path:
        if victim not in self._checkpoints:
            values = {"base": TEXTCNN, "seed": self.profile.seed} | getattr(self.profile, victim.model)
            if victim.model == "victim":
                values |= self.profile.victim_changes.get(victim.dataset, {})
                values |= self.profile.retrained_changes if victim.share else {}
            device = self.device()
            precision = hardware.best_precision(device, self.profile.precision)
            recipe, fp16 = (
                Recipe(**values | {"bf16": precision == "bf16"}),
                (device.type, precision) == ("cuda", "fp16"),
            )
            rows, validation = self.training_rows(victim)
            labels, root = datasets.source(victim.dataset).labels, self.work / "victims"
            self._checkpoints[victim] = train(recipe, rows, validation, labels, root, self.profile.device, fp16)
        return self._checkpoints[victim]

    def _named(self, victim: Victim) -> dict[str, Any]:
        """The profile's entry for a victim that is already trained, or nothing."""
        return self.profile.trained_victims.get(victim.dataset, {}) if victim == Victim(victim.dataset) else {}

    def model(self, victim: Victim) -> str:
        """Its name on the hub, or its folder. It is trained if need be."""
        if name := self._named(victim).get("model"):
            return str(checkout() / name) if (checkout() / name).is_dir() else str(name)
        return str(self.checkpoint(victim))

    def training(self, victim: Victim) -> dict[str, Any]:
        """What is known of its training. Of another's model, that is only its name."""
        log = Path(self.model(victim)) / "training.json"
        known = json.loads(log.read_bytes()) if log.is_file() else {"recipe": {"base": self._named(victim)["model"]}}
        return {key: known.get(key) for key in ("recipe", "train_rows", "steps", "validation")}

    def engine_options(self) -> dict[str, Any]:
        names = ("device", "precision", "encoder", "language_model", "synonyms")
        return {name: getattr(self.profile, name) for name in names}

    def engine(self, victim: Victim, infiller: str | None = None) -> Engine:
        """Only the latest victim stays in memory. Answers that do not depend on it are kept for the next."""
        model, infiller = self.model(victim), infiller or DEFAULT_MODELS["infiller"]
        if self._engine is None or self._engine[0] != victim:
            classes, labels = self._named(victim).get("classes"), datasets.source(victim.dataset).labels
            engine = Engine(model, class_names=classes, cache_size=CACHE_SIZE, **self.engine_options())
            if set(engine.victim.labels) != set(labels):
                raise ClareError(
                    f"the classes of {model} are {engine.victim.labels}; in trained_victims, `classes` must list those "
                    f"of {victim.dataset} ({', '.join(labels)}) in the order of the model's outputs"
                )
            if self._engine and self._engine[0].dataset == victim.dataset:
                engine.services["compare"].cache = self._engine[1].services["compare"].cache
                if self._engine[1].models["infiller"] == engine.models["infiller"]:
                    engine.services["fill"].cache = self._engine[1].services["fill"].cache
            self._engine = victim, engine
        engine = self._engine[1]
        if engine.models["infiller"] != infiller:
            engine.models["infiller"] = infiller
            engine.services["fill"].cache, engine.services["vocabulary"].cache = {}, {}
        return engine

    def device(self) -> Any:
        return hardware.best_device(self.profile.device)

    def reduced_precision(self) -> str:
        return hardware.reduced_precision(self.device())

    def settings(self, plan: Plan) -> Settings:
        draft = self.profile.draft and method_named(plan.method).drafts and plan.target.model != "textcnn"
        changes = {"seed": self.profile.seed, "draft": draft, **self.profile.settings, **plan.settings}
        return make_settings(datasets.source(plan.dataset).preset or plan.dataset, plan.method, **changes)

    def describe(self, victim: Victim) -> dict[str, Any]:
        """How it was trained, and which of the seeded test rows it gets right."""
        profile, test = self.profile, datasets.load(victim.dataset, "test")
        rows = test.sample(frac=1, random_state=profile.seed).iloc[: profile.n_accuracy]
        engine, words = self.engine(victim), list(map(datasets.word_count, rows.text, rows.text_pair))
        predicted = [engine.victim.labels[top_class(p)] for p in engine.ask("confirm", victim_inputs(rows))]
        return {
            **self.training(victim),
            "labels": engine.victim.labels,
            "fingerprint": engine.victim.fingerprint,
            "augment_method": None if victim.extra == "none" else profile.augment_method,
            "test_rows": len(test),
            "mean_words": sum(words) / len(rows),
            "majority": float(rows.label.value_counts(normalize=True).max()),
            "correct": "".join(str(int(right)) for right in rows.label == predicted),
            "short": "".join(str(int(count <= datasets.MAX_SAMPLE_WORDS)) for count in words),
        }

    def attack(self, plan: Plan, rows: pd.DataFrame) -> tuple[Results, Path]:
        """Plans with one identity and the same first rows share their records, whichever notebook made them."""
        profile, settings, examples = self.profile, self.settings(plan), read_examples(rows)
        engine = self.engine(plan.target, plan.infiller)
        options = self.engine_options()
        options.update(infiller=engine.models["infiller"], class_names=engine.victim.labels)
        if plan.precision not in (None, engine.runner.precision):
            options["precision"] = plan.precision
            engine = Engine(engine.victim.name, **options)
        workers = start_cluster(profile.workers, profile.ray_address, engine.victim.name, options)
        with workers if profile.workers or profile.ray_address else nullcontext(engine) as attacker:
            first_row, classes = (examples.texts[0], examples.pairs[0]), self._named(plan.target).get("classes", ())
            out = (
                self.work / plan.dataset / records_name(attacker.identity(plan.method, settings), *first_row, *classes)
            )
            return run_attack(attacker, examples, plan.method, settings, out), out

    def run(self, plan: Plan, rows: pd.DataFrame, grammar: Grammar, earlier: Run | None) -> Run:
        results, path = self.attack(plan, rows)
        profile, recorded = self.profile, read_manifest(path)
        fingerprint = recorded["identity"]["victim_fingerprint"]
        metrics = Metrics(profile.language_model, profile.sim_encoder, profile.device, grammar, fingerprint)
        measured = metrics.rows(
            results, earlier.rows if earlier and earlier.manifest["metrics"] == metrics.models else ()
        )
        manifest = {
            "identity": recorded["identity"] | {"victim": victim_title(self.training(plan.target)["recipe"])},
            "noted": recorded["noted"],
            "split": self.profile.split_of(plan.dataset),
            "metrics": metrics.models,
            "grammar_failure": metrics.grammar.failure
            if any(r["edits"] and r["gerr"] is None for r in measured)
            else None,
        }
        return Run(manifest, measured)
