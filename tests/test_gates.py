"""A gate passes only on evidence."""

import shlex
from functools import partial
from pathlib import Path

import pytest
import stubs

import clarelib
from clarelib.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:clean accuracy")

POSITIVE = [f"red film {n}" for n in range(10)]
NEGATIVE = [f"awful film {n}" for n in range(10)]


def fragile(texts):
    """Right on every row. Writing "bad" breaks the positive ones."""
    return [[0.9, 0.1] if "awful" in text or "bad" in text else [0.1, 0.9] for text in texts]


def robust(texts):
    return [[0.9, 0.1] if "awful" in text else [0.1, 0.9] for text in texts]


def always_positive(texts):
    return [[0.1, 0.9] for _ in texts]


def best_first(texts):
    """As a pipeline gives its scores with top_k=None."""
    return [sorted(answer, reverse=True) for answer in fragile(texts)]


@pytest.fixture(autouse=True)
def in_a_folder_with_stub_helpers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = stubs.options() | {"infiller": stubs.Models(["bad"]), "sim": None, "protect": "awful"}
    monkeypatch.setattr(clarelib, "attack", partial(clarelib.attack, **options))
    write_rows([*((text, 1) for text in POSITIVE), *((text, 0) for text in NEGATIVE)])


def write_rows(rows):
    Path("rows.csv").write_text("text,label\n" + "".join(f"{t},{label}\n" for t, label in rows))


def clare(command):
    return main(shlex.split(command))


def attack(victim, out, flags=""):
    return clare(f"attack rows.csv --victim test_gates:{victim} --out {out} {flags}")


def keep_lines(path, count):
    Path(path).write_text("".join(Path(path).read_text().splitlines(keepends=True)[:count]))


@pytest.mark.parametrize(
    ("victim", "code"), [("robust", 0), ("always_positive", 3), ("best_first", 3)]
)
def test_all_three_gates_pass_a_mended_model_and_fail_one_with_a_single_answer(victim, code):
    assert attack("fragile", "old.jsonl") == 0
    assert attack(victim, "new.jsonl", "--fail-above 20") == code
    assert (
        clare(f"retest old.jsonl --victim test_gates:{victim} --out again.jsonl --fail-above 20")
        == code
    )
    assert clare("compare old.jsonl new.jsonl --fail-above 0") == code


def test_no_gate_runs_without_labels(capsys):
    Path("rows.csv").write_text("\n".join(["text", *POSITIVE, *NEGATIVE]))
    assert attack("fragile", "old.jsonl") == 0
    assert attack("robust", "new.jsonl", "--fail-above 20") == 1
    assert clare("retest old.jsonl --victim test_gates:robust --out new.jsonl --fail-above 9") == 1
    assert clare("compare old.jsonl old.jsonl --fail-above 0") == 1
    assert capsys.readouterr().err.count("needs labels") == 3 and not Path("new.jsonl").exists()


@pytest.mark.parametrize("weaker", ["--banned bad", "--max-edits 0", "--method clare-frugal"])
def test_a_weaker_search_cannot_pass_a_comparison(weaker, capsys):
    assert attack("fragile", "old.jsonl") == attack("fragile", "new.jsonl", weaker) == 0
    assert clare("compare old.jsonl new.jsonl") == 0
    assert clare("compare old.jsonl new.jsonl --fail-above 0") == 1
    assert "only the victims may differ" in capsys.readouterr().err


def test_two_runs_that_tested_nothing_do_not_pass_a_comparison():
    assert attack("fragile", "run.jsonl", "--query-budget 1") == 0
    assert clare("compare run.jsonl run.jsonl --fail-above 0") == 3


def test_the_report_of_a_retest_has_the_gates_counts_and_the_old_edits():
    def worse(texts):
        return fragile([text.replace("1", "awful") for text in texts])

    assert attack("fragile", "old.jsonl") == 0
    results = clarelib.Attacker(worse).retest("old.jsonl", "again.jsonl")
    assert results[1].outcome == "already wrong" and "{+bad+}" in results[1].diff()
    assert clarelib.read_results("again.jsonl") == results
    assert clare("report again.jsonl --out page.html --no-judge") == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Of 10 edited texts" in page and "10 of 10; likely" in page


