"""The claims' arithmetic, on made-up runs whose answers were worked out by hand."""

import math

import pytest
from stored_outputs import definitions

from clare_study import Study
from clare_study.retraining import Repeats
from clare_study.runs import Run
from clare_study.victims import Victim
from clarelib import Edit, Result, Stop
from clarelib.quality.metrics import without_text

WORDS = "a b c d e f g h i j"


@pytest.fixture
def claims(tmp_path):
    """The cells of `09_claims`, with no run yet."""
    changes = {"main_datasets": ["ag_news"], "focus": "ag_news", "sweep": [0.5, 0.7]}
    study = Study(output_dir=tmp_path, **changes)
    study.replay = True
    namespace = definitions("09")
    namespace.update(study=study, config=study.profile, runs={})
    return namespace


def victim(right, train_rows=12_000):
    facts = {"majority": 0.25, "train_rows": train_rows}
    return Victim("ag_news", "v", "", {}, facts | {"correct": "1" * right + "0" * (100 - right)})


def made_up(broken, edits=1, sim=0.7, loss=4.0, gerr=0):
    """Of 40 rows of ten words, the first `broken` are broken, and all alike."""
    made = [Edit("replace", 2 * n, 2 * n + 1, "x") for n in range(edits)]
    measured = {"cosine": math.cos(1 - sim), "loss": loss, "gerr": gerr}
    rows = [
        without_text(Result(n, Stop.SUCCESS, WORDS, edits=made)) | measured for n in range(broken)
    ]
    rows += [without_text(Result(n, Stop.HELD, WORDS)) for n in range(broken, 40)]
    return Run("ag_news", {"grammar_failure": None}, rows)


def export(claims, title, **how):
    claims["runs"]["ag_news", title] = made_up(**how)


def judged(claims):
    return claims["judge"](claims["comparisons"]())


def parts(claims, number):
    table = judged(claims)
    return table[table.Claim == number][["Measured", "Verdict"]].to_numpy().tolist()


def test_a_lead_in_a_rate_must_clear_the_papers_margin_and_fewer_edits_are_better(claims):
    export(claims, "clare", broken=30, edits=1)
    export(claims, "bert-attack", broken=20, edits=3)
    # 10 rows gained and none lost. With half a row added to each: 10.5 and 0.5 of 42, whose middle
    # is 23.8, and whose half-width is 196 * sqrt(11 - 100 / 42) / 42 = 13.7.
    assert parts(claims, 2) == [
        ["25.0 [10.1, 37.5]", "supported"],
        ["-20.0 [-20.0, -20.0]", "supported"],
    ]
    # 5 gained: 11.9, and 196 * sqrt(6 - 25 / 42) / 42 = 10.8. That is above 0, but not above 5.4.
    export(claims, "clare", broken=25, edits=4)
    assert parts(claims, 2) == [["12.5 [1.1, 22.8]", "open"], ["10.0 [10.0, 10.0]", "contradicted"]]
    line = claims["verdicts_on"](judged(claims)).set_index("Claim").loc[2]
    assert (line.Verdict, line["In words"]) == ("fails", "Not for Mod.")


def test_each_metric_is_better_in_its_own_direction(claims):
    export(claims, "clare", broken=20, edits=1, sim=0.8, loss=math.log(50), gerr=1)
    export(claims, "textfooler", broken=20, edits=2, sim=0.79, loss=math.log(80), gerr=0)
    measured = [(cell.split()[0], verdict) for cell, verdict in parts(claims, 1)[::3]]
    assert measured == [
        ("0.0", "open"), ("-10.0", "supported"), ("-30", "supported"),
        ("1.00", "contradicted"), ("0.010", "supported"),
    ]  # fmt: skip
    assert [verdict for _, verdict in parts(claims, 3)] == ["contradicted", "untested", "untested"]


def test_a_baselines_point_meets_the_tightest_threshold_that_breaks_as_many(claims):
    export(claims, "textfooler at 0.5", broken=20, sim=0.7, loss=math.log(100))
    export(claims, "clare at 0.5", broken=30, sim=0.6, loss=math.log(120))
    export(claims, "clare at 0.7", broken=15, sim=0.8, loss=math.log(110))
    # At 0.5 both are worse. But Sim is better at 0.7, so only PPL is worse at every trade-off.
    assert parts(claims, 5)[:2] == [
        ["-0.100 [-0.100, -0.100]", "open"],
        ["20 [20, 20]", "contradicted"],
    ]


def test_nothing_is_concluded_from_a_victim_near_chance(claims, monkeypatch):
    monkeypatch.setattr(Study, "attack", lambda *_, **changes: made_up(30))
    for right, count in [(90, 2), (30, 0)]:
        monkeypatch.setattr(Study, "victim", lambda *_, right=right: victim(right))
        assert (
            len(claims["look_up_runs"]().keys() & {("ag_news", "clare"), ("ag_news", "no filter")})
            == count
        )


def retrained(monkeypatch, **repeats):
    """Only the encoder's smaller setting has been run."""

    def of(study, model, portion, extra):
        return repeats[extra] if (model, portion) == ("victim", 0.1) else Repeats([], [Run("")])

    monkeypatch.setattr(Repeats, "of", of)


@pytest.mark.parametrize(("rows", "verdict"), [(5999, "untested"), (6000, "contradicted")])
def test_adversarial_training_counts_from_half_of_the_papers_rows(
    claims, monkeypatch, rows, verdict
):
    # The paper's tenth of AG News is 12,000 rows.
    clean, hardened = (Repeats([victim(right, rows)], [made_up(30)]) for right in (90, 70))
    retrained(monkeypatch, none=clean, adversarial=hardened)
    assert parts(claims, 13)[2][1] == verdict


def test_adversarial_training_is_judged_on_each_rows_mean_over_all_the_seeds(claims, monkeypatch):
    clean = Repeats([victim(90)] * 2, [made_up(40)] * 2)
    hardened = Repeats([victim(90), victim(80)], [made_up(10, edits=2), Run("ag_news")])
    retrained(monkeypatch, none=clean, adversarial=hardened)
    assert parts(claims, 14)[4] == ["", "untested"]

    hardened.runs[1] = made_up(30, edits=4)
    found = judged(claims).query("Part == 'victim on 10%'")
    # Ten rows need 2 and 4 edits, and twenty need 4, where the clean victims need 1.
    assert [text.split()[0] for text in found.Measured] == ["-5.0", "-50.0", "2.67"]
    assert list(found.Rows) == [100, 40, 30]
    assert list(found.Verdict) == ["contradicted", "supported", "supported"]
