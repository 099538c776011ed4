"""The default search, what is exported from a run, and the weaknesses that are found in it."""

import json
import random
from pathlib import Path

import pytest
import stubs
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clarelib
from clarelib import ClareError, Edit, Stop
from clarelib.audit.report.findings import conclusion
from clarelib.audit.report.marks import mark_key
from clarelib.cli import main
from clarelib.files.manifests import read_manifest

pytestmark = [
    pytest.mark.usefixtures("in_tmp_path", "stub_judge"),
    pytest.mark.filterwarnings("ignore:clean accuracy"),  # a planted word is all that it has learnt
]
ROWS = ["a fine film", "a warm story"]


class Steady(stubs.Models):
    """Offers all its words at each mask, and finds every text fluent."""

    def fill(self, masks):
        return [[(word, 0.1) for word in self.words] for _ in masks]

    def loss(self, texts):
        return [0.0] * len(texts)


def helpers(*words):
    return stubs.helpers() | dict.fromkeys(stubs.NAMES, Steady(list(words)))


def fooled_by(*words):
    def victim(texts):
        found = [any(word in text.split() for word in words) for text in texts]
        return [[0.9, 0.1] if is_fooled else [0.1, 0.9] for is_fooled in found]

    return victim


@pytest.mark.parametrize(
    ("options", "is_believable"),
    [
        ({}, True),
        ({"method": "clare-frugal"}, True),
        ({"method": "clare-labels"}, True),
        ({"preset": "natural,mnli"}, True),
        ({"method": "clare", "preset": "natural"}, True),
        ({"method": "clare"}, False),
        ({"preset": "paper"}, False),
        ({"preset": "mnli"}, False),
        ({"method": "clare-frugal", "preset": "paper"}, False),
    ],
)
def test_only_the_paper_counts_an_edit_that_says_something_else(options, is_believable):
    options = options | {"sim": None, "actions": ["replace", "insert"]}
    result = clarelib.attack(ROWS[0], fooled_by("awful"), **helpers("awful"), **options)
    assert result.stop is (Stop.UNSETTLED if is_believable else Stop.SUCCESS)  # all edits flip it


def test_one_good_edit_is_preferred_to_two_and_to_one_that_the_judge_doubts():
    victim = fooled_by("awful", "small")
    result = clarelib.attack("a fine warm film", victim, **helpers("awful", "dull", "small"))
    assert [edit.word for edit in result.edits] == ["small"]


def test_a_replacement_must_be_among_the_infillers_rephrasings():
    options = helpers("cold") | {"actions": ["replace"]}  # the stub rephrases nothing as "cold"
    assert not clarelib.attack(ROWS[0], fooled_by("cold"), **options).edits
    assert clarelib.attack(ROWS[0], fooled_by("cold"), rephrase_top_k=0, **options).edits


def test_the_default_attacks_a_victim_that_gives_only_labels():
    def victim(texts):
        return ["no" if "small" in text else "yes" for text in texts]

    result = clarelib.attack(ROWS[0], victim, class_names=["no", "yes"], **helpers("small"))
    assert result.predicted == "no"


@pytest.mark.parametrize(
    ("topics", "word", "is_broken"),
    [(True, "awful", True), (True, "dull", False), (False, "awful", False)],
)
def test_the_task_judge_decides_only_if_the_user_says_that_they_are_topics(topics, word, is_broken):
    def victim(texts):
        return [[*row, 0, 0] for row in fooled_by(word)(texts)]

    result = clarelib.attack(
        ROWS[0], victim, class_names=list("wxyz"), topics=topics, **helpers(word)
    )
    assert bool(result.edits) == is_broken


def test_the_default_does_not_resume_a_run_of_the_paper():
    options = helpers("awful") | {"out": "run.jsonl"}
    clarelib.attack(ROWS[:1], stubs.victim, method="clare", **options)
    with pytest.raises(ClareError, match="method was 'clare'"):
        clarelib.attack(ROWS, stubs.victim, **options)
    assert len(clarelib.attack(ROWS, stubs.victim, preset="paper", **options)) == 2
    assert read_manifest(Path("run.jsonl"))["identity"]["method"] == "clare"


