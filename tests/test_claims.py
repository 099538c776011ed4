"""The claims' arithmetic, on made-up runs whose answers were worked out by hand."""

import math

import pytest

from clare_study import Study, VictimPlan
from clare_study.claims import Claims
from clare_study.exports import Run
from clarelib import Edit, Result, Stop
from clarelib.quality.metrics import without_text

WORDS = "a b c d e f g h i j"
MANIFEST = {
    "identity": {"method": "clare", "victim": "v", "victim_fingerprint": "f", "precision": "fp32"},
    "metrics": {},
    "grammar_failure": None,
}


@pytest.fixture
def study(tmp_path):
    changes = {"main_datasets": ["ag_news"], "focus": "ag_news", "sweep": [0.5, 0.7]}
    made = Study(output_dir=tmp_path, **changes)
    victim(made, VictimPlan("ag_news"), right=90)
    return made


def victim(study, plan, right, train_rows=None):
    facts = {"fingerprint": "f", "majority": 0.25, "train_rows": train_rows}
    facts["correct"] = "1" * right + "0" * (100 - right)
    study.measured(plan.export_name, lambda: facts, key=facts)


def export(study, title, broken, edits=1, sim=0.7, loss=4.0, gerr=0):
    """Of 40 rows of ten words, the first `broken` are broken, and all alike."""
    made = [Edit("replace", 2 * n, 2 * n + 1, "x") for n in range(edits)]
    measured = {"cosine": math.cos(1 - sim), "loss": loss, "gerr": gerr}
    rows = [
        without_text(Result(n, Stop.SUCCESS, WORDS, edits=made)) | measured for n in range(broken)
    ]
    rows += [without_text(Result(n, Stop.HELD, WORDS)) for n in range(broken, 40)]
    Run(MANIFEST, rows).write(study._path("ag_news", title))


def parts(study, number):
    table = Claims(study).parts
    return table[table.Claim == number][["Measured", "Verdict"]].to_numpy().tolist()


def test_a_lead_in_a_rate_must_clear_the_papers_margin_and_fewer_edits_are_better(study):
    export(study, "clare", broken=30, edits=1)
    export(study, "bert-attack", broken=20, edits=3)
    # 10 rows gained and none lost. With half a row added to each: 10.5 and 0.5 of 42, whose middle
    # is 23.8, and whose half-width is 196 * sqrt(11 - 100 / 42) / 42 = 13.7.
    assert parts(study, 2) == [
        ["25.0 [10.1, 37.5]", "supported"],
        ["-20.0 [-20.0, -20.0]", "supported"],
    ]
    # 5 gained: 11.9, and 196 * sqrt(6 - 25 / 42) / 42 = 10.8. That is above 0, but not above 5.4.
    export(study, "clare", broken=25, edits=4)
    assert parts(study, 2) == [["12.5 [1.1, 22.8]", "open"], ["10.0 [10.0, 10.0]", "contradicted"]]
    line = Claims(study).verdicts().frame.set_index("Claim").loc[2]
    assert (line.Verdict, line["One of its weakest parts"]) == (
        "fails",
        "AG News, Mod: bert-attack beats clare by 10.0",
    )


def test_each_metric_is_better_in_its_own_direction(study):
    export(study, "clare", broken=20, edits=1, sim=0.8, loss=math.log(50), gerr=1)
    export(study, "textfooler", broken=20, edits=2, sim=0.79, loss=math.log(80), gerr=0)
    measured = [(cell.split()[0], verdict) for cell, verdict in parts(study, 1)[:5]]
    assert measured == [
        ("0.0", "open"), ("-10.0", "supported"), ("-30", "supported"),
        ("1.00", "contradicted"), ("0.010", "supported"),
    ]  # fmt: skip
    assert [verdict for _, verdict in parts(study, 3)] == ["contradicted", "untested", "untested"]


def test_a_baselines_point_meets_the_tightest_threshold_that_breaks_as_many(study):
    export(study, "textfooler at 0.5", broken=20, sim=0.7, loss=math.log(100))
    export(study, "clare at 0.5", broken=30, sim=0.6, loss=math.log(120))
    export(study, "clare at 0.7", broken=15, sim=0.8, loss=math.log(110))
    # At 0.5 both are worse. But Sim is better at 0.7, so only PPL is worse at every trade-off.
    assert parts(study, 5)[:2] == [
        ["-0.100 [-0.100, -0.100]", "open"],
        ["20 [20, 20]", "contradicted"],
    ]


def test_nothing_is_concluded_from_a_victim_near_chance(study):
    export(study, "clare", broken=30)
    export(study, "bert-attack", broken=10)
    victim(study, VictimPlan("ag_news"), right=30)
    assert {verdict for _, verdict in parts(study, 2)} == {"untested"}


def retrained(study, extra, right, broken, edits=1, repeat=0, train_rows=12_000):
    plan = VictimPlan("ag_news", "victim", 0.1, extra, repeat)
    victim(study, plan, right, train_rows)
    export(study, plan.name, broken, edits)


@pytest.mark.parametrize(("rows", "verdict"), [(5999, "untested"), (6000, "contradicted")])
def test_adversarial_training_counts_from_half_of_the_papers_rows(study, rows, verdict):
    # The paper's tenth of AG News is 12,000 rows.
    retrained(study, "none", right=90, broken=30, train_rows=rows)
    retrained(study, "adversarial", right=70, broken=30)
    assert parts(study, 13)[2][1] == verdict


def test_adversarial_training_is_judged_on_each_rows_mean_over_all_the_seeds(tmp_path):
    study = Study(output_dir=tmp_path, focus="ag_news", n_seeds=2)
    retrained(study, "none", right=90, broken=40)
    retrained(study, "none", right=90, broken=40, repeat=1)
    retrained(study, "adversarial", right=90, broken=10, edits=2)
    assert parts(study, 14)[4] == ["", "untested"]

    retrained(study, "adversarial", right=80, broken=30, edits=4, repeat=1)
    table = Claims(study, "06").parts.set_index("Part")
    found = table.loc[[f"{what}, victim on 10%" for what in ("Accuracy", "A-rate", "Edits")]]
    # Ten rows need 2 and 4 edits, and twenty need 4, where the clean victims need 1.
    assert [text.split()[0] for text in found.Measured] == ["-5.0", "-50.0", "2.67"]
    assert list(found.Rows) == [100, 40, 30]
    assert list(found.Verdict) == ["contradicted", "supported", "supported"]


def test_the_large_victim_decides_table_2s_claims_where_there_is_one(tmp_path):
    large = {"trained_victims": {"ag_news": {"model": "large"}}}
    study = Study(output_dir=tmp_path, main_datasets=["ag_news"], large_victim=large)
    victim(study, VictimPlan("ag_news"), right=90)
    export(study, "clare", broken=35)
    export(study, "bert-attack", broken=5)
    assert parts(study, 2)[0][1] == "untested"
    export(study.large, "clare", broken=5)
    export(study.large, "bert-attack", broken=35)
    assert parts(study, 2)[0][1] == "contradicted"
