"""Stopwatches for the speed notebook."""

import itertools
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import Any

import pandas as pd
import psutil
import torch

from clarelib.engine.engine import GPU_POOLING, Engine
from clarelib.english import STOP_WORDS
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row, match_labels
from clarelib.models.hardware import describe
from clarelib.models.helpers import INFILLER
from clarelib.models.infiller import Infiller
from clarelib.models.runner import TOKEN_BUDGETS, Runner
from clarelib.models.victims.transformer import TransformerVictim
from clarelib.requests import predicted
from clarelib.results import Json
from clarelib.search import clare
from clarelib.search.target import Target
from clarelib.settings import Settings, make_settings
from clarelib.study import Plan, Study, VictimPlan, datasets, tables
from clarelib.study.lab import Lab
from clarelib.study.plans import victim_title
from clarelib.study.profiles import Profile, changed
from clarelib.text import lexical_count
from helpers.random_models import random_models, random_texts


def _clock(runner: Runner) -> float:
    if runner.device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def time_engine(victim: object, rows: Sequence[Row], method: str, settings: Settings, **options: Any) -> Json:
    """A new engine with empty caches. Loading the models is not timed."""
    runner = options.pop("runner", None) or Runner(options.pop("device", "auto"), options.pop("precision", "auto"))
    engine = Engine(victim, runner=runner, **options)
    identity = engine.identity(method, settings)
    list(engine.attack([Row(0, "A short text warms up every model.")], method, settings))
    runner.reset_counts()
    began = _clock(runner)
    results = list(engine.attack(rows, method, settings))
    return {
        "seconds": _clock(runner) - began,
        "rows": [
            {"status": result.status, "queries": result.queries, "edits": len(result.edits)} for result in results
        ],
        "stages": dict(runner.seconds),
        "tokens": dict(runner.tokens),
        **{name: identity[name] for name in ("precision", "encoder", "top_k")},
        "hardware": describe(runner.device),
    }


def time_in_new_process(*arguments: Any, **options: Any) -> Json:
    """As `time_engine`, with the peak of the process's resident memory, read a hundred times a second."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker, peak = psutil.Process(pool.submit(os.getpid).result()), 0
        timing = pool.submit(time_engine, *arguments, **options)
        while wait([timing], timeout=0.01).not_done:
            peak = max(peak, worker.memory_info().rss)
        return timing.result() | {"peak_bytes": peak}


def time_infillers(names: Sequence[str], rows: pd.DataFrame, settings: Settings, device: str, precision: str) -> Json:
    """How many of these rows' masks each fills in a second."""
    targets = [Target(text, pair, settings) for text, pair in zip(rows.text, rows.text_pair, strict=True)]
    masks = [(*mask.context(one.text.string), settings.top_k) for one in targets for mask in clare.masks(one)]
    speeds = {}
    for name in names:
        infiller = Infiller(name, Runner(device, precision))
        infiller.fill(masks[:8])()
        began = time.perf_counter()
        infiller.fill(masks)()
        speeds[tables.short(name)] = len(masks) / (time.perf_counter() - began)
    return speeds


