"""A victim is judged by how it behaves: at the start of a run, and again when the run resumes."""

import random

import numpy as np
import pytest
import stubs
import torch
import transformers
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from stubs import TEXTS, engine_for
from tiny import tiny

import clarelib
from clare_study import datasets
from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.files.rows import Row
from clarelib.models import packed
from clarelib.requests import Classify

REVIEWS = datasets.load("demo_reviews", "train")


def attack(victim, texts=TEXTS, **options):
    return clarelib.attack(texts, victim, **stubs.options() | {"sim": None} | options)


def checked(victim, **options):
    engine = engine_for(victim, **stubs.helpers() | options)
    engine.check([Row(*row) for row in enumerate(TEXTS)], make_settings())
    return engine


@torch.no_grad()
def alone(model, tokenizer):
    return [
        pytest.approx(
            model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(0).tolist(), abs=1e-5
        )
        for text in TEXTS
    ]


@pytest.mark.parametrize(("side", "in_config"), [("left", 50256), ("right", 0), ("left", None)])
@pytest.mark.slow
def test_gpt2_answers_in_a_batch_as_it_does_alone_however_it_pads(side, in_config):
    model, tokenizer = tiny("gpt2", pad_token_id=in_config)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, side
    engine = checked((model, tokenizer))
    assert engine.run(iter(Classify(TEXTS))) == alone(model, tokenizer) == engine.predict(TEXTS)


@pytest.mark.slow
def test_a_fast_path_that_disagrees_gives_way_to_the_general_one(monkeypatch):
    model, tokenizer = tiny("bert")
    right = packed.PackedEncoder.__call__
    monkeypatch.setattr(packed.PackedEncoder, "__call__", lambda *arguments: -right(*arguments))
    with pytest.warns(UserWarning, match="slower path.*the fast path in fp32 gave other answers"):
        engine = checked((model, tokenizer))
    assert engine.run(iter(Classify(TEXTS))) == alone(model, tokenizer) and not engine.victim.draft


@pytest.mark.slow
def test_a_fast_path_that_raises_is_named_with_its_error(monkeypatch):
    monkeypatch.setattr(packed.PackedEncoder, "__call__", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="the fast path in fp32 raised ZeroDivisionError"):
        checked(tiny("bert"))


def test_a_function_that_answers_otherwise_in_a_batch_is_asked_one_text_at_a_time():
    def padded(texts):
        return stubs.victim([text + " pad" * (max(map(len, texts)) - len(text)) for text in texts])

    with pytest.warns(UserWarning, match="one text at a time"):
        assert attack(padded) == attack(stubs.victim)


def test_a_victim_that_answers_at_random_is_named():
    rng = random.Random(0)
    with pytest.raises(ClareError, match="is unsteady"):
        attack(lambda texts: [[p := rng.random(), 1 - p] for _ in texts])


@pytest.mark.slow
def test_a_pipeline_is_attacked_by_its_own_answers_or_refused():
    model, tokenizer = tiny("bert")

    class Reversing(transformers.TextClassificationPipeline):
        def preprocess(self, inputs, **options):
            return super().preprocess(inputs[::-1], **options)

    own = Reversing(model=model, tokenizer=tokenizer, device="cpu", task="text-classification")
    with pytest.warns(UserWarning, match="one text at a time"):
        results = attack(own, TEXTS[1:4:2])
    assert [own(result.final)[0]["label"] for result in results] == [
        result.predicted for result in results
    ]

    parts = {"model": model, "tokenizer": tokenizer, "device": "cpu"}
    with pytest.raises(ClareError, match="not probabilities"):
        attack(transformers.pipeline("text-classification", function_to_apply="none", **parts))
    with pytest.raises(ClareError, match="task is zero-shot-classification"):
        attack(transformers.pipeline("zero-shot-classification", **parts))


@pytest.mark.parametrize("threshold", [0.25, 0.75])
def test_success_means_that_an_estimators_own_predict_changed(threshold):
    model = make_pipeline(
        TfidfVectorizer(), FixedThresholdClassifier(LogisticRegression(C=30), threshold=threshold)
    )
    words = model.fit(REVIEWS.text, REVIEWS.label)[0].get_feature_names_out()[
        model[1].estimator_.coef_[0].argsort()
    ]
    results = attack(model, REVIEWS.text[:12], infiller=stubs.Models([*words[:3], *words[-3:]]))
    broken = [result for result in results if result.edits]
    assert broken and all(
        model.predict([one.adversarial]) != model.predict([one.text]) for one in broken
    )
    assert [result.label for result in results] == list(model.predict(REVIEWS.text[:12]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomForestClassifier(10, random_state=0),
        lambda: MLPClassifier(8, max_iter=60, random_state=0),
        lambda: GridSearchCV(LogisticRegression(), {"C": [10]}, cv=2),
        lambda: CalibratedClassifierCV(LogisticRegression(), cv=2),
    ],
)
def test_a_retrained_model_does_not_resume_the_old_ones_run_and_the_same_model_does(make, tmp_path):
    def run(rows, limit):
        model = make_pipeline(TfidfVectorizer(), make()).fit(rows.text, rows.label)
        return attack(
            model, REVIEWS.text, limit=limit, out=tmp_path / "run.jsonl", method="clare-frugal"
        )

    assert run(REVIEWS, 2) == run(REVIEWS, 3)[:2]
    with pytest.raises(ClareError, match="another victim|victim_fingerprint was"):
        run(REVIEWS[10:], 4)


