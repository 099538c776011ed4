"""The forms and their scoring. The answers here are a script's, made to test the arithmetic."""

import shutil

import pandas as pd
import pytest
from conftest import reload_until
from stored_outputs import definitions

from clare_study import Study, forms, human_eval
from clare_study.runs import example
from clarelib import ClareError, Edit, Result, Stop

NOTEBOOK = definitions("05")
METHODS = ["clare", "textfooler"]
LABELS = ["World", "Sci/Tech"]


def results(word, count):
    texts = [f"=<i>text</i> {n}" for n in range(count)]
    return [
        Result(
            n, Stop.SUCCESS, t, label="Sci/Tech", edits=[Edit("insert", len(t), len(t), f" {word}")]
        )
        if n
        else Result(n, Stop.HELD, t)
        for n, t in enumerate(texts)
    ]


def table_3(answers):
    return NOTEBOOK["table_3"](answers, METHODS)


def prepare(folder, count, word="alpha"):
    both = {"clare": results(word, count), "textfooler": results("beta", count)}
    compare, label = NOTEBOOK["make_items"](both, 0, folder)
    forms.write_forms(folder, compare, label, LABELS)
    return compare, label


def test_the_sample_is_capped_blinded_and_shuffled(tmp_path):
    compare, label = prepare(tmp_path, 400)
    assert (len(compare), len(label)) == (300, 900) and 0 not in {item["row"] for item in compare}
    assert 120 < sum(item["A"] == "clare" for item in compare) < 180
    assert not pd.DataFrame(label).duplicated(["form", "row"]).any()
    handed_out = "".join(path.read_text() for path in (tmp_path / "forms").iterdir())
    assert (
        "clare" not in handed_out
        and "textfooler" not in handed_out
        and (tmp_path / "key.csv").is_file()
    )
    crowd = pd.read_csv(tmp_path / "forms" / "crowd_compare.csv")
    assert set(crowd.judges) == {5} and crowd.original.str.startswith("'=").all()


def test_with_no_answers_the_table_says_so():
    assert set(table_3([])["Responses (%)"]) == {"not collected"}


def test_answers_go_from_the_browser_to_the_table(tmp_path, page):
    compare, label = prepare(tmp_path, 5)

    def fill(form, judge, choose):
        page.goto(form.as_uri())
        page.fill("#judge", judge)
        for section in page.locator("section").all():
            texts = section.locator(".text").all_inner_texts()
            assert texts[0].startswith("=<i>text</i>")
            for question, choice in zip(
                section.locator("fieldset").all(), choose(texts), strict=True
            ):
                question.get_by_label(choice, exact=True).check()
        with page.expect_download() as download:
            page.click("text=Save my answers")
        download.value.save_as(tmp_path / "answers" / download.value.suggested_filename)

    form = tmp_path / "forms" / "compare-01.html"
    fill(form, "first", lambda texts: ["A" if "alpha" in texts[1] else "B", "neutral"])
    fill(form, "second", lambda texts: ["neutral", "A" if "beta" in texts[1] else "B"])
    for form in (tmp_path / "forms").glob("label-*.html"):
        fill(form, "third", lambda texts: ["World" if "beta" in texts[0] else "Sci/Tech"])

    table = table_3(human_eval.read_answers(tmp_path, compare + label, LABELS)["answers"])
    assert set(table.Items) == {4}
    assert [float(cell.split()[0]) for cell in table["Responses (%)"]] == [
        50,
        0,
        50,
        0,
        50,
        50,
        50,
        -50,
        100,
        100,
        0,
    ]
    assert table["Responses (%)"][0] == "50.0 [1.0, 99.0]", (
        "four items that are all alike are no certainty"
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("i0,me,A,A", "another sample"),
        ("{},me,C,A", "meaning must be"),
        ("{},,A,A", "no judge"),
        ("{0},me,A,A\n{0},me,B,A", "before"),
    ],
)
def test_a_bad_answer_is_named_with_its_line(tmp_path, lines, message):
    compare, label = prepare(tmp_path, 3)
    (tmp_path / "answers" / "a.csv").write_text(
        "item,judge,meaning,fluency\n" + lines.format(compare[0]["item"])
    )
    with pytest.raises(ClareError, match=f"line [23] of .*{message}"):
        human_eval.read_answers(tmp_path, compare + label, LABELS)


@pytest.mark.parametrize("name", ["José", "O'Brien", "李明", '=1+"x"'])
def test_any_name_saves_a_part_and_answers_survive_a_reload_on_a_phone(tmp_path, page, name):
    compare, label = prepare(tmp_path, 4)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "forms" / "compare-01.html").as_uri())
    page.fill("#judge", name)
    for question in page.locator("section").first.locator("fieldset").all():
        question.get_by_label("neutral").check()
    reload_until(page, "1 of 3 answered.")
    assert page.locator("h3").last.inner_text() == "3 of 3"
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    with page.expect_download() as download:
        page.click("text=Save my answers")
    download.value.save_as(tmp_path / "answers" / "monday" / download.value.suggested_filename)
    assert "Saved so far as" in page.inner_text("[role=status]")
    found = human_eval.read_answers(tmp_path, compare + label, LABELS)
    assert (len(found["answers"]), found["judges"], found["files"]) == (2, 1, 1)


