"""Table 8's victims, each trained with several seeds. `06` makes them, and `09` judges them."""

from dataclasses import dataclass

import pandas as pd

from clarelib.quality import Interval, difference, estimate, share

from .runs import Run
from .study import Study
from .victims import Victim


def training_size(study: Study, portion: float) -> int:
    """The paper's shares are of the official training set, of which we may have a part."""
    profile = study.profile
    whole = profile.n_augmented or profile.sources[profile.focus].train_size
    return max(1, round(portion * (whole or len(study.training_rows(profile.focus, None)[0]))))


@dataclass
class Repeats:
    """Victims that differ only in their training seed, and `clare`'s attack on each."""

    victims: list[Victim]
    runs: list[Run]

    @classmethod
    def of(
        cls, study: Study, model: str, portion: float, extra: str, rows: pd.DataFrame | None = None
    ) -> "Repeats":
        """`extra` is what `rows` have besides the share: "none", "clean" or "adversarial" rows."""
        profile = study.profile
        origin: dict[str, object] = {"share": portion, "of": profile.n_augmented, "extra": extra}
        if extra != "none":
            origin |= profile.model_dump(include={"augment_method", "augment_edits"})
        tested = study.rows(profile.focus, profile.n_other, profile.split_of(profile.focus))
        repeats = cls([], [])
        for number in range(profile.n_seeds):
            name = f"{model} {portion:.0%} {extra}" + (f", repeat {number}" if number else "")
            seed = profile.recipe(profile.focus, model).seed + number
            victim = study.victim(profile.focus, model, rows, name, origin, seed=seed)
            repeats.victims.append(victim)
            repeats.runs.append(study.attack(victim, tested))
        return repeats

    def __bool__(self) -> bool:
        return all(self.runs)

    def by_seed(self, measure: str) -> pd.DataFrame:
        """A line for each test row, and a column for each seed."""
        if measure == "Accuracy":
            columns = [victim.correct for victim in self.victims]
        else:
            columns = [run.scores[measure] for run in self.runs]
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
