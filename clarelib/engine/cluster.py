"""Many engines under Ray, one for each GPU or host. Only the driver writes records."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, cast

import torch

from clarelib.engine.engine import Checked, Engine
from clarelib.errors import ClareError, one_line
from clarelib.files.rows import Row
from clarelib.requests import Probabilities, T, VictimInput
from clarelib.results import Json, Result
from clarelib.search import Search
from clarelib.settings import Settings

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

RESTARTS = 3
START_SECONDS = 120
ROUNDS_A_TASK = 4  # on a GPU, a task must outlast the filling and draining of its lanes
ROWS_SENT_TO_CHECK = 100


class _Worker:
    def __init__(self, victim: object, options: Json, threads: int) -> None:
        torch.set_num_threads(threads)
        self.victim, self.options = victim, options
        self.engine: Engine | None = None

    def ready(self) -> None:
        pass

    def call(self, work: Callable[[Engine], T]) -> T | ClareError:
        """An error is returned rather than raised, since Ray would bury its message in a traceback."""
        try:
            self.engine = self.engine or Engine(self.victim, **self.options)
            return work(self.engine)
        except ClareError as error:
            return error


def _task_size(engine: Engine) -> int:
    return engine.pooling.rows * (engine.pooling.lanes * ROUNDS_A_TASK if engine.pooling.lanes > 1 else 1)


def _attack(
    engine: Engine, tried: list[Row], rows: list[Row], method: str | Search, settings: Settings
) -> list[Result]:
    results: list[Result] = []
    try:
        # A worker that was started again has not checked its victim yet.
        engine.check(tried, settings)
        results.extend(engine.attack(rows, method, settings))
    except ClareError as error:
        error.results = results
        raise
    return results


class Cluster:
    def __init__(self, workers: list["ActorHandle"]) -> None:
        self.workers, self.tried = workers, list[Row]()

    def _get(self, task: "ObjectRef") -> object:
        import ray

        try:
            return ray.get(task)
        except ray.exceptions.RayError as error:
            cause = f"a worker ran out of memory, could not start, or died {RESTARTS + 1} times"
            raise ClareError(f"{cause} ({one_line(error)}); try fewer workers") from error

    def _ask_all(self, work: Callable[[Engine], T], count: int | None = None) -> list[T]:
        answers = list(map(self._get, [worker.call.remote(work) for worker in self.workers[:count]]))
        for answer in answers:
            if isinstance(answer, ClareError):
                raise answer
        return cast(list[T], answers)

    def check(self, rows: Iterable[Row], settings: Settings) -> Checked:
        self.tried = list(islice(rows, ROWS_SENT_TO_CHECK))
        return self._ask_all(partial(Engine.check, rows=self.tried, settings=settings))[0]

    def identity(self, method: str | Search, settings: Settings) -> Json:
        first, *others = self._ask_all(partial(Engine.identity, method=method, settings=settings))
        if differing := [key for other in others for key in first if other[key] != first[key]]:
            raise ClareError(f"the workers differ in {differing[0]}; set it, or give them all the same files")
        return first

    def hardware(self) -> str:
        return "; ".join(self._ask_all(Engine.hardware))

    def ask(self, name: str, items: Sequence[VictimInput]) -> list[Probabilities]:
        return self._ask_all(partial(Engine.ask, name=name, items=items), 1)[0]

    def attack(self, rows: Iterable[Row], method: str | Search, settings: Settings) -> Iterator[Result]:
        import ray

        rows = list(rows)
        size = max(1, min(*self._ask_all(_task_size), len(rows) // (2 * len(self.workers))))
        waiting, idle, running = iter(rows), list(self.workers), {}
        while True:
            while idle and (part := list(islice(waiting, size))):
                worker, work = (
                    idle.pop(),
                    partial(_attack, tried=self.tried, rows=part, method=method, settings=settings),
                )
                running[worker.call.remote(work)] = worker
            if not running:
                return
            [task], _ = ray.wait(list(running))
            idle.append(running.pop(task))
            answer = cast(list[Result] | ClareError, self._get(task))
            yield from answer.results if isinstance(answer, ClareError) else answer
            if isinstance(answer, ClareError):
                raise answer


@contextmanager
def start_cluster(workers: int | None, address: str | None, victim: object, options: Json) -> Iterator[Cluster]:
    """Workers on the cluster at `address`, on the one this process has joined, or else on a new local one."""
    if workers is not None and workers < 1:
        raise ClareError(f"workers must be at least 1, not {workers}")
    try:
        import ray
    except ImportError as error:
        raise ClareError("workers need Ray: install clarelib's `ray` extra") from error
    ours = not ray.is_initialized()
    if ours:
        try:
            ray.init(address or "local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise ClareError(f"cannot join the Ray cluster at {address} ({one_line(error)})") from error
    actors = []
    try:
        gpus = 0 if options["device"] == "cpu" else int(ray.cluster_resources().get("GPU", 0))
        hosts = [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not hosts:
            raise ClareError("the Ray cluster has no live node with a CPU; start one, and try again")
        workers = workers or gpus or len(hosts)
        a_host, a_gpu = -(-workers // len(hosts)), -(-workers // max(gpus, 1))
        threads = max(1, int(min(hosts)) // a_host)
        # A dead worker is started again and its task run again. Results leave a task only at its end, so none doubles.
        remote = ray.remote(
            num_cpus=0,
            num_gpus=int(100 / a_gpu) / 100 if gpus else 0,
            max_restarts=RESTARTS,
            max_task_retries=RESTARTS,
            scheduling_strategy="SPREAD",
        )(_Worker)
        actors = [remote.remote(victim, options, threads) for _ in range(workers)]
        _, late = ray.wait([actor.ready.remote() for actor in actors], num_returns=workers, timeout=START_SECONDS)
        if late:
            raise ClareError(f"{len(late)} of {workers} workers did not start in {START_SECONDS} s; are the GPUs busy?")
        yield Cluster(actors)
    finally:
        for actor in actors:
            ray.kill(actor)
        if ours:
            ray.shutdown()
