"""Runs many searches at once: pools their requests, drops repeats, counts queries and enforces budgets."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

# A model may answer with a function that waits for the answers, which leaves the CPU free while a GPU works.
Answers = Sequence[Any] | Callable[[], Sequence[Any]]
VICTIM_SERVICES = ("classify", "confirm")


class Request(NamedTuple):
    service: str
    items: Sequence[Hashable]


# What a search is: it yields requests, is sent one answer for each item, and returns its outcome.
Steps = Generator[Request, Any, T]


class OutOfQueries(Exception):
    """Thrown into a search in place of the answer to a request that its budget cannot pay for."""


@dataclass
class Ledger:
    budget: int | None = None
    spent: int = 0

    def charge(self, request: Request) -> bool:
        cost = len(request.items) if request.service in VICTIM_SERVICES else 0
        if self.budget is not None and self.spent + cost > self.budget:
            return False
        self.spent += cost
        return True


class Service:
    """One model behind a cache. The cache is keyed by hash, so that long texts do not stay in memory."""

    def __init__(self, model: Callable[[list[Any]], Answers], cache_size: int) -> None:
        self.model, self.cache_size = model, cache_size
        self.cache: dict[int, Any] = {}
        self.seconds = 0.0

    def launch(self, items: Sequence[Hashable]) -> Callable[[], list[Any]]:
        began = time.perf_counter()
        keys = list(map(hash, items))
        known = {key: self.cache[key] for key in keys if key in self.cache}
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        pending = self.model(list(missing.values())) if missing else []
        self.seconds += time.perf_counter() - began

        def collect() -> list[Any]:
            began = time.perf_counter()
            fresh = dict(zip(missing, pending() if callable(pending) else pending, strict=True))
            if len(self.cache) > self.cache_size:
                self.cache = dict(islice(self.cache.items(), len(self.cache) - self.cache_size // 2, None))
            self.cache.update(fresh)
            known.update(fresh)
            self.seconds += time.perf_counter() - began
            return [known[key] for key in keys]

        return collect


class Pooling(NamedTuple):
    rows: int = 8  # searches in a lane
    items: int = 512  # a round stops taking requests for a model at this many items, so that rows finish early
    lanes: int = 1  # while one lane waits for the GPU, the others prepare their requests


class _Job(Generic[T]):
    request: Request
    outcome: T

    def __init__(self, steps: Steps[T], ledger: Ledger) -> None:
        self.steps, self.ledger, self.done = steps, ledger, False
        self.advance(None)

    def advance(self, answers: list[Any] | None) -> None:
        try:
            self.request = self.steps.send(answers)
            while not self.ledger.charge(self.request):
                self.request = self.steps.throw(OutOfQueries())
        except StopIteration as stop:
            self.done, self.outcome = True, stop.value


def run(searches: Iterable[tuple[Steps[T], Ledger]], services: Mapping[str, Service], pooling: Pooling) -> Iterator[T]:
    """Each search's outcome, as it finishes."""
    waiting = (_Job(steps, ledger) for steps, ledger in searches)
    lanes = deque(_lane(waiting, services, pooling) for _ in range(pooling.lanes))
    while lanes:
        lane = lanes.popleft()
        for job in lane:
            if job is None:
                lanes.append(lane)
                break
            yield job.outcome


def _lane(waiting: Iterator[_Job[T]], services: Mapping[str, Service], pooling: Pooling) -> Iterator[_Job[T] | None]:
    """Yields each finished job, and None whenever it has launched work and can give way."""
    jobs: list[_Job[T]] = []
    while True:
        while len(jobs) < pooling.rows and (new := next(waiting, None)):
            if new.done:
                yield new
            else:
                jobs.append(new)
        if not jobs:
            return
        askers: dict[str, list[_Job[T]]] = defaultdict(list)
        items: dict[str, list[Hashable]] = defaultdict(list)
        for job in jobs:
            if len(items[job.request.service]) < pooling.items:
                askers[job.request.service].append(job)
                items[job.request.service] += job.request.items
        launched = {name: services[name].launch(items[name]) for name in askers}
        yield None
        for name, collect in launched.items():
            answers = iter(collect())
            for job in askers[name]:
                job.advance(list(islice(answers, len(job.request.items))))
                if job.done:
                    jobs.remove(job)
                    yield job
