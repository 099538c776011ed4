"""Measured rows as columns, whose means are the metrics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clarelib.results import Json

PAPER_METRICS = ("A-rate", "Mod", "PPL", "GErr", "Sim")
# The fields of a result that a measured row holds unchanged.
KEPT_FIELDS = ("index", "status", "reason", "stop", "attacked", "label", "predicted", "queries")
# What is measured of a success.
MEASURED = ("loss", "gerr", "cosine", "valid")


def scores(measured: Sequence[Json]) -> pd.DataFrame:
    """A line for each attacked row. The columns of quality are blank for a row that held."""
    attacked = [row for row in measured if row["status"] in ("success", "failed")]
    columns = [*KEPT_FIELDS, "words", "modified", "edits", *MEASURED]
    rows = pd.DataFrame(attacked, columns=columns).set_index("index")
    is_broken = rows.status == "success"
    is_valid = rows.valid.eq(True)
    cosine = rows.cosine.astype(float)
    metrics = {
        "A-rate": 100.0 * is_broken,
        "Mod": (100 * rows.modified / rows.words).where(is_broken),
        "PPL": rows.loss,  # its exponential is taken after the mean
        "GErr": rows.gerr,
        "Sim": 1 - np.arccos(cosine.clip(-1, 1)),
        "Cosine": cosine,
        "Queries": rows.queries,
        "Edits": rows.edits.map(len).where(is_broken),
        "Valid A-rate": 100.0 * is_valid,
        "Accepted": (100.0 * is_valid).where(is_broken),
    }
    return pd.DataFrame(metrics).astype(float)
