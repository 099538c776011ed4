"""What an attack returns: a result for each row, shown as a coloured diff."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from clarelib.text import Edit, Text, in_order, words_modified

if TYPE_CHECKING:
    import pandas as pd
    from IPython.lib.pretty import RepresentationPrinter

Json = dict[str, Any]
Label = Any  # a class as its victim names it: a string, a number or a truth value
Status = Literal["success", "failed", "skipped", "refused"]
SHOWN = 20
# Why a failed row's search stopped: its code, and in words. Records of format 1 have only the words.
STOPS = {
    "held": "the label held",
    "judged": "no edits that keep the true label changed the prediction",
    "cap": "the cap on edits was reached",
    "budget": "the query budget ran out",
    "no_candidates": "no word has a candidate that passes the constraints",
}
ALREADY_WRONG = "the victim already gets it wrong"
_CODES = {reason: code for code, reason in STOPS.items()}
_OUTCOMES = {"success": "broken", "skipped": "already wrong", "refused": "refused"}
_OUTCOMES |= dict.fromkeys(["budget", "no_candidates"], "inconclusive")

_HTML = {
    "same": "{}",
    "old": '<del style="background:#fdd5d2;color:#82071e;margin-right:.3em">{}</del>',
    "new": '<ins style="background:#c6f0cf;color:#0b4f1c;text-decoration:none;font-weight:600">{}</ins>',
}
_COLOURED = {"same": "{}", "old": "\033[9;31m{}\033[0m ", "new": "\033[1;32m{}\033[0m"}
_PLAIN = {"same": "{}", "old": "[-{}-]", "new": "{{+{}+}}"}
# A text must not be able to steer the terminal that shows it.
_CONTROLS = dict.fromkeys((*range(32), *range(127, 160)), " ")


@dataclass(frozen=True)
class Result:
    index: int
    status: Status
    reason: str
    text: str
    text_pair: str | None = None
    attacked: str = "text"
    adversarial: str | None = None
    label: Label = None
    predicted: Label = None
    queries: int = 0
    edits: list[Edit] = field(default_factory=list)
    labelled: bool = True  # False where the victim's own prediction stood in for a label
    stop: str = ""  # a key of STOPS if it failed, and else its status

    def __post_init__(self) -> None:
        object.__setattr__(self, "stop", _CODES.get(self.reason, "held") if self.status == "failed" else self.status)

    @property
    def outcome(self) -> str:
        """Broken, held, inconclusive (not fully searched), already wrong or refused."""
        return _OUTCOMES.get(self.stop, "held")

    @property
    def original(self) -> str:
        """The attacked text before the edits."""
        return self.text if self.attacked == "text" else self.text_pair or ""

    @property
    def final(self) -> str | tuple[str, str]:
        """What the victim gave `predicted` for."""
        texts = {"text": self.text, "text_pair": self.text_pair or "", self.attacked: self.adversarial or self.original}
        return (texts["text"], texts["text_pair"]) if self.text_pair else texts["text"]

    @property
    def modified(self) -> float:
        """The share of the attacked text's words that the edits modify."""
        return words_modified(self.original, self.edits) / max(1, len(Text(self.original)))

    def to_record(self) -> Json:
        return vars(self) | {"edits": [edit._asdict() for edit in self.edits]}

    @classmethod
    def from_record(cls, record: Json) -> "Result":
        values: Json = record | {"edits": [Edit(**edit) for edit in record["edits"]]}
        return cls(**values)

    def pieces(self) -> Iterator[tuple[str, str]]:
        """The diff, as stretches that are the same, old or new."""
        if self.attacked == "text_pair":
            yield "same", f"{self.text} ‖ "
        start = 0
        for edit in in_order(self.edits):
            yield "same", self.original[start : edit.start] + " " * (edit.kind == "insert")
            if edit.kind != "insert":
                yield "old", self.original[edit.start : edit.end]
            yield "new", edit.new.strip()
            start = edit.end
        yield "same", self.original[start:]
        if self.attacked == "text" and self.text_pair:
            yield "same", f" ‖ {self.text_pair}"

    def _headline(self) -> str:
        detail = f"{self.label} → {self.predicted}" if self.status == "success" else self.reason
        return f"{self.outcome}: {detail} ({self.queries:,} {'query' if self.queries == 1 else 'queries'})"

    def diff(self, colour: bool = False) -> str:
        styles = _COLOURED if colour else _PLAIN
        body = "".join(styles[style].format(piece.translate(_CONTROLS)) for style, piece in self.pieces())
        return f"{self._headline().translate(_CONTROLS)}\n{body}"

    def diff_html(self) -> str:
        return "".join(_HTML[style].format(html.escape(piece)) for style, piece in self.pieces())

    def __str__(self) -> str:
        return self.diff()

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        printer.text(self.diff())

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading the stretch between two prices as a formula.
        headline = f"<small>{html.escape(self._headline())}</small>"
        return f'<p class="tex2jax_ignore mathjax_ignore">{headline}<br>{self.diff_html()}</p>'


class Results(list[Result]):
    """The results of many rows, in the order of the rows."""

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([vars(result) for result in self], columns=[field.name for field in fields(Result)])

    def summary(self) -> Json:
        """Counts by status, then percentages and means. A figure with nothing to average is None."""
        counts = Counter(result.status for result in self)
        attacked = [result for result in self if result.status in ("success", "failed")]
        labelled = [result for result in self if result.labelled and result.predicted is not None]
        return {
            "rows": len(self),
            **{status: counts[status] for status in ("success", "failed", "skipped", "refused")},
            "inconclusive": sum(result.outcome == "inconclusive" for result in attacked),
            "clean_accuracy": _mean([100 * (result.status != "skipped") for result in labelled]),
            "accuracy_under_attack": _mean([100 * (result.status == "failed") for result in labelled]),
            "a_rate": _mean([100 * (result.status == "success") for result in attacked]),
            "mod": _mean([100 * result.modified for result in attacked if result.status == "success"]),
            "queries": _mean([result.queries for result in attacked]),
        }

    def quality(self, **models: str) -> "pd.DataFrame":
        """The paper's five metrics, with 95% intervals. It takes `language_model`, `encoder` and `device`."""
        from clarelib.quality.metrics import quality

        return quality(self, **models)

    def training_rows(self) -> "pd.DataFrame":
        """Each adversarial text with the label that it should have got."""
        import pandas as pd

        rows = [
            {"text": result.text, "text_pair": result.text_pair or "", "label": result.label}
            | {result.attacked: result.adversarial}
            for result in self
            if result.status == "success"
        ]
        return pd.DataFrame(rows, columns=["text", "text_pair", "label"])

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        printer.text("\n".join([*(result.diff() for result in self[:SHOWN]), *self._rest()]))

    def _repr_html_(self) -> str:
        return "".join([*(result._repr_html_() for result in self[:SHOWN]), *self._rest()])

    def _rest(self) -> list[str]:
        return [f"and {len(self) - SHOWN:,} more rows"] if len(self) > SHOWN else []


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
