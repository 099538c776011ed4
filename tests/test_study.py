"""Data, training, exports and tables."""

import gzip
import shutil

import datasets as hub
import pandas as pd
import psutil
import pytest
from conftest import require

from clare_study import Plan, Study, VictimPlan, datasets, tables
from clare_study.exports import Run
from clare_study.folders import home
from clare_study.presentation import Figures
from clare_study.profiles import load_profile
from clarelib import ClareError, Edit, Result, Stop
from clarelib.files.identity import differences, is_outdated, make_identity
from clarelib.quality import grammar
from clarelib.quality.metrics import without_text
from clarelib.search import clare
from clarelib.settings import make_settings
from clarelib.text import detokenise

# The hub's own column names and label order, written out apart from the code under test.
HUB = {
    "ag_news": (["text"], "test", {0: "World", 3: "Sci/Tech"}),
    "yelp": (["text"], "test", {0: "negative", 1: "positive"}),
    "dbpedia": (["title", "content"], "test", {0: "Company", 13: "WrittenWork"}),
    "sst2": (["sentence"], "validation", {0: "negative", 1: "positive"}),
    "mnli": (
        ["premise", "hypothesis"],
        "validation_matched",
        {0: "entailment", 2: "contradiction"},
    ),
    "qnli": (["question", "sentence"], "validation", {0: "entailment", 1: "not_entailment"}),
    "mrpc": (["sentence1", "sentence2"], "test", {0: "not_equivalent", 1: "equivalent"}),
    "qqp": (["question1", "question2"], "validation", {0: "not_duplicate", 1: "duplicate"}),
}


@pytest.mark.parametrize("name", HUB)
def test_the_hub_and_a_local_folder_give_the_same_rows(name, tmp_path, monkeypatch):
    columns, split, labels = HUB[name]
    pd.DataFrame({**{c: [f' "{c}  one', "NA"] for c in columns}, "label": list(labels)}).to_parquet(
        tmp_path / "rows.parquet"
    )
    real, local = (
        hub.load_dataset,
        {"data_files": {split: str(tmp_path / "rows.parquet")}, "cache_dir": str(tmp_path)},
    )
    monkeypatch.setattr(
        hub, "load_dataset", lambda *_, split: real("parquet", split=split, **local)
    )
    from_hub = datasets.load(name, "test")

    first, second = (["content", None] if name == "dbpedia" else [*columns, None])[:2]
    one, two = labels.values()
    lines = [
        "label\ttext\ttext_pair",
        f'{one}\t"{first} one\t' + (f'"{second} one' if second else ""),
    ]
    (tmp_path / name).mkdir()
    content = "\n".join([*lines, f"{two}\tNA\t" + ("NA" if second else "")])
    (tmp_path / name / "test.tsv.gz").write_bytes(gzip.compress(content.encode()))
    monkeypatch.setenv("CLARE_DATA", str(tmp_path))
    assert datasets.load(name, "test").to_dict("records") == from_hub.to_dict("records")


@pytest.mark.parametrize(
    ("name", "spelt", "meant", "misread"),
    [
        (
            "ag_news",
            r"A social\network for \$5",
            "A social network for $5",
            "A social etwork for $5",
        ),
        (
            "yelp",
            r'A \""fine\"" caf\u00e9.\n\nGo \"now\"',
            'A "fine" café. Go "now"',
            'A ""fine"" caf u00e9. Go "now"',
        ),
        (
            "yelp",
            r"Good \ud83d\ude00 :\\ or\/and\\no",
            "Good 😀 :\\ or/and\\no",
            "Good ud83d ude00 : or /and o",
        ),
        ("sst2", r"What is \n in C:\temp", r"What is \n in C:\temp", "What is in C: temp"),
    ],
)
def test_the_hubs_escapes_are_undone_as_meant_and_earlier_exports_find_their_rows(
    name, spelt, meant, misread, monkeypatch
):
    rows = hub.Dataset.from_dict({HUB[name][0][0]: [spelt], "label": [0]})
    monkeypatch.setattr(hub, "load_dataset", lambda *_, split: rows)
    monkeypatch.setattr(datasets, "_load", datasets._load.__wrapped__)
    assert list(datasets.load(name, "test").text) == [meant]
    for text in (meant, misread):
        exported = Run({}, [without_text(Result(0, Stop.HELD, text))])
        assert exported.with_text(datasets.load(name, "test"))[0].text == text


