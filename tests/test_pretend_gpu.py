"""Every path to a model, on the pretend GPU. `test_gpu.py` is for a real one."""

import warnings

import numpy as np
import pytest
import torch
import transformers
from pretend_gpu import is_tagged, pretend_gpu
from random_helpers import save_all
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clarelib
from clare_study import datasets
from clare_study.profiles import TEXTCNN, Recipe
from clare_study.training import train
from clarelib import ClareError
from clarelib.models import hardware, helpers
from clarelib.models.infiller import Infiller
from clarelib.models.runner import Runner
from clarelib.quality import metrics
from clarelib.quality.grammar import Grammar
from clarelib.requests import Compare, Embed, Fill, Judge, Loss, Opinion, Substitute
from clarelib.search import METHODS

ROWS = datasets.load("demo_topics", "train")
TEXTS = list(ROWS.text[:3])
LABELS = datasets.SOURCES["demo_topics"].labels
LOOSE = {"preset": "paper", "top_k": 3, "sim": -1.0, "sim_scale": "cosine", "max_edits": 2}
LOOSE |= {"k_replace": 0.0, "k_merge": 0.0, "synonyms": "demo"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture
def models(folders):
    own = {role: folders[role] for role in ("language_model", "judge", "task_judge")}
    masked = dict.fromkeys(["infiller", "substituter", "encoder"], folders["substituter"])
    return own | masked


@pytest.fixture
def gpu():
    """A fast path that raises would be passed over with a warning, so here that is an error."""
    helpers.shared_runner.cache_clear()  # an earlier test's "auto" runner is the CPU's
    with pretend_gpu(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*slower path")
        yield
    helpers.shared_runner.cache_clear()
    helpers._load.cache_clear()


def test_the_pretend_gpu_raises_where_cuda_would(gpu):
    here, there = torch.arange(3), torch.arange(3, device="cuda")
    for mistake in (lambda: here + there, lambda: here[there], lambda: torch.cat([here, there])):
        with pytest.raises(RuntimeError, match="device"):
            mistake()
    with pytest.raises(TypeError, match="numpy"):
        (there * 2).numpy()
    assert is_tagged(there[here]) and is_tagged(there + here[0]) and not is_tagged(there.cpu())
    assert Runner().device.type == "cuda" and Runner().precision == "fp16"


@pytest.mark.parametrize("method", METHODS)
def test_each_method_decides_there_as_on_the_cpu(method, folders, models):
    def attack(device):
        options = LOOSE | models | {"method": method, "device": device, "precision": "fp32"}
        return clarelib.attack(TEXTS, folders["bert"], **options)

    expected = attack("cpu")
    with pretend_gpu():
        assert attack("cuda") == expected
    assert max(result.queries for result in expected) > 3


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.drafted])
def test_drafts_run_there(method, precision, folders, models, gpu):
    options = LOOSE | models | {"method": method, "precision": precision, "draft": True}
    assert clarelib.attack(TEXTS[0], folders["bert"], **options).queries > 3


@pytest.mark.parametrize("fast_paths", [True, False])
def test_each_helper_model_answers_there_as_on_the_cpu(fast_paths, folders, models):
    requests = [
        Fill([("The ", " won again.", 5)]),
        Substitute([("The ", "frobnicator", " won again.", 5)]),
        Compare([(TEXTS[0], TEXTS[1])]),
        Embed(TEXTS),
        Loss(TEXTS),
        Judge([(TEXTS[0], TEXTS[1]), ((TEXTS[0], TEXTS[1]), (TEXTS[2], TEXTS[1]))]),
        Opinion([(TEXTS[0], ("a sport", "a business"), None)]),
    ]

    def answers(device):
        runner = Runner(device, "fp32", fast_paths)
        attacker = clarelib.Attacker(folders["bert"], runner=runner, **models)
        return [attacker.run(request) for request in requests]

    expected = answers("cpu")
    with pretend_gpu():
        found = answers("cuda")
    assert [word for word, _ in found[0][0]] == [word for word, _ in expected[0][0]]
    assert found[1] == expected[1]
    for there, here in zip(found[2:], expected[2:], strict=True):
        np.testing.assert_allclose(there, here, atol=1e-4)


