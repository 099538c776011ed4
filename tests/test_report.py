"""The report in a real browser, the gate, and one owner's whole round."""

import json
import shlex
from functools import partial
from pathlib import Path

import joblib
import pandas as pd
import pytest
import stubs
from conftest import reload_until
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clarelib
from clare_study import datasets
from clare_study.paths import home
from clarelib.audit.report import page as report
from clarelib.audit.report.marks import mark_key
from clarelib.cli import main

MARKUP = '</script><script>alert(1)</script> & <img src=x onerror="alert(2)"> film'
LONG_NAME = "<b>complaint_about_billing_or_refund_requests"
TEXTS = [
    MARKUP,
    "She said “what a film”, twice",
    "bad film",
    "!!!",
    "half \ud83d",
    "was",
    "a b c d e f g h i j k",
]


@pytest.fixture(autouse=True)
def in_a_folder_with_stub_helpers(tmp_path, monkeypatch, stub_judge):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(clarelib, "attack", partial(clarelib.attack, **stubs.options()))


def clare(command):
    return main(shlex.split(command))


def run(**options):
    options |= {
        "infiller": stubs.Models(["bad"]),
        "class_names": [LONG_NAME, "yes"],
        "sim": None,
        "query_budget": 20,
    }
    return clarelib.attack(
        TEXTS, stubs.needs(1), labels=["yes"] * len(TEXTS), out="run.jsonl", **options
    )


def opened(page, flags="--no-judge"):
    assert clare(f"report run.jsonl --out report.html {flags}") == 0
    page.goto(Path("report.html").resolve().as_uri())
    return page.locator("#rows article")


def test_the_report_opens_with_a_sentence_and_shows_markup_as_text(page):
    run()
    rows = opened(page, "")
    assert "2 of 5 rows" in page.inner_text("#lead") and "On 3 of the others" in page.inner_text(
        "#lead"
    )
    tiles = page.locator(".tiles div").all_inner_texts()
    assert [
        "5 of 6" in tiles[0],
        "0.0–50.0%" in tiles[1],
        "2 of 5" in tiles[2],
        "of 5" in tiles[3],
    ] == [True] * 4
    assert "<b>complaint" in page.inner_text("#flips") and "bad" in page.inner_text("#words")
    assert page.locator("#best article").count() == 2 and not page.locator("#unfinished").count()
    assert rows.count() == 7 and 'onerror="alert(2)">' in page.inner_text("#rows")
    page.select_option("#outcome", "inconclusive")
    assert rows.count() == 3 and all("yes" in text for text in rows.all_inner_texts())


def test_search_finds_either_text_whatever_its_spaces_and_quotes_and_a_rows_number(page):
    results, rows = run(), opened(page)
    for typed in (results[1].text, results[1].adversarial, '  "said  \'what a" ', "row 1"):
        page.fill("#search", typed)
        assert "row 1 " in rows.first.inner_text() and (rows.count() == 1 or typed == "row 1")
    page.fill("#search", "!!!")
    assert rows.count() == 1


def test_rows_sort_and_agree_with_the_filters_after_back_and_fit_a_phone(page):
    run()
    page.set_viewport_size({"width": 390, "height": 800})
    rows = opened(page)
    assert (
        page.locator(".tiles div").count() == 3
        and page.evaluate("document.documentElement.scrollWidth") == 390
    )
    assert rows.first.locator("p").bounding_box()["width"] > 300
    page.select_option("#order", "index")
    assert [text.split("row ")[1][0] for text in rows.all_inner_texts()] == list("0123456")
    page.select_option("#outcome", "broken")
    page.goto("about:blank")
    page.go_back()
    assert rows.count() == (2 if page.input_value("#outcome") else 7)


def test_an_unfinished_run_and_a_page_that_lists_only_some_rows_say_so(page, monkeypatch):
    run()
    Path("run.jsonl").write_text(
        "".join(Path("run.jsonl").read_text().splitlines(keepends=True)[:4])
    )
    monkeypatch.setattr(report, "MAX_ROWS", 3)
    assert opened(page).count() == 3
    assert "4 of its 7 rows" in page.inner_text(
        "#unfinished"
    ) and "lists 3 of the 4 rows" in page.inner_text("body")


