"""Data, training, exports and tables."""

import gzip
import json
import re
import shutil
from dataclasses import replace

import datasets as hub
import pandas as pd
import psutil
import pytest
from conftest import SST2, require

from clare_study import Study, attacks, datasets, tables
from clare_study.paths import home
from clare_study.presentation import Figures, Table
from clare_study.profiles import load_profile
from clare_study.runs import Run, code_digest
from clare_study.verify import verify
from clarelib import ClareError, Edit, Result, Stop
from clarelib.audit.presets import make_settings
from clarelib.files.identity import differences, is_outdated, make_identity
from clarelib.quality import grammar
from clarelib.quality.metrics import without_text
from clarelib.search import clare
from clarelib.settings import Settings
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
        exported = Run("", {}, [without_text(Result(0, Stop.HELD, text))])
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


def stored(dataset, method="clare", study=None, **changes):
    study = study or Study("cpu", replay=True)
    return study.attack(study.victim(dataset), study.rows(dataset), method, **changes)


def test_a_note_says_which_data_sets_ran_in_which_precision():
    runs = [stored("sst2"), stored("qqp"), stored("yelp")]
    assert "Precision: bf16 (SST-2, QQP), fp16 (Yelp)." in tables.provenance(runs)
    assert "Precision: bf16." in tables.provenance(runs[:2])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"settings": {"top_k": 8}}, "its top_k is 50, not 8"),
        ({"encoder": "use"}, "its encoder is .*, not use"),
        ({"sim_encoder": "use"}, "its sim_encoder is"),
        ({"precision": "fp16"}, "its precision is bf16, not fp16"),
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"split": "validation"}, "it has other rows"),
        ({"victim": {"epochs": 2}}, "its victim_fingerprint is"),
        ({"trained_victims": {"sst2": {"model": "mine"}}}, "its victim_fingerprint is"),
    ],
)
def test_a_replay_never_shows_figures_for_what_was_not_run(changes, said, tmp_path):
    run = stored("sst2", study=Study("cpu", True, tmp_path, **changes))
    table = tables.compare({"mine": run})
    assert list(table.frame.Rows) == ["not run"] and re.search(said, table.note)


def test_a_replay_knows_only_the_beginning_of_a_sample():
    study = Study("cpu", replay=True)
    victim, rows = study.victim("sst2"), study.rows("sst2")
    assert len(study.attack(victim, rows.head(7)).rows) == 7
    assert not study.attack(victim, rows.tail(7))


def test_an_export_of_format_1_opens_and_that_of_a_corrected_baseline_stays_out_of_the_tables(
    tmp_path,
):
    run = Run.read(home() / "tests/released/format_1_export.jsonl")
    results = run.with_text(datasets.load("demo_topics", "test"))
    assert [result.status for result in results] == [row["status"] for row in run.rows]

    facts = {"value": {"fingerprint": run.identity["victim_fingerprint"]}, "key": "as it was"}
    folder = tmp_path / "data/results/demo/demo_topics"
    (folder / "victims").mkdir(parents=True)
    (folder / "victims/victim.json").write_text(json.dumps(facts))
    study = Study(replay=True, output_dir=tmp_path)
    as_it_ran = {key: run.identity[key] for key in run.identity.keys() & Settings.model_fields}
    for revision, shown in [({}, False), ({"revision": 2}, True)]:
        run.manifest["identity"] |= revision
        run.write(folder / "any name.jsonl")
        assert bool(stored("demo_topics", "textfooler", study, baselines={}, **as_it_ran)) == shown


def test_a_run_from_before_a_refinement_still_stands_and_is_named_but_not_resumed():
    newest = make_identity("clare-frugal", make_settings("paper"), {"precision": "fp32"})
    earlier = newest | {"revision": 1}
    assert not is_outdated(earlier) and differences(earlier, newest) == ["revision was 1, is now 2"]
    run = stored("sst2", "clare-frugal")
    older = replace(run, manifest=run.manifest | {"identity": run.identity | {"revision": 1}})
    notes = [tables.provenance([one]) for one in (older, run)]
    assert ["earlier revision" in note for note in notes] == [True, False]


