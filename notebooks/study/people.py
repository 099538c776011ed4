"""The judges, tried on edits that people rated or wrote. Half of the originals tune a threshold; the rest report it."""

import csv
import io
import os
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd
from scipy.stats import mannwhitneyu

from clarelib.files.digest import digest
from clarelib.models import INVALID_FROM
from clarelib.results import Json, Result, Stop
from clarelib.search.editor import Editor
from clarelib.search.target import MAX_DOUBT
from clarelib.settings import Settings, make_settings
from clarelib.text import Edit, Text, detokenise

from .judge_check import counted
from .tables import NOT_RUN, short

MAX_WORDS = 130  # near the study's rows; longer ones would take most of the time
NATURAL = make_settings("natural")
THRESHOLDS = {"task judge": NATURAL.max_task_doubt, "rise in loss": NATURAL.max_loss_rise}
THRESHOLDS |= {"keep_label's judge": MAX_DOUBT, "scoring judge": INVALID_FROM}
SENTIMENT, ENTAILMENT = ("negative", "positive"), ("entailment", "neutral", "contradiction")


def folder() -> Path | None:
    found = Path(os.environ.get("CLARE_DATA", "")) / "human"
    return found if os.environ.get("CLARE_DATA") and found.is_dir() else None


def _edits(original: Text, edited: Text) -> list[Edit]:
    edits = []
    for kind, first, last, new_first, new_last in SequenceMatcher(
        None, original.words, edited.words, False
    ).get_opcodes():
        new = (
            edited.string[edited.spans[new_first][0] : edited.spans[new_last - 1][1]]
            if new_first < new_last
            else ""
        )
        if kind == "insert":
            end = original.spans[max(first - 1, 0)][bool(first)]
            edits.append(Edit("insert", end, end, f" {new}" if first else f"{new} "))
        elif kind != "equal":
            edits.append(
                Edit("replace", original.spans[first][0], original.spans[last - 1][1], new)
            )
    return edits


def measure(place: Path, device: str, precision: str) -> Json:
    """For each item, without its text: its source, its half, what people said, and each judge's doubt."""
    from clarelib.models.helpers import (
        JUDGE,
        LANGUAGE_MODEL,
        SCORING_JUDGE,
        TASK_JUDGE,
        Helpers,
        shared_runner,
    )

    helpers, items = Helpers(shared_runner(device, precision)), list[Json]()
    entailment = {
        "keep_label's judge": helpers[JUDGE],
        "scoring judge": Helpers(helpers.runner, judge=SCORING_JUDGE)[JUDGE],
    }
    for name in ("rated_attacks", "flipped_reviews", "flipped_pairs"):
        rows = pd.read_csv(
            place / f"{name}.tsv.gz", sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False
        )
        for row in rows.to_dict("records"):
            before, after = (
                " ".join(row[key].replace("<br />", " ").split()) for key in ("original", "edited")
            )
            pair, text = row.get("text_pair"), Text(before)
            if len(before.split()) > MAX_WORDS or not (edits := _edits(text, Text(after))):
                continue
            classes = ENTAILMENT if pair else SENTIMENT
            old, new = helpers[TASK_JUDGE].opinions(
                [((one, pair) if pair else one, classes, None) for one in (before, after)]
            )
            # The rated attacks come without labels, so the judge's own reading of the original stands in.
            gold = classes.index(row["label"]) if "label" in row else old.index(max(old))
            success = Result(0, Stop.SUCCESS, before, pair, edits=edits)
            doubts = {"task judge": old[gold] - new[gold]} | {
                key: judge.doubts([success])[0] for key, judge in entailment.items()
            }
            if "mean_rating" in row:
                target = Editor(before, None, Settings())
                windows = [
                    target.windows(max(0, text.position_of(edit)), [edit])[0] for edit in edits
                ]
                losses = helpers[LANGUAGE_MODEL].loss(
                    [detokenise(one) for window in windows for one in window]
                )()
                doubts["rise in loss"] = max(
                    b - a for a, b in zip(losses[::2], losses[1::2], strict=True)
                )
            source = f"rated, {row['dataset']}" if "dataset" in row else name.replace("_", " ")
            facts = {
                "source": source,
                "tunes": int(digest(before), 16) % 2 == 0,
                "good": row.get("mean_rating", 0) > 2.5,
            }
            items.append(facts | {key: round(doubt, 4) for key, doubt in doubts.items()})
    models = {"task judge": helpers[TASK_JUDGE].name, "rise in loss": helpers[LANGUAGE_MODEL].name}
    return {
        "models": models | {key: judge.name for key, judge in entailment.items()},
        "items": pd.DataFrame(items).to_csv(index=False),
    }


def table(measured: Json | None) -> tuple[pd.DataFrame, str]:
    """On the half that tuned nothing, at the thresholds in use."""
    if not measured:
        return pd.DataFrame(
            {"Judge": ["all"], "Source": [NOT_RUN]}
        ), "It needs the folder human in CLARE_DATA."
    items, lines = pd.read_csv(io.StringIO(measured["items"])).query("not tunes"), []
    for judge, threshold in THRESHOLDS.items():
        for source, own in items.dropna(subset=judge).groupby("source"):
            bad, good = own[judge][~own.good], own[judge][own.good]
            area = (
                f"{mannwhitneyu(bad, good).statistic / len(bad) / len(good):.2f}"
                if len(good)
                else ""
            )
            lines.append(
                (
                    judge,
                    threshold,
                    source,
                    *(counted(list(side > threshold)) for side in (bad, good)),
                    area,
                )
            )
    columns = [
        "Judge",
        "Flags over",
        "Source",
        "Bad edits flagged (%)",
        "Good edits flagged (%)",
        "AUC",
    ]
    models = "; ".join(f"{judge}: {short(name)}" for judge, name in measured["models"].items())
    note = f"Texts of up to {MAX_WORDS} words. A good edit has a mean rating over 2.5 of 4; a flip is bad. {models}."
    return pd.DataFrame(lines, columns=columns), note
