"""One victim with its helper models: rows go in, results come out."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from lru import LRU

from clarelib.engine import scheduler
from clarelib.engine.attempt import Attempt, refusal
from clarelib.engine.scheduler import Cache, Pooling, Service
from clarelib.errors import ClareError
from clarelib.files.digest import digest
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row
from clarelib.models import helpers as roles
from clarelib.models.hardware import describe
from clarelib.models.helpers import Helpers, shared_runner
from clarelib.models.runner import Runner
from clarelib.models.victims.loading import load_victim
from clarelib.requests import (
    AnyRequest,
    Classify,
    Compare,
    Confirm,
    Draft,
    Embed,
    Fill,
    Judge,
    Ledger,
    Loss,
    Opinion,
    Probabilities,
    Steps,
    Substitute,
    Synonyms,
    T,
    VictimInput,
    Vocabulary,
)
from clarelib.results import Json, Label, Result
from clarelib.search import METHODS, Search, find_method
from clarelib.search.target import Target
from clarelib.settings import Settings

GPU_POOLING = Pooling(rows=16, items=4096, lanes=3)
CHECKED_ROWS = 3


class Checked(NamedTuple):
    """What the check at the start found."""

    labels: list[Label]  # empty if the victim is a function that was not asked
    answers: list[tuple[VictimInput, Probabilities]]
    noise: float  # how far the same answer moved when asked for again

    @property
    def by_digest(self) -> dict[str, Probabilities]:
        return {digest(text): list(answer) for text, answer in self.answers}


class Engine:
    def __init__(
        self,
        victim: object,
        *,
        class_names: Sequence[Label] | None = None,
        on_label: Label = None,
        device: str = "auto",
        precision: str = "auto",
        runner: Runner | None = None,
        pooling: Pooling | None = None,
        cache_size: int = 100_000,
        caches: dict[object, Cache] | None = None,
        **models: object,
    ) -> None:
        """Engines that are given the same `caches` share the answers of the helper models that they have in common."""
        self.runner = runner or shared_runner(device, precision)
        if self.runner.device.type == "cuda":
            gc.collect()  # an earlier engine's victim may still hold the GPU's memory
        self.victim = loaded = load_victim(victim, self.runner, class_names, on_label)
        self.helpers = helpers = Helpers(self.runner, loaded.fingerprint, **models)
        self.pooling = pooling or (GPU_POOLING if self.runner.device.type == "cuda" else Pooling())
        self._checked: Checked | None = None
        # For each request: the role that answers, how many small cache entries an answer is worth, and the call.
        table: dict[type[AnyRequest], tuple[str | None, int, Any]] = {
            Classify: (None, 1, lambda texts: loaded.classify(texts)),
            Confirm: (None, 1, lambda texts: loaded.confirm(texts)),
            Draft: (None, 5000, lambda questions: loaded.draft(questions)),
            Fill: ("infiller", 40, lambda masks: helpers[roles.INFILLER].fill(masks)),
            Vocabulary: ("infiller", 1, lambda _: [helpers[roles.INFILLER].vocabulary()]),
            Compare: ("encoder", 1, lambda pairs: helpers[roles.ENCODER].compare(pairs)),
            Embed: ("encoder", 10, lambda texts: helpers[roles.ENCODER].embed(texts)),
            Synonyms: ("synonyms", 10, lambda words: helpers[roles.SYNONYMS].neighbours(words)),
            Loss: ("language_model", 1, lambda texts: helpers[roles.LANGUAGE_MODEL].loss(texts)),
            Substitute: ("substituter", 40, lambda places: helpers[roles.SUBSTITUTER].substitute(places)),
            Opinion: ("task_judge", 1, lambda questions: helpers[roles.TASK_JUDGE].opinions(questions)),
            Judge: (None, 1, lambda changes: helpers[roles.JUDGE].doubt(changes)),
        }
        self.services = {}
        for kind, (role, weight, model) in table.items():
            cache: Cache = LRU(max(1, cache_size // weight))
            if role and caches is not None:
                cache = caches.setdefault((kind, helpers.name(role, load=False), self.runner), cache)
            self.services[kind] = Service(model, cache)

    def hardware(self) -> str:
        return describe(self.runner.device)

    def check(self, rows: Iterable[Row], settings: Settings) -> Checked:
        """Tries the victim, once, on a few of the rows. A budget that allows no edit is not spent on that."""
        if self._checked is None:
            fit = (row.victim_input for row in rows if not refusal(row, self.victim, settings))
            texts = list(islice(fit, CHECKED_ROWS if settings.query_budget != 0 else 0))
            if not texts or settings.query_budget == 1:
                # A function shows how many classes it has by answering one row, which the cache then holds.
                self.ask("confirm", [] if self.victim.labels else texts[:1])
                return Checked(self.victim.labels, [], 0.0)
            # One text is made short, so that even a single row is tried beside another length.
            first = texts[0]
            texts.append(first.split()[0] if isinstance(first, str) else (" ".join(first[0].split()[:1]), first[1]))
            answers = self.victim.check(texts)
            self._checked = Checked(self.victim.labels, list(zip(texts, answers, strict=True)), self.victim.noise)
        return self._checked

    def identity(self, method: str | Search, settings: Settings) -> Json:
        """All that decides a row's result. It loads our methods' models, so that a broken one is found at once."""
        self._check_fit(method, settings)
        name, found = find_method(method)
        judges = {
            "judge": settings.keep_label,
            "language_model": settings.max_loss_rise is not None,
            "task_judge": settings.max_task_doubt is not None,
        }
        known = found.models is not None
        needed = ["encoder", *(found.models or ()), *filter(judges.get, judges)] if known else list(roles.ROLES)
        models = {"victim": self.victim.name, "victim_fingerprint": self.victim.fingerprint}
        models |= {role: self.helpers.name(role, load=known) for role in needed} | {"precision": self.runner.precision}
        return make_identity(name, settings, models, None if self.victim.column is None else self.victim.labels[1])

    def _check_fit(self, method: str | Search, settings: Settings) -> None:
        (name, found), victim = find_method(method), self.victim
        if settings.draft and not found.drafts:
            able = " and ".join(name for name, known in METHODS.items() if known.drafts)
            raise ClareError(f"draft is for {able}, not for {name}")
        if settings.draft and not victim.can_draft:
            raise ClareError(
                f"draft needs the weights of a stock BERT, RoBERTa or DistilBERT classifier, and {victim.name} is "
                "not one; leave draft out, or use the method clare-frugal, which saves queries on any victim"
            )
        if found.needs_scores and not victim.gives_scores:
            raise ClareError(f"{victim.name} gives only labels, and {name} needs probabilities; use clare-labels")
        unnamed = (not str(label).removeprefix("LABEL_").strip("0123456789.") for label in victim.labels)
        if settings.max_task_doubt is not None and any(unnamed):
            raise ClareError(f"the task judge needs words for the classes {victim.labels}; give class_names")

    def attack(self, rows: Iterable[Row], method: str | Search, settings: Settings) -> Iterator[Result]:
        """Each row's result, in the order of finishing."""
        self._check_fit(method, settings)
        attempts, search = (Attempt(row, self.victim, settings) for row in rows), find_method(method)[1].search
        return scheduler.run(((one.steps(search), one.ledger) for one in attempts), self.services, self.pooling)

    # A search can also be taken one step at a time.

    def target(self, text: str, settings: Settings, text_pair: str | None = None) -> Target:
        """A text made ready for a search's steps, with the victim's prediction as its gold label."""
        attempt = Attempt(Row(0, text, text_pair), self.victim, settings)
        if attempt.refusal:
            raise ClareError(attempt.refusal)
        self.run(attempt.read_clean())
        return attempt.target

    def run(self, steps: Steps[T]) -> T:
        [outcome] = scheduler.run([(steps, Ledger())], self.services, self.pooling)
        return outcome

    def ask(self, name: str, items: Sequence[Any]) -> list[Any]:
        """The answers to one request, by its name in lower case."""
        kinds = {kind.__name__.lower(): kind for kind in self.services}
        return self.run(iter(kinds[name](items)))
