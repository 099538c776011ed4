"""Every GPU check and the GPU benchmark, with no download: `make gpu`.

CUDA is compared with the CPU, on seeded random weights in the real shapes. Without a GPU the same code runs on the CPU
with tiny models. That keeps it working, and says nothing about CUDA.
"""

import copy
import json
from functools import cache

import pytest
import torch
import transformers

from clarelib.engine.engine import GPU_POOLING, Engine
from clarelib.files.rows import Row
from clarelib.models.runner import Runner
from clarelib.models.victims.loading import load_victim
from clarelib.settings import make_settings
from clarelib.study import datasets
from clarelib.study.profiles import TEXTCNN, Recipe
from clarelib.study.training import train, victim_inputs
from helpers.benchmark import time_random_models
from helpers.random_models import random_models, random_texts

TINY = not torch.cuda.is_available()
DEVICE = "cpu" if TINY else "cuda"
TEXTS = list(datasets.load("demo_topics", "train").text)
PAIRS = list(zip(TEXTS, TEXTS[1:], strict=False))


@cache
def plain():
    """Stock transformers on the CPU."""
    return engine(Runner("cpu", "fp32", fast_paths=False))


def engine(runner, **options):
    models = random_models(runner, TINY)
    return Engine(models.pop("victim"), runner=runner, **models, **options)


def answers(engine):
    fills = engine.ask("fill", [(text[:20] + " ", " " + text[20:], 50) for text in TEXTS])
    return (
        torch.tensor(engine.ask("classify", [*TEXTS, *PAIRS])),
        torch.tensor(engine.ask("compare", PAIRS)),
        [{word for word, _ in words} for words in fills],
    )


def drafts(engine):
    edited = tuple(TEXTS[0].replace(word, new, 1) for word in TEXTS[0].split() for new in ("team", "a new plan", ""))
    return torch.tensor(engine.ask("draft", [(TEXTS[0], 0, edited)]))


@pytest.mark.parametrize(
    ("precision", "tolerance", "overlap"), [("fp32", 1e-5, 0.995), ("fp16", 2e-3, 0.98), ("bf16", 2e-2, 0.9)]
)
def test_the_device_agrees_with_the_cpu(precision, tolerance, overlap):
    tested, expected = engine(Runner(DEVICE, precision)), answers(plain())
    probabilities, cosines, words = answers(tested)
    assert expected[0].std(dim=0).min() > tolerance / 2, "the texts must differ by more than rounding does"
    torch.testing.assert_close(probabilities, expected[0], atol=tolerance, rtol=0)
    torch.testing.assert_close(cosines, expected[1], atol=tolerance, rtol=0)
    assert sum(len(a & b) for a, b in zip(words, expected[2], strict=True)) / sum(map(len, words)) > overlap
    both = torch.cat([drafts(tested), drafts(engine(Runner("cpu", "fp32")))])
    assert torch.corrcoef(both)[0, 1] > overlap


@pytest.mark.parametrize("draft", [False, True])
def test_overlapped_lanes_make_the_same_edits_as_the_cpu(draft):
    rows = [Row(number, text) for number, text in enumerate(TEXTS[:24])]
    settings = make_settings(sim=None, k_replace=0.0, k_merge=0.0, top_k=4, draft=draft)
    engines = engine(Runner("cpu", "fp32")), engine(Runner(DEVICE, "fp32"), pooling=GPU_POOLING._replace(rows=4))
    expected, found = ({result.index: result for result in one.attack(rows, "clare", settings)} for one in engines)
    assert any(result.status == "success" for result in expected.values())
    # The last digits differ between devices, and may break a near tie the other way.
    assert sum(found[number] == expected[number] for number in expected) >= len(rows) - 2