def many(count, texts=None, **options):
    texts = texts or [f"red film number{n}" for n in range(count)]
    options |= {"infiller": stubs.Models(["bad"]), "sim": None, "out": "run.jsonl"}
    return clarelib.attack(texts, stubs.needs(1), **options)


def test_both_texts_of_a_pair_are_named_and_a_run_without_labels_claims_none(page):
    many(1, [("short one", "a much longer red film")])
    [card] = opened(page).all_inner_texts()
    assert "First text: short one" in card and "Second text, edited:" in card
    assert "first answer" in card and "true label" not in card
    assert "had no labels" in page.inner_text("#lead") and "accuracy" not in page.inner_text(
        ".tiles"
    )
    assert "most believable" not in page.inner_text("body").lower()


def test_keys_mark_rows_and_a_mark_does_not_fold_a_list_that_was_shown_in_full(page):
    many(130)
    rows = opened(page)
    page.click("#more")
    rows.nth(120).get_by_text("Accept", exact=True).click()
    page.keyboard.press("j")
    page.keyboard.press("r")
    assert rows.count() == 130
    assert [rows.nth(n).get_attribute("class") for n in (120, 121)] == ["accepted", "rejected"]


def test_a_rows_number_is_found_before_texts_that_hold_it(page):
    many(30, [f"red film 2 part{n}" for n in range(30)])
    rows = opened(page)
    page.fill("#search", "2")
    assert "row 2 " in rows.first.inner_text() and rows.count() == 30


def test_two_tabs_keep_each_others_marks_and_a_file_that_disagrees_is_asked_about(page):
    first, _ = many(2)
    rows = opened(page)
    other = page.context.new_page()
    other.goto(page.url)
    rows.nth(0).get_by_text("Accept", exact=True).click()
    other.wait_for_selector("text=1 accepted")
    other.locator("#rows article").nth(1).get_by_text("Reject", exact=True).click()
    page.wait_for_selector("text=1 accepted and 1 rejected")

    Path("marks.json").write_text(json.dumps({"marks": {mark_key(first): "rejected"}}))
    page.set_input_files("#load", "marks.json")
    page.wait_for_selector("text=disagree on 1")
    assert "1 accepted" in page.inner_text("#marked")
    page.click("#take-loaded")
    assert "0 accepted and 2 rejected" in page.inner_text("#marked")


def test_a_studys_export_is_called_what_it_is(capsys):
    assert clare(f"report {home() / 'data/examples/clare.jsonl'} --out report.html") == 1
    assert "is a study's export" in capsys.readouterr().err


def needs_one(texts):
    return stubs.needs(1)(texts)


@pytest.mark.parametrize(
    ("rows", "flags", "code"),
    [
        ("a film\nred\n", "--fail-above 100", 0),
        ("a film\nred\n", "--fail-above 20", 3),
        ("a film\nbad\n", "--fail-above 20 --banned bad --protect bad", 0),
        ("a film\nred\n", "--fail-above 20 --banned bad --query-budget 2", 3),
        ("Суп был холодный.\n", "--fail-above 20", 3),
        ("a film\nred\n", "", 0),
    ],
)
def test_the_gate_fails_if_the_a_rate_is_or_could_be_over_the_limit(rows, flags, code):
    lines = [f"{text},{int(text != 'bad')}" for text in rows.splitlines()]
    Path("rows.csv").write_text("\n".join(["text,label", *lines]), encoding="utf-8")
    command = "attack rows.csv --victim test_report:needs_one --out run.jsonl --set sim=None"
    assert clare(f"{command} {flags}") == code


