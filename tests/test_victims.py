"""A study's victims: trained, published, or committed as adapters."""

import shutil

import pandas as pd
import peft
import pytest
import stubs
import torch
import transformers
from conftest import SST2
from safetensors.torch import load_file

import clarelib
from clare_study import Study, datasets, training
from clare_study.paths import home
from clare_study.profiles import TEXTCNN, Recipe, load_profile
from clare_study.retraining import Repeats, training_size
from clare_study.training import train
from clarelib import ClareError
from clarelib.models.helpers import shared_runner
from clarelib.models.victims.textcnn import TextCNN

pytestmark = pytest.mark.slow

FP32 = shared_runner("cpu", "fp32")
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ADAPTERS = home() / "data" / "victims"


def reviews(size, validation_size):
    source = datasets.SOURCES["demo_reviews"]
    return datasets.hold_out(source, datasets.load(source, "train"), size, validation_size, 0)


def test_training_is_seeded_keeps_the_best_epoch_and_is_reused(tmp_path):
    rows, validation = reviews(None, 12)
    assert not set(rows.text) & {*validation.text, *datasets.load("demo_reviews", "test").text}
    recipe, labels = Recipe(TEXTCNN, 5, 3e-3, 8), ("negative", "positive")
    first, second = (
        train(recipe, rows, validation, labels, tmp_path / root, "cpu") for root in "ab"
    )
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()

    model, written = TextCNN.load(first), (first / "model.safetensors").stat().st_mtime_ns
    predicted = [
        labels[number] for number in model.probabilities(list(validation.text)).argmax(dim=1)
    ]
    best = max(pd.read_json(first / "training.json", typ="series")["validation"])
    assert (validation.label == predicted).mean() == pytest.approx(best)
    torch.testing.assert_close(
        model.probabilities(["Great", stubs.TEXTS[0]])[0], model.probabilities(["Great"])[0]
    )

    assert train(recipe, rows, validation, labels, tmp_path / "a", "cpu") == first
    assert (first / "model.safetensors").stat().st_mtime_ns == written
    assert train(recipe, rows[1:], validation, labels, tmp_path / "a", "cpu") != first


