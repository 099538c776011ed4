"""Files as people save them, and data as Python holds it."""

import csv
import gzip
import io
import json

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest
import stubs
from hypothesis import given
from hypothesis import strategies as st

import clarelib
from clarelib import ClareError
from clarelib.audit.reading.examples import Columns, read_examples
from clarelib.files.rows import match_labels

TEXTS, LABELS = ['Café, "très" good; yes', "NA", "null", "007"], ["pos", "neg", "pos", "neg"]
CSV = 'text,label\n"Café, ""très"" good; yes",pos\nNA,neg\nnull,pos\n007,neg\n'
TSV = 'text\tlabel\nCafé, "très" good; yes\tpos\nNA\tneg\nnull\tpos\n007\tneg\n'
JSONL = "".join(
    json.dumps({"text": text, "label": label}) + "\n"
    for text, label in zip(TEXTS, LABELS, strict=True)
)
SEMICOLONS = CSV.replace(",label", ";label").replace(",pos", ";pos").replace(",neg", ";neg")
QUOTED_TSV = (
    SEMICOLONS.replace(";label", "\tlabel").replace(";pos", "\tpos").replace(";neg", "\tneg")
)
SAVED = {
    "clean": lambda content: content,
    "byte-order mark": lambda content: "\ufeff" + content,
    "Windows line ends": lambda content: content.replace("\n", "\r\n"),
    "empty rows": lambda content: "\n" + content.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
    "capital names": lambda content: content.replace("text", "Text").replace("label", "LABEL"),
}


def parts(examples):
    return examples.texts, examples.pairs, examples.labels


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
    assert (
        read(tmp_path, "a.tsv", "text\tlabel\n" + "".join(f"{text}\tpos\n" for text in texts)).texts
        == texts
    )


def test_a_quoted_cell_may_hold_a_line_break(tmp_path):
    assert read(tmp_path, "a.tsv", 'text\tlabel\r\n"one\r\ntwo"\tpos\r\n').texts == ["one\ntwo"]


def test_parquet_plain_lines_frames_and_datasets(tmp_path):
    frame = pd.DataFrame({"Text": TEXTS, "Label": LABELS}, index=[5, 3, 9, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", frame, datasets.Dataset.from_pandas(frame)):
        assert parts(read_examples(source)) == (TEXTS, [None] * 4, LABELS)
    assert parts(read(tmp_path, "a.txt", "\n\n".join(TEXTS))) == (TEXTS, [None] * 4, None)


@pytest.mark.filterwarnings("ignore:.*was read as windows-1252")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV.encode("cp1252")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.txt", QUOTED_TSV.replace("\n", "\r\n").encode("utf-16")),
        ("a.txt", QUOTED_TSV),
        ("a.json", f"[{','.join(JSONL.splitlines())}]"),
        ("a.csv", CSV.replace("label\n", "label,note,note\n")),
        ("a.csv", "\ufeff" + CSV.replace("null", "\ufefftext,label\nnull")),
    ],
)
def test_what_excel_and_other_programs_save_reads_as_the_clean_file(tmp_path, name, content):
    assert parts(read(tmp_path, name, content)) == (TEXTS, [None] * 4, LABELS)


def test_a_workbook_is_read_below_its_title_with_its_numbers_whole(tmp_path):
    pd.DataFrame({"Text": TEXTS, "Label": [1, 0, 1, 0]}).to_excel(
        tmp_path / "a.xlsx", startrow=2, index=False
    )
    examples = read_examples(tmp_path / "a.xlsx")
    assert (examples.texts, examples.labels, examples.places[0]) == (TEXTS, list("1010"), "line 4")


def test_flags_give_the_format_and_the_columns_by_number(tmp_path):
    columns = Columns("1", label="2", format="csv", header=False)
    assert parts(read(tmp_path, "rows", CSV.partition("\n")[2], columns=columns)) == (
        TEXTS,
        [None] * 4,
        LABELS,
    )
    assert read(tmp_path, "a.txt", "1 star\n2 stars\n", columns=Columns(format="txt")).texts == [
        "1 star",
        "2 stars",
    ]


def test_true_and_false_are_the_classes_1_and_0_unless_they_are_names():
    assert match_labels(["True", "FALSE", True], [0, 1], "abc") == [1, 0, 1]
    assert match_labels(["True", "0"], ["true", "false"], "ab") == [0, 0]


