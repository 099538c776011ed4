"""Measures each result. What is kept of it holds none of the data's text, so that it can be shared."""

import warnings
from collections.abc import Sequence

import pandas as pd

from clarelib.files.digest import digest
from clarelib.models.helpers import ENCODER, JUDGE, LANGUAGE_MODEL, SCORING_JUDGE, Helpers, shared_runner
from clarelib.quality.grammar import Grammar
from clarelib.quality.intervals import estimate
from clarelib.quality.scores import KEPT_FIELDS, PAPER_METRICS, row_hash, scores
from clarelib.results import Json, Result
from clarelib.text import Edit, Text, detokenise, words_modified

MEASURED = ("loss", "gerr", "cosine", "valid")
# Not the filter's encoder, so that Sim does not just read the filter back.
SIM_ENCODER = "sentence-transformers/distiluse-base-multilingual-cased-v1"


def _described(text: Text, edit: Edit) -> Json:
    """The edit, with the tag of the word that it replaces, or of the two that it parts or merges."""
    first = text.position_of(edit)
    tags = [*text.tags, "END"][first : first + (1 if edit.kind == "replace" else 2)]
    in_phrase = edit.kind != "replace" and text.joins_noun_phrase(first)
    return edit._asdict() | {"tags": "-".join(tags), "in_noun_phrase": in_phrase}


def without_text(result: Result) -> Json:
    text = Text(result.original)
    return {
        "hash": row_hash(result.text, result.text_pair),
        **{name: getattr(result, name) for name in KEPT_FIELDS},
        "words": len(text),
        "modified": words_modified(result.original, result.edits),
        "edits": [_described(text, edit) for edit in result.edits],
        **dict.fromkeys(MEASURED),
    }


class Metrics:
    """Always in fp32, whatever the precision of the attack."""

    def __init__(
        self, language_model: str, encoder: str, device: str, grammar: Grammar, victim_fingerprint: str = ""
    ) -> None:
        models = {"language_model": language_model, "encoder": encoder, "judge": SCORING_JUDGE}
        self.helpers, self.grammar = Helpers(shared_runner(device, "fp32"), victim_fingerprint, **models), grammar

    @property
    def models(self) -> dict[str, str]:
        return {role: self.helpers.name(role, load=role == "judge") for role in ("language_model", "encoder", "judge")}

    def measure(self, name: str, successes: Sequence[Result]) -> Sequence[float | None]:
        before, after = [result.original for result in successes], [result.adversarial or "" for result in successes]
        if name == "loss":
            return [round(loss, 4) for loss in self.helpers[LANGUAGE_MODEL].loss(list(map(detokenise, after)))()]
        if name == "cosine":
            return [round(c, 5) for c in self.helpers[ENCODER].compare(list(zip(before, after, strict=True)))()]
        if name == "valid":
            return self.helpers[JUDGE].valid(successes)
        errors = self.grammar.errors([detokenise(text) for text in before + after])
        if errors is None:
            return [None] * len(successes)
        return [new - old for old, new in zip(errors, errors[len(before) :], strict=False)]

    def rows(
        self, results: Sequence[Result], earlier: Sequence[Json] = (), names: Sequence[str] = MEASURED
    ) -> list[Json]:
        """The exported rows. What `earlier` rows have measured of the same edits is not measured again."""
        known = {digest([row["hash"], row["edits"]]): row for row in earlier}
        rows = [without_text(result) for result in results]
        for row in rows:
            before = known.get(digest([row["hash"], row["edits"]]), {})
            row.update({name: before.get(name) for name in MEASURED})
        for name in names:
            missing = [number for number, row in enumerate(rows) if row["edits"] and row[name] is None]
            values = self.measure(name, [results[number] for number in missing]) if missing else []
            for number, value in zip(missing, values, strict=True):
                rows[number][name] = value
        return rows


def quality(
    results: Sequence[Result],
    language_model: str = LANGUAGE_MODEL.default,
    encoder: str = SIM_ENCODER,
    device: str = "auto",
) -> pd.DataFrame:
    with Grammar() as grammar:
        found = scores(Metrics(language_model, encoder, device, grammar).rows(results, names=MEASURED[:3]))
    if grammar.failure:
        warnings.warn(f"GErr is unavailable: {grammar.failure}", stacklevel=3)
    return pd.DataFrame([estimate(found[metric]) for metric in PAPER_METRICS], index=list(PAPER_METRICS))
