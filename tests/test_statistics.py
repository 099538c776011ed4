"""The metrics' values, their intervals, and the rule for verdicts."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import SST2, require
from reference import on_real_models
from stubs import NAMES as DEFAULT_MODELS

from clare_study import tables
from clare_study.runs import Run
from clare_study.verdicts import PART_VERDICTS, Part, judge_claim, judge_parts
from clarelib import Edit, Result, Results, Stop
from clarelib.quality import grammar
from clarelib.quality.intervals import (
    Interval,
    common_difference,
    difference,
    estimate,
    share,
)
from clarelib.quality.metrics import Metrics, without_text


def success(index, text, *edits):
    return Result(index, Stop.SUCCESS, text, edits=list(edits), queries=10 * index)


@torch.no_grad()
@pytest.mark.slow
def test_each_metric_has_the_value_worked_out_apart():
    require(grammar.OWN_FOLDER.is_dir(), "`make languagetool`")
    results = [
        success(
            0,
            "This is a good sentence .",
            Edit("replace", 8, 9, "an"),
            Edit("replace", 15, 23, "mistakke"),
        ),
        success(1, "We ate an red apple.", Edit("merge", 7, 13, "the")),
        success(2, "The soup was good.", Edit("insert", 12, 12, " not")),
        Result(3, Stop.HELD, "It held.", queries=50),
        Result(4, Stop.SKIPPED, "It was wrong.", queries=1),
    ]
    with grammar.Grammar() as checker:
        metrics = Metrics(checker, encoder=DEFAULT_MODELS["encoder"], device="cpu")
        scores = Run("", {}, metrics.rows(results)).scores

    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODELS["language_model"])
    gpt2, losses = (
        transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODELS["language_model"]),
        [],
    )
    for text in ("This is an good mistakke.", "We ate the apple.", "The soup was not good."):
        ids = tokenizer("<|endoftext|>" + text, return_tensors="pt").input_ids
        losses.append(gpt2(ids, labels=ids).loss.item())
    plain = on_real_models(SST2)["vector"]
    cosines = [
        float(torch.cosine_similarity(plain(r.text), plain(r.adversarial), 0)) for r in results[:3]
    ]

    assert list(scores.GErr[:3]) == [2, -1, 0] and list(scores.Accepted[1:3]) == [100, 0]
    assert {
        name: estimate(scores[name]).value for name in [*tables.PAPER_METRICS, "Queries"]
    } == pytest.approx(
        {
            "A-rate": 75,
            "Mod": 100 * (2 / 6 + 2 / 6 + 1 / 5) / 3,
            "PPL": math.exp(sum(losses) / 3),
            "GErr": 1 / 3,
            "Sim": sum(1 - math.acos(cosine) for cosine in cosines) / 3,
            "Queries": 20,
        },
        rel=1e-3,
    )


def test_quality_is_averaged_over_successes_and_a_rate_over_attacked_rows():
    def row(index, status, **measured):
        edits = [Edit("replace", 0, 1, "b")] * (status == "success")
        return without_text(Result(index, Stop(status), "a b c d", edits=edits)) | measured

    rows = [
        row(0, "success", loss=2, cosine=1, valid=True),
        row(1, "success", loss=4, cosine=math.cos(0.4), valid=False),
    ]
    scores = Run(
        "", {}, [*rows, row(2, "held"), row(3, "cap"), row(4, "skipped"), row(5, "refused")]
    ).scores
    means = [
        estimate(scores[metric]).value
        for metric in ("A-rate", "Mod", "PPL", "Sim", "Valid A-rate", "Accepted")
    ]
    assert means == pytest.approx([50, 25, math.exp(3), 0.8, 25, 50])


def test_intervals_match_the_normal_theory_and_pairing_narrows_them():
    values = pd.Series(np.random.default_rng(1).normal(size=400))
    interval = estimate(values)
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * values.sem(), rel=0.05)
    assert difference(values + 1, values[::-1][:300]) == pytest.approx((1, 1, 1, 300))


def test_one_row_gets_no_interval():
    assert estimate(pd.Series([5.9, np.nan])).text() == "5.9"
    assert estimate(pd.Series([4.0, 6.0])).text() == "5.0 [4.0, 6.0]"


def rate(*counts):
    """Rows at 100, then at 0, then at 100 again."""
    return pd.Series(np.repeat([100.0, 0.0, 100.0][: len(counts)], counts), name="A-rate")


def test_a_rate_never_has_an_interval_of_zero_width():
    # Wilson's bound for n of n is n / (n + 1.96^2).
    assert estimate(rate(20)).text() == "100.0 [83.9, 100.0]"
    assert estimate(rate(0, 20)).text() == "0.0 [0.0, 16.1]"
    assert estimate(rate(1)).text() == "100.0 [20.7, 100.0]"
    assert share(rate(20), [3] * 20).text() == "100.0 [83.9, 100.0]"
    assert difference(rate(20), rate(20)).text() == "0.0 [-8.9, 8.9]"
    assert difference(rate(20), rate(0, 20)).text() == "100.0 [76.0, 100.0]"


def test_the_interval_of_a_difference_of_rates_holds_the_truth_19_times_in_20():
    outcomes = np.random.default_rng(0).choice(4, (400, 40), p=[0.75, 0.15, 0.03, 0.07])
    pairs = (
        [pd.Series(100.0 * np.isin(rows, own), name="A-rate") for own in ((0, 1), (0, 2))]
        for rows in outcomes
    )
    assert (
        0.93
        < np.mean([found.low < 12 < found.high for found in (difference(*pair) for pair in pairs)])
        < 0.99
    )


def test_a_method_that_breaks_only_easy_rows_leads_on_its_own_successes_and_not_on_common_ones():
    strong, weak = pd.Series([5.0] * 20 + [30.0] * 20), pd.Series([6.0] * 20 + [np.nan] * 20)
    assert difference(strong, weak).value == 11.5
    assert common_difference(strong, weak) == pytest.approx((-1, -1, -1, 20))


def test_a_cap_on_the_words_changed_rounds_up_and_turns_longer_successes_into_failures():
    edits = [Edit("replace", 0, 1, "x"), Edit("replace", 2, 3, "y")]
    results = [
        success(0, "a b c d", edits[0]),
        success(1, "a b c d", *edits),
        Result(2, Stop.SKIPPED, "a"),
    ]
    run = Run("", {}, [without_text(result) for result in results])
    assert [run.broken_within(percent).mean() for percent in (0, 1, 25, 26)] == [0, 50, 50, 100]


def normal(z, rows=50):
    """The claim that a figure is positive, where it was found z standard errors above zero."""
    return Part(Interval(z, z - 1.96, z + 1.96, rows), above=0)


def test_a_part_is_supported_within_its_range_and_contradicted_outside():
    parts = [
        normal(2),
        normal(-2),
        normal(1.9),
        normal(-1.9),
        normal(9, rows=9),
        normal(-9, rows=9),
        Part(None),
    ]
    assert [judge_parts([part])[0] for part in parts] == [
        "supported",
        "contradicted",
        *["open"] * 4,
        "untested",
    ]
    ranges = [(4, 7), (1, 4), (5.5, 9), (7, 9)]
    found = [judge_parts([Part(Interval(5, 4.5, 6, 50), *bounds)])[0] for bounds in ranges]
    assert found == ["supported", "contradicted", "open", "contradicted"]


def test_holms_correction_steps_down_over_a_claims_parts():
    # Two-sided p: 0.0124 at 2.5, 0.0214 at 2.3 and 0.0357 at 2.1.
    # The limits for three parts: 0.0167, 0.025 and 0.05.
    assert judge_parts([normal(-2.1), normal(-2.5), normal(-2.3)]) == ["contradicted"] * 3
    assert judge_parts([normal(-2.1), normal(-2.5), normal(-2.1)]) == [
        "leaning against",
        "contradicted",
        "leaning against",
    ]
    assert judge_parts([normal(-2.5), *[normal(2.1)] * 59]) == [
        "leaning against",
        *["supported"] * 59,
    ]
    assert judge_parts([normal(-9)._replace(least_p=0.06)]) == ["open"]


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        # supported, contradicted, leaning against, open, untested
        ((3, 0, 0, 0, 0), "holds"),
        ((9, 0, 0, 1, 0), "holds where decided"),
        ((2, 0, 0, 0, 2), "holds"),
        ((0, 0, 0, 2, 2), "open"),
        ((0, 0, 2, 2, 0), "open"),
        ((0, 1, 0, 9, 0), "fails"),
        ((2, 3, 0, 0, 0), "fails"),
        ((2, 2, 0, 0, 0), "mixed"),
        ((59, 1, 0, 0, 0), "mixed"),
        ((59, 0, 1, 0, 0), "mixed"),
        ((0, 0, 0, 0, 4), "untested"),
    ],
)
def test_a_claims_verdict_follows_the_counts_of_its_parts(counts, verdict):
    assert judge_claim(list(np.repeat(PART_VERDICTS, counts))) == verdict


@pytest.mark.slow
def test_any_run_gives_its_five_metrics():
    results = Results(
        [
            success(0, "The soup was good.", Edit("insert", 12, 12, " not")),
            Result(1, Stop.HELD, "It held."),
        ]
    )
    quality = results.quality(encoder=DEFAULT_MODELS["encoder"], device="cpu")
    assert list(quality.index) == ["A-rate", "Mod", "PPL", "GErr", "Sim"] and list(
        quality.rows[:3]
    ) == [2, 1, 1]
    assert list(quality.value[:2]) == [50, 20] and quality.value.PPL > 1 > quality.value.Sim > 0
