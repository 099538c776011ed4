"""The helper models with no victim: rows go in, and their variants come out."""

from collections.abc import Iterator, Sequence

from clarelib.audit.searches.variants import variants
from clarelib.engine import scheduler
from clarelib.engine.attempt import refusal
from clarelib.engine.services import helper_services, pooling_for
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row
from clarelib.language import find_language
from clarelib.models.helpers import Helpers, shared_runner
from clarelib.models.victims.classifier import Classifier
from clarelib.requests import Ledger, Steps, VictimInput
from clarelib.results import Json, Result, Stop
from clarelib.search import Editor, parts_for
from clarelib.search.editor import attacked_side
from clarelib.settings import Settings
from clarelib.text import Edit, in_order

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
        self.pooling = pooling_for(runner)._replace(rows=ROWS_AT_ONCE)
        self.parts = parts_for(settings)

    def identity(self) -> Json:
        """All that decides a row's variants."""
        models = {role: self.helpers.name(role) for role in self.parts.models}
        models["precision"] = self.helpers.runner.precision
        return make_identity("augment", self.settings, models) | {"per_row": self.count}

    def results(self, rows: Sequence[Row]) -> Iterator[Result]:
        """`count` for each row, as it finishes. A variant is a success, though of no attack."""
        work = ((self._of_row(row), Ledger()) for row in rows)
        for results in scheduler.run(work, self.services, self.pooling):
            yield from results

    def variants(self, rows: Sequence[Row]) -> list[list[VictimInput]]:
        found: list[list[VictimInput]] = [[] for _ in rows]
        for result in self.results(rows):
            if result.edits:
                found[result.index // self.count].append(result.final)
        return found

    def _of_row(self, row: Row) -> Steps[list[Result]]:
        edit_sets: list[list[Edit]] = []
        if not refusal(row, Classifier(), self.settings):
            editor = Editor(row.text, row.text_pair, self.settings, self.parts)
            edit_sets = yield from variants(editor, self.count)

        attacked = attacked_side(row.text, row.text_pair, self.settings)
        results = []
        for number in range(self.count):
            edits = in_order(edit_sets[number]) if number < len(edit_sets) else []
            index = row.number * self.count + number
            stop = Stop.SUCCESS if edits else Stop.NO_CANDIDATES
            results.append(Result(index, stop, row.text, row.text_pair, attacked, edits=edits))
        return results