@given(
    texts=st.lists(
        st.text("ab é,;|\"'\n😀", max_size=12).map("x{}y".format), min_size=1, max_size=5
    ),
    kind=st.sampled_from([",", ";", "\t", "jsonl", "json", "parquet", "xlsx"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_standard_writer_writes_is_read_back(tmp_path, texts, kind, encoding, quoting):
    frame, written = pd.DataFrame({"text": texts, "label": "two words"}), io.BytesIO()
    if len(kind) == 1:
        frame.to_csv(
            written,
            sep=kind,
            index=False,
            encoding=encoding,
            quoting=quoting,
            lineterminator="\r\n",
        )
    elif kind.startswith("json"):
        written.write(
            frame.to_json(orient="records", lines=kind == "jsonl", force_ascii=False).encode(
                encoding
            )
        )
    else:
        (frame.to_excel if kind == "xlsx" else frame.to_parquet)(written, index=False)
    try:
        assert (
            read(tmp_path, "a." + ("csv" if len(kind) == 1 else kind), written.getvalue()).texts
            == texts
        )
    except ClareError as error:
        # Such a text is, byte for byte, also two rows with a stray quote each.
        assert "one row or several" in str(error) and any(
            kind in text and "\n" in text for text in texts
        )


def test_columns_with_other_names(tmp_path):
    examples = read(
        tmp_path,
        "a.csv",
        "Premise,hypothesis,gold\na,b,1\nc,,0\n",
        columns=Columns("premise", "Hypothesis", "gold"),
    )
    assert parts(examples) == (["a", "c"], ["b", None], ["1", "0"])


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
        (
            "a.csv",
            "message,channel\nFine,email\nDull,text\nGood,phone\n",
            "no column named 'text'; it begins 'message,ch",
        ),
        ("a.csv", "A fine play,pos\nDull,neg\n", "--no-header"),
        (
            "a.csv",
            'text,label\n"Fine play,pos\nDull,neg\nIt was 9",neg\n',
            "line 2 .* one row or several",
        ),
        ("a.csv", 'label,text\npos,"Fine play\nneg,It was 9"\n', "line 2 .* one row or several"),
        ("a.tsv", 'text\r\n"one\ntwo"\r\nthree\r\n', "line 2 .* one row or several"),
        ("a.csv", "label,text,\npos,Warm soup, cold tea\n", "line 2 .* has 3 cells"),
        ("a.txt", "0 a dull play\n1 a fine play\n", "seem to hold a label"),
        (
            "a.txt",
            "a dull play\tneg\na fine play\tpos\n",
            "seem to hold a label or several columns",
        ),
        ("a.txt", "win now __label__spam\nsee you __label__ham\n", "seem to hold a label"),
        ("a.txt", "__label__spam win\n__label__ham hello\nsee you\n", "seem to hold a label"),
        ("a.csv", 'id,text\n1,"Fine play\n2,It was 9"\n', "line 2 .* one row or several"),
        (
            "a.csv",
            'text,label\n"Fine,very good\nIt was 9",very bad\n',
            "line 2 .* one row or several",
        ),
        ("a.jsonl", '{"text": "a", "label": [1, 0]}\n', "line 1 has a list for its label"),
        ("a.json", '["a"]', "item 1 .* not a JSON object"),
        ("a.parquet", "text", "cannot read"),
        ("a.xlsx", "text", "cannot read"),
        ("a.doc", "text", "give --format"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ClareError, match=message):
        read(tmp_path, name, content)


def test_a_tsv_reads_alike_with_a_limit_and_without(tmp_path):
    content = (
        'text\tlabel\n"Great"\tpos\n' + "a filler row\tpos\n" * 100_000 + 'it was 9" long\tneg\n'
    )
    assert (
        read(tmp_path, "a.tsv", content, limit=1).texts
        == read(tmp_path, "a.tsv", content).texts[:1]
    )


def test_one_bad_byte_does_not_change_how_the_other_rows_are_read(tmp_path):
    with pytest.raises(ClareError, match="is UTF-8, but line 3 holds a byte that is not"):
        read(tmp_path, "a.csv", "text\nthe café\n".encode() + b"bad \xff byte\n")


def test_two_columns_of_one_name_are_refused_in_any_source(tmp_path):
    frame = pd.DataFrame({"Text": ["a"], "text": ["b"]})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (
        frame,
        frame.set_axis(["text", "text"], axis=1),
        tmp_path / "a.jsonl",
        tmp_path / "a.parquet",
    ):
        with pytest.raises(ClareError, match="two columns named 'text'"):
            read_examples(source)


def test_a_hidden_sheet_is_passed_over_and_a_stray_far_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    shown = book.create_sheet("shown")
    for sheet, text in [(book.worksheets[0], "secret"), (shown, "a film")]:
        sheet.append(["text"])
        sheet.append([text])
    book.active = 1
    book.save(tmp_path / "a.xlsx")
    assert read_examples(tmp_path / "a.xlsx").texts == ["a film"]
    shown["XFD9000"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ClareError, match="spans the cells A1:XFD9000"):
        read_examples(tmp_path / "a.xlsx")


@pytest.mark.parametrize("header", [True, False])
def test_a_tsv_of_one_column_keeps_its_commas(tmp_path, header):
    texts = ["Warm soup, cold tea", "Fine, thanks"]
    content = "\n".join(["text"] * header + texts)
    assert (
        read(
            tmp_path, "a.tsv", content, columns=Columns("text" if header else "1", header=header)
        ).texts
        == texts
    )


def test_a_file_whose_delimiter_is_unclear_is_refused(tmp_path):
    with pytest.raises(ClareError, match="holds both ',' and ';'"):
        read(tmp_path, "a.csv", "Fine;0,93\nDull;0,12\n", columns=Columns("1", header=False))
    assert read(tmp_path, "a.csv", "text;score\nFine;0,93\n").texts == ["Fine"]


@pytest.mark.parametrize("form", [list, np.array])
def test_texts_with_their_labels_are_not_taken_for_pairs(form):
    with pytest.raises(ClareError, match="give them as labels="):
        read_examples(form([("The tea was cold.", "negative"), ("A fine play.", "positive")]))
    assert read_examples(form([("A dog ran.", "It moved.")])).pairs == ["It moved."]


def test_a_sample_is_seeded_grows_from_its_beginning_and_reaches_past_a_sorted_files_first_class():
    rows = [{"text": f"row {n}", "label": n // 50} for n in range(100)]
    small, large = read_examples(rows, sample=10), read_examples(rows, sample=20)
    assert small.texts == large.texts[:10] != read_examples(rows, sample=10, seed=1).texts
    assert small.labels == [number // 50 for number in small.numbers] and len(set(small.labels)) > 1
    with pytest.raises(ClareError, match="either limit"):
        read_examples(rows, limit=5, sample=5)


def test_a_data_set_in_the_hubs_schema_is_read_by_split_with_its_label_names(in_tmp_path):
    import datasets

    from clarelib.audit.reading.hub import load_from_hub

    rows = datasets.Dataset.from_dict({"text": ["Fine.", "Dull."], "label": [1, 0]})
    rows = rows.cast_column("label", datasets.ClassLabel(names=["neg", "pos"]))
    for split in ("train", "test"):
        rows.to_parquet(f"me/films/{split}.parquet")
    examples = read_examples(load_from_hub("hf://datasets/me/films", "test", None))
    assert (examples.labels, examples.label_names) == ([1, 0], ["neg", "pos"])
    with pytest.raises(ClareError, match="splits train, test; name one with --split"):
        load_from_hub("hf://datasets/me/films", None, None)
    with pytest.raises(ClareError, match="cannot load hf://datasets/me/films"):
        load_from_hub("hf://datasets/me/films", "dev", None)


def labelled_dataset(names, labels):
    import datasets

    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)}
    cells = {"text": ["a fine film"] * len(labels), "label": labels}
    return datasets.Dataset.from_dict(cells, features=datasets.Features(features))


def gold_labels(rows, classes, **more):
    results = clarelib.attack(rows, stubs.victim, class_names=classes, **stubs.options(), **more)
    return [result.label if result.labelled else None for result in results]


@pytest.mark.parametrize(
    ("names", "classes", "first"),
    [
        (["neg", "pos"], ["POSITIVE", "NEGATIVE"], "NEGATIVE"),
        (["entailment", "contradiction"], ["contra", "entail"], "entail"),
        (["bad", "good"], ["LABEL_0", "LABEL_1"], "LABEL_0"),
        (["1", "2"], ["negative", "positive"], "negative"),
        (["bad", "good"], ["positive", "negative"], None),
        (["no", "yes"], ["not spam", "spam"], None),
    ],
)
def test_a_datasets_class_names_must_agree_with_the_victims(names, classes, first):
    rows = labelled_dataset(names, [0])
    if first:
        assert gold_labels(rows, classes) == [first]
    else:
        with pytest.raises(ClareError, match=f"{names[0]}, .* {classes[0]}, "):
            gold_labels(rows, classes)


def test_a_split_with_secret_labels_is_unlabelled():
    assert gold_labels(labelled_dataset(["neg", "pos"], [-1, -1]), ["neg", "pos"]) == [None] * 2


def test_a_stream_is_read_only_as_far_as_the_limit():
    def stream():
        yield from ["a fine film", "a warm story"]
        pytest.fail("it was read on")

    assert len(gold_labels(stream(), ["neg", "pos"], limit=2)) == 2
