"""CUDA against the CPU, on seeded random-weight models of the real shapes."""

import os

import pytest
import torch

from clarelib.engine import Engine
from clarelib.models.loading import load_tokenizer
from clarelib.models.runner import Runner
from clarelib.rows import Row
from clarelib.settings import make_settings
from clarelib.study import datasets
from clarelib.study.benchmark import random_models

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
TEXTS = list(datasets.load("demo_topics", "train").text)


def engine(device, precision):
    """TOKENIZERS may name a folder with the two tokenizers, for a machine that cannot reach the hub."""
    names = ("google-bert/bert-base-uncased", "distilbert/distilroberta-base")
    runner = Runner(device, precision)
    models = random_models(runner, *(load_tokenizer(os.path.join(os.environ.get("TOKENIZERS", ""), n)) for n in names))
    models["victim"][0].classifier.bias.data[0] = 0.01
    return Engine(models.pop("victim"), runner=runner, **models)


def answers(engine):
    fills = engine.ask("fill", [(text[:20] + " ", " " + text[20:], 50) for text in TEXTS])
    return (
        torch.tensor(engine.ask("classify", [*TEXTS, *zip(TEXTS, TEXTS[1:], strict=False)])),
        torch.tensor(engine.ask("compare", list(zip(TEXTS, TEXTS[1:], strict=False)))),
        [{word for word, _ in words} for words in fills],
    )


@pytest.fixture(scope="module")
def on_cpu():
    return answers(engine("cpu", "fp32"))


@pytest.mark.parametrize(
    ("precision", "tolerance", "overlap"), [("fp32", 1e-5, 0.995), ("fp16", 2e-3, 0.98), ("bf16", 1e-2, 0.9)]
)
def test_cuda_agrees_with_the_cpu(on_cpu, precision, tolerance, overlap):
    probabilities, cosines, words = answers(engine("cuda", precision))
    assert on_cpu[0].std(dim=0).min() > tolerance, "the texts must differ by more than the tolerance"
    torch.testing.assert_close(probabilities, on_cpu[0], atol=tolerance, rtol=0)
    torch.testing.assert_close(cosines, on_cpu[1], atol=tolerance, rtol=0)
    assert sum(len(a & b) for a, b in zip(words, on_cpu[2], strict=True)) / sum(map(len, words)) > overlap


def test_overlapped_lanes_on_cuda_make_the_same_edits_as_the_cpu():
    rows = [Row(number, text) for number, text in enumerate(TEXTS[:40])]
    settings = make_settings(sim=None, k_replace=0.0, k_merge=0.0, top_k=4)
    cpu, cuda = ({r.index: r for r in engine(d, "fp32").attack(rows, "clare", settings)} for d in ("cpu", "cuda"))
    assert any(result.status == "success" for result in cpu.values())
    assert cuda == cpu


def test_it_recovers_from_running_out_of_memory():
    attacker = engine("cuda", "fp16")
    texts = [f"{number} {' '.join(TEXTS[:8])}" for number in range(3000)]
    expected, budget = attacker.victim.classify(texts)(), attacker.runner.token_budget
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / torch.cuda.mem_get_info()[1])
    try:
        squeezed = attacker.victim.classify(texts)()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert attacker.runner.token_budget < budget
    torch.testing.assert_close(torch.tensor(squeezed), torch.tensor(expected), atol=2e-3, rtol=0)
