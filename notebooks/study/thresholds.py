"""Table 2 holds TextFooler to CLARE's similarity threshold. This is what it breaks under others."""

import pandas as pd

from clarelib.quality.intervals import difference
from clarelib.settings import make_settings

from . import datasets, tables
from .exports import Runs
from .plans import Plan
from .profiles import Profile

ITS_OWN = 0.5  # as TextFooler's authors run it
IN_THE_CODE = 0.7  # as CLARE's authors run it, on every data set


def title(threshold: float) -> str:
    return f"textfooler, threshold {threshold}"


def plans(profile: Profile, dataset: str) -> list[Plan]:
    """TextFooler at each of those two thresholds that is not Table 2's."""
    in_table_2 = make_settings(profile.preset_of(dataset), **profile.settings).sim_replace
    # The second is the paper's own experiment, so it gets all of Table 2's rows.
    sizes = {ITS_OWN: profile.n_other, IN_THE_CODE: profile.n_examples}
    return [
        Plan(dataset, "textfooler", title(threshold), {"sim": threshold}, size)
        for threshold, size in sizes.items()
        if threshold != in_table_2
    ]


def table(table_2: Runs, others: Runs) -> tuple[pd.DataFrame, str]:
    """The table and its note. Each line stands on its own rows, and meets CLARE on those."""
    names = dict.fromkeys(dataset for dataset, _ in table_2)
    shown = {(dataset, "textfooler"): table_2[dataset, "textfooler"] for dataset in names} | others
    lines = []
    for dataset in names:
        clare = table_2[dataset, "clare"]
        own = [run for (name, _), run in shown.items() if name == dataset and run]
        for run in sorted(own, key=lambda run: run.manifest["identity"]["sim_replace"] or -1):
            lead = difference(clare.scores["A-rate"], run.scores["A-rate"]) if clare else None
            lines.append(
                {
                    "Data set": datasets.title(dataset),
                    "Threshold": str(tables.setting(run, "sim_replace")),
                    "Rows": len(run.scores),
                    "A-rate": tables.cell(run, "A-rate"),
                    "CLARE's lead": lead.text() if lead else tables.NOT_RUN,
                    **{metric: tables.cell(run, metric) for metric in ("Mod", "PPL", "Sim")},
                }
            )
    return pd.DataFrame(lines), tables.provenance(shown, whole=True)
