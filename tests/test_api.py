"""`clarelib.attack` with a user's own victims and labels."""

import datasets
import numpy as np
import pytest
import stubs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from stubs import TEXTS

import clarelib
from clarelib import ClareError

CLASSES = ["NEGATIVE", "POSITIVE"]


def attack(texts=TEXTS, victim=stubs.victim, **options):
    return clarelib.attack(texts, victim, **stubs.options() | options)


def test_one_string_gives_one_result_and_a_list_gives_all_in_order():
    results = attack()
    assert [result.text for result in results] == TEXTS == list(results.to_frame().text)
    assert attack(TEXTS[0]) == results[0]
    assert attack([TEXTS[:2]])[0] == attack(TEXTS[0], text_pairs=TEXTS[1])


def test_the_summary_counts_only_attacked_rows():
    results = attack(
        ["a film", "bad film", "", "!!!"],
        stubs.needs(1),
        labels=[1] * 4,
        infiller=stubs.Models(["bad"]),
        sim=None,
    )
    assert [result.status for result in results] == ["success", "skipped", "refused", "failed"]
    summary = results.summary()
    assert (summary["a_rate"], summary["mod"]) == (50, 50)
    assert (summary["clean_accuracy"], summary["accuracy_under_attack"]) == pytest.approx(
        (200 / 3, 0)
    )


def test_labels_match_by_name_in_any_case_or_by_number():
    results = attack(
        TEXTS[:4], labels=["Positive", " negative", "1.0", np.int64(0)], class_names=CLASSES
    )
    assert [result.label for result in results] == ["POSITIVE", "NEGATIVE"] * 2


def test_a_label_that_cannot_be_matched_is_named_with_its_row_before_any_work():
    models = stubs.Models()
    with pytest.raises(ClareError, match="-1 in row 1, 7 in row 2"):
        attack(TEXTS[:3], labels=[0, -1, 7], infiller=models)
    assert not models.filled


def test_a_datasets_own_label_names_decide_when_the_order_differs():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["positive", "negative"])
    )
    rows = datasets.Dataset.from_dict({"text": ["a film"], "label": [0]}, features)
    assert attack(rows, class_names=CLASSES)[0].label == "POSITIVE"
    assert attack(rows, class_names=["LABEL_0", "LABEL_1"])[0].label == "LABEL_0"


def test_accuracy_near_chance_warns_of_the_label_order():
    with pytest.warns(UserWarning, match="label order"):
        attack(["a film"] * 12, stubs.needs(1), labels=[0] * 12)


def test_an_attacker_loads_and_checks_its_victim_once_and_attacks_many_times():
    asked = []
    attacker = clarelib.Attacker(
        lambda texts: asked.extend(texts) or stubs.victim(texts), **stubs.helpers()
    )
    first = attacker.attack(TEXTS[0], preset="paper")
    probe = TEXTS[0].split()[0]  # only the check asks about one word
    times_probed = asked.count(probe)
    assert attacker.attack(TEXTS, preset="paper") == attack() and first == attack()[0]
    assert asked.count(probe) == times_probed > 0


@pytest.mark.parametrize("use", [lambda one: one.target(TEXTS[0]), lambda one: one.predict(TEXTS)])
def test_no_way_to_the_victim_leads_past_its_check(use):
    rng = np.random.default_rng(0)
    attacker = clarelib.Attacker(lambda texts: rng.random(len(texts)), **stubs.helpers())
    with pytest.raises(ClareError, match="unsteady"):
        use(attacker)


def test_a_question_changes_nothing():
    attacker = clarelib.Attacker(stubs.needs(1), **stubs.helpers())
    target = attacker.target("a red film", max_edits=0)
    edit = clarelib.Edit("replace", 2, 5, "bad")
    before = dict(vars(target))
    assert not target.within_cap([edit]) and attacker.run(target.confirm([edit]))
    assert vars(target) == before


def test_rewording_a_reason_changes_no_outcome():
    record = attack("a red film", query_budget=2).to_record()
    assert clarelib.Result.from_record(record | {"reason": "other words"}).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("victim", "message"),
    [
        (lambda texts: [[[0.5, 0.5]]] * len(texts), "shape"),
        (lambda texts: [[0.5, 0.5]], "shape"),
        (lambda texts: [{"label": "a", "score": 1}] * len(texts), "not numbers"),
        (lambda texts: [[float("nan"), 0.5]] * len(texts), "NaN"),
        (lambda texts: [[0.2, 0.3]] * len(texts), "logits"),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), "not fitted"),
        ("model.joblib", "--allow-pickle"),
        ("no_such.module:function", "cannot import"),
        (7, "cannot use"),
    ],
)
def test_a_wrong_victim_is_named_at_once(victim, message):
    with pytest.raises(ClareError, match=message):
        attack(victim=victim)


def test_a_scikit_learn_pipeline_keeps_its_class_values():
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
        ["good film", "bad dull film"], [5, 1]
    )
    result = attack("good film", model, labels="5", sim=None)
    assert (result.label, result.predicted) == (5, 1) and model.predict([result.adversarial]) == [1]


def test_a_victim_that_raises_halfway_loses_no_finished_row(tmp_path):
    texts, broken = [f"{text} {n}" for n in range(4) for text in TEXTS], True

    def victim(batch):
        if broken and texts[-1] in batch:
            raise ConnectionError("the service is down")
        return stubs.victim(batch)

    with pytest.raises(ClareError, match="service is down") as caught:
        attack(texts, victim, out=tmp_path / "run.jsonl")
    assert len(caught.value.results) > 10 and caught.value.results == clarelib.read_results(
        tmp_path / "run.jsonl"
    )
    broken = False
    assert attack(texts, victim, out=tmp_path / "run.jsonl") == attack(texts, victim)


def test_a_diff_shows_the_edits_and_keeps_markup_and_control_codes_as_text():
    edits = [clarelib.Edit("replace", 4, 8, "fine"), clarelib.Edit("insert", 13, 13, " too")]
    result = clarelib.Result(
        0, clarelib.Stop.SUCCESS, "<b> good film\033[2J", edits=edits, label="<i>", predicted=0
    )
    assert str(result).endswith("<b> [-good-]{+fine+} film {+too+} [2J")
    assert "\033[1;32mfine" in result.diff(colour=True)
    assert "&lt;b&gt;" in result._repr_html_() and "<i>" not in result._repr_html_()
