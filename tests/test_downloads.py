"""The files that are fetched at first use, from a local server that stands in for GitHub."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pooch
import pytest

from clare_study import datasets
from clarelib import ClareError
from clarelib.files import downloads
from clarelib.models.synonyms import load_synonyms

VECTORS = (
    "nmrksic/counter-fitting/8cf3cf4db1074f2f80ecf728e6af68347c3b3d02/"
    "word_vectors/counter-fitted-vectors.txt.zip"
)
SAMPLES = "cookielee77/CLARE/7bcef73a6814df8ee5444f996deaa84802de017a/data"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder that the server shows. The cache starts empty."""
    root = tmp_path / "served"
    for folder in ((root / VECTORS).parent, root / SAMPLES):
        folder.mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(downloads, "SERVER", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        datasets._load.cache_clear()
        yield root
        server.shutdown()
    datasets._load.cache_clear()


def write_vectors(served):
    with zipfile.ZipFile(served / VECTORS, "w") as archive:
        archive.writestr("__MACOSX/._counter-fitted-vectors.txt", b"\0\5")
        archive.writestr("counter-fitted-vectors.txt", "film 1 0\nflick 0.9 0.1\nsoup 0 1\n")


def test_the_vectors_are_fetched_once(served):
    write_vectors(served)
    first = load_synonyms("auto")
    (served / VECTORS).unlink()
    assert first.neighbours(["film"]) == load_synonyms("auto").neighbours(["film"]) == [["flick"]]
    assert first.name.startswith("counter-fitted-vectors.txt#")


@pytest.mark.parametrize("content", [None, b"<html>Please sign in</html>"])
def test_without_the_vectors_textfooler_refuses_says_how_to_get_them_and_tries_again(
    served, content
):
    if content:
        (served / VECTORS).write_bytes(content)
    with pytest.raises(
        ClareError, match=r"counter-fitted-vectors.txt.zip.* give the .txt file as `synonyms`"
    ):
        load_synonyms("auto")
    write_vectors(served)
    assert load_synonyms("auto").neighbours(["film"]) == [["flick"]]


def test_a_local_table_comes_before_the_download(served, tmp_path, monkeypatch):
    write_vectors(served)
    monkeypatch.setenv("CLARE_DATA", str(tmp_path))
    assert load_synonyms("auto").neighbours(["film"]) == [["flick"]]
    (tmp_path / "counter_fitted").mkdir()
    table = pd.DataFrame({"word": ["film"], "neighbours": ["movie cinema"]})
    table.to_csv(tmp_path / "counter_fitted/neighbours_wide.tsv.gz", sep="\t", index=False)
    assert load_synonyms("auto").neighbours(["film"]) == [["movie", "cinema"]]


@pytest.mark.parametrize(
    ("name", "file", "labels", "second"),
    [
        ("ag_news", "ag", ["World", "Sports", "Business", "Sci/Tech"], ""),
        ("yelp", "yelp", ["negative", "positive"], ""),
        ("mnli", "mnli", ["contradiction", "entailment", "neutral"], "NA"),
        ("qnli", "qnli", ["entailment", "not_entailment"], "NA"),
    ],
)
def test_the_authors_samples_are_fetched_with_their_own_label_numbers(
    served, monkeypatch, name, file, labels, second
):
    with pytest.raises(ClareError, match=f"CLARE_DATA/{name}/paper_eval.tsv.gz"):
        datasets.load(name, "paper_eval")
    lines = [
        "label\ttext1\ttext2",
        *(f'{number}\t" so  it goes\t{second}' for number in range(len(labels))),
    ]
    (served / SAMPLES / f"{file}.tsv").write_text("\n".join(lines))
    with pytest.raises(ClareError, match="SHA256 hash .* does not match"):
        datasets.load(name, "paper_eval")
    sha256 = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    monkeypatch.setitem(
        datasets.AUTHORS_SAMPLES, name, datasets.AUTHORS_SAMPLES[name]._replace(sha256=sha256)
    )
    expected = [{"label": label, "text": '" so it goes', "text_pair": second} for label in labels]
    assert datasets.load(name, "paper_eval").to_dict("records") == expected

    [cached] = served.parent.glob(f"cache/**/{file}.tsv")
    cached.write_text("\n".join(lines[:2]))
    datasets._load.cache_clear()
    assert datasets.load(name, "paper_eval").to_dict("records") == expected, (
        "a cut copy is fetched again"
    )


def test_a_data_set_without_an_authors_sample_is_named(served):
    with pytest.raises(ClareError, match="no sample of sst2"):
        datasets.load("sst2", "paper_eval")


def test_vectors_that_were_cut_short_on_the_way_or_in_unpacking_are_never_used(served, monkeypatch):
    write_vectors(served)
    whole = (served / VECTORS).read_bytes()
    (served / VECTORS).write_bytes(whole[:-30])
    with pytest.raises(ClareError, match="cannot unzip"):
        load_synonyms("auto")

    def half_written(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise KeyboardInterrupt

    (served / VECTORS).write_bytes(whole)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pathlib.Path.write_bytes", half_written)
        load_synonyms("auto")
    assert load_synonyms("auto").neighbours(["film"]) == [["flick"]]
