"""Measures each result. What is kept holds none of the data's text, so that it can be shared."""

import warnings
from collections.abc import Sequence

import pandas as pd

from clarelib.files.hashes import digest
from clarelib.files.records import row_digest
from clarelib.language import ENGLISH, find_language
from clarelib.quality.columns import KEPT_FIELDS, MEASURED, PAPER_METRICS, scores
from clarelib.quality.grammar import Grammar
from clarelib.quality.intervals import estimate
from clarelib.requests import INVALID_FROM
from clarelib.results import Json, Result
from clarelib.text import Edit, Text, detokenise, words_modified

# It is not the filter's encoder, so that Sim does not just read the filter back.
SIM_ENCODER = "sentence-transformers/distiluse-base-multilingual-cased-v1"
# Nor is this the judge that steers a search, so no search is graded by what it was steered by.
SCORING_JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"


def without_text(result: Result) -> Json:
    """A row that is yet to be measured."""
    text = Text(result.original, find_language(result.language))
    return {
        "hash": row_digest(result.text, result.text_pair),
        **{name: getattr(result, name) for name in KEPT_FIELDS},
        "words": len(text),
        "modified": words_modified(result.original, result.edits),
        "edits": [_described(text, edit) for edit in result.edits],
        **dict.fromkeys(MEASURED),
    }


def _described(text: Text, edit: Edit) -> Json:
    """The edit, with the tag of the word that it replaces, or of the two it parts or merges."""
    if not text.language.has_tagger:
        return edit._asdict()
    position = text.position_of(edit)
    count = 2 if edit.kind in ("insert", "merge") else 1
    tags = [*text.tags, "END"][position : position + count]
    in_noun_phrase = count == 2 and text.joins_noun_phrase(position)
    return edit._asdict() | {"tags": "-".join(tags), "in_noun_phrase": in_noun_phrase}


class Metrics:
    """The models that measure successes. They run in fp32, whatever the attack ran in."""

    def __init__(
        self,
        grammar: Grammar,
        language_model: str = ENGLISH.models["language_model"],
        encoder: str = SIM_ENCODER,
        device: str = "auto",
        victim_fingerprint: str = "",
    ) -> None:
        from clarelib.models.helpers import Helpers, shared_runner  # a replay loads no torch

        self.grammar = grammar
        self.helpers = Helpers(
            shared_runner(device, "fp32"),
            barred_judge=victim_fingerprint,
            language_model=language_model,
            encoder=encoder,
            judge=SCORING_JUDGE,
        )

    @property
    def models(self) -> dict[str, str]:
        return {
            "language_model": self.helpers.name("language_model", load=False),
            "encoder": self.helpers.name("encoder", load=False),
            "judge": self.helpers.name("judge"),  # only loading it shows whether it is the victim
        }

    def loss(self, successes: Sequence[Result]) -> Sequence[float]:
        texts = [detokenise(result.adversarial or "") for result in successes]
        return [round(loss, 4) for loss in self.helpers["language_model"].loss(texts)()]

    def gerr(self, successes: Sequence[Result]) -> Sequence[int | None]:
        before = self.grammar.errors([detokenise(one.original) for one in successes])
        after = self.grammar.errors([detokenise(one.adversarial or "") for one in successes])
        if before is None or after is None:
            return [None] * len(successes)
        return [new - old for old, new in zip(before, after, strict=True)]

    def cosine(self, successes: Sequence[Result]) -> Sequence[float]:
        pairs = [(result.original, result.adversarial or "") for result in successes]
        return [round(cosine, 5) for cosine in self.helpers["encoder"].compare(pairs)()]

    def valid(self, successes: Sequence[Result]) -> Sequence[bool]:
        return [doubt < INVALID_FROM for doubt in self.helpers["judge"].doubts(successes)]

    def rows(
        self,
        results: Sequence[Result],
        earlier: Sequence[Json] = (),
        names: Sequence[str] = MEASURED,
    ) -> list[Json]:
        """The measured rows. What `earlier` rows say of the same edits is not measured again."""
        known = {digest([row["hash"], row["edits"]]): row for row in earlier}
        rows = [without_text(result) for result in results]
        for row in rows:
            before = known.get(digest([row["hash"], row["edits"]]), {})
            row.update({name: before.get(name) for name in MEASURED})

        for name in names:
            measure = getattr(self, name)
            missing = [i for i, row in enumerate(rows) if row["edits"] and row[name] is None]
            values = measure([results[i] for i in missing]) if missing else []
            for i, value in zip(missing, values, strict=True):
                rows[i][name] = value
        return rows


def quality(results: Sequence[Result], **models: str) -> pd.DataFrame:
    language = find_language(results[0].language if results else "en")
    names = ["loss", "gerr", "cosine"]
    if language is not ENGLISH:
        warnings.warn(f"left out for {language.name}: PPL and GErr", stacklevel=3)
        names = ["cosine"]
    with Grammar() as grammar:
        rows = Metrics(grammar, **models).rows(results, names=names)
    if grammar.failure:
        warnings.warn(f"GErr is unavailable: {grammar.failure}", stacklevel=3)
    columns = scores(rows)
    estimates = [estimate(columns[metric]) for metric in PAPER_METRICS]
    return pd.DataFrame(estimates, index=list(PAPER_METRICS))
