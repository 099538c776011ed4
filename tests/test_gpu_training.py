"""The study's training on a GPU: `make gpu-training`. Without one, it runs on the CPU."""

import torch
from random_models import random_models
from stubs import engine_for
from test_gpu import DEVICE, ON_GPU

from clare_study import datasets
from clare_study.profiles import TEXTCNN, Recipe
from clare_study.training import train
from clarelib.models.runner import Runner


def probabilities(folder, device, texts):
    return torch.tensor(engine_for(folder, runner=Runner(device, "fp32")).predict(texts))


def test_a_textcnn_trained_on_the_device_answers_there_as_on_the_cpu(tmp_path):
    rows, labels = datasets.load("demo_topics", "train"), datasets.SOURCES["demo_topics"].labels
    folder = train(Recipe(TEXTCNN, 5, 3e-3, 8), rows, rows, labels, tmp_path, DEVICE, "auto")
    found, expected = (probabilities(folder, place, list(rows.text)) for place in (DEVICE, "cpu"))
    assert (rows.label == [labels[number] for number in found.argmax(dim=1)]).mean() > 0.9
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_fine_tuning_in_mixed_precision_follows_fp32(tmp_path):
    model, tokenizer = random_models(Runner("cpu", "fp32"), tiny=True)["victim"]
    model.bert.save_pretrained(tmp_path / "base"), tokenizer.save_pretrained(tmp_path / "base")
    rows = datasets.load("demo_topics", "train").sample(16, random_state=0)
    labels = datasets.SOURCES["demo_topics"].labels
    recipe, found = Recipe(str(tmp_path / "base"), 30, 1e-2, 8, lora_rank=4), []
    for precision in ("fp32", "fp16" if ON_GPU else "bf16"):
        folder = train(recipe, rows, rows, labels, tmp_path / precision, DEVICE, precision)
        found.append(probabilities(folder, "cpu", list(rows.text)))
        assert (rows.label == [labels[number] for number in found[-1].argmax(dim=1)]).mean() > 0.6
    assert 0 < (found[0] - found[1]).abs().mean() < 0.1
