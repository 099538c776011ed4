"""Variants of texts with no victim, and the command that writes them."""

import json
from functools import partial
from pathlib import Path

import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st

import clarelib
from clarelib import ClareError, commands
from clarelib.api import prepare_augmenting
from clarelib.cli import main
from clarelib.text import split_words

KEPT = ["not", "isn't", "Paris", "4,000", "<br>", "&amp;", "@anna"]
TABLE = "Id;Text;Label\n" + "".join(f"{n};{text};x\n" for n, text in enumerate(stubs.TEXTS))


def options():
    models = stubs.Models([*stubs.WORDS, "awful"])
    return stubs.helpers() | dict.fromkeys(stubs.NAMES, models) | {"max_loss_rise": 2}


@given(st.lists(st.sampled_from([*KEPT, *stubs.TEN_WORDS.split()]), min_size=1, max_size=25))
def test_variants_differ_and_keep_negations_names_numbers_markup_and_protected_words(words):
    text = "We saw " + " ".join(words)
    [variants] = clarelib.augment([text], n=3, protect=["green trees"], **options())
    assert len({text, *variants}) == len(variants) + 1 <= 4
    for variant in variants:
        assert "awful" not in variant
        assert variant.count("green trees") >= text.count("green trees")
        for kept in KEPT:
            assert variant.count(kept) == text.count(kept)
        assert abs(len(split_words(variant)) - len(split_words(text))) <= 3


def test_a_texts_variants_depend_only_on_it_and_the_seed():
    together = clarelib.augment(stubs.TEXTS, **options())
    assert sum(map(len, together)) > len(stubs.TEXTS)
    assert together == [clarelib.augment(text, **options())[0] for text in stubs.TEXTS]
    assert together != clarelib.augment(stubs.TEXTS, seed=1, **options())


def test_slips_make_up_the_number_that_was_asked_for():
    no_word_passes = options() | {"max_loss_rise": -10}
    for text in ["A wonderful day.", *stubs.TEXTS]:
        [variants] = clarelib.augment([text], n=6, **no_word_passes)
        assert len(set(variants) - {text}) == 6
    assert clarelib.augment(["A wonderful day."], actions="replace", **no_word_passes) == [[]]


def test_a_pairs_variants_are_pairs_and_a_row_that_cannot_be_edited_has_none():
    rows = [("A short one.", stubs.TEXTS[0]), "", "word " * 600]
    of_pair, *others = clarelib.augment(rows, **options())
    assert {first for first, _ in of_pair} == {"A short one."} and others == [[], []]
    with pytest.raises(ClareError, match="at least 1"):
        clarelib.augment(rows, n=0)


@pytest.fixture
def command(in_tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "prepare_augmenting", partial(prepare_augmenting, **options()))
    Path("rows.csv").write_text(TABLE, encoding="utf-8")
    return ["augment", "rows.csv", "--per-row", "3", "--out", "more.jsonl"]


def test_the_command_keeps_every_other_column_and_notes_the_source_row(command):
    assert main([*command, "--sample", "4"]) == 0
    lines = [json.loads(line) for line in Path("more.jsonl").read_text().splitlines()]
    variants = clarelib.augment(stubs.TEXTS, n=3, **options())
    assert lines and all(list(line) == ["Id", "Text", "Label", "source_row"] for line in lines)
    for line in lines:
        assert int(line["Id"]) == line["source_row"]
        assert line["Text"] in variants[line["source_row"]]


def test_the_command_resumes_wherever_it_was_cut_and_goes_on_to_more_rows(command):
    out, edits = Path("more.jsonl"), Path("more.edits.jsonl")
    assert main([*command, "--limit", "1"]) == 0
    first = out.read_bytes()
    assert main(command) == 0
    whole, recorded = out.read_bytes(), edits.read_bytes()
    assert whole.startswith(first) and len(whole) > len(first) > 0
    for length in range(0, len(recorded), 701):
        out.unlink(), edits.write_bytes(recorded[:length])
        assert main(command) == 0 and out.read_bytes() == whole


@pytest.mark.parametrize("change", ["corrected", "deleted", "added"])
def test_an_output_that_its_owner_has_changed_is_left_as_it_is(command, change, capsys):
    assert main(command) == 0
    *lines, last = Path("more.jsonl").read_text().splitlines(keepends=True)
    end = {"corrected": last.replace(" ", "  ", 1), "deleted": "", "added": last * 2}[change]
    Path("more.jsonl").write_text("".join(lines) + end)
    assert main(command) == 1 and "not as clare wrote it" in capsys.readouterr().err
    assert Path("more.jsonl").read_text() == "".join(lines) + end


def test_numbers_that_json_lacks_become_null(command):
    import pyarrow
    import pyarrow.parquet

    cells = {"text": stubs.TEXTS[:1], "score": [float("nan")], "more": [[float("inf"), 1.0]]}
    pyarrow.parquet.write_table(pyarrow.table(cells), "rows.parquet")
    assert main(["augment", "rows.parquet", *command[2:]]) == 0
    line = json.loads(Path("more.jsonl").read_text().splitlines()[0])
    assert (line["score"], line["more"]) == (None, [None, 1.0])


def test_the_command_overwrites_nothing(command, capsys):
    Path("more.jsonl").write_text('{"mine": 1}\n')
    assert main(command) == 1 and Path("more.jsonl").read_text() == '{"mine": 1}\n'
    Path("more.jsonl").unlink()
    Path("more.edits.manifest.json").write_text('{"mine": 2}')
    assert main(command) == 1 and Path("more.edits.manifest.json").read_text() == '{"mine": 2}'
    Path("more.edits.manifest.json").unlink()
    assert main(command) == 0
    assert main([*command, "--seed", "1"]) == 1
    assert "seed was 0, is now 1" in capsys.readouterr().err


@pytest.mark.slow
def test_with_real_models_no_variant_says_the_opposite():
    texts = ["The food was very good, and the staff were friendly.", "It was a terrible film."]
    good, bad = clarelib.augment(texts)
    assert len(good) > 1 and bad
    assert not any(word in " ".join(good) for word in ("bad", "poor", "rude", "hostile"))
    assert not any(word in " ".join(bad) for word in ("great", "good", "wonderful", "beautiful"))