def test_swapped_class_names_or_a_changed_function_do_not_resume_even_a_run_of_format_1(tmp_path):
    out, flipped = tmp_path / "run.jsonl", False

    def victim(texts):
        return [row[::-1] if flipped else row for row in stubs.victim(texts)]

    attack(victim, out=out, class_names=["no", "yes"])
    with pytest.raises(ClareError, match="another victim"):
        attack(victim, out=out, class_names=["yes", "no"])
    manifest, flipped = tmp_path / "run.manifest.json", True
    manifest.write_text(
        manifest.read_text().replace('"answers"', '"unknown"').replace('"format": 2', '"format": 1')
    )
    with pytest.raises(ClareError, match="another victim"):
        attack(victim, out=out, class_names=["no", "yes"])


def test_a_function_that_fails_now_and_then_is_tried_again_but_not_for_ever(no_waiting):
    calls = iter(range(10**6))

    def flaky(texts):
        if next(calls) % 5 == 2:
            raise OSError("HTTP 429")
        return stubs.victim(texts)

    assert attack(flaky) == attack(stubs.victim) and set(no_waiting) == {0.5}
    no_waiting.clear()
    with pytest.raises(ClareError, match="raised ZeroDivisionError"):
        attack(lambda texts: 1 / 0)
    assert no_waiting == [0.5, 1, 2, 4, 8, 16, 32]


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: LogisticRegression().fit([[0], [1]], [0, 1]), "a victim takes a list of texts"),
        (lambda: KMeans(1).fit([[0]]), "is no classifier"),
        (lambda: TfidfVectorizer().fit(TEXTS), "is no classifier"),
        (lambda: torch.nn.Linear(2, 2), "a victim takes a list of texts"),
        (lambda: tiny("bert")[1], "a victim takes a list of texts"),
        (lambda: (tiny("bert")[0], "bert"), "needs its tokenizer"),
        (
            lambda: (
                transformers.BertForTokenClassification(tiny("bert")[0].config),
                tiny("bert")[1],
            ),
            "not a text cl",
        ),
        (
            lambda: (transformers.BertForMaskedLM(tiny("bert")[0].config), tiny("bert")[1]),
            "not a text classifier",
        ),
        (lambda: {"model": 1}, "cannot use a dict"),
        (lambda: np.zeros(3), "cannot use a ndarray"),
    ],
)
@pytest.mark.slow
def test_what_is_no_text_classifier_gets_one_line_of_advice(make, advice):
    with pytest.raises(ClareError, match=advice) as caught:
        attack(make())
    assert "\n" not in str(caught.value)


@pytest.mark.slow
def test_a_folder_with_only_pytorch_weights_loads_and_runs_none_of_their_code(tmp_path):
    model, tokenizer = tiny("bert")
    model.config.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert checked(tmp_path).predict(TEXTS) == alone(model, tokenizer)
    assert transformers.utils.import_utils.is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")

    class Touching:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"weights": Touching()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ClareError, match="cannot load"):
        checked(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_tokenizer_that_is_only_a_sentencepiece_file_is_attacked(tmp_path):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(REVIEWS.text),
        model_prefix=tmp_path / "spiece",
        vocab_size=100,
        minloglevel=2,
        control_symbols=["[CLS]", "[SEP]", "[MASK]", "<pad>"],
    )
    tiny("albert", embedding_size=16)[0].save_pretrained(tmp_path)
    assert attack(tmp_path, TEXTS[3]).queries > 10


def test_numpy_class_names_are_recorded_as_plain_values(tmp_path):
    for names in (np.array(["no", "yes"]), np.array([3, 7])):
        out = tmp_path / f"{names[0]}.jsonl"
        assert attack(stubs.victim, class_names=names, out=out) == clarelib.read_results(out)


def test_inputs_with_one_hash_get_their_own_answers():
    # Python hashes a string's bytes, and these two are stored alike.
    assert hash("ok") == hash("\u6b6f")
    engine = checked(stubs.victim)
    assert (
        engine.run(iter(Classify(["ok", "\u6b6f"])))
        == stubs.victim(["ok", "\u6b6f"])
        == [*engine.run(iter(Classify(["ok"]))), *engine.run(iter(Classify(["\u6b6f"])))]
    )
