"""Stopwatches for the speed notebook."""

import itertools
import multiprocessing
import random
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import Any

import torch
import transformers

from clarelib.engine import Engine
from clarelib.models.hardware import DTYPES, describe
from clarelib.models.infiller import Infiller
from clarelib.models.linear import Int8Linear, make_linear
from clarelib.models.loading import load_model, load_tokenizer
from clarelib.models.runner import Runner
from clarelib.models.similarity import TransformerEncoder
from clarelib.rows import Row
from clarelib.settings import Settings, make_settings
from clarelib.study import datasets

BERT_BASE = "google-bert/bert-base-uncased"


def _clock(runner: Runner) -> float:
    if runner.device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


@torch.inference_mode()
def matrix_rate(runner: Runner) -> float:
    """The best FLOP/s of a bare product of BERT-base's widest shape, in the runner's precision."""
    tokens, layer = runner.token_budget, torch.nn.Linear(768, 3072, device=runner.device)
    linear, inputs = make_linear([layer], runner.precision), torch.randn(tokens, 768, device=runner.device)
    if isinstance(linear, Int8Linear):
        linear, inputs = linear.product, inputs.mul(30).add(128).to(torch.uint8)
    else:
        inputs = inputs.to(DTYPES[runner.precision])
    times = []
    for _ in range(30):
        began = _clock(runner)
        linear(inputs)
        times.append(_clock(runner) - began)
    return 2 * tokens * layer.weight.numel() / min(times)


def time_engine(victim: Any, rows: Sequence[Row], method: str, settings: Settings, **options: Any) -> dict[str, Any]:
    """A new engine with empty caches. Loading the models is not timed."""
    runner = options.pop("runner", None) or Runner(options.pop("device", "auto"), options.pop("precision", "auto"))
    engine = Engine(victim, runner=runner, **options)
    identity = engine.identity(method, settings)
    list(engine.attack([Row(0, "A short text warms up every model.")], method, settings))
    rate = matrix_rate(runner)
    runner.reset_counts()
    began = _clock(runner)
    results = list(engine.attack(rows, method, settings))
    return {
        "seconds": _clock(runner) - began,
        "rows": [{"status": result.status, "queries": result.queries} for result in results],
        "stages": dict(runner.seconds),
        "tokens": dict(runner.tokens),
        "flops": runner.flops,
        "matrix_rate": rate,
        **{name: identity[name] for name in ("precision", "encoder", "top_k")},
        "hardware": describe(runner.device),
    }


def _with_peak_memory(arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    timing = time_engine(*arguments, **options)
    # Linux counts kibibytes and macOS bytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return timing | {"peak_bytes": peak}


def time_in_new_process(*arguments: Any, **options: Any) -> dict[str, Any]:
    """As `time_engine`, with the peak memory. A process forked from a small server does not inherit this one's peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak_memory, arguments, options).result()


def time_infiller(name: str, masks: Sequence[tuple[str, str, int]], device: str, precision: str) -> float:
    """Masks filled in a second."""
    infiller = Infiller(name, Runner(device, precision))
    infiller.fill(masks[:8])()
    began = time.perf_counter()
    infiller.fill(masks)()
    return len(masks) / (time.perf_counter() - began)


def bert_with_random_head() -> tuple[Any, Any]:
    """A victim that costs what a fine-tuned BERT-base does, and knows nothing."""
    torch.manual_seed(0)
    model = load_model("AutoModelForSequenceClassification", BERT_BASE, new_head=True)
    model.classifier.bias.data[0] = 1.0
    return model, load_tokenizer(BERT_BASE)


def random_models(runner: Runner, bert_tokenizer: Any, roberta_tokenizer: Any) -> dict[str, Any]:
    """Seeded random weights in the shapes of BERT-base, distilroberta and MiniLM-L6."""
    torch.manual_seed(0)
    victim = transformers.BertForSequenceClassification(transformers.BertConfig())
    victim.classifier.bias.data[0] = 5.0
    roberta = transformers.RobertaConfig(num_hidden_layers=6, max_position_embeddings=514, type_vocab_size=1)
    mini = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    infiller = transformers.RobertaForMaskedLM(roberta).eval()
    encoder = transformers.BertModel(mini).eval()
    return {
        "victim": (victim, bert_tokenizer),
        "infiller": Infiller("random distilroberta", runner, infiller, roberta_tokenizer),
        "encoder": TransformerEncoder("random MiniLM-L6", runner, encoder, bert_tokenizer),
    }


def time_gpu(rows: int, bert_tokenizer: Any, roberta_tokenizer: Any, **options: Any) -> dict[str, Any]:
    """Rows of 45 words with about 1,000 candidates, all compared and scored. None flips: Algorithm 1's dearest case."""
    sentences, rng = list(datasets.load("demo_topics", "train").text), random.Random(0)
    texts = [" ".join(" ".join(rng.sample(sentences, 7)).split()[:45]) for _ in range(rows)]
    settings = make_settings(sim_scale="cosine", sim=-1.0, k_replace=0.0, k_merge=0.0, top_k=18)
    runner = Runner("cuda")
    models = random_models(runner, bert_tokenizer, roberta_tokenizer)
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            work = list(itertools.starmap(Row, enumerate(texts)))
            timing = time_engine(models.pop("victim"), work, "clare", settings, runner=runner, **models, **options)
        finally:
            monitor.terminate()
        samples = monitor.communicate()[0].split()
    queries = [row["queries"] for row in timing["rows"]]
    busy = fmean(map(float, samples[-max(1, int(timing["seconds"] * 5)) :]))
    return timing | {"rows": len(queries), "queries": fmean(queries), "busy": busy}
