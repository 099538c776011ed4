"""The forms and their scoring. The answers here are a script's, made only to test the arithmetic."""

import pandas as pd
import pytest

from clarelib import ClareError, Result
from clarelib.study import human_eval

LABELS = ["World", "Sci/Tech"]


def results(word, count):
    texts = [f"=<i>text</i> {n}" for n in range(count)]
    return [
        Result(n, "success" if n else "failed", "", t, adversarial=f"{t} {word}", label="Sci/Tech")
        for n, t in enumerate(texts)
    ]


def prepare(folder, count):
    compare, label = human_eval.make_items(results("alpha", count), results("beta", count), seed=0)
    human_eval.write_forms(folder, compare, label, LABELS)
    return compare, label


def test_the_sample_is_capped_blinded_and_shuffled(tmp_path):
    compare, label = prepare(tmp_path, 400)
    assert (len(compare), len(label)) == (300, 900) and 0 not in {item["row"] for item in compare}
    assert 120 < sum(item["A"] == "clare" for item in compare) < 180
    assert not pd.DataFrame(label).duplicated(["form", "row"]).any()
    handed_out = "".join(path.read_text() for path in (tmp_path / "forms").iterdir())
    assert "clare" not in handed_out and "textfooler" not in handed_out and (tmp_path / "key.csv").is_file()
    crowd = pd.read_csv(tmp_path / "forms" / "crowd_compare.csv")
    assert set(crowd.judges) == {5} and crowd.original.str.startswith("'=").all()


def test_with_no_answers_the_table_says_so():
    assert set(human_eval.table([])["Responses (%)"]) == {"not collected"}


def test_answers_go_from_the_browser_to_the_table(tmp_path, page):
    compare, label = prepare(tmp_path, 5)

    def fill(form, judge, choose):
        page.goto(form.as_uri())
        page.fill("#judge", judge)
        for section in page.locator("section").all():
            texts = section.locator(".text").all_inner_texts()
            assert texts[0].startswith("=<i>text</i>")
            for question, choice in zip(section.locator("fieldset").all(), choose(texts), strict=True):
                question.get_by_label(choice, exact=True).check()
        with page.expect_download() as download:
            page.click("button")
        download.value.save_as(tmp_path / "answers" / download.value.suggested_filename)

    form = tmp_path / "forms" / "compare-01.html"
    fill(form, "first", lambda texts: ["A" if "alpha" in texts[1] else "B", "neutral"])
    fill(form, "second", lambda texts: ["neutral", "A" if "beta" in texts[1] else "B"])
    for form in (tmp_path / "forms").glob("label-*.html"):
        fill(form, "third", lambda texts: ["World" if "beta" in texts[0] else "Sci/Tech"])

    table = human_eval.table(human_eval.read_answers(tmp_path, compare + label, LABELS))
    assert set(table.Items) == {4}
    assert [float(cell.split()[0]) for cell in table["Responses (%)"]] == [50, 0, 50, 0, 50, 50, 50, -50, 100, 100, 0]
    assert table["Responses (%)"][0] == "50.0 [1.0, 99.0]", "four items that are all alike are no certainty"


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
    (tmp_path / "answers" / "a.csv").write_text("item,judge,meaning,fluency\n" + lines.format(compare[0]["item"]))
    with pytest.raises(ClareError, match=f"line [23] of .*{message}"):
        human_eval.read_answers(tmp_path, compare + label, LABELS)
