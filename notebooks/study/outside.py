"""Our figures beside someone else's rerun of the authors' code."""

import pandas as pd

from . import datasets, tables
from .exports import Runs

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


def beside(runs: Runs) -> tuple[pd.DataFrame, str]:
    """The table and its note. Each of our runs stands on all its own rows."""
    ours = {key: runs.get(key) for key in THEIRS}
    lines = []
    for (dataset, method), run in ours.items():
        if not run:
            continue
        names = [datasets.title(dataset), method]
        cells = [tables.cell(run, metric) for metric in METRICS]
        lines.append([*names, "ours", len(run.scores), *cells])
        lines.append([*names, "theirs", "", *THEIRS[dataset, method].split()])
    frame = pd.DataFrame(lines, columns=["Data set", "Method", "Run", "Rows", *METRICS])
    return frame, f"{CREDIT} Ours: {tables.provenance(ours, whole=True)}"
