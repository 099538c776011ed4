"""Sketches against exact fills, and the search that must write only what an exact fill has."""

import pytest
import stubs
import torch
from stubs import ONLY_SKETCHED, TEXTS
from tiny import tiny

from clarelib.audit.presets import make_settings
from clarelib.audit.searches import frugal
from clarelib.files.rows import Row
from clarelib.models.helpers import shared_runner
from clarelib.models.infiller import Infiller
from clarelib.models.packed import PackedEncoder
from clarelib.models.runner import Tokens, spell
from clarelib.models.sketches import Patch, states_at_masks
from clarelib.search import clare

FP32 = shared_runner("cpu", "fp32")


def sketched_and_filled(infiller, text, top_k):
    contexts = [mask.context(text) for mask in clare.masks(stubs.editor(text, make_settings()))]
    sketched = infiller.sketch([(text, *context, top_k) for context in contexts])()
    filled = infiller.fill([(*context, top_k) for context in contexts])()
    return list(zip(sketched, filled, strict=True))


@pytest.mark.slow
def test_patches_that_stand_for_the_whole_text_or_change_nothing_are_exact():
    model, tokenizer = tiny("roberta")
    encoder = PackedEncoder(model, FP32)
    text, *others = (spell(tokenizer(one).input_ids) for one in TEXTS)
    whole = [Patch(0, len(text), other, 2) for other in others]
    unchanged = [Patch(at, at + 3, text[at : at + 3], 1) for at in range(len(text) - 3)]
    plain = [Tokens(other, focus=2) for other in others]
    plain += [Tokens(text, focus=patch.start + 1) for patch in unchanged]
    with torch.inference_mode():
        found = states_at_masks(encoder, text, whole + unchanged)
    assert torch.allclose(found, FP32.run("plain", encoder, plain), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 4], ids=["one section", "several"])
def test_sketches_find_most_of_the_exact_words(repeats):
    infiller = Infiller("distilbert/distilroberta-base", shared_runner("cpu", "auto"))
    text = " ".join(TEXTS[:repeats])
    both = sketched_and_filled(infiller, text, 50)
    found = sum(len(dict(sketched).keys() & dict(filled).keys()) for sketched, filled in both)
    assert found > 0.85 * sum(len(filled) for _, filled in both)


@pytest.mark.slow
def test_a_text_longer_than_the_infiller_reads_is_sketched_at_both_ends():
    infiller = Infiller("distilbert/distilroberta-base", shared_runner("cpu", "auto"))
    middle = " It rained all day." * 150
    text = f"Thank you very much.{middle} Thank you very much."
    places = [
        (text, "Thank you very ", f".{middle} Thank you very much.", 3),
        (text, f"Thank you very much.{middle} Thank you very ", ".", 3),
    ]
    assert [words[0][0] for words in infiller.sketch(places)()] == ["much", "much"]


def test_a_word_that_only_the_sketch_proposes_is_never_written(monkeypatch):
    monkeypatch.setattr(frugal, "SKETCHED_FROM", 0)
    asked = []

    def victim(texts):
        asked.extend(texts)
        answers = stubs.victim(texts)
        return [
            answer if ONLY_SKETCHED not in text else [0.99, 0.01]
            for text, answer in zip(texts, answers, strict=True)
        ]

    rows = [Row(*row) for row in enumerate(TEXTS)]
    settings = make_settings("paper", sim=None)
    results = list(stubs.engine(victim).attack(rows, "clare-frugal", settings))
    assert any(ONLY_SKETCHED in text for text in asked)
    assert any(result.edits for result in results)
    assert not [edit for result in results for edit in result.edits if edit.word == ONLY_SKETCHED]