def test_a_search_under_every_judge_runs_there(folders, models, gpu):
    judges = {"keep_label": True, "max_loss_rise": 10, "max_task_doubt": 1}
    assert clarelib.attack(TEXTS[0], folders["bert"], **LOOSE | models | judges).queries > 3


def test_the_metrics_run_there(folders, models, gpu, monkeypatch):
    monkeypatch.setattr(metrics, "SCORING_JUDGE", models["judge"])
    edit = clarelib.Edit("replace", 0, 3, "One")
    success = clarelib.Result(0, clarelib.Stop.SUCCESS, TEXTS[0], edits=[edit])
    measure = metrics.Metrics(Grammar(), models["language_model"], models["encoder"])
    [row] = measure.rows([success], names=["loss", "cosine", "valid"])
    assert measure.helpers.runner.device.type == "cuda"
    assert row["loss"] > 0 and 0 < row["cosine"] < 1 and row["valid"] is not None


def in_memory(folder):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


VICTIMS = {
    "general path": lambda folders: folders["electra"],
    "model and tokenizer": lambda folders: in_memory(folders["bert"]),
    "pipeline": lambda folders: transformers.pipeline(
        "text-classification", folders["bert"], device="cpu"
    ),
    "scikit-learn": lambda _: make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
        ROWS.text, ROWS.label
    ),
    "function of the GPU's tensors": lambda _: (
        lambda texts: torch.tensor([[len(text) % 5, 2.5] for text in texts], device="cuda")
    ),
}


@pytest.mark.parametrize("kind", VICTIMS)
def test_each_kind_of_victim_is_attacked_there(kind, folders, models, gpu):
    assert clarelib.attack(TEXTS[0], VICTIMS[kind](folders), **LOOSE | models).queries > 3


@pytest.mark.parametrize("kind", ["textcnn", "whole", "adapter"])
def test_a_trained_victim_is_attacked_there(kind, folders, models, tmp_path):
    base = TEXTCNN if kind == "textcnn" else folders["bert"]
    recipe = Recipe(base, 2, 1e-2, 8, lora_rank=2 if kind == "adapter" else None)
    folder = train(recipe, ROWS[:16], ROWS[16:20], LABELS, tmp_path, "cpu")
    with pretend_gpu():
        assert clarelib.attack(TEXTS[0], folder, device="cuda", **LOOSE | models).queries > 3


@pytest.mark.parametrize("role", ["infiller", "encoder", "language_model", "judge", "task_judge"])
def test_a_nan_from_a_helper_model_is_an_error_and_not_a_row_that_held(
    role, folders, models, gpu, monkeypatch
):
    real_run = Runner.run

    def overflowing(self, name, *arguments, **options):
        outputs = real_run(self, name, *arguments, **options)
        return outputs * torch.nan if name.replace(" ", "_") == role else outputs

    monkeypatch.setattr(Runner, "run", overflowing)
    judges = {"keep_label": True, "max_loss_rise": 10, "max_task_doubt": 1}
    with pytest.raises(ClareError, match="gave NaN or infinity in fp16; set precision to fp32"):
        clarelib.attack(TEXTS[0], folders["bert"], **LOOSE | models | judges)


def test_a_real_overflow_in_fp16_is_that_error(folders):
    model = transformers.AutoModelForMaskedLM.from_pretrained(folders["substituter"])
    model.bert.encoder.layer[0].intermediate.dense.weight.data *= 1e5
    mask = [("The ", " won.", 5)]
    assert Infiller(folders["substituter"], Runner("cpu", "fp32"), model=model).fill(mask)()
    with pytest.raises(ClareError, match="the infiller gave NaN"):
        Infiller(folders["substituter"], Runner("cpu", "fp16"), model=model).fill(mask)()


@pytest.mark.parametrize(
    "cause", ["no kernel image is available", "The NVIDIA driver on your system is too old"]
)
def test_a_gpu_that_this_torch_cannot_use_gets_one_line_on_what_to_install(cause, monkeypatch):
    def unusable(*_, device):
        raise RuntimeError(f"CUDA error: {cause}\nCUDA kernel errors might be reported later")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", unusable)
    line = f"{cause}.*; install the build of torch"
    with pytest.raises(ClareError, match=line):
        hardware.best_device("cuda")
    with pytest.warns(UserWarning, match=f"running on the CPU.*{line}"):
        assert hardware.best_device().type == "cpu"


def test_auto_does_not_choose_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert hardware.best_device().type == "cpu"
