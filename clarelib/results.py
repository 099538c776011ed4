"""What an attack returns: a result for each row, shown as a coloured diff."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from clarelib.requests import Probabilities, VictimInput, predicted
from clarelib.text import Edit, Text, apply, in_order, words_modified

if TYPE_CHECKING:
    import pandas as pd
    from IPython.lib.pretty import RepresentationPrinter

Json = dict[str, Any]
Label = Any  # a class as its victim names it: a string, a number or a truth value
ROWS_SHOWN = 20  # in a notebook
NEAR_TIE = 0.6  # a victim that gives the gold label less than this was hardly right


class Stop(StrEnum):
    """Why the attack on a row ended. `MEANINGS` says each in words.

    Example:
        >>> clarelib.attack("", victim).stop is clarelib.Stop.REFUSED
        True
    """

    SUCCESS = "success"
    HELD = "held"
    JUDGED = "judged"
    CAP = "cap"
    BUDGET = "budget"
    NO_CANDIDATES = "no_candidates"
    UNSETTLED = "unsettled"
    SKIPPED = "skipped"
    HAS_TARGET = "has_target"
    REFUSED = "refused"


class Meaning(NamedTuple):
    status: str
    outcome: str
    reason: str


MEANINGS = {
    Stop.SUCCESS: Meaning("success", "broken", "the label changed"),
    Stop.HELD: Meaning("failed", "held", "the label held"),
    Stop.JUDGED: Meaning("failed", "held", "no believable failure was found"),
    Stop.CAP: Meaning("failed", "held", "the cap on edits was reached"),
    Stop.BUDGET: Meaning("failed", "inconclusive", "the query budget ran out"),
    Stop.NO_CANDIDATES: Meaning(
        "failed", "inconclusive", "no word has a candidate that passes the constraints"
    ),
    Stop.UNSETTLED: Meaning(
        "failed", "inconclusive", "edits changed the answer, though none could be counted"
    ),
    Stop.SKIPPED: Meaning("skipped", "already wrong", "the victim already gets it wrong"),
    Stop.HAS_TARGET: Meaning("refused", "refused", "its label is the target label"),
    Stop.REFUSED: Meaning("refused", "refused", "it cannot be attacked"),
}
# What a row that held means, if its victim may be unable to give any other answer.
ONE_CLASS = Meaning("failed", "inconclusive", "the victim gave one class for every text of the run")
UNREADABLE = Meaning("failed", "inconclusive", "some of the victim's answers named no class")
OUTCOMES = ("broken", "held", "inconclusive", "already wrong", "refused")

RECORD_FIELDS = (
    "index", "status", "reason", "text", "text_pair", "attacked", "adversarial", "label",
    "predicted", "queries", "edits", "labelled", "stop",
)  # fmt: skip
# A record has these only where they differ from their usual value.
_SELDOM = {
    "confidence_before": None, "confidence_after": None, "unreadable": 0, "language": "en",
    "given_label": None, "source_row": None,
}  # fmt: skip

_HTML = {
    "same": "{}",
    "old": '<del style="background:#fdd5d2;color:#82071e;margin-right:.3em">{}</del>',
    "new": (
        '<ins style="background:#c6f0cf;color:#0b4f1c;text-decoration:none;font-weight:600">'
        "{}</ins>"
    ),
}
_COLOURED = {"same": "{}", "old": "\033[9;31m{}\033[0m ", "new": "\033[1;32m{}\033[0m"}
_PLAIN = {"same": "{}", "old": "[-{}-]", "new": "{{+{}+}}"}
# A text must not be able to steer the terminal that shows it.
_CONTROLS = dict.fromkeys((*range(32), *range(127, 160)), " ")


def _edits(stored: list[Json]) -> list[Edit]:
    return [Edit(*(edit[name] for name in Edit._fields)) for edit in stored]


@dataclass(frozen=True)
class Result:
    """What became of one row.

    Attributes:
        index: The row's number, from 0.
        stop: Why its attack ended. `outcome`, `status` and `reason` follow from it.
        text: The original.
        text_pair: The second text of a pair, or None.
        attacked: Which of the two was edited: "text" or "text_pair".
        label: The gold class, as the victim names it.
        predicted: The victim's class for the edited text or, with no success, for the original.
        queries: How many texts the victim was asked about.
        edits: Those of a success, in the order of the text.
        labelled: False if no label was given, and the victim's prediction stood in.
        refusal: For a refused row, what is wrong with it.
        unreadable: How many of the victim's answers named no class.
        language: The code of the language whose rules it was attacked by.
        given_label: The gold class as the data names it, if the victim names it otherwise.
        source_row: The row's number in its source, if it was drawn at random.
        tried: In a retest, the old edits of a row that they do not break now.
        confidence_before: The victim's probability of the gold label for the original. It is None
            for a victim that gives only labels.
        confidence_after: The same for the edited text of a success.
        one_class: Whether it held only against a victim that gave one class for every text.
        run: The identity of its run: the method, the models and the settings.

    Example:
        >>> result = clarelib.attack("We saw a good film.", victim, method="clare")
        >>> result.outcome, result.label, result.predicted
        ('broken', 'positive', 'negative')
        >>> "good film" in result.adversarial
        False
    """

    index: int
    stop: Stop
    text: str
    text_pair: str | None = None
    attacked: str = "text"
    label: Label = None
    predicted: Label = None
    queries: int = 0
    edits: list[Edit] = field(default_factory=list)
    labelled: bool = True
    refusal: str = ""
    unreadable: int = 0
    language: str = "en"
    given_label: Label = None
    source_row: int | None = None
    tried: list[Edit] = field(default_factory=list)
    # Their last digits depend on the batch, so they are not compared.
    confidence_before: float | None = field(default=None, compare=False)
    confidence_after: float | None = field(default=None, compare=False)
    # These are facts of the whole run, and so in no row's record.
    one_class: bool = False
    run: Json = field(default_factory=dict, compare=False, repr=False)

    @property
    def _meaning(self) -> Meaning:
        meaning = ONE_CLASS if self.one_class else MEANINGS[self.stop]
        return UNREADABLE if meaning.outcome == "held" and self.unreadable else meaning

    @property
    def status(self) -> str:
        """One of success, failed, skipped and refused."""
        return self._meaning.status

    @property
    def outcome(self) -> str:
        """One of broken, held, inconclusive, already wrong and refused."""
        return self._meaning.outcome

    @property
    def reason(self) -> str:
        """Why the attack ended, in words."""
        return self.refusal or self._meaning.reason

    @property
    def original(self) -> str:
        """The attacked text, before the edits."""
        return self.text if self.attacked == "text" else self.text_pair or ""

    @property
    def other(self) -> str | None:
        """The text of a pair that was not attacked."""
        return self.text_pair if self.attacked == "text" else self.text

    @property
    def adversarial(self) -> str | None:
        """The attacked text after the edits, or None if there was no success."""
        return apply(self.original, self.edits) if self.edits else None

    @property
    def final(self) -> VictimInput:
        """The text or the pair that the victim gave `predicted` for."""
        edited = self.adversarial or self.original
        if not self.text_pair:
            return edited
        return (edited, self.text_pair) if self.attacked == "text" else (self.text, edited)

    @property
    def source(self) -> int:
        """The row's number in its source."""
        return self.index if self.source_row is None else self.source_row

    @property
    def training_label(self) -> Label:
        """The gold class as the data names it."""
        return self.label if self.given_label is None else self.given_label

    @property
    def is_slip(self) -> bool:
        """Whether it was broken by mistyping alone, with no other word."""
        return {edit.kind for edit in self.edits} == {"slip"}

    @property
    def was_near_tie(self) -> bool:
        return self.confidence_before is not None and self.confidence_before < NEAR_TIE

    @property
    def modified(self) -> float:
        """The share of the attacked text's words that the edits modify."""
        return words_modified(self.original, self.edits) / max(1, len(Text(self.original)))

    def to_record(self) -> Json:
        record = {name: getattr(self, name) for name in RECORD_FIELDS}
        record["edits"] = [edit._asdict() for edit in self.edits]
        if self.tried:
            record["tried"] = [edit._asdict() for edit in self.tried]
        for name, usual in _SELDOM.items():
            if getattr(self, name) != usual:
                record[name] = getattr(self, name)
        return record

    @classmethod
    def from_record(cls, record: Json) -> "Result":
        stop = Stop(record["stop"])
        return cls(
            index=record["index"],
            stop=stop,
            text=record["text"],
            text_pair=record["text_pair"],
            attacked=record["attacked"],
            label=record["label"],
            predicted=record["predicted"],
            queries=record["queries"],
            edits=_edits(record["edits"]),
            tried=_edits(record.get("tried", [])),
            labelled=record.get("labelled", True),  # an export's rows all have labels
            refusal=record["reason"] if stop is Stop.REFUSED else "",
            **{name: record[name] for name in _SELDOM if name in record},
        )

    def pieces(self) -> Iterator[tuple[str, str]]:
        """The attacked text's diff, as stretches that are "same", "old" or "new"."""
        start = 0
        for edit in in_order(self.edits or self.tried):
            unchanged = self.original[start : edit.start]
            if edit.kind == "insert":
                yield "same", unchanged + " "
            else:
                yield "same", unchanged
                yield "old", self.original[edit.start : edit.end]
            yield "new", edit.new.strip()
            start = edit.end
        yield "same", self.original[start:]

    def _pieces_of_both(self) -> list[tuple[str, str]]:
        if not self.text_pair:
            return list(self.pieces())
        if self.attacked == "text":
            return [*self.pieces(), ("same", f" ‖ {self.text_pair}")]
        return [("same", f"{self.text} ‖ "), *self.pieces()]

    def _headline(self) -> str:
        detail = f"{self.label} → {self.predicted}" if self.edits else self.reason
        unit = "query" if self.queries == 1 else "queries"
        return f"{self.outcome}: {detail} ({self.queries:,} {unit})"

    def diff(self, colour: bool = False) -> str:
        """The outcome on one line and the edits on the next, for a terminal."""
        styles = _COLOURED if colour else _PLAIN
        body = "".join(
            styles[style].format(piece.translate(_CONTROLS))
            for style, piece in self._pieces_of_both()
        )
        return f"{self._headline().translate(_CONTROLS)}\n{body}"

    def diff_html(self) -> str:
        pieces = self._pieces_of_both()
        return "".join(_HTML[style].format(html.escape(piece)) for style, piece in pieces)

    def __str__(self) -> str:
        return self.diff()

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        printer.text(self.diff())

    def _repr_html_(self) -> str:
        headline = f"<small>{html.escape(self._headline())}</small>"
        # These classes keep MathJax from reading the stretch between two prices as a formula.
        return f'<p class="tex2jax_ignore mathjax_ignore">{headline}<br>{self.diff_html()}</p>'


