"""Each way in which a victim may answer is understood, or refused in one line."""

import random

import numpy as np
import pytest
import stubs
import torch
import transformers
from random_helpers import save_all
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from stubs import TEN_WORDS, TEXTS, Models

import clarelib
from clare_study import datasets
from clarelib import ClareError

NAMES = ["negative", "positive"]


def attack(victim, texts=TEXTS, **options):
    return clarelib.attack(texts, victim, **stubs.options() | {"sim": None} | options)


def decisions(results):
    return [(result.outcome, result.edits) for result in results]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("models"))["bert"]


def loaded(folder, **config):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, ignore_mismatched_sizes=True, **config
    )
    return model, transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    "form",
    [
        lambda table: np.log(table) + 3,
        lambda table: torch.tensor(np.log(table)),
        lambda table: table[:, 1],
        lambda table: table[:, 1:].tolist(),
        lambda table: np.log(table[:, 1] / table[:, 0]),
    ],
    ids=["logits", "a tensor", "one probability", "one column", "one margin"],
)
def test_logits_and_single_scores_are_attacked_as_the_probabilities_are(form):
    found = attack(lambda texts: form(np.array(stubs.victim(texts))))
    assert decisions(found) == decisions(attack(stubs.victim)) and found.successes


def test_a_margin_that_first_looked_like_a_probability_stops_the_run():
    with pytest.raises(ClareError, match="not probabilities"):
        attack(lambda texts: [-2.0 if "bad" in text else 0.8 for text in texts])


@pytest.mark.parametrize("dataset", ["demo_reviews", "demo_topics"])
@pytest.mark.parametrize("kind", [SGDClassifier, LinearSVC])
def test_an_estimator_with_only_margins_is_attacked_by_them(kind, dataset):
    rows = datasets.load(dataset, "train")
    model = make_pipeline(TfidfVectorizer(), kind(random_state=0)).fit(rows.text, rows.label)
    words = model[0].get_feature_names_out()[model[1].coef_[0].argsort()]
    broken = attack(model, rows[:6], infiller=Models([*words[:3], *words[-3:]])).successes
    assert broken and all(model.predict([one.adversarial]) == [one.predicted] for one in broken)


def test_an_object_with_predict_proba_need_not_be_an_estimator():
    class LikeSetFit:
        labels = NAMES

        def fit(self): ...

        def predict_proba(self, texts):
            return torch.tensor(stubs.victim(texts))

    results = attack(LikeSetFit())
    assert decisions(results) == decisions(attack(stubs.victim)) and results[0].label in NAMES


