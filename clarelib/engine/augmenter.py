"""The helper models with no victim: rows go in, and their variants come out."""

from collections.abc import Iterator, Sequence

from clarelib.engine import scheduler
from clarelib.engine.attempt import refusal
from clarelib.engine.scheduler import Pooling
from clarelib.engine.services import helper_services, pooling_for
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row
from clarelib.language import find_language
from clarelib.models.helpers import Helpers, shared_runner
from clarelib.models.victims.classifier import Classifier
from clarelib.requests import Ledger, Steps, VictimInput
from clarelib.results import Json
from clarelib.search.editor import Editor
from clarelib.search.variants import variants
from clarelib.settings import Settings

# A row asks about one edit at a time, so many rows are needed to fill a batch.
ROWS_AT_ONCE = 64


class Augmenter:
    def __init__(
        self,
        count: int,
        settings: Settings,
        device: str = "auto",
        # In less than fp32, a text's variants would depend a little on the others in its batch.
        precision: str = "fp32",
        **models: object,
    ) -> None:
        self.count = count
        self.settings = settings
        runner = shared_runner(device, precision)
        self.helpers = Helpers(runner, find_language(settings.language), "", **models)
        self.services = helper_services(self.helpers)
        self.pooling: Pooling = pooling_for(runner)._replace(rows=ROWS_AT_ONCE)

    def identity(self) -> Json:
        """All that decides a row's variants."""
        models = {role: self.helpers.name(role) for role in ["infiller", *self.settings.judges]}
        models["precision"] = self.helpers.runner.precision
        return make_identity("augment", self.settings, models) | {"per_row": self.count}

    def variants(self, rows: Sequence[Row]) -> Iterator[list[VictimInput]]:
        """Each row's, in the order of the rows."""
        work = ((self._of_row(place, row), Ledger()) for place, row in enumerate(rows))
        early = {}
        due = 0
        for place, found in scheduler.run(work, self.services, self.pooling):
            early[place] = found
            while due in early:
                yield early.pop(due)
                due += 1

    def _of_row(self, place: int, row: Row) -> Steps[tuple[int, list[VictimInput]]]:
        if refusal(row, Classifier(), self.settings):
            return place, []
        editor = Editor(row.text, row.text_pair, self.settings)
        edit_sets = yield from variants(editor, self.count)
        # Edits at two masks can spell one text, as when a Merge keeps one of its words.
        return place, list(dict.fromkeys(map(editor.whole, edit_sets)))
