"""Runs many searches at once.

In each round it collects what the waiting searches ask, joins the requests to one model into one
call, and wakes each search with its share of the answers. It also keeps each row's ledger.
"""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeAlias

from lru import LRU

from clarelib.requests import Answers, AnyRequest, Ledger, OutOfQueries, Steps, T, waited

Cache: TypeAlias = "LRU[Hashable, object]"  # from an item of a request to its answer
RequestKind = type[AnyRequest]


class Service(NamedTuple):
    """One model behind a cache."""

    model: Callable[[list[Any]], Answers[object]]
    cache: Cache

    def launch(self, items: Sequence[Hashable]) -> Callable[[], list[object]]:
        """Starts the model on the items that are new, and returns the function that waits."""
        known = [self.cache.get(item) for item in items]
        unknown = (item for item, answer in zip(items, known, strict=True) if answer is None)
        missing = list(dict.fromkeys(unknown))
        pending = self.model(missing) if missing else []

        def collect() -> list[object]:
            fresh = dict(zip(missing, waited(pending), strict=True))
            self.cache.update(fresh)
            return [fresh.get(item, answer) for item, answer in zip(items, known, strict=True)]

        return collect


Services = Mapping[RequestKind, Service]


class Pooling(NamedTuple):
    """How much is done at once."""

    rows: int = 8  # searches in a lane
    items: int = 512  # a round takes no more requests for a model after this many items
    lanes: int = 1  # while one lane waits for the GPU, the others prepare their requests


class _Job(Generic[T]):
    """One search, either waiting on its `request` or done with its `outcome`."""

    request: AnyRequest
    outcome: T

    def __init__(self, steps: Steps[T], ledger: Ledger) -> None:
        self.steps = steps
        self.ledger = ledger
        self.is_done = False
        self._run_on(None)

    def answer(self, answers: list[object]) -> None:
        self.ledger.note(self.request, answers)
        self._run_on(answers)

    def _run_on(self, answers: list[object] | None) -> None:
        """Runs the search until it asks something that its budget can pay for, or ends."""
        try:
            self.request = self.steps.send(answers)
            while not self.ledger.charge(self.request):
                self.request = self.steps.throw(OutOfQueries())
        except StopIteration as end:
            self.is_done = True
            self.outcome = end.value


def run(
    searches: Iterable[tuple[Steps[T], Ledger]], services: Services, pooling: Pooling
) -> Iterator[T]:
    """Each search's outcome, as it finishes."""
    waiting = (_Job(steps, ledger) for steps, ledger in searches)
    lanes = deque(_lane(waiting, services, pooling) for _ in range(pooling.lanes))
    with _collector_at_rest() if pooling.lanes > 1 else nullcontext():
        while lanes:
            lane = lanes.popleft()
            for job in lane:
                if job is None:  # the lane has launched its models, and gives way to the next
                    lanes.append(lane)
                    break
                yield job.outcome


def run_all(work: Iterable[Steps[T]], services: Services, pooling: Pooling) -> list[T]:
    """What each of the steps returns, in their order, with no budget."""

    def numbered(number: int, steps: Steps[T]) -> Steps[tuple[int, T]]:
        return number, (yield from steps)

    searches = ((numbered(number, steps), Ledger()) for number, steps in enumerate(work))
    return [outcome for _, outcome in sorted(run(searches, services, pooling))]


@contextmanager
def _collector_at_rest() -> Iterator[None]:
    """Thousands of candidates would have it walk all of torch's objects while the GPU waits."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _lane(
    waiting: Iterator[_Job[T]], services: Services, pooling: Pooling
) -> Iterator[_Job[T] | None]:
    """Yields each job that has finished, and None whenever it has launched work."""
    jobs: list[_Job[T]] = []
    while True:
        while len(jobs) < pooling.rows and (new := next(waiting, None)):
            if new.is_done:
                yield new
            else:
                jobs.append(new)
        if not jobs:
            return

        askers: dict[RequestKind, list[_Job[T]]] = defaultdict(list)
        items: dict[RequestKind, list[Hashable]] = defaultdict(list)
        for job in jobs:
            kind = type(job.request)
            # The earlier rows come first, so that rows finish, and are recorded, one by one.
            if len(items[kind]) < pooling.items:
                askers[kind].append(job)
                items[kind] += job.request.items
        launched = {kind: services[kind].launch(items[kind]) for kind in askers}
        yield None

        for kind, collect in launched.items():
            answers = iter(collect())
            for job in askers[kind]:
                job.answer(list(islice(answers, len(job.request.items))))
                if job.is_done:
                    jobs.remove(job)
                    yield job
