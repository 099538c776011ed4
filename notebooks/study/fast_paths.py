"""Each of our fast paths, timed against the plain library call that it stands in for."""

import timeit
from collections.abc import Callable
from functools import partial

import torch

from clarelib.language import ENGLISH
from clarelib.models.hardware import DTYPES, describe
from clarelib.models.language_model import LanguageModel
from clarelib.models.linear import make_linear
from clarelib.models.runner import Runner
from clarelib.models.similarity import TransformerEncoder
from clarelib.models.tokenizing import Tokenizer
from clarelib.results import Json

from .random_models import random_texts

REPEATS = 4
NEW_WORDS = ["old", "small", "good", "quiet", "warm", "slow", "red", "new", "cold", "fine"]


def least_seconds(work: Callable[[], object]) -> float:
    """Of a few tries. The least is warmed up, and has met the least of others' work."""
    return min(timeit.repeat(work, repeat=REPEATS, number=1))


def matrix_rate(runner: Runner) -> float:
    """The operations a second of one large product, in the runner's precision."""
    tokens, inputs, outputs = 1536, 768, 3072
    options = {"dtype": DTYPES[runner.precision], "device": runner.device}
    multiply = make_linear(torch.randn(outputs, inputs).to(runner.device), None, runner.precision)
    batch = torch.randn(tokens, inputs).to(**options)  # type: ignore[call-overload]
    seconds = least_seconds(lambda: [multiply(batch) for _ in range(4)][-1][0, 0].item())
    return 4 * 2 * tokens * inputs * outputs / seconds


def _candidates(lengths: list[int], places: int) -> list[str]:
    """As a search makes them: model-written texts, with one word changed in each."""
    candidates = []
    for length in lengths:
        [text] = random_texts(1, length)
        words = text.split()
        for place in range(0, len(words), max(1, len(words) // places)):
            candidates += [
                " ".join([*words[:place], new, *words[place + 1 :]]) for new in NEW_WORDS
            ]
    return candidates


def time_fast_paths(encoder: str, precision: str) -> Json:
    """On the CPU. For each path: the seconds of the plain way, and those of ours."""
    runner = Runner("cpu", precision)
    texts = _candidates([12, 16, 20, 25], places=2)

    def encoding(its_runner: Runner) -> float:
        return least_seconds(partial(TransformerEncoder(encoder, its_runner).vectors, texts))

    pairs = {
        f"the packed forward pass, in {runner.precision}": (
            encoding(Runner("cpu", precision, fast_paths=False)),
            encoding(runner),
        ),
        "int8, against packed fp32": (
            encoding(Runner("cpu", "fp32")),
            encoding(Runner("cpu", "int8")),
        ),
        "GPT-2 on shared beginnings": _time_language_model(runner),
        "the token splicer": _time_splicer(TransformerEncoder(encoder, runner).tokenize),
    }
    return {"pairs": pairs, "encoder": encoder, "hardware": describe(runner.device)}


def _time_language_model(runner: Runner) -> tuple[float, float]:
    """Both ways have the same fast products, so that only the sharing is timed."""
    model = LanguageModel(ENGLISH.models["language_model"], runner)
    windows = _candidates([15], places=3)
    shared = least_seconds(lambda: model.loss(windows)())
    model.is_fast = False
    return least_seconds(lambda: model.loss(windows)()), shared


def _time_splicer(tokenize: Tokenizer) -> tuple[float, float]:
    texts = _candidates([45], places=45)
    spliced = least_seconds(partial(tokenize, texts))
    tokenize.splicer = None
    return least_seconds(partial(tokenize, texts)), spliced