def test_a_comparison_pairs_its_runs_marks_the_best_and_takes_a_new_metric():
    runs = {method: stored("sst2", method) for method in ("textfooler", "clare")}
    for run in runs.values():
        run.scores["Twice"] = 2 * run.scores.Edits
    table = tables.compare(runs, ["A-rate", "Mod", "Twice"], against="textfooler")
    assert list(table.frame.Method) == ["textfooler", "clare (drafted)", "clare less textfooler"]
    # 80 and 86 of 90 rows.
    assert [cell.split()[0] for cell in table.frame["A-rate"]] == ["88.9", "95.6", "6.7"]
    assert table.best == {(1, "A-rate"), (1, "Mod")} and all(table.frame.Twice)
    latex = table.to_latex()
    assert r"\label{tab:comparison}" in latex and latex.count(r"\textbf{") == 2
    with pytest.raises(ClareError, match="unknown run 'textfoler'"):
        tables.compare(runs, against="textfoler")


def test_the_common_rows_are_those_that_all_break_and_are_not_given_while_a_run_is_missing():
    runs = {method: stored("sst2", method) for method in ("textfooler", "clare")}
    both = set.intersection(*(set(run.edits["index"]) for run in runs.values()))
    assert list(tables.compare(runs, ["Mod"], common=True).frame.Rows) == [len(both)] * 2
    runs["clare"] = stored("sst2", top_k=3)
    assert list(tables.compare(runs, ["Mod"], common=True).frame.Rows) == ["not run"] * 2


def test_a_demos_table_says_so_and_is_never_captioned_as_reproduced(tmp_path):
    table = Table(pd.DataFrame({"A": [1]}), "Table 2: the main comparison", "")
    latex = Study(output_dir=tmp_path).figures.table("t", table).to_latex()
    assert "A demo on model-written texts" in latex and "reproduced" not in latex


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
    assert Run("", {}, [row]).with_text(
        pd.DataFrame({"text": ["other", text], "text_pair": ""})
    ) == [result]


def test_text_stays_text_in_csv_latex_and_html(tmp_path):
    frame = pd.DataFrame({"A": ["=1+1", "-cmd", "-1.5 [-2.0, 0.1]", r"\input{x} 5% <b>"]})
    table = Figures(tmp_path).table("t", Table(frame, "Title", "a_note"))
    assert list(pd.read_csv(tmp_path / "t.csv").A[:3]) == ["'=1+1", "'-cmd", "-1.5 [-2.0, 0.1]"]
    assert r"\textbackslash{}input\{x\} 5\% \textless{}b" in (tmp_path / "t.tex").read_text()
    assert "&lt;b&gt;" in table._repr_html_()


def first_flip(target):
    for mask in clare.masks(target):
        [edits] = yield from clare.fill_ins(target, [mask])
        for edit, answer in zip(edits, (yield from target.classify_each(edits)), strict=True):
            if target.flips(answer):
                return [edit]


def test_a_searchs_code_is_known_with_its_constants_and_its_helpers(monkeypatch):
    def search(target):
        return [helper(word) for word in HUB]

    def helper(word):
        return first_flip(word)

    digests = [code_digest(search)]
    monkeypatch.setitem(HUB, "another", None)
    digests.append(code_digest(search))
    monkeypatch.setitem(globals(), "first_flip", stored)
    assert len({*digests, code_digest(search), code_digest(search)}) == 3


def test_runs_on_other_rows_are_never_put_in_one_table():
    with pytest.raises(ClareError, match="not on the same rows"):
        tables.compare({"a": stored("sst2"), "b": replace(stored("qqp"), dataset="sst2")})


@pytest.fixture
def live(tmp_path, monkeypatch):
    """Attacks a TextCNN of the demo on so many rows, with no grammar server."""
    monkeypatch.setenv("PATH", "")
    attacks._grammar.cache_clear()
    victim = {"base": "textcnn", "epochs": 10, "learning_rate": 0.003, "batch_size": 8}

    def attack(size, method="clare", replay=False, **changes):
        study = Study("demo", replay, tmp_path, victim=victim, settings={"top_k": 2})
        rows = study.rows("demo_topics", size)
        return study.attack(study.victim("demo_topics"), rows, method, **changes)

    yield attack
    attacks._grammar.cache_clear()