class Results(list[Result]):
    """The results of many rows, in their order. The front door adds what needs models."""

    @property
    def successes(self) -> Self:
        return type(self)(result for result in self if result.stop is Stop.SUCCESS)

    def to_frame(self) -> "pd.DataFrame":
        """A line for each row, with the fields of its record."""
        import pandas as pd

        columns = [*RECORD_FIELDS, "confidence_before", "confidence_after"]
        lines = [[getattr(result, name) for name in columns] for result in self]
        return pd.DataFrame(lines, columns=columns)

    def summary(self) -> Json:
        """Counts by status, then percentages and means. A figure of no rows is None."""
        statuses = Counter(result.status for result in self)
        attacked = [result for result in self if result.status in ("success", "failed")]
        labelled = [result for result in self if result.labelled and result.predicted is not None]
        # An inconclusive row shows no robustness. Nor does one where only one class was sought.
        held = [one.outcome == "held" for one in labelled if not one.run.get("target_label")]
        return {
            "rows": len(self),
            **{status: statuses[status] for status in ("success", "failed", "skipped", "refused")},
            "slips": sum(result.is_slip for result in self),
            "near_ties": sum(result.was_near_tie for result in self.successes),
            "inconclusive": sum(result.outcome == "inconclusive" for result in attacked),
            "clean_accuracy": _percent([result.status != "skipped" for result in labelled]),
            "accuracy_under_attack": _percent(held),
            "a_rate": _percent([result.status == "success" for result in attacked]),
            "mod": _percent([result.modified for result in self.successes]),
            "queries": fmean(result.queries for result in attacked) if attacked else None,
        }

    def _repr_pretty_(self, printer: "RepresentationPrinter", cycle: bool) -> None:
        shown = [result.diff() for result in self[:ROWS_SHOWN]]
        printer.text("\n".join(shown + self._rest()))

    def _repr_html_(self) -> str:
        shown = [result._repr_html_() for result in self[:ROWS_SHOWN]]
        return "".join(shown + self._rest())

    def _rest(self) -> list[str]:
        hidden = len(self) - ROWS_SHOWN
        return [f"and {counted(hidden, 'more row')}"] if hidden > 0 else []


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _percent(shares: Sequence[float]) -> float | None:
    return fmean(100 * share for share in shares) if shares else None


def on_evidence(results: Iterable[Result], run: Json, answers: Iterable[Probabilities]) -> Results:
    """A run's results, in which no row has held unless the victim was seen to give two classes.

    A model that says one thing to every text cannot be broken, and is not robust for that. The
    `answers` are those that it gave in the check at the start. One row is too few to tell by.
    """
    results = sorted((replace(one, run=run) for one in results), key=lambda one: one.index)
    asked = [result for result in results if result.predicted is not None]
    has_two_classes = (
        len({predicted(answer) for answer in answers}) > 1
        or len({result.predicted for result in asked}) > 1
        or any(result.edits for result in asked)
    )
    if has_two_classes or len(asked) < 2:
        return Results(results)
    return Results(replace(result, one_class=result.outcome == "held") for result in results)