def test_a_smaller_sample_begins_a_larger_one_and_long_rows_are_left_out():
    rows = pd.DataFrame(
        {"label": "a", "text": [f"{n} " * (n + 90) for n in range(20)], "text_pair": ""}
    )
    assert list(datasets.sample(rows, 3, 0).text) == list(datasets.sample(rows, 50, 0).text[:3])
    assert len(datasets.sample(rows, 50, 0)) == 11


@pytest.mark.parametrize("name", ["demo", "cpu", "paper"])
def test_a_profile_loads_and_takes_changes(name):
    assert load_profile(name, n_examples=3, only="mnli,qqp").only == ["mnli", "qqp"]
    with pytest.raises(ClareError, match="n_examples: input should be"):
        load_profile(name, n_examples="three")


def servers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "java"]


@pytest.mark.slow
def test_real_languagetool_counts_errors_on_one_server_that_an_error_does_not_leave_running():
    require(grammar.OWN_FOLDER.is_dir(), "`make languagetool`")
    with pytest.raises(KeyboardInterrupt), grammar.Grammar() as checker:
        assert checker.errors(["This is a sentence.", "This is an sentence with a mistakke."]) == [
            0,
            2,
        ]
        assert checker.errors([detokenise("I do n't like it , he said .")]) == [0]
        assert len(servers()) == 1
        raise KeyboardInterrupt
    assert not servers()


@pytest.mark.slow
def test_without_java_gerr_reads_unavailable_with_the_cause(tmp_path, monkeypatch):
    small = {"n_examples": 4, "settings": {"actions": ["replace"], "random_words": 12, "sim": None}}
    monkeypatch.setenv("PATH", "")
    runs = Study(output_dir=str(tmp_path), **small).run([Plan("demo_topics")])
    assert list(tables.compare(runs).GErr) == [
        "unavailable"
    ] and "Java is not installed" in tables.provenance(runs)

    # A table shows what its run was made with, whatever the profile says by now.
    study = Study(output_dir=str(tmp_path), replay=True, **small)
    study.profile = study.profile.model_copy(update={"encoder": "another"})
    replayed = study.run([Plan("demo_topics")])
    assert "Victim: all-MiniLM-L6-v2. Filter: all-MiniLM-L6-v2." in tables.provenance(replayed)


def test_a_note_says_which_data_sets_ran_in_which_precision():
    study = Study("cpu", replay=True)
    runs = {
        key: study.read(*key) for key in [("sst2", "clare"), ("ag_news", "clare"), ("qqp", "fp32")]
    }
    assert "Precision: bf16 (SST-2, AG News), fp32 (QQP)." in tables.provenance(runs)
    del runs["qqp", "fp32"]
    assert "Precision: bf16." in tables.provenance(runs)


def test_a_run_against_a_victim_since_trained_anew_is_left_out(tmp_path):
    shutil.copytree(home() / "data/results/cpu/sst2", tmp_path / "data/results/cpu/sst2")
    study = Study("cpu", replay=True, output_dir=str(tmp_path))
    assert study.read("sst2", "textfooler")
    facts = study.exported / "sst2/victims/victim.json"
    facts.write_text(
        facts.read_text().replace(study.victim(VictimPlan("sst2"))["fingerprint"], "another")
    )
    assert not study.read("sst2", "textfooler")


def test_an_export_of_format_1_opens_and_that_of_a_corrected_baseline_stays_out_of_the_tables(
    tmp_path,
):
    run = Run.read(home() / "tests/released/format_1_export.jsonl")
    results = run.with_text(datasets.load("demo_topics", "test"))
    assert [result.status for result in results] == [
        row["status"] for row in run.rows
    ] and run.scores.Mod.count()

    facts = {"fingerprint": run.manifest["identity"]["victim_fingerprint"]}
    Study(output_dir=str(tmp_path)).measured("demo_topics/victims/victim", lambda: facts)
    study = Study(replay=True, output_dir=str(tmp_path))
    for revision, shown in [({}, False), ({"revision": 2}, True)]:
        run.manifest["identity"] |= revision
        run.write(study.exported / "demo_topics/textfooler.jsonl")
        assert all(study.run([Plan("demo_topics", "textfooler")]).values()) == shown