class Case:
    """Rows of one length that a victim gets right, to be timed. `changes` are to the profile, as for another victim."""

    def __init__(self, study: Study, dataset: str, words: Sequence[int] = (1, 100), **changes: object) -> None:
        profile, victim = Profile(**changed(study.profile.model_dump(), changes)), VictimPlan(dataset)
        self.lab = Lab(profile, study.work)
        self.victim, self.settings = (
            self.lab.engine(victim).victim,
            self.lab.settings(Plan(dataset, settings={"draft": False})),
        )
        self.title = victim_title(self.lab.training(victim)["recipe"])
        sample, count = (
            datasets.sample(study.data(dataset), None, profile.seed),
            min(profile.n_speed, profile.n_examples),
        )
        fitting = sample[
            [words[0] <= _words(*row) <= words[1] for row in zip(sample.text, sample.text_pair, strict=True)]
        ]
        fitting = fitting.head(10 * count)
        labels = match_labels(list(fitting.label), self.victim.labels, [dataset] * len(fitting))
        texts = zip(fitting.text, fitting.text_pair, labels, strict=True)
        self.many_rows = [Row(number, text, pair or None, label) for number, (text, pair, label) in enumerate(texts)]
        # A row that the victim gets wrong is skipped, and so would time nothing.
        answers = self.lab.engine(victim).ask("confirm", [row.victim_input for row in self.many_rows])
        right = [row for row, answer in zip(self.many_rows, answers, strict=True) if predicted(answer) == row.label]
        self.rows = (right or self.many_rows)[:count]
        # A ratio of times means nothing unless one machine took both.
        machine = describe(self.lab.device())
        self.key = [
            self.victim.fingerprint,
            self.rows,
            make_identity("clare", self.settings, {}),
            self.lab.engine_options(),
            machine,
        ]

    def long_row(self, length: int) -> Row:
        """Of plain words, and no more than the victim reads."""
        words = [word for word in random_texts(1, 2 * length)[0].split() if word.isalpha()][:length]
        while self.victim.too_long(" ".join(words)):
            words.pop()
        return Row(0, " ".join(words))

    def _timed(
        self, timer: Callable[..., Json], rows: Sequence[Row], method: str, settings: Settings, **options: Any
    ) -> Json:
        options = self.lab.engine_options() | options
        words = fmean(_words(row.text, row.text_pair or "") for row in rows)
        return timer(self.victim.name, rows, method, settings, **options) | {"victim": self.title, "words": words}

    def time(self, method: str = "clare", draft: bool = False, **options: Any) -> Json:
        return self._timed(time_engine, self.rows, method, replace(self.settings, draft=draft), **options)

    def memory(self, rows: Sequence[Row], **changes: Any) -> Json:
        return self._timed(time_in_new_process, rows, "clare", replace(self.settings, draft=True, **changes))

    def for_peer(self) -> Json:
        from huggingface_hub.constants import HF_HUB_CACHE

        models = {
            "infiller": INFILLER.default,
            "encoder": self.lab.profile.encoder,
            "hub_cache": HF_HUB_CACHE,
        }
        rows = [(row.text, row.label) for row in self.rows]
        return models | {"rows": rows, "top_k": self.settings.top_k, "stop_words": sorted(STOP_WORDS)}

    def save_victim(self, folder: str) -> None:
        """Whole, since the peer reads no adapter."""
        assert isinstance(self.victim, TransformerVictim)
        self.victim.model.save_pretrained(folder)
        self.victim.tokenizer.save_pretrained(folder)


def _words(text: str, text_pair: str) -> int:
    return lexical_count(f"{text} {text_pair}")


@contextmanager
def _utilisation(device: torch.device) -> Iterator[list[float]]:
    """Once the block has ended: the share of each fifth of a second in which a GPU ran a kernel."""
    samples: list[float] = []
    if device.type != "cuda":
        yield samples
        return
    card = f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}"
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", card, "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            yield samples
        finally:
            monitor.terminate()
        samples += map(float, monitor.communicate()[0].split())


def time_random_models(rows: int, device: str, tiny: bool = False, draft: bool = False) -> Json:
    """Rows of 45 words with about 2,000 candidates, all compared and scored. None flips: Algorithm 1's dearest case.

    The batches and lanes are a GPU's on any device. So with `tiny` models, a CPU shows what Python costs a GPU.
    """
    runner = Runner(device, "fp32" if tiny else "auto")
    runner.token_budget = TOKEN_BUDGETS["cuda"]
    models = random_models(runner, tiny, bias=50.0)
    settings = make_settings(sim_scale="cosine", sim=-1.0, k_replace=0.0, k_merge=0.0, top_k=18, draft=draft)
    work = list(itertools.starmap(Row, enumerate(random_texts(rows, 45))))
    with _utilisation(runner.device) as samples:
        timing = time_engine(
            models.pop("victim"), work, "clare", settings, runner=runner, pooling=GPU_POOLING, **models
        )
    queries, outside = sum(row["queries"] for row in timing["rows"]), timing["seconds"] - sum(timing["stages"].values())
    busy = fmean(samples[-max(1, int(timing["seconds"] * 5)) :]) if samples else None
    return timing | {"rows": rows, "queries": queries / rows, "busy": busy, "outside_a_query": outside / queries}