def test_a_cross_encoder_is_attacked_by_its_own_predict(folder):
    from sentence_transformers import CrossEncoder

    model, pair = CrossEncoder(folder, device="cpu"), ("A team won.", "The old team lost again.")
    [result] = attack(model, [pair])
    assert result.queries > 5
    assert result.predicted == ["sport", "business"][model.predict([result.final])[0].argmax()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error:.*slower path")
def test_a_quantised_model_is_attacked_on_the_general_path(folder):
    model, tokenizer = loaded(folder)
    quantised = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    result = attack((quantised, tokenizer), TEN_WORDS, precision="bf16")
    logits = quantised(**tokenizer(result.final, return_tensors="pt")).logits
    assert result.queries > 5 and result.predicted == model.config.id2label[int(logits.argmax())]


def test_a_config_or_a_tokenizer_that_does_not_fit_its_model_is_refused(folder):
    model, tokenizer = loaded(folder)
    model.config.id2label = {1: "sport", 2: "business"}
    with pytest.raises(ClareError, match=r"numbered \[1, 2\]; number it from 0"):
        attack((model, tokenizer))
    model, tokenizer = loaded(folder)
    tokenizer.add_tokens(["[CITY]"])
    with pytest.raises(ClareError, match="tokenizer .* tokens, and the model only"):
        attack((model, tokenizer))


def test_outputs_of_one_name_are_one_class():
    def victim(texts):
        return [[0.2, 0.3, 0.5] if "bad" in text else [0.4, 0.35, 0.25] for text in texts]

    result = attack(victim, TEN_WORDS, class_names=["ok", "abuse", "abuse"])
    assert (result.label, result.outcome) == ("abuse", "held")


@pytest.mark.parametrize("as_pipeline", [False, True])
def test_a_transformers_outputs_of_one_name_are_added_up(folder, as_pipeline):
    model, tokenizer = loaded(folder, id2label={0: "ok", 1: "abuse", 2: "abuse"})
    model.classifier.bias.data += torch.tensor([0.1, 0.2, 0.3])
    victim = (model, tokenizer)
    if as_pipeline:
        victim = transformers.pipeline(
            "text-classification", model, tokenizer=tokenizer, device="cpu"
        )
    attacker = clarelib.Attacker(victim, **stubs.helpers())
    ok, *abuse = model(**tokenizer(TEXTS[0], return_tensors="pt")).logits[0].softmax(0).tolist()
    assert attacker.classes == ["ok", "abuse"]
    assert attacker.predict(TEXTS[:1]) == [pytest.approx([ok, sum(abuse)], abs=1e-5)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gives_labels", [False, True])
def test_a_victim_that_is_random_on_only_some_texts_is_named_as_unsteady(seed, gives_labels):
    rng = random.Random(seed)

    def victim(texts):
        scores = [rng.random() if "bad" in text else 0.9 for text in texts]
        return [int(score > 0.5) for score in scores] if gives_labels else scores

    method = "clare-labels" if gives_labels else "clare"
    with pytest.raises(ClareError, match="is unsteady"):
        attack(victim, TEXTS, class_names=NAMES, method=method, infiller=Models(["bad"]))


def test_a_label_is_matched_past_its_punctuation_and_no_class_is_counted_and_no_success(tmp_path):
    def chatty(texts):
        return [
            "I can't say" if "dull" in t else "**negative**" if "bad" in t else "Positive."
            for t in texts
        ]

    options = {"class_names": NAMES, "method": "clare-labels"}
    texts, out = ["bad film", TEN_WORDS, "a dull film"], tmp_path / "run.jsonl"
    _, evaded, unclear = attack(chatty, texts, infiller=Models(["dull"]), out=out, **options)
    assert evaded.outcome == "inconclusive" and evaded.unreadable == evaded.queries - 1 > 0
    assert (unclear.outcome, unclear.unreadable) == ("refused", 1)
    assert clarelib.read_results(out)[1] == evaded
    assert attack(chatty, TEN_WORDS, infiller=Models(["bad"]), **options).predicted == "negative"


def three_classes(texts):
    return [[0.7, 0.2, 0.1] if "bad" in text else [0.1, 0.2, 0.7] for text in texts]


def test_numbers_that_leave_classes_out_are_refused():
    names = {"class_names": ["negative", "neutral", "positive"]}
    with pytest.raises(ClareError, match="the numbers 0, 1, and the victim has 3 classes"):
        attack(three_classes, TEXTS[:2], labels=[0, 1], **names)
    assert (
        attack(three_classes, TEXTS[:3], labels=[0, 1, 2], limit=1, **names)[0].label == "negative"
    )
    assert attack(three_classes, TEXTS[:2], labels=[0, 1])[1].label == 1


def test_the_names_that_a_parquet_file_gives_its_labels_decide(tmp_path):
    import datasets as hub

    features = hub.Features(text=hub.Value("string"), label=hub.ClassLabel(names=NAMES[::-1]))
    hub.Dataset.from_dict({"text": ["a film"], "label": [0]}, features).to_parquet(
        tmp_path / "a.parquet"
    )
    assert attack(stubs.victim, tmp_path / "a.parquet", class_names=NAMES)[0].label == "positive"


def test_a_token_that_was_added_to_the_victim_is_never_edited(folder):
    model, tokenizer = loaded(folder)
    tokenizer.add_tokens(["{{home town}}"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    attacker = clarelib.Attacker((model, tokenizer), **stubs.helpers())
    target = attacker.target("We left {{home town}} early")
    edited = [
        target.victim_input([mask.filled("x")]) for mask in clarelib.search.clare.masks(target)
    ]
    assert len(edited) > 4 and all("{{home town}}" in text for text in edited)