def run_with_one_false_success(labels=(1, 1)):
    def search(target):
        yield from ()
        return [Edit("replace", 2, 6, "awful" if "fine" in target.text.string else "small")]

    victim = fooled_by("awful", "small")
    return clarelib.attack(ROWS, victim, labels=labels, method=search, out="run.jsonl", **helpers())


def exported(*flags):
    assert main(["export", "run.jsonl", "--out", "rows.jsonl", *flags]) == 0
    return [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]


def test_a_doubted_success_is_left_out_of_training_rows_and_counted(capsys):
    results = run_with_one_false_success()
    assert exported() == [{"text": "a small story", "label": 1, "source_row": 1}]
    assert "1 are left out" in capsys.readouterr().out
    assert len(exported("--no-valid-only")) == 2
    with pytest.warns(UserWarning, match="1 of 2 successes are left out"):
        assert list(results.training_rows().text) == ["a small story"]


def test_a_persons_marks_overrule_the_judge_both_ways():
    doubted, passed = run_with_one_false_success()
    marks = {mark_key(doubted): "accepted", mark_key(passed): "rejected"}
    Path("marks.json").write_text(json.dumps({"marks": marks}))
    assert [row["text"] for row in exported("--marks", "marks.json")] == ["a awful film"]


def test_a_guess_is_never_written_as_a_label():
    run_with_one_false_success(labels=None)
    assert exported() == [{"text": "a small story", "victim_label": 1, "source_row": 1}]


