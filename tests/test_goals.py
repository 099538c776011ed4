"""A target label, only labels, multi-label, a user's own search, and rows that show nothing."""

import pytest
import stubs
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from stubs import SCORED_METHODS, TEN_WORDS, TEXTS, Models, Row, needs
from tiny import tiny

import clarelib
from clarelib import ClareError
from clarelib.files.manifests import read_manifest
from clarelib.requests import Loss
from clarelib.search import clare

ADJECTIVES = "red big hot wet dry old fat shy"


def attack(texts, victim, words=stubs.WORDS, **options):
    models = {"infiller": Models(words), "synonyms": Models(words), "sim": None}
    return clarelib.attack(texts, victim, **stubs.options() | models | options)


def three_classes(texts):
    """One "bad" makes it the second class, and only three "dull" the third."""
    leans = [[2.5, 3 * text.count("bad") + 0.1, text.count("dull") + 0.1] for text in texts]
    return [[lean / sum(row) for lean in row] for row in leans]


@pytest.mark.parametrize("method", SCORED_METHODS)
def test_a_target_label_is_reached_past_an_easier_one(method):
    options = {
        "models": Models(["bad", "dull"]),
        "sim": None,
        "actions": ["replace"],
        "method": method,
    }
    if method == "textfooler-lm":
        options["models"].loss = lambda texts: [-text.count("dull") for text in texts]
        assert stubs.attack(ADJECTIVES, three_classes, target_label=2, **options).predicted == 2
        return
    assert stubs.attack(ADJECTIVES, three_classes, **options).predicted == 1
    result = stubs.attack(ADJECTIVES, three_classes, target_label=2, **options)
    assert (result.predicted, [edit.new for edit in result.edits]) == (2, ["dull"] * 3)


def test_a_row_that_has_the_target_label_is_not_attacked_and_an_unknown_one_is_named():
    names = {"class_names": ["World", "Sports", "Business"]}
    result = attack(ADJECTIVES, three_classes, target_label="world", **names)
    assert (result.status, result.reason) == ("refused", "its label is the target label")
    with pytest.raises(ClareError, match="'Sport' in target_label"):
        attack(ADJECTIVES, three_classes, target_label="Sport", **names)


@pytest.mark.slow
def test_drafts_point_towards_a_target_label():
    engine = stubs.engine(tiny("bert"))
    drafts = []
    for wanted in (None, engine.target(Row(0, TEXTS[3]), clarelib.settings.Settings()).goal.gold):
        target = engine.target(Row(0, TEXTS[3]), clarelib.settings.Settings(target_label=wanted))
        drafts.append(engine.run(target.draft_each([clarelib.Edit("replace", 2, 6, "bad")])))
    assert drafts[0][0] == -drafts[1][0] != 0


def only_labels(texts):
    return [" Negative" if text.split().count("bad") >= 2 else "positive" for text in texts]


def test_a_victim_that_gives_only_labels_is_broken_with_no_spare_edit():
    options = {"class_names": ["negative", "positive"], "method": "clare-labels"}
    result = attack(f"{TEN_WORDS} {ADJECTIVES}", only_labels, ["bad", "fine", "warm"], **options)
    assert (result.predicted, [edit.new.strip() for edit in result.edits]) == (
        "negative",
        ["bad", "bad"],
    )
    assert result.queries < 30
    assert attack(TEN_WORDS, only_labels, ["bad"], max_edits=1, **options).status == "failed"


@pytest.mark.parametrize(
    ("victim", "options", "message"),
    [
        (only_labels, {"method": "clare-labels"}, "list them all in class_names"),
        (only_labels, {"class_names": ["negative", "positive"]}, "or clare-labels"),
        (
            only_labels,
            {"class_names": ["bad", "good"], "method": "clare-labels"},
            "answered 'positive'",
        ),
        (lambda texts: [[0.9, 0.8, 0.1]] * len(texts), {}, "name one with on_label"),
        (lambda texts: [[0.9, 0.8, 0.1]] * len(texts), {"on_label": "rude"}, "needs class_names"),
    ],
)
def test_what_such_a_victim_needs_is_named(victim, options, message):
    with pytest.raises(ClareError, match=message):
        attack(TEN_WORDS, victim, **options)


