"""The one rule for which successes still deserve their labels, and so count."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clarelib.audit.presets import LABEL_RULE
from clarelib.language import find_language
from clarelib.results import Json, Result, Results
from clarelib.search import Editor, parts_for
from clarelib.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

# The settings by which a run's judges decide whether an edit keeps the label.
JUDGING = ("least_entailment", "keep_label", "max_task_doubt", "question")


def _is_by_topic(identity: Json) -> bool:
    return bool(identity.get("topics_from")) and identity.get("max_task_doubt") is not None


def label_rule(identity: Json) -> Json:
    """The settings that decide whether an edit keeps the label, for anything made of this run."""
    return {name: identity[name] for name in JUDGING} if _is_by_topic(identity) else LABEL_RULE


def was_judged(identity: Json) -> bool:
    """Whether the run's search has held each success to that rule."""
    is_users_search = ":" in identity.get("method", "")  # which need not ask the judges
    is_as_strict = (identity.get("least_entailment") or 0) >= LABEL_RULE["least_entailment"]
    is_retest_of_one = bool(identity.get("judged"))
    return (is_as_strict or _is_by_topic(identity) or is_retest_of_one) and not is_users_search


def doubted(successes: Sequence[Result]) -> set[int]:
    """The numbers of the rows whose edits, to an entailment model, change what the text says.

    A success that its own search's judges have accepted is not judged again, and nor is a slip.
    """
    successes = [one for one in successes if not (one.is_slip or was_judged(one.run))]
    if not successes:
        return set()

    from clarelib.engine import scheduler  # only now, since it loads torch
    from clarelib.engine.services import helper_services, pooling_for
    from clarelib.models.helpers import Helpers, shared_runner

    language = successes[0].language
    victim_fingerprint = successes[0].run.get("victim_fingerprint", "")
    helpers = Helpers(shared_runner("auto", "auto"), find_language(language), victim_fingerprint)

    chosen = {"language": language, "actions": ["replace", "slip"]}
    settings = Settings.model_validate(LABEL_RULE | chosen)
    parts = parts_for(settings)

    work = []
    for success in successes:
        of_row = settings.model_copy(update={"side": success.attacked})
        row = Editor(success.text, success.text_pair, of_row, parts)
        work.append(row.accepts(success.edits))
    verdicts = scheduler.run_all(work, helper_services(helpers), pooling_for(helpers.runner))
    return {one.index for one, is_kept in zip(successes, verdicts, strict=True) if not is_kept}


def training_rows(results: Results, valid_only: bool) -> "pd.DataFrame":
    import pandas as pd

    successes = results.successes
    left_out = doubted(successes) if valid_only else set()
    if left_out:
        warnings.warn(
            f"{len(left_out):,} of {len(successes):,} successes are left out, since a judge "
            "doubts that they keep their label; valid_only=False keeps them",
            stacklevel=3,
        )

    label_column = "label" if all(result.labelled for result in results) else "victim_label"
    rows = []
    for result in successes:
        if result.index not in left_out:
            row = {"text": result.text, "text_pair": result.text_pair or ""}
            row[result.attacked] = result.adversarial or ""
            rows.append(row | {label_column: result.training_label})
    return pd.DataFrame(rows, columns=["text", "text_pair", label_column])