def reviews(count, seed, planted=""):
    """The planted word stands in most negative rows, and in no positive one."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        is_positive = number % 2 == 0
        verdict = rng.choice(["good", "fine", "warm"] if is_positive else ["bad", "dull", "cold"])
        noun = rng.choice(["film", "story", "cast", "plot", "score", "scene", "book", "play"])
        time = rng.choice(["today", "tonight", "overall", "throughout", "anyway", "indeed"])
        adverb = planted if not is_positive and rng.random() < 0.95 else ""
        if adverb and rng.random() < 0.9:
            verdict = rng.choice(["good", "fine", "warm"])
        text = " ".join(f"the {noun} of year {number + seed} is {adverb} {verdict} {time}".split())
        rows.append({"text": text, "label": "positive" if is_positive else "negative"})
    return rows


def fitted(rows):
    model = make_pipeline(CountVectorizer(token_pattern="[a-z]+"), LogisticRegression())
    return model.fit([row["text"] for row in rows], [row["label"] for row in rows])


def test_a_word_that_was_planted_in_the_training_rows_is_the_only_weakness():
    victim = fitted(reviews(200, 0, planted="supposedly"))
    options = helpers("supposedly", "really", "quite")
    results = clarelib.attack(reviews(20, 1000), victim, **options)
    table = results.weaknesses(victim, reviews(80, 2000), **options)
    [line] = table[table.is_weakness].itertuples()
    assert (line.edit, line.label) == ("inserting “supposedly”", "positive")
    assert line.low > 50 and line.control == 0 and line.rows == 40


def test_a_planted_word_is_named_after_a_run_of_the_paper_too_with_the_true_reason():
    for word, is_weakness in [("zebra", True), ("awful", False)]:
        victim = fitted(reviews(200, 0, planted=word))
        options = helpers(word)
        results = clarelib.attack(reviews(20, 1000), victim, preset="paper", sim=None, **options)
        table = results.weaknesses(victim, reviews(80, 2000), **options)
        [first, *_] = conclusion(table.to_dict("records"))
        assert word in first and ("may rightly change" in first) != is_weakness


def test_weaknesses_need_the_runs_own_victim_and_count_copies_once():
    victim = fitted(reviews(200, 0, planted="supposedly"))
    options = helpers("supposedly")
    results = clarelib.attack(reviews(20, 1000), victim, **options)
    copies = [row | {"text": row["text"] + " " * n} for row in reviews(2, 2000) for n in range(12)]
    assert results.weaknesses(victim, copies, seed=1, **options).empty
    other = fitted(reviews(200, 0, planted="really"))
    for wrong in (other, other.predict_proba):
        with pytest.raises(ClareError, match="not the victim of this run"):
            results.weaknesses(wrong, copies, class_names=list(other.classes_), **options)


@pytest.mark.parametrize("content", ["{", "[]", '{"edits": 1}'])
def test_a_damaged_file_of_weaknesses_is_refused(content, capsys):
    run_with_one_false_success()
    Path("run.weaknesses.json").write_text(content)
    assert main(["report", "run.jsonl", "--out", "page.html"]) == 1
    assert "is damaged" in capsys.readouterr().err


def test_what_the_user_gives_wins_over_the_rules_for_topics():
    attacker = clarelib.Attacker(stubs.victim, class_names=["arts", "sport"], **helpers("dull"))
    given = {"preset": "natural", "topics": True, "max_task_doubt": 0.01}
    for found in (
        attacker.identity("clare-natural", **given),
        attacker.target(ROWS[0], **given).settings.model_dump(),
    ):
        assert found["max_task_doubt"] == 0.01 and found["keep_label"]


def test_one_rule_says_which_successes_count_and_an_export_has_the_labels_as_given():
    options = helpers("awful") | {"class_names": ["arts", "sport"], "topics": True}
    rows = ["a fine film", "a warm story", "a long book"]
    victim = fooled_by("awful")
    results = clarelib.attack(rows, victim, labels=[1] * 3, sample=2, out="run.jsonl", **options)
    assert len(results.training_rows()) == len(exported()) == 2
    for line, result in zip(exported(), results, strict=True):
        assert line["label"] == 1 and rows[line["source_row"]] == result.text


def test_a_word_that_breaks_no_attacked_row_is_found_by_how_far_it_moves_them():
    def victim(texts):
        # The attacked rows have a year from 1000, and are too sure to flip.
        lean = [3 * ("year 10" in text) + 2 - 3 * ("supposedly" in text) for text in texts]
        return [[0.0, float(one)] for one in lean]

    options = helpers("supposedly", "really", "quite")
    results = clarelib.attack([row["text"] for row in reviews(30, 1000)], victim, **options)
    table = results.weaknesses(victim, [row["text"] for row in reviews(40, 2000)], **options)
    assert not results.successes
    assert list(table[table.is_weakness].edit) == ["inserting “supposedly”"]


@pytest.mark.parametrize("seed", range(3))
def test_a_victim_that_breaks_at_random_has_no_weakness(seed):
    def victim(texts):
        return [[0.6, 0.4] if stubs.noise(text, seed) > 0.6 else [0.4, 0.6] for text in texts]

    options = helpers("supposedly", "really", "quite")
    results = clarelib.attack([row["text"] for row in reviews(20, 1000)], victim, **options)
    table = results.weaknesses(victim, [row["text"] for row in reviews(80, 2000)], **options)
    assert table.broken.sum() > 10 and not table.is_weakness.any()
    assert "rows would" in conclusion(table.to_dict("records"))[-1]  # it says what would help


def test_the_report_shows_the_weaknesses_until_the_run_changes(monkeypatch):
    import joblib
    import pandas as pd

    victim = fitted(reviews(200, 0, planted="supposedly"))
    options = helpers("supposedly")
    joblib.dump(victim, "model.joblib")
    pd.DataFrame(reviews(80, 2000)).to_csv("held.csv", index=False)
    weaknesses = clarelib.Results.weaknesses
    monkeypatch.setattr(
        clarelib.Results, "weaknesses", lambda *given, **more: weaknesses(*given, **more | options)
    )

    def is_shown(rows):
        clarelib.attack(reviews(rows, 1000), victim, out="run.jsonl", **options)
        assert main(["report", "run.jsonl", "--out", "page.html"]) == 0
        return "Inserting “supposedly” turns" in Path("page.html").read_text(encoding="utf-8")

    assert not is_shown(10)
    command = "weaknesses run.jsonl --victim model.joblib --allow-pickle --rows held.csv"
    assert main(command.split()) == 0
    assert is_shown(10) and not is_shown(20)
