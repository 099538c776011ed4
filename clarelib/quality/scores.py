"""Measured rows as columns, whose means are the metrics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clarelib.files.digest import digest
from clarelib.results import Json

PAPER_METRICS = ("A-rate", "Mod", "PPL", "GErr", "Sim")
# The fields of a result that a measured row holds unchanged.
KEPT_FIELDS = ("index", "status", "reason", "stop", "attacked", "label", "predicted", "queries")


def row_hash(text: str, text_pair: str | None) -> str:
    return digest([text, text_pair or None])


def scores(measured: Sequence[Json]) -> pd.DataFrame:
    """One line for each attacked row. The columns of quality are blank for a failure."""
    attacked = [row for row in measured if row["status"] in ("success", "failed")]
    columns = [*KEPT_FIELDS, "words", "modified", "edits", "loss", "gerr", "cosine", "valid"]
    rows = pd.DataFrame(attacked, columns=columns).set_index("index")
    broken, cosine = rows.status == "success", rows.cosine.astype(float)
    return pd.DataFrame(
        {
            "A-rate": 100.0 * broken,
            "Mod": (100 * rows.modified / rows.words).where(broken),
            "PPL": rows.loss,
            "GErr": rows.gerr,
            "Sim": 1 - np.arccos(cosine.clip(-1, 1)),
            "Cosine": cosine,
            "Queries": rows.queries,
            "Edits": rows.edits.map(len).where(broken),
            "Valid A-rate": 100.0 * rows.valid.eq(True),
            "Accepted": (100.0 * rows.valid.eq(True)).where(broken),
        }
    ).astype(float)