def test_a_multi_label_function_or_estimator_is_attacked_on_one_label():
    def tags(texts):
        return [
            [0.9 if "bad" in text else 0.2, 0.9 if "dull" in text else 0.3, 0.99] for text in texts
        ]

    texts, truth = (
        ["bad film", "dull film", "bad dull", "fine film", "old film"],
        [[1, 0], [0, 1], [1, 1], [0, 0], [0, 0]],
    )
    model = make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression(C=100))).fit(
        texts, truth
    )
    for victim, names in [(tags, ["rude", "boring", "english"]), (model, ["rude", "boring"])]:
        result = attack(
            "old film", victim, ["bad", "dull"], class_names=names, on_label="boring", labels=False
        )
        assert (result.label, result.predicted, result.edits[0].new.strip()) == (
            "not boring",
            "boring",
            "dull",
        )


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.slow
def test_a_multi_label_transformer_is_attacked_on_that_labels_own_sigmoid(draft, tmp_path):
    model, tokenizer = tiny("bert", problem_type="multi_label_classification")

    @torch.no_grad()
    def logit(text):
        return model(**tokenizer(text, return_tensors="pt")).logits[0, 2].item()

    model.classifier.bias.data[2] -= logit(TEXTS[3]) + 0.01
    with pytest.raises(ClareError, match="is multi-label"):
        attack(TEXTS[3], (model, tokenizer))
    result = attack(
        TEXTS[3], (model, tokenizer), on_label="LABEL_2", draft=draft, out=tmp_path / "run.jsonl"
    )
    assert (result.label, result.predicted) == ("not LABEL_2", "LABEL_2") and logit(
        result.adversarial
    ) > 0
    with pytest.raises(ClareError, match="on_label was 'LABEL_2'"):
        attack(
            TEXTS[3],
            (model, tokenizer),
            on_label="LABEL_1",
            draft=draft,
            out=tmp_path / "run.jsonl",
        )


def everything_at_once(target):
    """It neither asks the victim nor confirms."""
    places = [mask for mask in clare.masks(target) if mask.kind == "replace"]
    return [edits[0] for edits in (yield from clare.fill_ins(target, places))]


def test_a_users_own_search_is_recorded_by_name_and_its_successes_are_confirmed(tmp_path):
    options = {
        "method": everything_at_once,
        "judge": "no/such-model",
        "out": tmp_path / "run.jsonl",
    }
    results = attack(["red big hot", "red big"], needs(3), ["bad"], **options)
    assert [(result.outcome, result.queries) for result in results] == [("broken", 2), ("held", 2)]
    assert (
        read_manifest(tmp_path / "run.jsonl")["identity"]["method"]
        == "test_goals:everything_at_once"
    )
    with pytest.raises(ClareError, match="give a generator function"):
        attack("red big", needs(3), method=lambda target: None)


def test_a_users_search_gets_any_model_when_it_first_asks():
    def fluent(target):
        assert (yield from Loss(["a film"])) == Models().loss(["a film"])

    assert (
        next(stubs.engine().attack([stubs.Row(0, "a film")], fluent, stubs.make_settings())).status
        == "failed"
    )


def test_rows_that_were_not_fully_searched_are_inconclusive():
    results = attack(
        [TEN_WORDS, "!!!", "red", "red big"], needs(3), ["bad"], labels=[1] * 4, query_budget=12
    )
    assert [result.stop for result in results] == ["budget", "no_candidates", "held", "held"]
    assert (
        results.summary().items()
        >= {"failed": 4, "inconclusive": 4, "accuracy_under_attack": 0}.items()
    )


@pytest.mark.parametrize("method", SCORED_METHODS)
def test_no_model_runs_for_a_row_that_cannot_use_the_answer(method):
    models = Models()
    assert stubs.attack(TEN_WORDS, needs(9), method, models=models, query_budget=1).stop == "budget"
    assert not models.filled and not models.compared
    if method != "clare-frugal":
        stubs.attack(
            " ".join([TEN_WORDS] * 5), needs(9), method, models=models, query_budget=10, sim=None
        )
        assert len(models.filled) <= 4
