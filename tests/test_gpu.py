"""Every check that needs a real GPU, and the GPU benchmark, with no download: `make gpu`.

CUDA is compared with the CPU, on seeded random weights in the real models' shapes.
CLARE_TEST_DEVICE says where: `make gpu` sets it to cuda, and then no GPU is a failure. Set to cpu,
it runs the same shapes on fewer rows. Unset, it runs tiny models on the CPU. Those two only keep
this code working.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch
from gpu_benchmark import time_methods, time_plain_loop
from random_helpers import save_all
from random_models import demo_texts, random_models, random_texts
from stubs import engine_for

from clarelib.audit.presets import make_settings
from clarelib.engine.services import GPU_POOLING
from clarelib.files.rows import Row
from clarelib.models.runner import Runner
from clarelib.requests import (
    Classify,
    Compare,
    Confirm,
    Draft,
    Fill,
    Judge,
    Loss,
    Opinion,
    Substitute,
)

DEVICE = os.environ.get("CLARE_TEST_DEVICE", "cpu")
TINY = "CLARE_TEST_DEVICE" not in os.environ
ON_GPU = DEVICE == "cuda"
pytestmark = pytest.mark.filterwarnings("error:.*slower path")

TEXTS = demo_texts()[: 80 if ON_GPU or TINY else 12]
PAIRS = list(zip(TEXTS, TEXTS[1:], strict=False))


def ask(engine, request):
    engine.predict(TEXTS[:2])  # the check, which may pass over a fast path with a warning
    return engine.run(iter(request))


@cache
def plain():
    """Stock transformers on the CPU."""
    return engine(Runner("cpu", "fp32", fast_paths=False))


def engine(runner, **options):
    models = random_models(runner, TINY)
    return engine_for(models.pop("victim"), runner=runner, **models, **options)


def answers(engine):
    fills = ask(engine, Fill([(text[:20] + " ", " " + text[20:], 50) for text in TEXTS]))
    return (
        torch.tensor(ask(engine, Classify([*TEXTS, *PAIRS]))),
        torch.tensor(ask(engine, Compare(PAIRS))),
        [{word for word, _ in words} for words in fills],
    )


def drafts(engine):
    edited = tuple(
        TEXTS[0].replace(word, new, 1)
        for word in TEXTS[0].split()
        for new in ("team", "a new plan", "")
    )
    return torch.tensor(ask(engine, Draft([(TEXTS[0], 0, edited)])))


@pytest.mark.parametrize(
    ("precision", "tolerance", "overlap"),
    [("fp32", 1e-5, 0.995), ("fp16", 2e-3, 0.98), ("bf16", 2e-2, 0.9)],
)
def test_the_device_agrees_with_the_cpu(precision, tolerance, overlap):
    tested, expected = engine(Runner(DEVICE, precision)), answers(plain())
    classified, cosines, words = answers(tested)
    assert expected[0].std(dim=0).min() > tolerance / 2, (
        "the texts must differ by more than rounding does"
    )
    torch.testing.assert_close(classified, expected[0], atol=tolerance, rtol=0)
    torch.testing.assert_close(cosines, expected[1], atol=tolerance, rtol=0)
    assert (
        sum(len(a & b) for a, b in zip(words, expected[2], strict=True)) / sum(map(len, words))
        > overlap
    )
    both = torch.cat([drafts(tested), drafts(engine(Runner("cpu", "fp32")))])
    assert torch.corrcoef(both)[0, 1] > overlap


@pytest.mark.parametrize("draft", [False, True])
def test_overlapped_lanes_make_the_same_edits_as_the_cpu(draft):
    rows = [Row(number, text) for number, text in enumerate(TEXTS[: 24 if ON_GPU or TINY else 6])]
    settings = make_settings("paper", sim=None, k_replace=0.0, k_merge=0.0, top_k=4, draft=draft)
    engines = (
        engine(Runner("cpu", "fp32")),
        engine(Runner(DEVICE, "fp32"), pooling=GPU_POOLING._replace(rows=4)),
    )
    expected, found = (
        {result.index: result for result in one.attack(rows, "clare", settings)} for one in engines
    )
    assert any(result.status == "success" for result in expected.values())
    # The last digits differ between devices, and may break a near tie the other way.
    assert sum(found[number] == expected[number] for number in expected) >= len(rows) - 2


@pytest.fixture(scope="module")
def other_models(tmp_path_factory):
    """Tiny ones: a victim with no fast path, and what the baselines, metrics and judges need."""
    folders = save_all(tmp_path_factory.mktemp("models"))
    del folders["bert"]
    return {"victim": folders.pop("electra"), **folders}


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_the_other_models_and_the_general_path_agree_with_the_cpu(
    other_models, precision, tolerance
):
    runners = Runner(DEVICE, precision), Runner("cpu", "fp32", fast_paths=False)
    engines = [engine_for(runner=runner, **other_models) for runner in runners]
    questions = [(text, ("sport", "business"), None) for text in TEXTS[:16]]
    for request in [Classify(TEXTS), Loss(TEXTS[:16]), Judge(PAIRS), Opinion(questions)]:
        found, expected = (torch.tensor(ask(one, request)) for one in engines)
        assert expected.std(dim=0).min() > tolerance / 2, (
            "the texts must differ by more than rounding does"
        )
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    places = [("The ", word, " won again.", 20) for word in ("team", "well-known", "frobnicator")]
    for found, expected in zip(*(ask(one, Substitute(places)) for one in engines), strict=True):
        assert len(set(found) & set(expected)) > 0.8 * len(expected)


def test_attention_never_runs_through_cudnn():
    tested, allowed = engine(Runner(DEVICE, "fp16")), []
    tested.predict(TEXTS[:2])
    tested.classifier.model.bert.embeddings.LayerNorm.register_forward_hook(
        lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    with torch.profiler.profile() as profile:
        for request in (Classify, Confirm):
            ask(tested, request(random_texts(8, 45) + random_texts(2, 200)))
    kernels = {event.key for event in profile.key_averages() if "attention" in event.key.lower()}
    print("\nattention kernels:", *sorted(name[:80] for name in kernels), sep="\n  ")
    assert kernels and not any("cudnn" in name.lower() for name in kernels)
    assert allowed and not any(allowed)


@pytest.mark.skipif(not ON_GPU, reason="only CUDA can cap its memory")
def test_it_recovers_from_running_out_of_memory():
    attacker = engine(Runner(DEVICE, "fp16"))
    attacker.predict(TEXTS[:2])
    texts = [f"{number} {' '.join(TEXTS[:8])}" for number in range(3000)]
    expected, budget = attacker.victim.classify(texts)(), attacker.runner.token_budget
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + 3e8) / torch.cuda.mem_get_info()[1]
    )
    try:
        squeezed = attacker.victim.classify(texts)()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert attacker.runner.token_budget < budget
    torch.testing.assert_close(torch.tensor(squeezed), torch.tensor(expected), atol=2e-3, rtol=0)


def test_the_benchmark_scores_every_candidate_and_prints_its_figures(monkeypatch):
    monkeypatch.setattr("clarelib.audit.slips._frequencies", lambda code: {})  # a large download
    timings = time_methods(DEVICE, TINY, rows=96 if ON_GPU else 1)
    plain = time_plain_loop(DEVICE, TINY, queries=10_000 if ON_GPU else 1)
    print(f"\na plain loop over transformers: {1e6 * plain:.0f} microseconds a query")
    for name, (seconds, queries) in timings.items():
        cost = f"{1e6 * seconds / queries:.0f} microseconds a query"
        print(f"{name}: {seconds:.3f} s a row, {queries:.0f} queries a row, {cost}")
    queries = {name: queries for name, (_, queries) in timings.items()}
    assert queries["clare"] > 1000 > queries["clare, drafted"] and min(queries.values()) > 10


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_make_gpu_fails_without_a_gpu():
    command = ["make", "gpu", f"PYTHON={sys.executable}"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert ended.returncode and "there is no GPU" in ended.stderr
