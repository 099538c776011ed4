"""The judges: models that must find that an edited text reads well, and deserves its label."""

from collections.abc import Sequence

from clarelib import requests
from clarelib.errors import ClareError
from clarelib.files.rows import is_word
from clarelib.language import ENGLISH
from clarelib.requests import Steps
from clarelib.search import Editor, Judge, Target
from clarelib.text import Edit, changes_to_judge, detokenise

# Low, so that no edit is kept for just slipping past.
MAX_CONTRADICTION = 0.02


def _windows(row: Editor, edits: Sequence[Edit], size: int | None = None) -> list[tuple[str, str]]:
    """The words around each edit, without it and with it alone."""
    windows = [row.windows(row.text.position_of(edit), [edit], size=size) for edit in edits]
    return [(detokenise(before), detokenise(after)) for [(before, after)] in windows]


class ReadsWell(Judge):
    """No edit may raise a language model's mean loss by much."""

    models = ("language_model",)
    setting = "max_loss_rise"

    def doubt(self, edits: Sequence[Edit]) -> Steps[float]:
        texts = [text for window in _windows(self.row, edits) for text in window]
        losses = yield from requests.Loss(texts)
        return max(new - old for old, new in zip(losses[::2], losses[1::2], strict=True))


class KeepsClass(Judge):
    """A model that is asked the task's own question must stay nearly as sure of the label."""

    models = ("task_judge",)
    setting = "max_task_doubt"

    def __init__(self, row: Editor) -> None:
        super().__init__(row)
        if not isinstance(row, Target):
            raise ClareError("max_task_doubt needs a victim, whose classes the judge is offered")
        self.target = row
        if not all(map(is_word, row.victim.classes)):
            raise ClareError(
                f"the task judge needs words for the classes {row.victim.classes}; give class_names"
            )

    def doubt(self, edits: Sequence[Edit]) -> Steps[float]:
        texts = [self.row.victim_input(), self.row.victim_input(edits)]
        questions = [(text, self.target.victim.classes, self.settings.question) for text in texts]
        before, after = yield from requests.Opinion(questions)
        gold = self.target.goal.gold
        return before[gold] - after[gold]


class Entails(Judge):
    """The words around an edit must follow from their original, and it from them."""

    models = ("judge",)

    def most_doubt(self) -> float:
        return 1 - (self.settings.least_entailment or 0)

    def doubt(self, edits: Sequence[Edit]) -> Steps[float]:
        # In a long text a judge overlooks one word. The multilingual one does so among five.
        sizes = [5] if self.language is ENGLISH else [1, 5]
        windows = [window for size in sizes for window in _windows(self.row, edits, size)]
        backwards = [(after, before) for before, after in windows]
        return 1 - min((yield from requests.Entail(windows + backwards)))


class DoesNotContradict(Judge):
    """An edited sentence must not contradict its original, nor a pair relate in another way."""

    models = ("judge",)

    def most_doubt(self) -> float:
        return MAX_CONTRADICTION

    def doubt(self, edits: Sequence[Edit]) -> Steps[float]:
        changes = changes_to_judge(self.text, edits, self.row.other, self.row.attacked)
        return max((yield from requests.Judge(changes)), default=0)
