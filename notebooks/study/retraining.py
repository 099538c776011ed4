"""Table 8: victims trained with and without adversarial rows, each with several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from clarelib.quality.intervals import Interval, difference, estimate, share
from clarelib.results import Json

from . import datasets, tables
from .exports import Run
from .plans import ExtraRows, Plan, RecipeName, VictimPlan, victim_title
from .profiles import Profile
from .study import Study

MODELS: tuple[RecipeName, ...] = ("victim", "textcnn")
TRAINING: dict[ExtraRows, str] = {"none": "clean", "clean": "control", "adversarial": "adversarial"}
MEASURES = ("Accuracy", "A-rate", tables.CAPPED_RATE, "Edits")


def clean_victims(profile: Profile) -> list[VictimPlan]:
    """One for each setting of the table: a kind of model, on a share of the rows."""
    settings = product(MODELS, profile.augment_shares)
    return [VictimPlan(profile.focus, model, portion) for model, portion in settings]


def attacks_on(victim: VictimPlan, profile: Profile) -> list[Plan]:
    """`clare` against it, once for each seed that it is trained with."""
    repeats = [replace(victim, repeat=number) for number in range(profile.n_seeds)]
    return [Plan(one.dataset, name=one.name, size=profile.n_other, against=one) for one in repeats]


def plans(profile: Profile) -> list[Plan]:
    return [
        plan
        for clean, extra in product(clean_victims(profile), TRAINING)
        for plan in attacks_on(replace(clean, extra=extra), profile)
    ]


@dataclass(frozen=True)
class Repeats:
    """Victims that differ only in their training seed, and the attack on each."""

    facts: list[Json]
    runs: dict[tuple[str, str], Run]

    @classmethod
    def read(cls, study: Study, victim: VictimPlan) -> "Repeats | None":
        """None unless every seed's victim and run have been exported."""
        facts = []
        runs = {}
        for plan in attacks_on(victim, study.profile):
            known = study.measured(plan.victim.export_name)
            run = study.read(*plan.key)
            if not known or not run:
                return None
            facts.append(known)
            runs[plan.key] = run
        return cls(facts, runs)

    def by_seed(self, measure: str) -> pd.DataFrame:
        """A line for each test row, and a column for each seed."""
        if measure == "Accuracy":
            columns = [tables.correct(facts) for facts in self.facts]
        elif measure == tables.CAPPED_RATE:
            columns = [run.broken_within(tables.CAP) for run in self.runs.values()]
        else:
            columns = [run.scores[measure] for run in self.runs.values()]
        return pd.concat(columns, axis=1, ignore_index=True).sort_index()

    def by_row(self, measure: str) -> pd.Series:
        """Each row's mean over the seeds. So three seeds do not pass for three times the rows."""
        return self.by_seed(measure).mean(axis=1)

    def level(self, measure: str) -> Interval:
        values = self.by_row(measure)
        return estimate(values) if measure == "Edits" else _rate(values, least=0)

    def less(self, other: "Repeats", measure: str) -> Interval:
        """The difference, on the rows that both have."""
        ours, theirs = self.by_row(measure), other.by_row(measure)
        if measure == "Edits":
            return difference(ours, theirs)
        return _rate((ours - theirs).dropna(), least=-100)


def _rate(percentages: pd.Series, least: float) -> Interval:
    return share(percentages, pd.Series(1, percentages.index), least)


def table(study: Study) -> tuple[pd.DataFrame, str]:
    """Table 8, and its note."""
    lines = []
    found: list[Repeats] = []
    for clean in clean_victims(study.profile):
        trained = {
            name: Repeats.read(study, replace(clean, extra=extra))
            for extra, name in TRAINING.items()
        }
        own = [repeats for repeats in trained.values() if repeats]
        model = tables.short(victim_title(own[0].facts[0]["recipe"])) if own else clean.model
        names = {"Victim": model, "Data": f"{clean.share:.0%}"}
        for name, repeats in trained.items():
            lines.append(names | {"Training": name} | _levels(repeats))
        for name in ("clean", "control"):
            changes = _differences(trained["adversarial"], trained[name])
            lines.append(names | {"Training": f"adversarial less {name}"} | changes)
        found += own
    return pd.DataFrame(lines, dtype=object).fillna(""), _note(study.profile, found)


def _text(measure: str, found: Interval) -> str:
    return found.text(tables.DIGITS.get(measure, 1))


def _levels(repeats: Repeats | None) -> Json:
    if not repeats:
        return {"Train": tables.NOT_RUN}
    cells = {"Train": repeats.facts[0]["train_rows"], "Attacked": len(repeats.by_row("A-rate"))}
    for measure in MEASURES:
        cells[measure] = _text(measure, repeats.level(measure))
    for measure in ("Accuracy", "A-rate"):
        means = repeats.by_seed(measure).mean()
        cells[f"{measure} by seed"] = ", ".join(f"{mean:.1f}" for mean in means)
    return cells


def _differences(first: Repeats | None, second: Repeats | None) -> Json:
    if not first or not second:
        return {"Train": tables.NOT_RUN}
    cells = {measure: _text(measure, first.less(second, measure)) for measure in MEASURES}
    return {"Attacked": first.less(second, "A-rate").rows} | cells


def _note(profile: Profile, found: Sequence[Repeats]) -> str:
    if not found:
        return "Not run."
    victims = [repeats.facts[0] for repeats in found]
    makers = {_maker(facts) for facts in victims if facts["augment_method"]}
    runs = [run for repeats in found for run in repeats.runs.values()]
    return (
        f"{datasets.title(profile.focus)}. Training seeds: {profile.n_seeds}. "
        f"Adversarial rows: {', '.join(sorted(makers)) or 'none yet'}. Attack: clare. "
        f"Rows behind an accuracy: {len(victims[0]['correct']):,}. {tables.provenance(runs)}"
    )


def _maker(facts: Json) -> str:
    cap = facts.get("augment_edits")
    return f"{facts['augment_method']}, at most {cap} edits" if cap else facts["augment_method"]