def test_a_form_saves_nothing_on_enter_shows_what_is_missing_and_shares_answers_with_a_second_tab(
    tmp_path, page
):
    prepare(tmp_path, 12)
    address, downloads = (tmp_path / "forms" / "compare-01.html").as_uri(), []
    page.on("download", downloads.append)
    page.goto(address)
    page.fill("#judge", "Cy")
    page.press("#judge", "Enter")
    second = page.context.new_page()
    second.goto(address)
    page.bring_to_front()  # a tab in the background is drawn, and so clicked, very slowly
    for number, section in enumerate(page.locator("section").all()):
        for question in section.locator("fieldset").all() if number != 1 else []:
            question.get_by_label("neutral").check()
    assert not downloads
    second.wait_for_selector("text=10 of 11 answered")
    second.fill("#judge", "Cy B")
    reload_until(page, "10 of 11 answered")
    page.click("text=Save my answers")
    assert "Item 2 still needs an answer" in page.inner_text("[role=status]")
    assert abs(page.locator("section.missing").bounding_box()["y"]) < 5


def test_a_judge_sees_a_news_item_as_its_reader_did():
    item = {
        "item": "i1",
        "text": "The team #39;s  quot;plan quot; for AT amp;T costs #36;5 &lt;b&gt;",
    }
    page = forms.form_html("label-01", [item], LABELS)
    assert "The team&#39;s  &#34;plan &#34; for AT &amp;T costs $5 &lt;b&gt;" in page


def test_one_judge_counts_once_and_every_file_is_counted_or_named(tmp_path):
    compare, _ = prepare(tmp_path, 3)
    for file, judge in [("a.csv", "Cy"), ("b.CSV", " cy")]:
        (tmp_path / "answers" / file).write_text(
            f"item,judge,meaning,fluency\n{compare[0]['item']},{judge},A,A"
        )
    found = human_eval.read_answers(tmp_path, compare, LABELS)
    assert (len(found["answers"]), found["judges"], found["files"]) == (2, 1, 2)
    (tmp_path / "answers" / "c.docx").touch()
    with pytest.raises(ClareError, match="c.docx"):
        human_eval.read_answers(tmp_path, compare, LABELS)


@pytest.mark.parametrize("format_1", [False, True])
def test_forms_that_were_handed_out_stay_as_they_are_when_the_run_is_extended(tmp_path, format_1):
    compare, label = prepare(tmp_path, 30)
    assert compare[0]["item"] == "ib0047a025cc8df62", (
        "the name that the release of format 1 gave it"
    )
    if format_1:
        pd.read_csv(tmp_path / "key.csv").drop(columns="form").to_csv(
            tmp_path / "key.csv", index=False
        )
    pages = {path: path.read_text() for path in (tmp_path / "forms").glob("*.html")}
    more, _ = prepare(tmp_path, 40)
    assert (
        more[:29] == compare
        and len(more) == 39
        and {path: path.read_text() for path in pages} == pages
    )


def test_answers_that_were_deleted_leave_the_table_and_a_fresh_clone_keeps_the_exported_ones(
    tmp_path,
):
    study = Study(output_dir=tmp_path)
    folder = study.folders.work / "human_eval"

    def collected():
        both = {method: example(method).results for method in METHODS}
        human_eval.collect(study, folder, *NOTEBOOK["make_items"](both, 0, folder))
        return human_eval.exported(study)["answers"]

    assert collected() == []
    (folder / "answers/a.csv").write_text(
        f"item,judge,meaning,fluency\n{pd.read_csv(folder / 'key.csv').item[0]},Cy,A,B"
    )
    assert len(collected()) == 2
    folder.rename(tmp_path / "kept")
    assert [len(collected()) for _ in range(2)] == [2, 2]
    shutil.rmtree(folder), (tmp_path / "kept").rename(folder), (folder / "answers/a.csv").unlink()
    assert not collected()


def test_the_key_of_forms_that_are_made_anew_is_kept(tmp_path):
    prepare(tmp_path, 5)
    key = (tmp_path / "key.csv").read_bytes()
    prepare(tmp_path, 9)
    assert not list(tmp_path.glob("key-*.csv"))
    longer = (tmp_path / "key.csv").read_bytes()
    prepare(tmp_path, 9, word="gamma")
    assert [path.read_bytes() for path in tmp_path.glob("key-*.csv")] == [longer] != [key]


def test_a_pairs_texts_are_named_the_focus_is_in_view_and_a_new_start_clears_every_tab(
    tmp_path, page
):
    rows = [Result(n, Stop.HELD, "One\nmore", "Two", label="a") for n in range(12)]
    items = [forms.item_of(0, "label-01", {"clare": row}, ["original"]) for row in rows]
    (tmp_path / "form.html").write_text(forms.form_html("label-01", items, "ab"), encoding="utf-8")
    first, second = page.context.new_page(), page
    for tab in (first, second):
        tab.goto((tmp_path / "form.html").as_uri())
    assert first.inner_text(".text") == "First text: One\nmore\nSecond text: Two"
    first.focus("#judge")
    for _ in rows:
        first.keyboard.press("Tab"), first.keyboard.press("Space")
        focus, footer = (first.locator(part).bounding_box() for part in (":focus", "footer"))
        assert focus["y"] + focus["height"] <= footer["y"]
    second.wait_for_selector("text=12 of 12 answered")
    first.on("dialog", lambda dialog: dialog.accept())
    first.click("#clear")
    second.wait_for_selector("text=/^0 of 12 answered/")
