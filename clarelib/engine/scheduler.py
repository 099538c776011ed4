"""Runs many searches at once: pools their requests, drops repeats, counts queries and enforces budgets."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeAlias

from lru import LRU

from clarelib.requests import Answers, AnyRequest, Ledger, OutOfQueries, Steps, T, waited

Cache: TypeAlias = "LRU[Hashable, object]"  # from an item to its answer


class Service(NamedTuple):
    """One model behind a cache."""

    model: Callable[[list[Any]], Answers[object]]
    cache: Cache

    def launch(self, items: Sequence[Hashable]) -> Callable[[], list[object]]:
        known = list(map(self.cache.get, items))
        missing = list(dict.fromkeys(item for item, answer in zip(items, known, strict=True) if answer is None))
        pending = self.model(missing) if missing else []

        def collect() -> list[object]:
            fresh = dict(zip(missing, waited(pending), strict=True))
            self.cache.update(fresh)
            return list(map(fresh.get, items, known))

        return collect


Services = Mapping[type[AnyRequest], Service]


class Pooling(NamedTuple):
    rows: int = 8  # searches in a lane
    items: int = 512  # a round stops taking requests for a model at this many items, so that rows finish early
    lanes: int = 1  # while one lane waits for the GPU, the others prepare their requests


class _Job(Generic[T]):
    request: AnyRequest
    outcome: T

    def __init__(self, steps: Steps[T], ledger: Ledger) -> None:
        self.steps, self.ledger, self.done = steps, ledger, False
        self.advance(None)

    def advance(self, answers: list[object] | None) -> None:
        try:
            self.request = self.steps.send(answers)
            while not self.ledger.charge(self.request):
                self.request = self.steps.throw(OutOfQueries())
        except StopIteration as stop:
            self.done, self.outcome = True, stop.value


def run(searches: Iterable[tuple[Steps[T], Ledger]], services: Services, pooling: Pooling) -> Iterator[T]:
    """Each search's outcome, as it finishes."""
    waiting = (_Job(steps, ledger) for steps, ledger in searches)
    lanes = deque(_lane(waiting, services, pooling) for _ in range(pooling.lanes))
    # Thousands of candidates would have the collector walk all of torch's objects again and again, while a GPU waits.
    if pooling.lanes > 1:
        gc.freeze()
    try:
        while lanes:
            lane = lanes.popleft()
            for job in lane:
                if job is None:
                    lanes.append(lane)
                    break
                yield job.outcome
    finally:
        if pooling.lanes > 1:
            gc.unfreeze()


def _lane(waiting: Iterator[_Job[T]], services: Services, pooling: Pooling) -> Iterator[_Job[T] | None]:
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
        askers: dict[type[AnyRequest], list[_Job[T]]] = defaultdict(list)
        items: dict[type[AnyRequest], list[Hashable]] = defaultdict(list)
        for job in jobs:
            if len(items[kind := type(job.request)]) < pooling.items:
                askers[kind].append(job)
                items[kind] += job.request.items
        launched = {kind: services[kind].launch(items[kind]) for kind in askers}
        yield None
        for kind, collect in launched.items():
            answers = iter(collect())
            for job in askers[kind]:
                job.advance(list(islice(answers, len(job.request.items))))
                if job.done:
                    jobs.remove(job)
                    yield job
