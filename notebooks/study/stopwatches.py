"""Stopwatches for 08_speed. They look inside the engine, to say which model the time goes to."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import pandas as pd
import psutil
import torch
from transformers import PreTrainedModel

from clarelib.engine.engine import Engine
from clarelib.engine.services import GPU_POOLING
from clarelib.files.rows import Row
from clarelib.models import packed
from clarelib.models.hardware import describe
from clarelib.models.infiller import Infiller
from clarelib.models.runner import TOKEN_BUDGETS, Runner
from clarelib.results import Json
from clarelib.search import clare
from clarelib.search.editor import Editor
from clarelib.settings import Settings, make_settings

from . import tables
from .fast_paths import matrix_rate
from .random_models import random_models, random_texts

GPU_SAMPLES_A_SECOND = 5


def _clock(runner: Runner) -> float:
    if runner.device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def time_engine(
    victim: object, rows: Sequence[Row], method: str, settings: Settings, **options: Any
) -> Json:
    """With a runner of its own, and so with empty caches. Loading the models is not timed."""
    if "runner" not in options:
        options["runner"] = Runner(options["device"], options["precision"])
    engine = Engine(victim, **options)
    runner = engine.runner
    settings = engine.check(rows, settings).fitted(settings)
    identity = engine.identity(method, settings)
    list(engine.attack([Row(0, "A short text warms up every model.")], method, settings))

    runner.reset_counts()
    began = _clock(runner)
    results = list(engine.attack(rows, method, settings))
    seconds = _clock(runner) - began
    return {
        "seconds": seconds,
        "rows": [
            {"status": result.status, "queries": result.queries, "edits": len(result.edits)}
            for result in results
        ],
        "stages": dict(runner.seconds),
        "tokens": dict(runner.tokens),
        "operations": _operations(engine),
        "matrix_rate": matrix_rate(runner),
        **{name: identity.get(name) for name in ("precision", "encoder", "top_k")},
        "hardware": describe(runner.device),
    }


def _operations(engine: Engine) -> float:
    """Those in the models' layers, for the tokens that have been counted."""
    models = {role: getattr(engine.classifier, "model", None) for role in ("victim", "drafts")}
    for role in {"infiller", "encoder"} & engine.runner.tokens.keys():
        models[role] = getattr(engine.helpers.of(role), "model", None)
    operations = 0.0
    for role, model in models.items():
        if isinstance(model, PreTrainedModel) and packed.fits(model, engine.runner):
            layers = packed.layer_parts(model)
            weights = [part.weight.numel() for layer in layers for part in layer]
            if role != "encoder":  # of the last layer, most tokens need only a key and a value
                weights[-len(layers[-1]) :] = [2 * layers[-1].key.weight.numel()]
            operations += 2 * sum(weights) * engine.runner.tokens[role]
    return operations


def time_in_new_process(*arguments: Any, **options: Any) -> Json:
    """As `time_engine`, with the peak of the process's memory, read a hundred times a second."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        timing = pool.submit(time_engine, *arguments, **options)
        peak = 0
        while wait([timing], timeout=0.01).not_done:
            peak = max(peak, worker.memory_info().rss)
        return timing.result() | {"peak_bytes": peak}


def time_infillers(
    names: Sequence[str], rows: pd.DataFrame, settings: Settings, device: str, precision: str
) -> Json:
    """How many of these rows' masks each fills in a second."""
    masks = []
    for text, pair in zip(rows.text, rows.text_pair, strict=True):
        row = Editor(text, pair, settings)
        masks += [(*mask.context(row.text.string), settings.top_k) for mask in clare.masks(row)]
    speeds = {}
    for name in names:
        infiller = Infiller(name, Runner(device, precision))
        infiller.fill(masks[:8])()  # to warm it up
        began = time.perf_counter()
        infiller.fill(masks)()
        speeds[tables.short(name)] = len(masks) / (time.perf_counter() - began)
    return speeds


@contextmanager
def _utilisation(device: torch.device) -> Iterator[list[float]]:
    """Once the block has ended, it holds the share of each moment in which a GPU ran a kernel."""
    samples: list[float] = []
    if device.type != "cuda":
        yield samples
        return
    command = [
        "nvidia-smi",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}",
        f"--loop-ms={1000 // GPU_SAMPLES_A_SECOND}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            yield samples
        finally:
            monitor.terminate()
        printed, _ = monitor.communicate()
        samples += map(float, printed.split())


def time_random_models(rows: int, device: str, tiny: bool = False, draft: bool = False) -> Json:
    """Algorithm 1's dearest case: rows of 45 words, every candidate scored, and no flip.

    The batches and lanes are a GPU's on any device. So with `tiny` models, a CPU shows what Python
    would cost a GPU.
    """
    runner = Runner(device, "fp32" if tiny else "auto")
    runner.token_budget = TOKEN_BUDGETS["cuda"]
    models = random_models(runner, tiny, bias=50.0)
    nothing_filtered = {"sim_scale": "cosine", "sim": -1.0, "k_replace": 0.0, "k_merge": 0.0}
    settings = make_settings("paper", top_k=18, draft=draft, **nothing_filtered)
    work = [Row(number, text) for number, text in enumerate(random_texts(rows, 45))]
    with _utilisation(runner.device) as samples:
        timing = time_engine(
            models.pop("victim"),
            work,
            "clare",
            settings,
            runner=runner,
            pooling=GPU_POOLING,
            **models,
        )

    queries = sum(row["queries"] for row in timing["rows"])
    outside_models = timing["seconds"] - sum(timing["stages"].values())
    # The first samples are of the loading.
    timed_samples = samples[-max(1, int(timing["seconds"] * GPU_SAMPLES_A_SECOND)) :]
    return timing | {
        "rows": rows,
        "queries": queries / rows,
        "busy": fmean(timed_samples) if samples else None,
        "outside_a_query": outside_models / queries,
    }
