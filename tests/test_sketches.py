"""Sketches against exact fills, and the searches that must write only what an exact fill has."""

import pytest
import stubs
from stubs import ONLY_SKETCHED, TEXTS

from clarelib.files.rows import Row
from clarelib.models import infiller as infilling
from clarelib.models.helpers import shared_runner
from clarelib.models.infiller import Infiller
from clarelib.search import clare
from clarelib.search.editor import Editor
from clarelib.settings import make_settings

FP32 = shared_runner("cpu", "fp32")


def sketched_and_filled(infiller, text, top_k):
    contexts = [mask.context(text) for mask in clare.masks(Editor(text, None, make_settings()))]
    sketched = infiller.sketch([(text, *context, top_k) for context in contexts])()
    filled = infiller.fill([(*context, top_k) for context in contexts])()
    return list(zip(sketched, filled, strict=True))


@pytest.mark.slow
def test_a_patch_as_wide_as_the_text_is_the_exact_fill(monkeypatch):
    monkeypatch.setattr(infilling, "PATCH_TOKENS", 100)
    infiller = Infiller("distilbert/distilroberta-base", FP32)
    for sketched, filled in sketched_and_filled(infiller, "We liked the quiet garden.", 20):
        # Only the start and end tokens do not see the mask.
        assert len(dict(sketched).keys() & dict(filled).keys()) >= 0.8 * len(filled)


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


@pytest.mark.parametrize("method", ["clare", "clare-frugal"])
def test_a_word_that_only_the_sketch_proposes_is_never_written(method):
    def victim(texts):
        answers = stubs.victim(texts)
        return [
            [0.99, 0.01] if ONLY_SKETCHED in text else answer
            for text, answer in zip(texts, answers, strict=True)
        ]

    asked = []
    engine = stubs.engine(lambda texts: asked.extend(texts) or victim(texts))
    stubs.with_paths(
        engine,
        draft=lambda questions: [
            [answer[gold] for answer in victim(edited)] for _, gold, edited, _ in questions
        ],
    )
    settings = make_settings("paper", draft=method == "clare", sim=None)
    results = list(engine.attack([Row(*row) for row in enumerate(TEXTS)], method, settings))
    assert any(ONLY_SKETCHED in text for text in asked)
    assert any(result.edits for result in results)
    assert not [edit for result in results for edit in result.edits if edit.word == ONLY_SKETCHED]
