"""One attack of a study. It is either run, measured and exported, or looked up."""

import atexit
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
from filelock import FileLock
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

import clarelib
from clarelib import Results
from clarelib.api import ATTACKER_OPTIONS, HELPER_ROLES, planned_identity
from clarelib.files import (
    differences,
    digest,
    file_digest,
    is_outdated,
    read_manifest,
    row_digest,
    write_run,
)
from clarelib.quality import Grammar, Metrics
from clarelib.results import Json
from clarelib.search import Search, method_name

from .folders import Folders, named
from .profiles import Profile
from .runs import Run, code_digest
from .victims import Victim


def _our_searches() -> list[str]:
    package = Path(clarelib.__path__[0])
    patterns = ["search/*.py", "audit/*.py", "audit/searches/*.py"]
    return [file_digest(path) for pattern in patterns for path in sorted(package.glob(pattern))]


# An edit to a search's file may or may not have been loaded, so both states go into a run's key.
_AS_IMPORTED = _our_searches()


@cache
def _grammar() -> Grammar:
    """Its server takes seconds to start, so all of a process's runs share one."""
    grammar = Grammar()
    atexit.register(grammar.close)
    return grammar


class Attack:
    def __init__(
        self,
        profile: Profile,
        folders: Folders,
        victim: Victim,
        rows: pd.DataFrame,
        method: str | Search,
        changes: Json,
    ) -> None:
        self.profile = profile
        self.folders = folders
        self.victim = victim
        self.rows = rows
        self.method = method

        options = victim.options | changes
        baselines = options.pop("baselines")
        # The profile's key is for the paper's two searches. Any other keeps its own default.
        if method not in ("clare", "clare-released") and "draft" not in changes:
            del options["draft"]
        self.models = {key: options.pop(key) for key in ATTACKER_OPTIONS if key in options}
        self.settings = {
            "preset": profile.sources[victim.dataset].preset or "paper",
            "seed": profile.seed,
            **options,
            **baselines.get(method, {}),
            **profile.settings,
            **{key: value for key, value in changes.items() if key in options},
        }
        against = {} if victim.name == "victim" else {"against": victim.name}
        _, _, short_name = method_name(method).rpartition(":")
        self.title = named(short_name, changes | against, with_hash=False)
        self.code = None if isinstance(method, str) else code_digest(method)

        # All that a run is known by, as far as it can be told with no model loaded.
        helpers = {role: self.models.get(role) for role in HELPER_ROLES}
        classes = victim.facts.get("labels", [])
        self.wanted: Json = planned_identity(method, classes, **helpers, **self.settings) | {
            "victim_fingerprint": victim.facts.get("fingerprint"),
            "precision": self.models["precision"],
            "sim_encoder": profile.sim_encoder,
            "code": self.code,
        }

    def file_name(self, run: Run) -> str:
        return f"{self.title}-{digest([self.wanted, run.rows[0]['hash']])[:8]}.jsonl"

    def look_up(self) -> Run:
        """The exported run that has most of the rows, or else one that says what is missing."""
        dataset = self.victim.dataset
        found = []
        unlike: list[list[str]] = []
        for shelf in self.folders.shelves:
            own = []
            for path in sorted(shelf.glob(f"{dataset}/*.jsonl")):
                if faults := self._differences(read_manifest(path)):
                    unlike.append(faults)
                elif self._has_our_rows(run := Run.read(path)):
                    own.append(run)
                else:
                    unlike.insert(0, ["it has other rows"])
            # Runs in several precisions may all do. The one that was asked for in this way is best.
            found += sorted(own, key=lambda run: run.manifest.get("title") != self.title)
        if not found:
            nearest = min(unlike, key=len, default=["there is none"])
            return Run(dataset, missing="; ".join(nearest))
        best = max(found, key=lambda run: min(len(run.rows), len(self.rows)))
        return replace(best, rows=best.rows[: len(self.rows)], texts=self.rows)

    def _differences(self, manifest: Json) -> list[str]:
        wanted = self.wanted
        stored = manifest["identity"] | {"code": manifest.get("code")}
        stored["sim_encoder"] = manifest["metrics"]["encoder"]
        # A run names only the models that it used, and one from before a refinement still stands.
        keys = (wanted.keys() & stored.keys()) - {"revision"}
        if wanted["precision"] == "auto":
            keys.discard("precision")
        if "draft" not in self.settings and self.method == "clare-natural":
            keys.discard("draft")  # it drafts if the victim can
        if _same_synonyms(stored.get("synonyms", ""), wanted["synonyms"]):
            keys.discard("synonyms")
        faults = [
            f"its {key} is {stored[key]}, not {wanted[key]}"
            for key in sorted(keys)
            if stored[key] != wanted[key]
        ]
        return [*faults, "its method has been corrected since"] if is_outdated(stored) else faults

    def _has_our_rows(self, run: Run) -> bool:
        if self.rows.text.notna().all():
            hashes = map(row_digest, self.rows.text, self.rows.text_pair)
            return all(row["hash"] == ours for row, ours in zip(run.rows, hashes, strict=False))
        is_beginning = list(self.rows.index) == list(range(len(self.rows)))
        return is_beginning and run.manifest["split"] == self.rows.attrs.get("split")

    def results(self) -> Results:
        return self._recorded()[0]

    def _recorded(self, earlier: Run | None = None) -> tuple[Results, Path]:
        """The results with their text, and the file that keeps them. All jobs share those files."""
        attacker = self.victim.attacker(**self.models)
        first = self.rows.iloc[0]
        identity = attacker.identity(self.method, **self.settings)
        identity["first_row"] = row_digest(first.text, first.text_pair)
        # The fingerprint stands for the victim, wherever its folder is.
        run = digest([identity | {"victim": None}, self.models.get("class_names")])
        code = digest([self.code, _AS_IMPORTED, _our_searches()])
        out = self.folders.work / self.victim.dataset / f"{run}-{code}.jsonl"
        out.parent.mkdir(parents=True, exist_ok=True)
        # Another job may be making the same records, and is waited for.
        with FileLock(out.with_suffix(".turn")):
            is_new_here = not any(out.parent.glob(f"{run}-*.jsonl"))
            # A larger sample goes on from its export, so that a study can grow on another machine.
            is_beginning = earlier and len(earlier.rows) < len(self.rows) and is_new_here
            if earlier and is_beginning and not differences(earlier.identity, identity):
                write_run(out, earlier.results, identity, earlier.manifest["noted"]["hardware"])
            # With a limit, records of a larger sample are no sign that rows have been lost.
            options = {"method": self.method, "out": out, "limit": len(self.rows)}
            return attacker.attack(self.rows, **options, **self.settings), out

    def run(self) -> Run:
        earlier = self.look_up()
        results, records = self._recorded(earlier)
        recorded = read_manifest(records)
        metrics = Metrics(
            _grammar(),
            encoder=self.profile.sim_encoder,
            device=self.profile.device,
            victim_fingerprint=self.victim.facts["fingerprint"],
        )
        measured = metrics.rows(results, earlier.rows)
        lacks_gerr = any(row["edits"] and row["gerr"] is None for row in measured)
        models = [recorded["identity"].get(role) for role in HELPER_ROLES]
        models += [self.victim.facts["recipe"]["base"], *metrics.models.values()]
        manifest = {
            "title": self.title,
            "identity": recorded["identity"] | {"victim": self.victim.title},
            "code": self.code,
            "noted": recorded["noted"],
            "revisions": revisions(models) | {"data": self.rows.attrs.get("revision")},
            "split": self.rows.attrs.get("split"),
            "metrics": metrics.models,
            "grammar_failure": _grammar().failure if lacks_gerr else None,
        }
        run = Run(self.victim.dataset, manifest, measured, self.rows)
        # It takes the name of the export that it repeats, if there is one.
        is_repeat = earlier.manifest.get("title") == self.title
        name = earlier.path.name if earlier.path and is_repeat else self.file_name(run)
        path = self.folders.exported / run.dataset / name
        # A trial on a few rows never takes the place of hours of work.
        if not path.is_file() or len(Run.read(path).rows) <= len(run.rows):
            run.write(path)
        return run


def _same_synonyms(stored: str, wanted: str) -> bool:
    """A run names its file of synonyms, with a hash. `auto` is whichever real one is at hand."""
    file, _, _ = stored.partition("#")
    if file == "demo_synonyms.tsv":
        return wanted == "demo"
    return wanted == "auto" or Path(wanted).name == file


def revisions(models: list[str | None]) -> dict[str, str]:
    """The commit of each of these that came from the hub. Its cache keeps a folder for each."""
    commits = {}
    for name in filter(None, models):
        try:
            config = try_to_load_from_cache(name, "config.json")
        except HFValidationError:  # a folder or a file
            continue
        if isinstance(config, str):
            commits[name] = Path(config).parent.name
    return commits
