"""Measures each result, and keeps what the tables need without the text of the data."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import regex

from clarelib import engine
from clarelib.digest import digest
from clarelib.models import SCORING_JUDGE
from clarelib.results import Result
from clarelib.study.exports import KEPT_FIELDS, row_hash
from clarelib.study.grammar import Grammar
from clarelib.text import Edit, Text, words_modified

MEASURED = ("loss", "gerr", "cosine", "valid")
_TOKENISER_SPACES = regex.compile(r" (?=[.,;:!?%)](?:\s|$)|n't\b|'(?:s|t|re|ve|ll|d|m)\b)|(?<=(?:^|\s)[($]) ")


def detokenise(text: str) -> str:
    """Undoes the spaces of tokenised data, which GPT-2 and LanguageTool would count against every text."""
    return str(_TOKENISER_SPACES.sub("", text))


def _described(text: Text, edit: Edit) -> dict[str, Any]:
    """The edit, with the tag of the word that it replaces, or of the two that it parts or merges."""
    first = bisect_left(text.spans, (edit.start, 0)) - (edit.kind == "insert")
    tags = [*text.tags, "END"][first : first + (1 if edit.kind == "replace" else 2)]
    in_phrase = edit.kind != "replace" and text.joins_noun_phrase(first)
    return edit._asdict() | {"tags": "-".join(tags), "in_noun_phrase": in_phrase}


def without_text(result: Result) -> dict[str, Any]:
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
        self, language_model: str, sim_encoder: str, device: str, grammar: Grammar, victim_fingerprint: str = ""
    ) -> None:
        self.runner, self.grammar = engine.shared_runner(device, "fp32"), grammar
        judge = engine.load_judge(SCORING_JUDGE, victim_fingerprint, self.runner)
        self.models = {"language_model": language_model, "encoder": sim_encoder, "judge": judge.name}

    def _model(self, role: str) -> Any:
        return engine.load(role, self.models[role], self.runner)

    def measure(self, name: str, successes: Sequence[Result]) -> Sequence[Any]:
        before, after = [result.original for result in successes], [result.adversarial or "" for result in successes]
        if name == "loss":
            return [round(loss, 4) for loss in self._model("language_model").loss(list(map(detokenise, after)))()]
        if name == "cosine":
            return [round(c, 5) for c in self._model("encoder").compare(list(zip(before, after, strict=True)))()]
        if name == "valid":
            return list(self._model("judge").valid(successes))
        errors = self.grammar.errors([detokenise(text) for text in before + after])
        if errors is None:
            return [None] * len(successes)
        return [new - old for old, new in zip(errors, errors[len(before) :], strict=False)]

    def rows(self, results: Sequence[Result], earlier: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
        """The exported rows. What `earlier` rows have measured of the same edits is not measured again."""
        known = {digest([row["hash"], row["edits"]]): row for row in earlier}
        rows = [without_text(result) for result in results]
        for row in rows:
            before = known.get(digest([row["hash"], row["edits"]]), {})
            row.update({name: before.get(name) for name in MEASURED})
        for name in MEASURED:
            missing = [number for number, row in enumerate(rows) if row["edits"] and row[name] is None]
            values = self.measure(name, [results[number] for number in missing]) if missing else []
            for number, value in zip(missing, values, strict=True):
                rows[number][name] = value
        return rows
