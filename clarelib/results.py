"""What an attack returns: a result for each row, shown as a coloured diff."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from clarelib.text import Edit, Text, in_order, words_modified

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["success", "failed", "skipped", "refused"]
SHOWN = 20

_HTML = {
    "same": "{}",
    "old": '<del style="background:#fdd5d2;color:#82071e">{}</del>',
    "new": '<ins style="background:#c6f0cf;color:#0b4f1c;text-decoration:none;font-weight:600">{}</ins>',
}
_COLOURED = {"same": "{}", "old": "\033[9;31m{}\033[0m", "new": "\033[1;32m{}\033[0m"}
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
    label: Any = None
    predicted: Any = None
    queries: int = 0
    edits: list[Edit] = field(default_factory=list)
    labelled: bool = True  # False where the victim's own prediction stood in for a label

    @property
    def original(self) -> str:
        """The attacked text before the edits."""
        return self.text if self.attacked == "text" else self.text_pair or ""

    @property
    def modified(self) -> float:
        """The share of the attacked text's words that the edits modify."""
        return words_modified(self.original, self.edits) / max(1, len(Text(self.original)))

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"edits": [edit._asdict() for edit in self.edits]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Result":
        return replace(cls(**record), edits=[Edit(**edit) for edit in record["edits"]])

    def _pieces(self) -> Iterator[tuple[str, str]]:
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
        outcome = f"{self.label} → {self.predicted}" if self.status == "success" else self.reason
        return f"{self.status}: {outcome} ({self.queries:,} {'query' if self.queries == 1 else 'queries'})"

    def diff(self, colour: bool = False) -> str:
        styles = _COLOURED if colour else _PLAIN
        body = "".join(styles[style].format(piece.translate(_CONTROLS)) for style, piece in self._pieces())
        return f"{self._headline().translate(_CONTROLS)}\n{body}"

    def diff_html(self) -> str:
        return "".join(_HTML[style].format(html.escape(piece)) for style, piece in self._pieces())

    def __str__(self) -> str:
        return self.diff()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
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

    def summary(self) -> dict[str, Any]:
        """Counts by status, then percentages and means. A figure with nothing to average is None."""
        counts = Counter(result.status for result in self)
        attacked = [result for result in self if result.status in ("success", "failed")]
        labelled = [result for result in self if result.labelled and result.predicted is not None]
        return {
            "rows": len(self),
            **{status: counts[status] for status in ("success", "failed", "skipped", "refused")},
            "clean_accuracy": _mean([100 * (result.status != "skipped") for result in labelled]),
            "accuracy_under_attack": _mean([100 * (result.status == "failed") for result in labelled]),
            "a_rate": _mean([100 * (result.status == "success") for result in attacked]),
            "mod": _mean([100 * result.modified for result in attacked if result.status == "success"]),
            "queries": _mean([result.queries for result in attacked]),
        }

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

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join([*(result.diff() for result in self[:SHOWN]), *self._rest()]))

    def _repr_html_(self) -> str:
        return "".join([*(result._repr_html_() for result in self[:SHOWN]), *self._rest()])

    def _rest(self) -> list[str]:
        return [f"and {len(self) - SHOWN:,} more rows"] if len(self) > SHOWN else []


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
