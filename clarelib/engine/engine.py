"""One victim with its helper models, in one process: rows go in, and results come out."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from clarelib.engine import scheduler
from clarelib.engine.attempt import attempt, make_target, refusal, refused
from clarelib.engine.scheduler import Pooling
from clarelib.engine.services import CACHE_SIZE, helper_services, pooling_for, victim_services
from clarelib.errors import ClareError
from clarelib.files.hashes import digest
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row
from clarelib.language import find_language
from clarelib.models.hardware import describe
from clarelib.models.helpers import ONE_LOADS, Helpers, shared_runner
from clarelib.models.roles import ROLES
from clarelib.models.runner import Runner
from clarelib.models.victims import victim as checking
from clarelib.models.victims.answers import Naming
from clarelib.models.victims.loading import Loader
from clarelib.models.victims.victim import Victim
from clarelib.requests import (
    NO_CLASS,
    Confirm,
    Ledger,
    Probabilities,
    Steps,
    T,
    VictimInput,
    predicted,
)
from clarelib.results import Json, Label, Result
from clarelib.search import METHODS, Parts, Search, Target, find_method, method_name, parts_for
from clarelib.settings import Settings
from clarelib.text import first_word

CHECKED_ROWS = 3


class Checked(NamedTuple):
    """What the check of the victim has found."""

    classes: list[Label]  # empty for a function that no row was fit to be shown to
    answers: Mapping[str, Probabilities]  # by the hash of the text
    noise: float  # how far an answer moved when it was asked for again
    query_budget: int | None = None  # for a row, unless the user gives one
    can_draft: bool = False
    gives_scores: bool = True


def _as_stored(answer: Probabilities) -> Probabilities:
    """Plain numbers, of which the highest is the class that the victim chose."""
    chosen = predicted(answer)
    if chosen == predicted(list(answer)):
        return list(answer)
    return [float(number == chosen) for number in range(len(answer))]


class Engine:
    def __init__(
        self,
        load: Loader,
        *,
        class_names: Sequence[Label] | None = None,
        on_label: Label = None,
        language: str = "en",
        device: str = "auto",
        precision: str = "auto",
        cache_size: int = CACHE_SIZE,
        runner: Runner | None = None,
        pooling: Pooling | None = None,
        **models: object,
    ) -> None:
        """It loads the victim now, and checks it on the first rows that it is given."""
        self.runner = runner or shared_runner(device, precision)
        self.pooling = pooling or pooling_for(self.runner)
        self.cache_size = cache_size
        if self.runner.device.type == "cuda":
            gc.collect()  # an earlier engine's victim may still hold the GPU's memory
        self.load = load
        self.naming = Naming(class_names, on_label)
        self._load()
        fingerprint = self.classifier.fingerprint
        self.helpers = Helpers(self.runner, find_language(language), fingerprint, **models)
        self.services = helper_services(self.helpers, cache_size)

    def _load(self) -> None:
        with ONE_LOADS:
            self.classifier = self.load(self.runner)
        self.classes = self.classifier.classes(self.naming)
        self.victim: Victim | None = None

    def renew(self) -> None:
        """Forgets the answers of a victim that we hold no copy of. Its owner may change it."""
        if self.classifier.can_be_fitted_again:
            self._load()
        elif self.victim and self.classifier.is_opaque:
            self.services |= victim_services(self.victim, self.cache_size)

    def hardware(self) -> str:
        return describe(self.runner.device)

    def check(self, rows: Iterable[Row], settings: Settings) -> Checked:
        """Tries the victim on the first few rows that can be attacked, unless it has been tried."""
        if self.victim is None:
            fit = (row for row in rows if not refusal(row, self.classifier, settings))
            texts = [row.victim_input for row in islice(fit, CHECKED_ROWS)]
            if texts:
                self._checked_on(texts)
        if self.victim is None:
            names = self.classes.names if self.classes else []
            return Checked(names, {}, 0.0, self.classifier.query_budget, self.classifier.is_stock)
        answers = {
            digest(text): _as_stored(answer)
            for text, answer in self.victim.answers.items()
            if predicted(answer) != NO_CLASS
        }
        victim = self.victim
        budget = self.classifier.query_budget
        return Checked(
            victim.classes, answers, victim.noise, budget, bool(victim.draft), victim.gives_scores
        )

    def _checked_on(self, texts: Sequence[VictimInput]) -> Victim:
        if self.victim is None:
            # One text is made short, so that even a single row is tried beside another length.
            first = texts[0]
            short = (
                first_word(first) if isinstance(first, str) else (first_word(first[0]), first[1])
            )
            tried = [*texts[:CHECKED_ROWS], short]
            self.victim = checking.check(self.classifier, self.classes, tried)
            self.services |= victim_services(self.victim, self.cache_size)
        return self.victim

    def victim_identity(self) -> dict[str, str]:
        return {"victim": self.classifier.name, "victim_fingerprint": self.classifier.fingerprint}

    def identity(self, method: str | Search, settings: Settings) -> Json:
        """All that decides a row's result. It loads the models, so a broken one shows now."""
        self._search(method, settings)
        if isinstance(method, str):
            needed = [*parts_for(settings, method).models, *METHODS[method].models]
            helpers = {role: self.helpers.name(role) for role in needed}
        else:  # a user's search may ask for any, and seldom for all
            helpers = {role: self.helpers.name(role, load=False) for role in ROLES}
        models = {**self.victim_identity(), **helpers, "precision": self.runner.precision}
        is_multi_label = self.classes and self.classes.column is not None
        on_label = self.classes.names[1] if self.classes and is_multi_label else None
        return make_identity(method_name(method), settings, models, on_label)

    def _search(self, method: str | Search, settings: Settings) -> Search:
        """The function that searches, if the method can run against this victim as it is set."""
        found = find_method(method)
        search = found.drafted if settings.draft else found.search
        if search is None:
            able = ", ".join(name for name, known in METHODS.items() if known.drafted)
            raise ClareError(f"draft is for {able}, and not for {method}")
        victim = self.victim
        if victim is None:
            return search
        name = self.classifier.name
        if settings.draft and not victim.draft:
            raise ClareError(
                f"draft needs the weights of a stock BERT, RoBERTa or DistilBERT classifier, and "
                f"{name} is not one; leave draft out"
            )
        if found.needs_scores and not victim.gives_scores:
            raise ClareError(
                f"{name} gives only labels, and {method} needs probabilities; name no method, or "
                "clare-labels"
            )
        return search

    def attack(
        self, rows: Sequence[Row], method: str | Search, settings: Settings
    ) -> Iterator[Result]:
        """Each row's result, in the order of finishing."""
        self.check(rows, settings)
        search = self._search(method, settings)
        parts = parts_for(settings, method)
        attempts = (self._attempt(row, search, settings, parts) for row in rows)
        return scheduler.run(attempts, self.services, self.pooling)

    def _attempt(
        self, row: Row, search: Search, settings: Settings, parts: Parts
    ) -> tuple[Steps[Result], Ledger]:
        ledger = Ledger(settings.query_budget)

        def steps() -> Steps[Result]:
            if why := refusal(row, self.classifier, settings):
                return refused(row, why)
            victim = self._checked_on([row.victim_input])
            return (yield from attempt(row, victim, search, settings, parts, ledger))

        return steps(), ledger

    def predict(self, texts: Sequence[VictimInput]) -> list[Probabilities]:
        """The victim's answers, as its owner would get them."""
        if texts:
            self._checked_on(texts)
        return self.run(iter(Confirm(texts)))

    def target(self, row: Row, settings: Settings) -> Target:
        """A row made ready for a search's steps, to be taken one at a time with `run`."""
        if why := refusal(row, self.classifier, settings):
            raise ClareError(why)
        victim = self._checked_on([row.victim_input])
        [clean] = self.predict([row.victim_input])
        return make_target(row, victim, settings, parts_for(settings), clean, Ledger())

    def run(self, steps: Steps[T]) -> T:
        """Answers all that the steps ask, with no budget, and gives what they return."""
        [outcome] = self.run_all([steps])
        return outcome

    def run_all(self, work: Iterable[Steps[T]]) -> list[T]:
        return scheduler.run_all(work, self.services, self.pooling)
