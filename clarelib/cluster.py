"""Many engines under Ray, one for each GPU or host. Only the driver writes records."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch

from clarelib.engine import Engine
from clarelib.errors import ClareError, one_line
from clarelib.results import Result
from clarelib.rows import Row
from clarelib.settings import Settings

RESTARTS = 3
ROUNDS_A_TASK = 4  # on a GPU, a task must outlast the filling and draining of its lanes


class _Worker:
    def __init__(self, victim: Any, options: dict[str, Any], threads: int) -> None:
        torch.set_num_threads(threads)
        self.victim, self.options = victim, options
        self.engine: Engine | None = None

    def call(self, name: str, *arguments: Any) -> Any:
        """An error is returned rather than raised, since Ray would bury its message in a traceback."""
        results: list[Result] = []
        try:
            self.engine = self.engine or Engine(self.victim, **self.options)
            if name == "task_size":
                pooling = self.engine.pooling
                return pooling.rows * (pooling.lanes * ROUNDS_A_TASK if pooling.lanes > 1 else 1)
            if name != "attack":
                return getattr(self.engine, name)(*arguments)
            results.extend(self.engine.attack(*arguments))
        except ClareError as error:
            error.results = results
            return error
        return results


class Cluster:
    def __init__(self, ray: Any, workers: list[Any]) -> None:
        self.ray, self.workers = ray, workers

    def _get(self, task: Any) -> Any:
        try:
            return self.ray.get(task)
        except self.ray.exceptions.RayActorError as error:
            raise ClareError(f"a worker could not start, or died {RESTARTS + 1} times ({one_line(error)})") from error

    def _ask_all(self, name: str, *arguments: Any) -> list[Any]:
        answers = self._get([worker.call.remote(name, *arguments) for worker in self.workers])
        for answer in answers:
            if isinstance(answer, ClareError):
                raise answer
        return list(answers)

    def identity(self, method: str, settings: Settings) -> dict[str, Any]:
        first, *others = self._ask_all("identity", method, settings)
        if differing := [key for other in others for key in first if other[key] != first[key]]:
            raise ClareError(f"the workers differ in {differing[0]}; set it, or give them all the same files")
        return dict(first)

    def hardware(self) -> str:
        return "; ".join(self._ask_all("hardware"))

    def labels(self, probes: Iterable[Row] = ()) -> list[Any]:
        return list(self._ask_all("labels", list(probes))[0])

    def attack(self, rows: Iterable[Row], method: str, settings: Settings) -> Iterator[Result]:
        rows = list(rows)
        size = max(1, min(*self._ask_all("task_size"), len(rows) // (2 * len(self.workers))))
        waiting, idle, running = iter(rows), list(self.workers), {}
        while True:
            while idle and (part := list(islice(waiting, size))):
                worker = idle.pop()
                running[worker.call.remote("attack", part, method, settings)] = worker
            if not running:
                return
            [task], _ = self.ray.wait(list(running))
            idle.append(running.pop(task))
            answer = self._get(task)
            yield from answer.results if isinstance(answer, ClareError) else answer
            if isinstance(answer, ClareError):
                raise answer


@contextmanager
def start_cluster(workers: int | None, address: str | None, victim: Any, options: dict[str, Any]) -> Iterator[Cluster]:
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
        resources = ray.cluster_resources()
        gpus = 0 if options["device"] == "cpu" else int(resources.get("GPU", 0))
        hosts = [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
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
        yield Cluster(ray, actors)
    finally:
        for actor in actors:
            ray.kill(actor)
        if ours:
            ray.shutdown()
