"""Work that could have no bound is refused, under a cap on memory and time."""

import gzip
import resource
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stubs
from tiny import tiny

import clarelib
from clarelib import ClareError
from clarelib.audit.reading.examples import read_examples


def capped(folder, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)

    command = [
        sys.executable,
        "-m",
        "clarelib",
        "attack",
        *arguments,
        "--victim",
        "x",
        "--out",
        "run.jsonl",
    ]
    ended = subprocess.run(command, cwd=folder, preexec_fn=cap, capture_output=True, text=True)
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1
    return ended.stderr


@pytest.mark.slow
def test_a_file_without_end_is_refused_in_one_line(tmp_path):
    with (tmp_path / "line.txt").open("wb") as file:
        file.truncate(2**31)
    assert "a line of over 16 MB" in capped(tmp_path, "line.txt")
    (tmp_path / "deep.jsonl").write_text("[" * 1_000_000)
    assert "RecursionError" in capped(tmp_path, "deep.jsonl")

    (tmp_path / "bomb.txt.gz").write_bytes(gzip.compress(b"a good film\n" * 2**20) * 1000)
    assert "too large" in capped(tmp_path, "bomb.txt.gz")
    assert read_examples(tmp_path / "bomb.txt.gz", limit=3).texts == ["a good film"] * 3


@pytest.mark.parametrize("text", ["é." * 4999 + "é", "! " * 4999], ids=["initials", "marks"])
def test_a_row_of_thousands_of_marks_is_refused(text):
    assert "too long" in stubs.attack(text).reason


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.slow
def test_on_request_the_part_that_the_victim_reads_is_attacked(draft):
    model, tokenizer = tiny("bert", max_position_embeddings=12)
    long = " ".join(stubs.TEXTS[:5] * 12)
    options = stubs.options() | {"sim": None, "draft": draft}
    assert "--truncate" in clarelib.attack(long, (model, tokenizer), **options).reason

    def logits(text):
        return model(**tokenizer(text, truncation=True, max_length=12, return_tensors="pt")).logits[
            0
        ]

    model.classifier.bias.data -= logits(
        long
    ).detach() - 0.01 * model.classifier.bias.data.new_tensor([1, 0, 0])
    result = clarelib.attack(long, (model, tokenizer), truncate=True, **options)
    assert (
        result.text == long
        and result.adversarial.endswith(long[60:])
        and result.predicted != "LABEL_0"
    )
    assert result.predicted == f"LABEL_{logits(result.adversarial).argmax()}"


@pytest.mark.parametrize(
    "text",
    [
        "อาหารอร่อยมาก",
        "Суп был холодный.",
        "Das Essen war kalt und der Kellner war unfreundlich.",
        "食物很好吃",
    ],
)
def test_another_language_is_refused(text):
    assert "not English" in stubs.attack(text).reason


@pytest.mark.parametrize(
    "text",
    [
        "ok",
        "lol gr8 m8 ur so kewl",
        "OMG sooo gooood!!!1",
        "Gnocchi, bruschetta, tiramisu: yum",
        "👍👍",
        "Sushi (寿司) rocks",
    ],
)
def test_odd_english_is_not(text):
    assert stubs.attack(text).status != "refused"


@pytest.mark.parametrize(
    "rows", [[("The soup was warm.", 1)], [("The soup was warm.", "Positive")]]
)
def test_a_label_is_not_taken_for_the_second_text_of_a_pair(rows):
    with pytest.raises(ClareError, match="labels="):
        clarelib.attack(rows, stubs.victim, class_names=["negative", "positive"], **stubs.options())


def test_a_small_parquet_file_that_unpacks_without_end_is_refused(tmp_path):
    one_text = pa.DictionaryArray.from_arrays([0] * 100_000, ["word " * 200_000])
    pq.write_table(pa.table({"text": one_text}), tmp_path / "bomb.parquet", store_schema=False)
    assert (tmp_path / "bomb.parquet").stat().st_size < 1e6
    assert "it unpacks to over 512 MB" in capped(tmp_path, "bomb.parquet")
