"""A GPU is fed with few, large calls, and a call that is too large for it is cut down."""

import pytest
import stubs
import torch
from random_models import random_models, random_texts
from stubs import engine_for

import clarelib
from clarelib.engine.services import GPU_POOLING
from clarelib.models import infiller
from clarelib.models.judge import Judge
from clarelib.models.runner import Runner
from clarelib.models.victims.drafts import Drafter
from clarelib.requests import Draft, Sketch

ROWS = [f"The old {word} was warm and the small room was quiet" for word in stubs.TEN_WORDS.split()]


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("substitute", {"method": "bert-attack"}),
        ("loss", {"max_loss_rise": -10}),
        ("entailment", {"max_loss_rise": None, "least_entailment": 1}),
        ("opinions", {"max_loss_rise": None, "topics": True, "class_names": ["arts", "sport"]}),
    ],
)
def test_the_substituter_and_the_judges_are_asked_for_many_rows_at_once(call, options):
    def sizes_of_calls(rows_at_once):
        models, sizes = stubs.Models(), []
        answer = getattr(models, call)
        setattr(models, call, lambda items: sizes.append(len(items)) or answer(items))
        helpers = stubs.helpers() | dict.fromkeys(stubs.NAMES, models)
        names = {"class_names": options.get("class_names")}
        pooling = GPU_POOLING._replace(rows=rows_at_once, lanes=1)

        def victim(texts):
            return [[0.1, 0.9] if text in ROWS else [0.6, 0.4] for text in texts]

        attacker = clarelib.Attacker(
            stubs.needs(99) if call == "substitute" else victim, pooling=pooling, **names, **helpers
        )
        attacker.attack(ROWS, **{key: options[key] for key in options.keys() - names})
        return sizes

    alone, pooled = sizes_of_calls(1), sizes_of_calls(64)
    assert len(pooled) * 2 < len(alone) and max(pooled) > 2 * max(alone)


@pytest.mark.slow
def test_the_judge_answers_in_padded_batches_as_it_does_without_padding():
    pairs = list(zip(stubs.TEXTS, stubs.TEXTS[1:] + stubs.TEXTS[-1:], strict=True))
    fast, plain = (
        Judge(stubs.NAMES["judge"], Runner("cpu", "fp32", fast_paths)).entailment(pairs)
        for fast_paths in (True, False)
    )
    assert max(plain) > 0.5 and fast == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("kind", [Draft, Sketch])
def test_drafts_and_sketches_halve_a_batch_that_runs_out_of_memory(kind, monkeypatch):
    [text] = random_texts(1, 30)
    words = text.split()
    sides = [(" ".join(words[:n]) + " ", " " + " ".join(words[n + 1 :])) for n in range(1, 29)]

    def answers():
        runner = Runner("cpu", "fp32")
        models = random_models(runner, tiny=True)
        engine = engine_for(models.pop("victim"), runner=runner, **models)
        engine.predict([text])
        if kind is Draft:
            edited = tuple(f"{left}the{right}" for left, right in sides)
            return engine.run(iter(Draft([(text, 0, edited)])))[0]
        filled = engine.run(iter(Sketch([(text, left, right, 5) for left, right in sides])))
        return [probability for found in filled for _, probability in found]

    expected, refused = answers(), []
    owner, name = (Drafter, "_drafts") if kind is Draft else (infiller, "states_at_masks")
    real = getattr(owner, name)

    def with_little_memory(*arguments):
        if len(arguments[-1]) > 4:
            refused.append(len(arguments[-1]))
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(*arguments)

    monkeypatch.setattr(owner, name, with_little_memory)
    assert expected and answers() == pytest.approx(expected, abs=1e-4) and refused
