"""Many engines under Ray, one for each GPU or host. Only the driver writes records."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, cast

import torch

from clarelib.engine.engine import Checked, Engine
from clarelib.errors import ClareError, one_line
from clarelib.files.rows import Row
from clarelib.models.victims.loading import Loader
from clarelib.requests import Probabilities, T, VictimInput
from clarelib.results import Json, Result
from clarelib.search import Search
from clarelib.settings import Settings

if TYPE_CHECKING:
    from ray.actor import ActorHandle

RESTARTS = 3
START_SECONDS = 120
ROUNDS_A_TASK = 4  # on a GPU, a task must outlast the filling and draining of its lanes
ROWS_SENT_TO_CHECK = 100


class _Worker:
    def __init__(self, load: Loader, options: Json, threads: int) -> None:
        torch.set_num_threads(threads)
        self.load = load
        self.options = options
        self.engine: Engine | None = None

    def ready(self) -> None:
        """Returns once Ray has found room for this worker."""

    def call(self, work: Callable[[Engine], T]) -> T | ClareError:
        """An error is returned, not raised, since Ray would bury its message in a traceback."""
        try:
            self.engine = self.engine or Engine(self.load, **self.options)
            return work(self.engine)
        except ClareError as error:
            return error


def _rows_a_task(engine: Engine) -> int:
    pooling = engine.pooling
    return pooling.rows * pooling.lanes * ROUNDS_A_TASK if pooling.lanes > 1 else pooling.rows


def _attack(
    rows: Sequence[Row], method: str | Search, settings: Settings, engine: Engine
) -> list[Result]:
    results: list[Result] = []
    try:
        results.extend(engine.attack(rows, method, settings))
    except ClareError as error:
        error.results = results
        raise
    return results


@contextmanager
def _plain_errors() -> Iterator[None]:
    import ray

    try:
        yield
    except ray.exceptions.RayError as error:
        raise ClareError(
            f"a worker ran out of memory, could not start, or died {RESTARTS + 1} times "
            f"({one_line(error)}); try fewer workers"
        ) from error


class Cluster:
    """It does what one engine does, with the rows shared out among many."""

    def __init__(self, workers: list["ActorHandle"]) -> None:
        self.workers = workers

    def _ask_each(self, work: Callable[[Engine], T], count: int | None = None) -> list[T]:
        import ray

        with _plain_errors():
            answers = ray.get([worker.call.remote(work) for worker in self.workers[:count]])
        for answer in answers:
            if isinstance(answer, ClareError):
                raise answer
        return cast(list[T], answers)

    def check(self, rows: Iterable[Row], settings: Settings) -> Checked:
        first_rows = list(islice(rows, ROWS_SENT_TO_CHECK))
        return self._ask_each(partial(Engine.check, rows=first_rows, settings=settings))[0]

    def victim_identity(self) -> dict[str, str]:
        return self._ask_each(Engine.victim_identity, count=1)[0]

    def identity(self, method: str | Search, settings: Settings) -> Json:
        first, *others = self._ask_each(partial(Engine.identity, method=method, settings=settings))
        differing = [key for other in others for key in first if other[key] != first[key]]
        if differing:
            raise ClareError(
                f"the workers differ in {differing[0]}; set it, or give them all the same files"
            )
        return first

    def hardware(self) -> str:
        return "; ".join(self._ask_each(Engine.hardware))

    def predict(self, texts: Sequence[VictimInput]) -> list[Probabilities]:
        [answers] = self._ask_each(partial(Engine.predict, texts=texts), count=1)
        return answers

    def attack(
        self, rows: Sequence[Row], method: str | Search, settings: Settings
    ) -> Iterator[Result]:
        from ray.util import ActorPool

        # Each worker gets two tasks at least, so that none is left idle for long at the end.
        fair_share = len(rows) // (2 * len(self.workers))
        size = max(1, min(fair_share, *self._ask_each(_rows_a_task)))
        parts = [rows[start : start + size] for start in range(0, len(rows), size)]
        answers = ActorPool(self.workers).map_unordered(
            lambda worker, part: worker.call.remote(partial(_attack, part, method, settings)), parts
        )
        with _plain_errors():
            for answer in answers:
                if isinstance(answer, ClareError):
                    yield from answer.results
                    raise answer
                yield from answer


@contextmanager
def start_cluster(
    count: int | None, address: str | None, load: Loader, options: Json
) -> Iterator[Cluster]:
    """Workers on the cluster at `address`, on the one already joined, or on a new local one."""
    if count is not None and count < 1:
        raise ClareError(f"workers must be at least 1, not {count}")
    with _joined(address):
        import ray

        workers = _start_workers(count, load, options)
        try:
            starting = [worker.ready.remote() for worker in workers]
            _, late = ray.wait(starting, num_returns=len(workers), timeout=START_SECONDS)
            if late:
                raise ClareError(
                    f"{len(late)} of {len(workers)} workers did not start in {START_SECONDS} s; "
                    "are the GPUs busy?"
                )
            yield Cluster(workers)
        finally:
            for worker in workers:
                ray.kill(worker)


@contextmanager
def _joined(address: str | None) -> Iterator[None]:
    try:
        import ray
    except ImportError as error:
        raise ClareError("workers need Ray: install clarelib's `ray` extra") from error
    if ray.is_initialized():
        yield
        return
    quiet = {"include_dashboard": False, "logging_level": logging.ERROR, "log_to_driver": False}
    try:
        ray.init(address or "local", **quiet)
    except (ConnectionError, ValueError) as error:
        raise ClareError(f"cannot join the Ray cluster at {address} ({one_line(error)})") from error
    try:
        yield
    finally:
        ray.shutdown()


def _start_workers(count: int | None, load: Loader, options: Json) -> list["ActorHandle"]:
    import ray

    gpus = 0 if options.get("device") == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    live_nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores_of_hosts = [int(node["CPU"]) for node in live_nodes if node.get("CPU")]
    if not cores_of_hosts:
        raise ClareError("the Ray cluster has no live node with a CPU; start one, and try again")
    count = count or gpus or len(cores_of_hosts)
    workers_a_host = math.ceil(count / len(cores_of_hosts))
    threads = max(1, min(cores_of_hosts) // workers_a_host)
    gpu_share = math.floor(100 / math.ceil(count / gpus)) / 100 if gpus else 0

    # A dead worker's task is run again. Results leave a task only at its end, so none is doubled.
    remote_worker = ray.remote(
        num_cpus=0,
        num_gpus=gpu_share,
        max_restarts=RESTARTS,
        max_task_retries=RESTARTS,
        scheduling_strategy="SPREAD",
    )(_Worker)
    return [remote_worker.remote(load, options, threads) for _ in range(count)]
