"""Files as people save them, and data as Python holds it."""

import gzip
import json

import datasets
import pandas as pd
import pytest

from clarelib import ClareError
from clarelib.files.examples import Columns, read_examples

TEXTS, LABELS = ['Café, "très" good; yes', "NA", "null", "007"], ["pos", "neg", "pos", "neg"]
CSV = 'text,label\n"Café, ""très"" good; yes",pos\nNA,neg\nnull,pos\n007,neg\n'
TSV = 'text\tlabel\nCafé, "très" good; yes\tpos\nNA\tneg\nnull\tpos\n007\tneg\n'
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in zip(TEXTS, LABELS, strict=True))
SEMICOLONS = CSV.replace(",label", ";label").replace(",pos", ";pos").replace(",neg", ";neg")
QUOTED_TSV = SEMICOLONS.replace(";label", "\tlabel").replace(";pos", "\tpos").replace(";neg", "\tneg")
SAVED = {
    "clean": lambda content: content,
    "byte-order mark": lambda content: "\ufeff" + content,
    "Windows line ends": lambda content: content.replace("\n", "\r\n"),
    "empty rows": lambda content: "\n" + content.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
    "capital names": lambda content: content.replace("text", "Text").replace("label", "LABEL"),
}


def read(tmp_path, name, content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return read_examples(tmp_path / name, **options)


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV", SEMICOLONS),
        ("a.tsv", TSV),
        ("commas.tsv", CSV),
        ("a.tsv.gz", QUOTED_TSV),
        ("a.jsonl", JSONL),
    ],
)
def test_a_saved_form_reads_as_the_clean_file(tmp_path, name, content, form):
    examples = read(tmp_path, name, SAVED[form](content))
    assert (examples.texts, examples.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize("above", ["My reviews\n\n", "sep=;\n", "Reviews, 2026;\n;\n"])
def test_lines_above_the_header_and_rows_of_empty_cells_are_passed_over(tmp_path, above):
    examples = read(tmp_path, "a.csv", above + SEMICOLONS + ";\n;\n")
    assert (examples.texts, examples.labels) == (TEXTS, LABELS)
    assert examples.places[0] == f"line {above.count(chr(10)) + 2}"


@pytest.mark.parametrize("texts", [['"Stray', "middle", "last"], ['"Stray', "middle", 'closing"']])
def test_a_stray_quote_in_a_tsv_swallows_no_rows(tmp_path, texts):
    assert read(tmp_path, "a.tsv", "text\tlabel\n" + "".join(f"{text}\tpos\n" for text in texts)).texts == texts


def test_a_quoted_cell_may_hold_a_line_break(tmp_path):
    assert read(tmp_path, "a.tsv", 'text\tlabel\r\n"one\r\ntwo"\tpos\r\n').texts == ["one\ntwo"]


def test_parquet_plain_lines_frames_and_datasets(tmp_path):
    frame = pd.DataFrame({"Text": TEXTS, "Label": LABELS}, index=[5, 3, 9, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", frame, datasets.Dataset.from_pandas(frame)):
        assert read_examples(source)[:3] == (TEXTS, [None] * 4, LABELS)
    assert read(tmp_path, "a.txt", "\n\n".join(TEXTS))[:3] == (TEXTS, [None] * 4, None)


def test_columns_with_other_names(tmp_path):
    examples = read(
        tmp_path, "a.csv", "Premise,hypothesis,gold\na,b,1\nc,,0\n", columns=Columns("premise", "Hypothesis", "gold")
    )
    assert examples[:3] == (["a", "c"], ["b", None], ["1", "0"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "sentence,label\na,1\n", "no column named 'text'.*--text-column"),
        ("a.csv", "text,label\ngood, very good,1\n", "line 2 .* has 3 cells"),
        ("a.csv", 'text,label\nfine,1\n"open,1\nnext,0\n', "line 3 .* quote"),
        ("a.csv", "text,Text\na,b\n", "two columns"),
        ("a.csv", CSV.encode("utf-16-le"), "NUL bytes"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 .* not JSON"),
        ("a.jsonl", '{"text": "a"}\n{"txt": "b"}\n', "line 2 has no 'text'"),
        ("a.jsonl", '{"text": ["a"]}\n', "line 1 holds a list"),
        ("a.parquet", "text", "cannot read"),
        ("a.xlsx", "text", "cannot read"),
        ("a.doc", "text", "give --format"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ClareError, match=message):
        read(tmp_path, name, content)
