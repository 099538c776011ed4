"""Batch jobs: the profile's schema, their folders, sweeps, and a user's own data."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from clare_study import Study, datasets
from clare_study.folders import BATCH_JOB
from clare_study.paths import home
from clare_study.profiles import load_profile
from clare_study.runs import example
from clarelib import ClareError
from clarelib.cli import main

TEXTCNN = {"base": "textcnn", "epochs": 2, "learning_rate": 0.003}


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_train": {"ag_new": 8}}, "unknown data set in n_train 'ag_new'; did you mean ag_news"),
        ({"split": {"yelpp": "test"}}, "data set in split"),
        ({"focus": "sst"}, "data set in focus"),
        ({"victim": {"epochs": 0}}, "victim.epochs: input should be greater than 0"),
        ({"victim": {"epoch": 1}}, "victim.epoch: "),
        ({"baselines": {"textfoler": {}}}, "method in baselines 'textfoler'; did you mean"),
        ({"victim_changes": {"mrpc": {"learning_rate": "fast"}}}, "victim_changes.learning_rate"),
        ({"seed": "abc"}, "seed: input should be a valid integer"),
        ({"n_examples": 0}, "n_examples: input should be greater than 0"),
        ({"settings": {"topk": 3}}, "unknown setting 'topk'"),
        ({"trained_victims": {"sst2": "a/model"}}, "trained_victims.sst2: "),
        ({"replay": "perhaps"}, "replay must be true or false"),
        ({"replay": True}, "no records to replay"),
    ],
)
def test_a_bad_value_gets_a_line_that_names_its_key(changes, message):
    with pytest.raises(ClareError, match=message):
        Study("paper" if "replay" in changes else "demo", **changes)


def test_values_mean_what_they_say_however_papermill_passes_them():
    study = Study(
        "cpu",
        "false",
        7,
        n_variants=None,
        augment_shares=1,
        n_examples=None,
        victim="{learning_rate: 1e-4}",
        sweep="0.5,0.6",
    )
    profile, whole = study.profile, load_profile("cpu")
    assert not study.replay and study.folders.work == Path("7/runs/cpu").resolve()
    assert (profile.n_variants, profile.n_examples, profile.sweep) == (
        None,
        whole.n_examples,
        [0.5, 0.6],
    )
    assert profile.augment_shares == [1]
    recipe = profile.recipe("yelp")
    assert (recipe.base, recipe.lora_rank, recipe.learning_rate) == (whole.victim["base"], 16, 1e-4)
    with pytest.raises(ClareError, match="n_validation is 500"):
        Study(n_validation=500).victim("demo_topics")


def test_paths_are_the_working_directorys_and_a_tilde_is_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    Path("mine.yml").write_text("based_on: demo\nvictim: {learning_rate: 1e-4}\n")
    assert Study("mine.yml").figures.folder == tmp_path / "figures/mine"
    assert Study("mine.yml", output_dir="~/out").folders.work == tmp_path / "me/out/runs/mine"


def test_a_trial_never_takes_the_folders_of_committed_results(monkeypatch):
    shutil.copytree(home() / "data/results/cpu/sst2", "data/results/cpu/sst2")
    shutil.copytree(home() / "data/profiles", "data/profiles")
    Path("cpu.yml").write_text("based_on: cpu\nseed: 1\n")
    by_hand = Study("cpu").folders
    assert by_hand.exported.name == by_hand.figures.name == "cpu-by-hand"
    monkeypatch.setenv(BATCH_JOB, "1")
    assert (
        Study("cpu").folders.job
        == Study("cpu", only="mnli", n_examples=load_profile("cpu").n_examples).folders.job
        == "cpu"
    )
    trials = [
        Study("cpu", n_examples=2),
        Study("cpu", output_dir=".", seed=1),
        Study("cpu.yml"),
        Study("cpu", True, seed=2),
    ]
    assert len({"cpu", *(trial.figures.folder.name for trial in trials)}) == 5
    assert "cpu" not in [trial.folders.exported.name for trial in trials]


def test_a_jobs_folder_depends_on_its_own_changes_and_not_on_what_ran_before():
    jobs = [Study(output_dir="out", seed=seed, n_examples=2).folders.job for seed in (2, 1, 0)]
    assert len(set(jobs)) == 3 and jobs[2] == "demo"
    assert [
        Study(output_dir="other", seed=seed, n_examples=9).folders.job for seed in (0, 1, 2)
    ] == jobs[::-1]


def textfooler_on_sst2(study):
    return study.attack(study.victim("sst2"), study.rows("sst2"), "textfooler")


def test_a_replay_into_a_new_folder_reads_the_committed_records():
    study = Study("cpu", replay=True, output_dir="new")
    assert textfooler_on_sst2(study) and study.figures.folder == Path("new/figures/cpu").resolve()


@pytest.mark.parametrize(
    "keep",
    [lambda text: text[: text.index('{"hash', 3000)], lambda text: text[:3000], lambda _: ""],
)
def test_an_export_that_is_cut_torn_or_empty_is_named(keep):
    shutil.copytree(home() / "data/results/cpu/sst2", "data/results/cpu/sst2")
    [path] = Path("data/results/cpu/sst2").glob("textfooler-????????.jsonl")
    path.write_text(keep(path.read_text()))
    with pytest.raises(ClareError, match="sst2/textfooler-.*jsonl (has .* lines|is damaged)"):
        textfooler_on_sst2(Study("cpu", replay=True))


def test_a_figure_goes_when_its_records_do():
    figures = Study().figures
    figures.figure("plot", Figure(layout="constrained"), "a note")
    assert len(list(figures.folder.iterdir())) == 2
    figures.figure("plot", None, "")
    assert not list(figures.folder.iterdir())


def test_jobs_with_other_seeds_share_a_victim_and_end_in_one_table(capsys):
    stored = example("clare")

    def head(size):
        return replace(stored, rows=stored.rows[:size])

    victims = set()
    for seed in (0, 1):
        for sim in (0.5, 0.7):
            study = Study(
                output_dir="out",
                seed=seed,
                victim_seed=0,
                settings={"sim": sim},
                victim=TEXTCNN,
                n_train=8,
            )
            victims.add(study.victim("demo_topics").model)
            head(4 + 8 * seed).write(study.folders.exported / "demo_topics/clare.jsonl")
    assert len(victims) == 1 and main(["gather", "out"]) == 0
    table = pd.read_csv("out/figures/sweep/sweep.csv")
    assert (
        list(table.columns[:4]) == ["Data set", "Run", "settings.sim", "Seeds"]
        and list(table.Seeds) == ["0/0, 1/0"] * 2
    )
    least, most = sorted(head(size).scores.Mod.mean() for size in (4, 12))
    assert table.Mod[0] == f"{(least + most) / 2:.1f} [{least:.1f}, {most:.1f}]"
    assert Path("out/figures/sweep/sweep.png").is_file() and main(["gather", "elsewhere"]) == 1


def test_a_local_copy_of_a_data_set_is_read_as_any_file_is(tmp_path, monkeypatch):
    Path("sst2").mkdir()
    Path("sst2/test.tsv.gz").write_bytes(
        gzip.compress("\ufeffText\tLabel\r\nfine\t1\r\ndull\t0\r\n".encode())
    )
    Path("sst2/train.tsv.gz").write_bytes(gzip.compress(b"text\tlabel\nfine\t7\n"))
    monkeypatch.setenv("CLARE_DATA", str(tmp_path))
    assert datasets.load("sst2", "test").to_numpy().tolist() == [
        ["positive", "fine", ""],
        ["negative", "dull", ""],
    ]
    with pytest.raises(ClareError, match="train.tsv.gz: cannot match the label '7' in line 2"):
        datasets.load("sst2", "train")


def test_an_own_data_set_comes_from_the_hub_under_its_own_name(monkeypatch):
    import datasets as hub

    rows = hub.Dataset.from_dict({"body": ["a fine day", "a dull day"], "stars": [1, 0]})
    monkeypatch.setattr(
        hub, "load_dataset", lambda *name, split: {("me/days", "validation"): rows}[(*name, split)]
    )
    own = {
        "hub": "me/days",
        "columns": ["body"],
        "label_column": "stars",
        "labels": ["bad", "good"],
        "test_split": "validation",
    }
    study = Study(own_datasets=json.dumps({"days": own}), main_datasets="days")
    assert sorted(study.rows("days").label) == ["bad", "good"]


def wanted(study, dataset, method="clare", **changes):
    attack = study.prepare(study.victim(dataset), study.rows(dataset), method, **changes)
    return attack.wanted | {"split": attack.rows.attrs["split"]}


def test_a_named_victim_has_its_own_rows_filter_and_search_unless_a_job_changes_them():
    def keys(dataset, **changes):
        found = wanted(Study("cpu", replay=True, **changes), dataset)
        return found["split"], found["encoder"].split("/")[-1][:9], found.get("draft", False)

    assert keys("mnli") == ("paper_eval", "distiluse", False)
    assert keys("sst2") == ("test", "all-MiniL", True)
    assert keys("mnli", draft=True, encoder="use") == ("paper_eval", "use", True)
    assert keys("mnli", trained_victims={"mnli": {"model": "mine"}}) == keys("sst2")


def test_a_change_changes_one_thing():
    changed = load_profile("demo", settings={"actions": ["replace"]})
    assert changed.settings == {"top_k": 8, "actions": ["replace"]}
    study = Study("cpu", replay=True, settings={"top_k": 8})
    usual = wanted(study, "ag_news", "textfooler")
    assert (usual["top_k"], usual["sim_replace"]) == (8, 0.7)
    assert wanted(study, "ag_news", "textfooler", window=9) == usual | {"window": 9}
    assert wanted(study, "ag_news", "bert-attack")["sim_replace"] is None


def test_validation_rows_are_neither_trained_on_nor_reported():
    study = Study(split="validation")
    trained_on, _ = study.training_rows("demo_topics", None)
    others = {*trained_on.text, *datasets.load("demo_topics", "test").text}
    texts = set(study.rows("demo_topics").text)
    assert len(texts) == study.profile.n_validation and not texts & others


def test_an_adapters_validation_rows_are_those_that_it_was_not_trained_on(monkeypatch):
    # With few training rows, a local copy's are drawn from its first, uniform block alone.
    rows = pd.DataFrame({"label": "World", "text": map(str, range(40_000)), "text_pair": ""})
    monkeypatch.setenv("CLARE_DATA", "anywhere")
    monkeypatch.setattr(datasets, "load", lambda source, split: rows)
    study = Study("cpu")
    trained_on, _ = study.training_rows("ag_news", None)
    assert not set(study.rows("ag_news", split="validation").text) & set(trained_on.text)


@pytest.mark.parametrize("key", ["n_accuracy", "n_variants", "n_train", "augment_edits"])
def test_none_empties_any_key_that_may_be_empty(key):
    assert getattr(load_profile("cpu"), key) is not None
    assert getattr(load_profile("cpu", **{key: None}), key) is None