def test_a_run_from_before_a_speed_up_still_stands_and_is_named_but_not_resumed():
    newest = make_identity("clare-frugal", make_settings("paper"), {"precision": "fp32"})
    earlier = {key: value for key, value in newest.items() if key != "revision"}
    assert not is_outdated(earlier) and differences(earlier, newest) == ["revision was 1, is now 2"]

    rest = {"metrics": {}, "grammar_failure": None}
    runs = [Run({"identity": one} | rest, []) for one in (earlier, newest)]
    notes = [tables.provenance({("sst2", "clare-frugal"): run}) for run in runs]
    assert ["earlier, slower revision" in note for note in notes] == [True, False]


def test_an_export_has_tags_and_no_text_and_gets_its_text_back():
    text, edits = (
        "The big dog barked",
        [Edit("insert", 3, 3, " very"), Edit("replace", 12, 18, "ran")],
    )
    result = Result(0, Stop.SUCCESS, text, None, "text", "a", "b", 9, edits)
    row = without_text(result)
    assert [(edit["tags"], edit["in_noun_phrase"]) for edit in row["edits"]] == [
        ("DET-ADJ", True),
        ("VERB", False),
    ]
    assert "dog" not in str(row)
    assert Run({}, [row]).with_text(pd.DataFrame({"text": ["other", text], "text_pair": ""})) == [
        result
    ]


def test_text_stays_text_in_csv_latex_and_html(tmp_path):
    frame = pd.DataFrame({"A": ["=1+1", "-cmd", "-1.5 [-2.0, 0.1]", r"\input{x} 5% <b>"]})
    table = Figures(tmp_path).table("t", "Title", frame, "a_note")
    assert list(pd.read_csv(tmp_path / "t.csv").A[:3]) == ["'=1+1", "'-cmd", "-1.5 [-2.0, 0.1]"]
    assert r"\textbackslash{}input\{x\} 5\% \textless{}b" in (tmp_path / "t.tex").read_text()
    assert "&lt;b&gt;" in table._repr_html_()


def first_flip(target):
    for mask in clare.masks(target):
        [edits] = yield from clare.fill_ins(target, [mask])
        for edit, answer in zip(edits, (yield from target.classify_each(edits)), strict=True):
            if target.flips(answer):
                return [edit]


@pytest.mark.slow
def test_a_users_search_joins_a_table_and_a_smaller_run_never_replaces_a_larger(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "")  # no grammar server
    victim = {"base": "textcnn", "epochs": 2, "learning_rate": 0.003}
    study = Study(output_dir=tmp_path, victim=victim, settings={"top_k": 2})
    runs = study.run([Plan("demo_topics", size=3), Plan("demo_topics", first_flip, size=3)])
    assert list(tables.compare(runs).Method) == ["clare", "first_flip"]

    for settings in ({}, {"max_edits": 1}):
        [trial] = study.run([Plan("demo_topics", size=1, settings=settings)]).values()
        assert (
            len(trial.rows) == 1
            and study.read("demo_topics", "clare").rows == runs["demo_topics", "clare"].rows
        )


def test_runs_on_other_rows_are_never_put_in_one_table():
    study = Study("cpu", replay=True)
    with pytest.raises(ClareError, match="not on the same rows"):
        tables.compare(
            {("sst2", "a"): study.read("sst2", "clare"), ("sst2", "b"): study.read("qqp", "clare")}
        )


@pytest.mark.slow
def test_a_larger_sample_goes_on_from_its_export_on_another_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no grammar server
    victim = {"base": "textcnn", "epochs": 2, "learning_rate": 0.003}

    def on_a_new_machine(size, **settings):
        shutil.rmtree(tmp_path / "runs/demo/demo_topics", ignore_errors=True)
        study = Study(output_dir=tmp_path, victim=victim, settings={"top_k": 2})
        [run] = study.run([Plan("demo_topics", size=size, settings=settings)]).values()
        return study, run

    def marked_export():
        """Of two rows. A row that is attacked again loses the mark."""
        Run(whole.manifest, [row | {"queries": 9999} for row in whole.rows[:2]]).write(path)

    study, whole = on_a_new_machine(4)
    path = study.exported / "demo_topics/clare.jsonl"
    marked_export()
    _, grown = on_a_new_machine(4)
    assert [row["queries"] for row in grown.rows[:2]] == [9999, 9999]
    assert grown.rows[2:] == whole.rows[2:]
    # A rerun, and a run with other settings, take nothing from it.
    for size, settings in [(2, {}), (3, {"max_edits": 1})]:
        marked_export()
        _, run = on_a_new_machine(size, **settings)
        assert 9999 not in [row["queries"] for row in run.rows]