@pytest.mark.slow
def test_variants_stand_beside_the_original_and_a_smaller_run_never_replaces_a_larger(live):
    ways = {"clare": {}, "one edit": {"max_edits": 1}, "mine": {"method": first_flip}}
    runs = {title: live(3, **changes) for title, changes in ways.items()}
    table = tables.compare(runs)
    assert list(table.frame.Method) == list(ways) and runs["clare"].rows != runs["mine"].rows
    expected = ["unavailable" if len(run.edits) else "none" for run in runs.values()]
    assert list(table.frame.GErr) == expected and "Java is not installed" in table.note
    assert "sentence-transformers/all-MiniLM-L6-v2" in runs["clare"].manifest["revisions"]

    assert len(live(1).rows) == 1
    for title, changes in ways.items():
        assert live(3, replay=True, **changes).rows == runs[title].rows


@pytest.mark.slow
def test_after_an_edit_to_our_search_it_runs_again(live, monkeypatch):
    before = live(3)
    monkeypatch.setattr(clare, "masks", lambda target: [])
    assert live(3).rows == before.rows and len(before.edits)
    monkeypatch.setattr(attacks, "_our_searches", lambda: ["edited"])
    assert not len(live(4).edits)


@pytest.mark.slow
def test_a_larger_sample_goes_on_from_its_export_on_another_machine(live, tmp_path):
    whole = live(4)
    [path] = tmp_path.glob("data/results/*/demo_topics/*.jsonl")

    def on_a_new_machine(size, **changes):
        """Its export has two rows, with a mark that a row loses if it is attacked again."""
        shutil.rmtree(tmp_path / "runs/demo/demo_topics")
        replace(whole, rows=[row | {"queries": 9999} for row in whole.rows[:2]]).write(path)
        return live(size, **changes).rows

    grown = on_a_new_machine(4)
    assert [row["queries"] for row in grown[:2]] == [9999, 9999] and grown[2:] == whole.rows[2:]
    # A rerun, and a run with other settings, take nothing from it.
    for size, changes in [(2, {}), (3, {"max_edits": 1})]:
        assert 9999 not in [row["queries"] for row in on_a_new_machine(size, **changes)]


@pytest.mark.slow
def test_verify_passes_a_true_run_and_fails_a_false_success_or_other_edits(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("PATH", "")
    attacks._grammar.cache_clear()
    named = {"demo_reviews": {"model": SST2, "classes": ["negative", "positive"]}}
    changes = {"trained_victims": named, "focus": "demo_reviews", "precision": "fp32"}
    study = Study(output_dir=tmp_path, **changes)
    rows = study.rows("demo_reviews", 3)
    run = study.attack(study.victim("demo_reviews"), rows, top_k=4, sim=None)
    attacks._grammar.cache_clear()
    [path] = study.folders.exported.glob("*/*.jsonl")
    count = len(run.results.successes)
    assert verify("demo", tmp_path, **changes)
    assert f"{count} of {count} successes flip it" in capsys.readouterr().out

    broken = next(row for row in run.rows if row["edits"])
    harmless = {"kind": "insert", "start": 0, "end": 0, "new": " "}
    for edits, said in [
        ([harmless], f"{count - 1} of {count} successes"),
        ([harmless, *broken["edits"]], f"{count} of {count} successes.*2 have the same edits"),
    ]:
        broken["edits"] = edits
        run.write(path)
        assert not verify("demo", tmp_path, **changes)
        assert re.search(said, capsys.readouterr().out, re.DOTALL)


def test_a_slow_languagetool_is_given_up_once_and_leaves_no_server_behind(monkeypatch):
    require(grammar.OWN_FOLDER.is_dir(), "`make languagetool`")
    monkeypatch.setattr(grammar, "START_SECONDS", 0)
    with grammar.Grammar() as checker:
        assert checker.errors(["A text."]) is None and "did not start" in checker.failure
        assert not servers()


def test_a_run_with_a_users_action_is_named_for_it():
    def shout(words, position):
        return [words[position].upper()]

    shout.__qualname__ = "shout"
    study = Study("cpu", replay=True)
    attack = study.prepare(study.victim("sst2"), study.rows("sst2"), actions=[shout])
    assert attack.title == "clare-actions-shout" and "actions is" in attack.look_up().missing
