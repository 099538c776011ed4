"""The GPU benchmark: each method on seeded random weights in the real models' shapes.

No row ever flips and no filter turns a word away, which is the dearest case. So the default search
never asks its judges.
"""

import time

import torch
from random_models import random_models, random_texts
from stubs import engine_for

from clarelib.audit.presets import make_settings
from clarelib.engine.services import GPU_POOLING
from clarelib.files.rows import Row
from clarelib.models.runner import TOKEN_BUDGETS, Runner

WORDS = 45
OPEN = {"sim_scale": "cosine", "sim": -1.0, "k_replace": 0.0, "k_merge": 0.0, "top_k": 18}


class AnyWords:
    """Stands in for the table of synonyms."""

    def neighbours(self, words):
        return [random_texts(1, 40)[0].lower().split()] * len(words)


def time_methods(device, tiny, rows):
    """For each attack: its seconds a row, and its queries a row."""
    runner = Runner(device, "fp32" if tiny else "auto")
    runner.token_budget = TOKEN_BUDGETS["cuda"]
    models = random_models(runner, tiny, bias=50.0, for_baselines=True)
    engine = engine_for(
        models.pop("victim"), runner=runner, pooling=GPU_POOLING, synonyms=AnyWords(), **models
    )
    attacks = {
        "clare": ("clare", {}),
        "clare, drafted": ("clare", {"draft": True, "max_edits": 5}),
        **{name: (name, {}) for name in ("textfooler", "textfooler-lm", "bert-attack")},
        "the default": ("clare-natural", {"preset": "natural", "sim": None, "draft": True}),
    }
    # Each attack has rows of its own, so that none finds another's answers.
    texts = iter(random_texts(len(attacks) * (rows + 1), WORDS))
    timings = {}
    for title, (method, changes) in attacks.items():
        settings = make_settings(method=method, **{"preset": "paper"} | OPEN | changes)
        for count in (1, rows):  # the first warms it up
            work = [Row(number, next(texts)) for number in range(count)]
            began = time.perf_counter()
            queries = sum(result.queries for result in engine.attack(work, method, settings))
            timings[title] = (time.perf_counter() - began) / count, queries / count
    return timings


@torch.inference_mode()
def time_plain_loop(device, tiny, queries):
    """The seconds a query of the victim alone: transformers in fp32, in padded batches of 128."""
    model, tokenizer = random_models(Runner("cpu", "fp32"), tiny)["victim"]
    model = model.eval().to(device)
    texts = random_texts(128, WORDS)
    for batches in (1, max(1, queries // len(texts))):  # the first warms it up
        began = time.perf_counter()
        for _ in range(batches):
            inputs = tokenizer(texts, padding=True, return_tensors="pt").to(device)
            model(**inputs).logits.softmax(dim=1).tolist()
    return (time.perf_counter() - began) / batches / len(texts)