def test_an_owners_round_of_attack_review_export_retrain_retest_and_compare(page, capsys):
    def train(name, rows):
        joblib.dump(
            make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)).fit(rows.text, rows.label),
            name,
        )

    rows = datasets.load("demo_reviews", "train")
    rows.sample(20, random_state=0).to_csv("rows.csv", index=False)
    train("old.joblib", rows)
    attack = "attack rows.csv --allow-pickle --max-edits 3 --set sim=None"
    assert clare(f"{attack} --victim old.joblib --out run.jsonl --fail-above 5") == 3

    cards = opened(page)
    for number, mark in enumerate(["Accept", "Reject", "Accept", "Accept"]):
        cards.nth(number).get_by_text(mark, exact=True).click()
    reload_until(page, "3 accepted and 1 rejected")
    for button in ("#save", "#export"):
        with page.expect_download() as download:
            page.click(button)
        download.value.save_as(download.value.suggested_filename)
    page.evaluate("localStorage.clear()")
    reload_until(page, "0 accepted")
    page.set_input_files("#load", "run.marks.json")
    page.wait_for_selector("text=3 accepted and 1 rejected")

    assert clare("export run.jsonl --accepted run.marks.json --out extra.jsonl") == 0
    extra, from_browser = (
        list(map(json.loads, Path(n).read_text().splitlines()))
        for n in ("extra.jsonl", "run.accepted.jsonl")
    )
    assert extra == from_browser and len(extra) == 3

    retest = "retest run.jsonl --accepted run.marks.json --allow-pickle --fail-above 0"
    train("new.joblib", pd.concat([rows, pd.DataFrame(extra * 3)]))
    assert clare(f"{retest} --victim old.joblib --out same.jsonl") == 3
    assert clare(f"{retest} --victim new.joblib --out mended.jsonl") == 0
    assert [result.outcome for result in clarelib.read_results("mended.jsonl")] == ["held"] * 3

    capsys.readouterr()
    assert clare("compare run.jsonl mended.jsonl") == 0
    assert "broken → held: 3" in capsys.readouterr().out


def test_compare_gives_a_paired_interval_and_fails_only_a_sure_rise(capsys):
    texts, options = (
        [f"red film {n}" for n in range(12)],
        {"infiller": stubs.Models(["bad"]), "sim": None, "max_edits": 1},
    )
    clarelib.attack(texts, stubs.needs(2), labels=[1] * 12, out="strong.jsonl", **options)
    clarelib.attack(texts, stubs.needs(1), labels=[1] * 12, out="weak.jsonl", **options)
    assert clare("compare strong.jsonl weak.jsonl --fail-above 0") == 3
    assert "0.0% → 100.0% of 12 rows, a change of 100.0 [" in capsys.readouterr().out
    assert clare("compare weak.jsonl weak.jsonl --fail-above 0") == 0

    with pytest.warns(UserWarning, match="chance"):
        clarelib.attack(
            texts,
            lambda asked: [[0.9, 0.1]] * len(asked),
            labels=[1] * 12,
            out="useless.jsonl",
            **options,
        )
    assert clare("compare strong.jsonl useless.jsonl --fail-above 0") == 3, (
        "being wrong from the start is no defence"
    )
    clarelib.attack(texts[::-1], stubs.needs(1), out="other.jsonl", **options)
    assert (
        clare("compare strong.jsonl other.jsonl") == 1
        and "row 0 differs" in capsys.readouterr().err
    )


def test_keys_act_on_the_card_that_has_the_focus_and_work_from_a_filter(page):
    run()
    rows = opened(page)
    page.click("#export")
    assert "nothing to export" in page.inner_text("#notice")
    page.locator("#best article").nth(1).focus()
    page.keyboard.press("r"), page.keyboard.press("r")
    assert [rows.nth(n).get_attribute("class") for n in range(2)] == ["", "rejected"]
    with page.expect_download():
        page.click("#save")
    assert "1 mark saved" in page.inner_text("#notice")

    page.focus("#outcome"), page.select_option("#outcome", "broken")
    page.keyboard.press("j"), page.keyboard.press("a")
    assert rows.first.get_attribute("class") == "accepted"
    assert page.input_value("#outcome") == "broken" and "unsaved" in page.inner_text("#notice")