@pytest.mark.parametrize(
    "recipe",
    [Recipe(TEXTCNN, 3, 3e-3, 8), Recipe(SMALL_ENCODER, 3, 1e-3, 8, lora_rank=2)],
    ids=["textcnn", "adapter"],
)
def test_training_that_is_killed_resumes_and_ends_with_the_same_weights(
    recipe, tmp_path, monkeypatch
):
    rows, validation = reviews(32, 8)
    job = recipe, rows, validation, ("negative", "positive")
    whole = train(*job, tmp_path / "whole", "cpu")

    steps, real_step = [], transformers.Trainer.training_step

    def step(self, *arguments):
        steps.append(self.state.global_step)
        if len(steps) == 7:
            raise KeyboardInterrupt
        return real_step(self, *arguments)

    monkeypatch.setattr(training, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(transformers.Trainer, "training_step", step)
    with pytest.raises(KeyboardInterrupt):
        train(*job, tmp_path / "killed", "cpu")
    resumed = train(*job, tmp_path / "killed", "cpu")
    assert steps == [*range(7), *range(6, 12)] and not (resumed / "unfinished").exists()
    [weights] = whole.glob("*.safetensors")
    assert (resumed / weights.name).read_bytes() == weights.read_bytes()


def test_training_in_bf16_follows_fp32_and_keeps_fp32_weights(tmp_path):
    rows, validation = reviews(16, 4)
    recipe = Recipe(TEXTCNN, 1, 1e-3, 8)
    folders = [
        train(recipe, rows, validation, ("negative", "positive"), tmp_path, "cpu", precision)
        for precision in ("fp32", "bf16")
    ]
    plain, reduced = (
        TextCNN.load(folder).probabilities(list(validation.text)) for folder in folders
    )
    assert 0 < (plain - reduced).abs().max() < 0.02
    assert {weights.dtype for weights in load_file(folders[1] / "model.safetensors").values()} == {
        torch.float32
    }


def test_a_data_set_may_start_from_a_model_that_has_another_head(tmp_path):
    reranker = "cross-encoder/ms-marco-MiniLM-L6-v2"
    small = {"n_train": 8, "victim": {"base": TEXTCNN, "epochs": 1, "learning_rate": 1e-4}}
    study = Study(
        output_dir=str(tmp_path), victim_changes={"demo_pairs": {"base": reranker}}, **small
    )
    pairs, topics = (study.victim(name).facts for name in ("demo_pairs", "demo_topics"))
    assert (pairs["recipe"]["base"], topics["recipe"]["base"]) == (reranker, TEXTCNN)
    assert study.victim("demo_pairs").attacker().classes == ["not_duplicate", "duplicate"]


def test_a_textcnn_answers_as_plain_convolutions_do():
    torch.manual_seed(0)
    model = TextCNN.for_texts(stubs.TEXTS[:4], ["a", "b", "c"]).eval()

    def plainly(text):
        ids = model._ids(text)
        ids += [0] * (5 - len(ids))
        embedded = model.embedding(torch.tensor(ids)).T
        pooled = [convolution(embedded).relu().amax(dim=1) for convolution in model.convolutions]
        return model.head(torch.cat(pooled))

    expected = torch.stack([plainly(text) for text in stubs.TEXTS])
    torch.testing.assert_close(model(stubs.TEXTS), expected)


@pytest.mark.parametrize(
    ("dataset", "whole", "share", "rows"),
    [("demo_topics", 40, 0.1, 4), ("ag_news", None, 0.1, 12_000), ("demo_topics", None, 0.5, 94)],
)
def test_a_share_is_of_the_official_training_set_unless_a_size_is_given(
    dataset, whole, share, rows, tmp_path, monkeypatch
):
    size = 15_000 if dataset == "ag_news" else 200
    monkeypatch.setattr(datasets, "load", lambda *_: pd.DataFrame({"text": range(size)}))
    study = Study(output_dir=tmp_path, n_augmented=whole, focus=dataset)
    assert training_size(study, share) == rows


def test_the_repeats_of_table_8_differ_in_their_weights_and_a_replay_finds_them(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "")  # no grammar server
    changes = {"n_seeds": 2, "n_other": 1, "settings": {"top_k": 2}, "textcnn": {"epochs": 1}}
    study = Study(output_dir=tmp_path, **changes)
    made = Repeats.of(study, "textcnn", 1.0, "clean", study.training_rows("demo_topics", 16)[0])
    assert len({victim.facts["fingerprint"] for victim in made.victims}) == 2
    for cap, is_found in [(None, True), (3, False)]:
        replay = Study(replay=True, output_dir=tmp_path, **changes)
        replay.profile = replay.profile.model_copy(update={"augment_edits": cap})
        assert bool(Repeats.of(replay, "textcnn", 1.0, "clean")) == is_found


def test_the_authors_rows_are_never_trained_on(tmp_path, monkeypatch):
    tables = {"train": ["It's here.", "Kept, one.", "Kept, two."], "paper_eval": ["it 's here ."]}

    def load(_, split):
        return pd.DataFrame({"label": "neutral", "text": tables[split], "text_pair": "So."})

    monkeypatch.setattr(datasets, "load", load)
    both = Study("paper", output_dir=tmp_path, n_validation=1).training_rows("mnli", None)
    assert sorted(pd.concat(both).text) == ["Kept, one.", "Kept, two."]


def test_a_checkpoint_of_format_1_keeps_its_name(tmp_path):
    rows, validation = reviews(8, 4)
    folder = train(
        Recipe(TEXTCNN, 1, 1e-3, 8), rows, validation, ("negative", "positive"), tmp_path, "cpu"
    )
    assert folder.name == "a7071e16c856889d"


def test_a_profile_names_a_published_victim_and_maps_its_classes(tmp_path):
    def accuracy(**classes):
        study = Study(
            output_dir=str(tmp_path), trained_victims={"demo_reviews": {"model": SST2, **classes}}
        )
        facts = study.victim("demo_reviews").facts
        assert facts["recipe"] == {"base": SST2} and not (study.folders.work / "victims").exists()
        return facts["correct"].count("1") / len(facts["correct"])

    assert (
        accuracy(classes=["negative", "positive"])
        > 0.8
        > 0.2
        > accuracy(classes=["positive", "negative"])
    )
    with pytest.raises(
        ClareError, match=r"`classes` must list those of demo_reviews \(negative, positive"
    ):
        accuracy(classes=["bad", "good"])


def test_changing_how_victims_are_trained_has_them_trained():
    assert (
        load_profile("cpu", n_examples=3).trained_victims
        and not load_profile("cpu", n_train=8).trained_victims
    )


@pytest.mark.parametrize("dataset", ["dbpedia", "mrpc", "qqp"])
@torch.no_grad()
def test_a_committed_adapter_is_small_is_the_one_measured_and_answers_as_under_peft(dataset):
    folder, profile = ADAPTERS / dataset, load_profile("cpu")
    victim, facts = (
        stubs.victim_of(folder, FP32),
        Study("cpu", replay=True).victim(dataset).facts,
    )
    assert sum(path.stat().st_size for path in folder.iterdir()) < 3e6
    assert (victim.classifier.fingerprint, victim.classes) == (
        facts["fingerprint"],
        list(datasets.SOURCES[dataset].labels),
    )
    assert (profile.victim | profile.victim_changes.get(dataset, {})).items() <= facts[
        "recipe"
    ].items()

    base = transformers.AutoModelForSequenceClassification.from_pretrained(
        facts["recipe"]["base"], num_labels=len(victim.classes), ignore_mismatched_sizes=True
    )
    unmerged = peft.PeftModel.from_pretrained(base, folder).eval()
    expected = unmerged(
        **victim.classifier.tokenizer(stubs.TEXTS, padding=True, return_tensors="pt")
    ).logits.softmax(dim=1)
    assert victim.draft
    torch.testing.assert_close(
        torch.tensor(victim.classify(stubs.TEXTS)()), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", ["yelp", "ag_news", "mnli", "qnli"])
def test_each_main_victim_is_a_small_adapter_for_bert_base(name):
    assert Study("cpu", replay=True).victim(name).title == "google-bert/bert-base-uncased with LoRA"
    assert sum(path.stat().st_size for path in (ADAPTERS / "bert-base" / name).iterdir()) < 6e6


@pytest.mark.parametrize("lost", ["adapter_model.safetensors", "config.json"])
def test_a_broken_adapter_is_a_clear_error(tmp_path, lost):
    shutil.copytree(ADAPTERS / "dbpedia", tmp_path / "adapter", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(ClareError, match="cannot load the LoRA adapter"):
        stubs.victim_of(tmp_path / "adapter", FP32)


@pytest.mark.slow
def test_a_victim_is_trained_even_on_less_than_one_batch(tmp_path):
    rows = datasets.load("demo_reviews", "train")
    labels = datasets.SOURCES["demo_reviews"].labels
    recipe = Recipe("sentence-transformers/all-MiniLM-L6-v2", 2, 1e-9, 8)  # every epoch ties
    folder = train(recipe, rows[:3], rows[:4], labels, tmp_path, "cpu", "fp32")
    assert clarelib.Attacker(folder).classes == list(labels)
