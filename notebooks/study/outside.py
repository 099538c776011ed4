"""Our figures beside someone else's rerun of the authors' code, and why they differ."""

from dataclasses import replace

import pandas as pd

from clarelib.quality.intervals import difference
from clarelib.results import Json

from . import datasets, suspects, tables, thresholds
from .exports import Runs, on_same_rows
from .plans import Plan
from .profiles import Profile

METRICS = ["A-rate", "Mod", "PPL", "Sim"]
CREDIT = (
    'Theirs: Zhu et al., "Prompt Makes Mask Language Models Better Adversarial Attackers", '
    "Table 2, on 1,000 rows against TextAttack's BERT-base victims, with USE."
)
# The METRICS, as they print them. Their CLARE is the authors' code, and clare-released is nearest.
THEIRS = {
    ("yelp", "textfooler"): "32.96 15.94 145 0.789",
    ("yelp", "clare-released"): "43.84 7.38 77 0.798",
    ("ag_news", "textfooler"): "50.91 22.66 328 0.635",
    ("ag_news", "clare-released"): "52.21 6.07 97 0.690",
    ("mnli", "textfooler"): "52.49 12.70 153 0.722",
    ("mnli", "clare-released"): "67.97 7.73 84 0.787",
    ("qnli", "textfooler"): "52.86 16.35 168 0.672",
    ("qnli", "clare-released"): "64.03 12.02 80 0.727",
}
UNCHANGED = "none"
# Where ours are far from theirs: what is changed, one thing in each run.
TRIED = {
    ("yelp", "textfooler"): ["threshold 0.8", "nearest synonyms"],
    ("yelp", "clare-released"): ["Insert off by one"],
    ("ag_news", "textfooler"): ["threshold 0.7", "threshold 0.8", "nearest synonyms"],
}


def beside(runs: Runs) -> tuple[pd.DataFrame, str]:
    """The table and its note. Each of our runs stands on all its own rows."""
    ours = {key: runs.get(key) for key in THEIRS}
    # The authors' code has one threshold for TextFooler, which is not always Table 2's.
    for dataset, _ in THEIRS:
        as_in_code = (dataset, thresholds.title(thresholds.IN_THE_CODE))
        if as_in_code in runs:
            ours[dataset, "textfooler"] = runs[as_in_code]
    lines = []
    for (dataset, method), run in ours.items():
        if not run:
            continue
        names = [datasets.title(dataset), method]
        cells = [tables.cell(run, metric) for metric in METRICS]
        lines.append([*names, "ours", len(run.scores), *cells])
        lines.append([*names, "theirs", "", *THEIRS[dataset, method].split()])
    frame = pd.DataFrame(lines, columns=["Data set", "Method", "Run", "Rows", *METRICS])
    note = tables.provenance(ours, whole=True)
    return frame, f"{CREDIT} Ours, with TextFooler's threshold at {thresholds.IN_THE_CODE}: {note}"


def _title(method: str, change: str) -> str:
    return f"{method}, validation" if change == UNCHANGED else f"{method}, validation, {change}"


def trials(profile: Profile) -> list[Plan]:
    """The runs in TRIED, and each method unchanged, on rows that Table 2 does not use."""
    changes: dict[str, Json] = {
        UNCHANGED: {},
        # The authors' code holds TextFooler to 0.7 on every data set, and the rerun's to 0.8.
        "threshold 0.7": {"settings": {"sim": 0.7}},
        "threshold 0.8": {"settings": {"sim": 0.8}},
        # A search of our own gets CLARE's settings, so it is given those of its method.
        "nearest synonyms": {
            "method": suspects.textfooler_nearest,
            "settings": {"protect_modifiers": False},
        },
        "Insert off by one": {
            "method": suspects.released_off_by_one,
            "settings": {"draft": profile.draft},
        },
    }
    plans = []
    for (dataset, method), tried in TRIED.items():
        if dataset not in profile.main_datasets:
            continue
        usual = Plan(dataset, method, size=profile.n_other, split="validation")
        for change in [UNCHANGED, *tried]:
            plans.append(replace(usual, name=_title(method, change), **changes[change]))
    return plans


def one_at_a_time(runs: Runs) -> tuple[pd.DataFrame, str]:
    """The table of the `trials`, and its note. A change's effect is paired by row."""
    lines = []
    unchanged: Runs = {}
    for (dataset, method), tried in TRIED.items():
        key_of = {change: (dataset, _title(method, change)) for change in [UNCHANGED, *tried]}
        own = on_same_rows({key: runs.get(key) for key in key_of.values()})
        usual = own[key_of[UNCHANGED]]
        unchanged[dataset, method] = usual
        for change, key in key_of.items():
            run = own[key]
            if not (usual and run):
                continue
            effect = difference(run.scores["A-rate"], usual.scores["A-rate"])
            their_rate, *_ = THEIRS[dataset, method].split()
            lines.append(
                {
                    "Data set": datasets.title(dataset),
                    "Method": method,
                    "Change": change,
                    "Rows": len(run.scores),
                    "A-rate": tables.cell(run, "A-rate"),
                    "Effect": "" if change == UNCHANGED else effect.text(),
                    "Theirs": their_rate,
                    "Mod": tables.cell(run, "Mod"),
                }
            )
    ours = tables.provenance(unchanged, whole=True)
    return pd.DataFrame(lines), f"{CREDIT} Ours, on validation rows: {ours}"