def test_a_run_with_a_target_class_has_no_accuracy_under_attack():
    clarelib.attack(Path("rows.csv"), robust, target_label=0, out="run.jsonl")
    assert clarelib.read_results("run.jsonl").summary()["accuracy_under_attack"] is None
    assert clare("report run.jsonl --out page.html") == 0
    assert "Accuracy under attack" not in Path("page.html").read_text(encoding="utf-8")


def test_a_row_that_is_wrong_before_any_edit_counts_against_the_model_in_each(capsys):
    write_rows([(text, 1) for text in POSITIVE + NEGATIVE])
    assert attack("robust", "new.jsonl", "--fail-above 49") == 3
    assert "10 of 20 rows (50.0%)" in capsys.readouterr().out
    # The old model was broken on every row, so the new one has fewer rows wrong in all.
    clarelib.attack(Path("rows.csv"), stubs.needs(1), out="old.jsonl")
    assert (
        clare("retest old.jsonl --victim test_gates:robust --out again.jsonl --fail-above 49") == 3
    )
    assert clare("compare old.jsonl new.jsonl --fail-above 0") == 3
    assert "FAILED: Wrong before any edit" in capsys.readouterr().out


def test_refused_rows_count_as_they_could_at_worst():
    write_rows([(POSITIVE[0], 1), *[("word " * 501, 0)] * 19])
    assert [attack("robust", f"{limit}.jsonl", f"--fail-above {limit}") for limit in (94, 95)] == [
        3,
        0,
    ]
    assert clare("compare 94.jsonl 95.jsonl --fail-above 0") == 0  # nothing has changed


def test_the_rows_that_an_unfinished_run_lacks_count_as_they_could_at_worst():
    assert attack("fragile", "old.jsonl") == attack("robust", "new.jsonl") == 0
    write_rows([(NEGATIVE[0], 0), *((text, 1) for text in POSITIVE)])
    assert attack("fragile", "short.jsonl") == 0
    keep_lines("new.jsonl", 2)
    keep_lines("short.jsonl", 2)
    assert clare("compare old.jsonl new.jsonl --fail-above 0") == 3
    assert (
        clare("retest short.jsonl --victim test_gates:robust --out again.jsonl --fail-above 20")
        == 3
    )


def test_rows_that_have_the_target_label_count_neither_way():
    assert attack("robust", "run.jsonl", "--target-label 0 --fail-above 100") == 0
    assert attack("fragile", "other.jsonl", "--target-label 0 --fail-above 99") == 3


@pytest.mark.parametrize("command", ["attack rows.csv", "retest old.jsonl"])
def test_a_gate_never_passes_on_rows_that_an_older_function_has_answered(
    command, monkeypatch, capsys
):
    assert attack("fragile", "old.jsonl") == 0
    gate = f"{command} --victim test_gates:robust --out run.jsonl --fail-above 0"
    assert clare(gate) == 0
    monkeypatch.setattr("test_gates.robust", fragile)
    assert clare(gate) == 1 and "nothing shows that" in capsys.readouterr().err


def test_runs_with_other_gold_labels_are_not_compared(capsys):
    assert attack("robust", "old.jsonl") == 0
    write_rows([(text, 1) for text in POSITIVE + NEGATIVE])
    assert attack("robust", "new.jsonl") == 0
    assert clare("compare old.jsonl new.jsonl --fail-above 0") == 1
    assert "same labels: row 10 differs" in capsys.readouterr().err


def test_no_figure_claims_robustness_for_a_row_that_was_not_searched():
    summary = clarelib.attack(Path("rows.csv"), robust, query_budget=1).summary()
    assert (summary["inconclusive"], summary["accuracy_under_attack"]) == (20, 0)


def test_no_row_holds_against_a_victim_that_was_never_seen_to_give_a_second_class():
    results = clarelib.attack(POSITIVE + NEGATIVE, best_first, out="run.jsonl")
    assert {result.outcome for result in results} == {"inconclusive"}
    assert "one class" in results[0].reason and clarelib.read_results("run.jsonl") == results
