"""Does training on new rows help? Two experiments, each with a control of as many old rows."""

from typing import TYPE_CHECKING, Any

import pandas as pd

import clarelib
from clarelib.quality.intervals import difference, estimate
from clarelib.requests import predicted
from clarelib.results import Json

from . import datasets
from .plans import VictimPlan
from .tables import NOT_RUN, short

if TYPE_CHECKING:
    from .study import Study

FEW_ROWS = 200  # that a classifier is trained on, in the experiment on augmenting
MOST_ROWS = 1200  # that one is trained on before its failures are added
LEAST_ROWS = 40  # even in a trial, so that each class has some
SEEDS = 5
VARIANTS = 4  # of each row, at most


def fit_linear(rows: pd.DataFrame) -> Any:
    """A logistic regression on words and pairs of words."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10))
    return model.fit(rows.text, rows.label)


def _training_rows(study: "Study", dataset: str, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    profile = study.profile
    return datasets.training_rows(
        profile.sources[dataset], size, profile.n_validation, profile.training_seed
    )


def _digits(hits: Any) -> str:
    """A digit for each row."""
    return "".join(str(int(hit)) for hit in hits)


def _percents(digits: str) -> pd.Series:
    return pd.Series([100.0 * int(digit) for digit in digits])


def close_the_loop(study: "Study", dataset: str, model: str) -> Json:
    """Attack, export, train again, and attack again on other rows.

    `model` is "linear", or "transformer" for the profile's victim with its `retrained_changes`.
    """
    profile = study.profile
    base_size = min(max(profile.n_augmented or MOST_ROWS, LEAST_ROWS), MOST_ROWS)
    rows, validation = _training_rows(study, dataset, base_size + 3 * profile.n_other)
    # A model knows its own training rows too well, so failures are sought in fresh ones.
    fresh_size = min(3 * profile.n_other, len(rows) // 2)
    base, fresh = rows.iloc[:-fresh_size], rows.iloc[-fresh_size:]
    recipe = profile.recipe(VictimPlan(dataset), **profile.retrained_changes)

    def attacker_trained_on(extra: pd.DataFrame) -> clarelib.Attacker:
        rows = pd.concat([base, extra], ignore_index=True)
        if model == "linear":
            victim = fit_linear(rows)
        else:
            victim = study.lab.trained_on(recipe, rows, validation, dataset)
        return clarelib.Attacker(victim, device=profile.device, precision=profile.precision)

    before = attacker_trained_on(base.head(0))
    found = before.attack(fresh, progress=False).successes
    attackers = {
        "before": before,
        "control": attacker_trained_on(fresh.iloc[[result.index for result in found]]),
        # The search has judged them already.
        "hardened": attacker_trained_on(found.training_rows(valid_only=False)),
    }
    return {
        "model": "TF-IDF regression" if model == "linear" else short(recipe.base),
        "train_rows": len(base),
        "attacked_rows": len(fresh),
        "added_rows": len(found),
        "lines": {name: _tested(study, dataset, one) for name, one in attackers.items()},
    }


def _tested(study: "Study", dataset: str, attacker: clarelib.Attacker) -> Json:
    test = datasets.load(study.profile.sources[dataset], "test").iloc[: study.profile.n_accuracy]
    answers = attacker.predict(datasets.victim_inputs(test))
    predictions = [attacker.classes[predicted(answer)] for answer in answers]
    results = attacker.attack(study.rows(dataset, study.profile.n_other), progress=False)
    return {
        "correct": _digits(test.label == predictions),
        "broken": _digits(result.outcome == "broken" for result in results),
        "wrong": _digits(result.outcome == "already wrong" for result in results),
    }


def loop_table(loops: list[Json | None], dataset: str) -> tuple[pd.DataFrame, str]:
    lines = []
    note = ""
    for loop in loops:
        if not loop:
            lines.append({"Model": NOT_RUN})
            continue
        control = loop["lines"]["control"]
        for name, own in loop["lines"].items():
            line = {
                "Model": loop["model"],
                "Training": name,
                "Rows added": 0 if name == "before" else loop["added_rows"],
                "Accuracy": estimate(_percents(own["correct"])).text(),
                "Already wrong": own["wrong"].count("1"),
                "Broken": own["broken"].count("1"),
                "Wrong or broken, less the control (%)": "",
            }
            if name == "hardened":
                shift = difference(_failing(own), _failing(control))
                line["Wrong or broken, less the control (%)"] = shift.text()
            lines.append(line)
        note = (
            f"{datasets.title(dataset)}. Trained once on {loop['train_rows']:,} rows; the added "
            f"ones come from an attack on {loop['attacked_rows']:,} others. Accuracy is on "
            f"{len(control['correct']):,} test rows, and {len(control['broken']):,} were attacked "
            "by the default method. Only its judges say that a broken row is believable."
        )
    return pd.DataFrame(lines).fillna(""), note


def _failing(line: Json) -> pd.Series:
    return _percents(line["wrong"]) + _percents(line["broken"])


def train_on_variants(study: "Study", dataset: str) -> Json:
    """For each seed, the accuracy of a classifier with few rows: alone, repeated and augmented."""
    profile = study.profile
    pool_size = max(min(2 * FEW_ROWS, 4 * profile.n_other), LEAST_ROWS // 2)
    pool, _ = _training_rows(study, dataset, pool_size)
    variants = clarelib.augment(list(pool.text), VARIANTS, device=profile.device)
    pool = pool.assign(variants=pd.Series(variants, index=pool.index))
    test = datasets.load(profile.sources[dataset], "test")

    accuracies: dict[str, list[float]] = {"alone": [], "repeated": [], "augmented": []}
    for seed in range(SEEDS):
        rows = pool.groupby("label").sample(frac=0.5, random_state=seed)
        # A line for each variant, with its source row's text beside it.
        repeats = rows.explode("variants").dropna(subset="variants")
        extra = {
            "alone": rows.head(0),
            "repeated": repeats,
            "augmented": repeats.assign(text=repeats.variants),
        }
        for name in accuracies:
            model = fit_linear(pd.concat([rows, extra[name]]))
            accuracies[name].append(round(100 * model.score(test.text, test.label), 2))
    return {
        "pool": len(pool),
        "variants": int(pool.variants.map(len).sum()),
        "test_rows": len(test),
        "accuracies": accuracies,
    }


def variants_table(measured: Json | None, dataset: str) -> tuple[pd.DataFrame, str]:
    if not measured:
        return pd.DataFrame({"Training": [NOT_RUN]}), ""
    accuracies = pd.DataFrame(measured["accuracies"])
    gains = accuracies.sub(accuracies.repeated, axis=0)
    lines = [
        {
            "Training": name,
            "Mean accuracy": f"{accuracies[name].mean():.1f}",
            "Gain over repeats, least": f"{gains[name].min():.1f}",
            "Gain over repeats, most": f"{gains[name].max():.1f}",
        }
        for name in accuracies
    ]
    note = (
        f"A TF-IDF regression on {datasets.title(dataset)}, scored on {measured['test_rows']:,} "
        f"test rows. Each of {SEEDS} seeds trains on half of the same {measured['pool']:,} rows, "
        f"which have {measured['variants']:,} variants."
    )
    return pd.DataFrame(lines), note