@pytest.fixture(scope="module")
def other_models(tmp_path_factory):
    """Tiny ones: a victim with no fast path, and what only the baselines, the metrics and the label checks need."""
    folder, tokenizer = tmp_path_factory.mktemp("models"), copy.deepcopy(plain().victim.tokenizer)
    tokenizer.bos_token, tokenizer.model_input_names = tokenizer.cls_token, ["input_ids", "attention_mask"]
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    labels = {0: "contradiction", 1: "neutral"}
    roles = {
        "victim": ("SequenceClassification", "electra", {"intermediate_size": 32}),
        "language_model": ("CausalLM", "gpt2", {}),
        "substituter": ("MaskedLM", "bert", {"intermediate_size": 32}),
        "judge": ("SequenceClassification", "deberta-v2", {"intermediate_size": 32, "id2label": labels}),
        "task_judge": ("Seq2SeqLM", "t5", {"d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 0}),
    }
    torch.manual_seed(0)
    for role, (head, family, more) in roles.items():
        config = transformers.AutoConfig.for_model(family, **sizes, **more)
        model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.15 * torch.randn_like(parameter)
        model.save_pretrained(folder / role), tokenizer.save_pretrained(folder / role)
    return {role: folder / role for role in roles}


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_the_other_models_and_the_general_path_agree_with_the_cpu(other_models, precision, tolerance):
    runners = Runner(DEVICE, precision), Runner("cpu", "fp32", fast_paths=False)
    engines = [Engine(runner=runner, **other_models) for runner in runners]
    questions = [(text, ("sport", "business"), None) for text in TEXTS[:16]]
    for request, items in {"classify": TEXTS, "loss": TEXTS[:16], "judge": PAIRS, "opinion": questions}.items():
        found, expected = (torch.tensor(one.ask(request, items)) for one in engines)
        assert expected.std(dim=0).min() > tolerance / 2, f"{request}: the texts must differ by more than rounding does"
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    places = [("The ", word, " won again.", 20) for word in ("team", "well-known", "frobnicator")]
    for found, expected in zip(*(one.ask("substitute", places) for one in engines), strict=True):
        assert len(set(found) & set(expected)) > 0.8 * len(expected)


def test_a_textcnn_trained_on_the_device_answers_there_as_on_the_cpu(tmp_path):
    rows, labels = datasets.load("demo_topics", "train"), datasets.SOURCES["demo_topics"].labels
    folder = train(Recipe(TEXTCNN, 5, 3e-3, 8), rows, rows, labels, tmp_path, DEVICE, fp16=not TINY)
    found, expected = (torch.tensor(load_victim(folder, Runner(place)).confirm(TEXTS)) for place in (DEVICE, "cpu"))
    assert (rows.label == [labels[number] for number in found.argmax(dim=1)]).mean() > 0.9
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_attention_never_runs_through_cudnn():
    tested, allowed = engine(Runner(DEVICE, "fp16")), []
    tested.victim.model.bert.embeddings.LayerNorm.register_forward_hook(
        lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    with torch.profiler.profile() as profile:
        for service in ("classify", "confirm"):
            tested.ask(service, random_texts(8, 45) + random_texts(2, 200))
    kernels = {event.key for event in profile.key_averages() if "attention" in event.key.lower()}
    print("\nattention kernels:", *sorted(name[:80] for name in kernels), sep="\n  ")
    assert kernels and not any("cudnn" in name.lower() for name in kernels)
    assert allowed and not any(allowed)


@pytest.mark.skipif(TINY, reason="only CUDA can cap its memory; test_models.py splits a batch on the CPU")
def test_it_recovers_from_running_out_of_memory():
    attacker = engine(Runner(DEVICE, "fp16"))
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


def test_fine_tuning_in_mixed_precision_follows_fp32(tmp_path):
    model, tokenizer = random_models(Runner("cpu", "fp32"), tiny=True)["victim"]
    model.bert.save_pretrained(tmp_path / "base"), tokenizer.save_pretrained(tmp_path / "base")
    (rows, _), labels = datasets.training_rows("demo_topics", 16, 4, 0), datasets.SOURCES["demo_topics"].labels
    recipe, found = Recipe(str(tmp_path / "base"), 30, 1e-2, 8, lora_rank=4), []
    for fp16 in (False, True):
        folder = train(recipe, rows, rows, labels, tmp_path / str(fp16), DEVICE, fp16)
        found.append(torch.tensor(load_victim(folder, Runner("cpu", "fp32")).confirm(victim_inputs(rows))()))
        assert (rows.label == [labels[number] for number in found[-1].argmax(dim=1)]).mean() > 0.6
    assert 0 < (found[0] - found[1]).abs().mean() < 0.1


def test_the_benchmark_scores_every_candidate_and_prints_its_figures():
    exact, drafted = (time_random_models(2 if TINY else 600, DEVICE, TINY, draft) for draft in (False, True))
    for name, timing in {"exact": exact, "drafted": drafted}.items():
        print(f"\n{name}: {timing['rows'] / timing['seconds']:.1f} rows a second", json.dumps(timing))
    assert exact["queries"] > 1000 > drafted["queries"]
