"""The tables that set one run beside another: other thresholds, and the outside rerun."""

import pytest

from clare_study import Plan, Study, outside, thresholds
from clare_study.exports import Run


def broken(run):
    return {row["index"] for row in run.rows if row["status"] == "success"}


def committed(dataset, method):
    return Study("cpu", replay=True).large.read(dataset, method)


@pytest.mark.parametrize(
    ("dataset", "settings", "expected"),
    [
        ("ag_news", {}, [0.5, 0.7]),
        ("mnli", {}, [0.5]),
        ("ag_news", {"sim": 0.7}, [0.5]),
        ("mnli", {"sim": None}, [0.5, 0.7]),
    ],
)
def test_textfooler_is_not_run_again_at_table_2s_own_threshold(dataset, settings, expected):
    plans = thresholds.plans(Study("cpu", settings=settings).profile, dataset)
    assert [plan.settings["sim"] for plan in plans] == expected


def test_clares_lead_is_on_the_rows_that_the_line_has():
    table_2 = {("qnli", method): committed("qnli", method) for method in ("textfooler", "clare")}
    first_rows = table_2["qnli", "textfooler"].head(10)
    identity = first_rows.manifest["identity"] | {"sim_replace": 0.5}
    looser = Run(first_rows.manifest | {"identity": identity}, first_rows.rows)

    frame, _ = thresholds.table(table_2, {("qnli", thresholds.title(0.5)): looser})

    assert list(frame.Threshold) == ["0.5", "0.7"]
    more_rows = len(broken(table_2["qnli", "clare"].head(10))) - len(broken(looser))
    lead = 100 * more_rows / len(looser.scores)
    assert lead and frame["CLARE's lead"][0].startswith(f"{lead:.1f} [")


def test_the_rerun_is_compared_with_textfooler_at_the_codes_threshold():
    usual = committed("ag_news", "textfooler")
    as_in_code = usual.head(5)
    runs = {
        ("ag_news", "textfooler"): usual,
        ("ag_news", thresholds.title(thresholds.IN_THE_CODE)): as_in_code,
    }
    frame, _ = outside.beside(runs)
    assert list(frame.Rows) == [len(as_in_code.scores), ""]


def test_a_trial_uses_none_of_table_2s_rows():
    large = Study("cpu", replay=True).large
    for (dataset, _), run in large.run(outside.trials(large.profile)).items():
        reported = large.read(*Plan(dataset).key)
        assert not {row["hash"] for row in run.rows} & {row["hash"] for row in reported.rows}
