"""Draft scores against a plain reference, and the searches that run on them."""

import math

import pytest
import stubs
import torch
from conftest import SST2
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from stubs import TEXTS, Models, engine_for
from tiny import tiny

import clarelib
from clare_study import tables
from clare_study.runs import Run
from clarelib import ClareError
from clarelib.audit.presets import make_settings
from clarelib.audit.report.page import write_report
from clarelib.files.manifests import read_manifest
from clarelib.files.rows import Row
from clarelib.models.helpers import shared_runner
from clarelib.models.packed import layer_parts
from clarelib.models.runner import Tokens
from clarelib.models.victims.drafts import Splice
from clarelib.quality.metrics import without_text
from clarelib.search import clare, drafts

FP32 = shared_runner("cpu", "fp32")
both_methods = pytest.mark.parametrize("method", ["clare", "clare-released"])
LONG = " ".join([TEXTS[0], TEXTS[4], TEXTS[2]])


def plain_draft(model, tokenizer, text, gold, edited):
    """Stock transformers with hooks, and attention over the spliced keys written out in full."""
    before, after = (
        tokenizer(*([one] if isinstance(one, str) else one), return_tensors="pt")
        for one in (text, edited)
    )
    old, new = before.input_ids[0].tolist(), after.input_ids[0].tolist()
    start = next(i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    kept = max(n for n in range(1, min(len(old), len(new)) - start + 1) if old[-n:] == new[-n:])
    layers, seen = layer_parts(model), {}
    hooks = [
        part.register_forward_hook(
            lambda part, inputs, output: seen.update({part: (inputs[0], output[0])})
        )
        for parts in layers
        for part in parts[:4]
    ]
    model(**after)
    hidden = seen[layers[0][0]][0][0, start:-kept]
    logits = model(**before).logits[0]
    for hook in hooks:
        hook.remove()
    p = logits.sigmoid()[0] if len(logits) == 1 else logits.softmax(0)[gold]
    gradients = torch.autograd.grad(torch.log(p / (1 - p)), [seen[parts[3]][0] for parts in layers])

    def attend(query, key, value):
        heads = (part.unflatten(1, (4, -1)).transpose(0, 1) for part in (query, key, value))
        return torch.nn.functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)

    draft, stay = 0, [*range(start), *range(len(old) - kept, len(old))]
    for (query, key, value, output, norm, widen, narrow, last_norm), gradient in zip(
        layers, gradients, strict=True
    ):
        keys, values = (torch.cat([seen[part][1][stay], part(hidden)]) for part in (key, value))
        draft += (
            ((attend(seen[query][1], keys, values) - seen[output][0][0]) * gradient[0])[stay]
            .sum()
            .item()
        )
        hidden = norm(output(attend(query(hidden), keys, values)) + hidden)
        hidden = last_norm(narrow(torch.nn.functional.gelu(widen(hidden))) + hidden)
    return draft


@pytest.mark.parametrize(
    ("family", "classes"), [("bert", 3), ("roberta", 3), ("roberta", 1), ("distilbert", 2)]
)
@pytest.mark.parametrize("side", [None, 0, 1])
@pytest.mark.slow
def test_drafts_are_those_of_the_plain_reference(family, classes, side):
    model, tokenizer = tiny(family, classes)
    victim, sentence = stubs.victim_of((model, tokenizer), FP32), "We liked the quiet garden"
    changes = [
        ("quiet", "loud"),
        ("We", "They"),
        ("quiet", "quiet old"),
        (" quiet", ""),
        ("garden", "otolaryngology"),
    ]
    text, *edited = (
        one if side is None else (one, TEXTS[3]) if side == 0 else (TEXTS[3], one)
        for one in [
            sentence,
            *(sentence.replace(*change) for change in [*changes, ("the quiet", "a"), changes[0]]),
        ]
    )
    expected = [plain_draft(model, tokenizer, text, 1, one) for one in edited]
    assert min(map(abs, expected)) > 1e-4
    with torch.inference_mode():
        assert victim.draft([(text, 1, [*edited, text])])() == [
            pytest.approx([*expected, 0], rel=1e-3, abs=2e-5)
        ]


@given(st.text("abc", max_size=8), st.text("abc", max_size=8))
def test_a_splice_turns_one_text_into_the_other(before, after):
    start, end, new, _ = Splice.between(Tokens(before), Tokens(after))
    assert start <= end and before[:start] + new + before[end:] == after


@pytest.mark.slow
def test_drafts_rank_a_real_victims_answers():
    engine = engine_for(SST2, device="cpu")
    target = engine.target(
        Row(0, "We liked the quiet garden, but the red wine was warm."), make_settings(top_k=6)
    )
    edits = [
        edit for edits in engine.run(clare.fill_ins(target, clare.masks(target))) for edit in edits
    ]
    answers = [
        probabilities[target.goal.gold] for probabilities in engine.run(target.classify_each(edits))
    ]
    assert (
        len(edits) > 50 and spearmanr(engine.run(target.draft_each(edits)), answers).statistic > 0.5
    )


@pytest.mark.slow
def test_the_default_drafts_where_it_can_and_finds_the_telling_word_of_a_long_row():
    attacker = clarelib.Attacker(SST2, device="cpu")
    filler = "We took the train into town, and then walked along the river to the station. " * 9
    row = f"{filler}The hotel was wonderful."
    assert attacker.identity("clare-natural", actions="slip")["draft"]
    drafted = attacker.attack(row, actions="slip", max_edits=1)
    assert drafted.run["draft"] and drafted.queries < 20
    assert [row[edit.start : edit.end] for edit in drafted.edits] == ["wonderful"]
    assert not attacker.attack("A fine hotel.", actions="slip", draft=False).run["draft"]


def drafted(text, method, draft, models=None, **settings):
    """On stub models, with any function of a text as its draft."""
    engine, asked = (
        stubs.engine(lambda batch: asked.extend(batch) or stubs.victim(batch), models),
        [],
    )
    stubs.with_paths(
        engine,
        draft=lambda questions: [
            [draft(one, gold) for one in edited] for _, gold, edited in questions
        ],
    )
    asked.clear()
    [result] = engine.attack([Row(0, text)], method, make_settings(draft=True, **settings))
    return result, asked


def truth(text, gold):
    return stubs.victim([text])[0][gold]


@both_methods
@pytest.mark.parametrize("changes", [{}, {"sim": 0.75}, {"max_edits": 2}, {"preset": "ag_news"}])
def test_with_perfect_drafts_the_edits_are_those_of_the_exact_search(method, changes):
    exact = [stubs.attack(text, method=method, **changes).edits for text in [*TEXTS, LONG]]
    assert [
        drafted(text, method, truth, **changes)[0].edits for text in [*TEXTS, LONG]
    ] == exact and any(exact)


@both_methods
def test_with_every_candidate_asked_even_the_worst_drafts_change_nothing(method, monkeypatch):
    for name, value in {"ASKED": [10**6], "ASKED_A_MASK": 50, "ASKED_AGAIN": 50}.items():
        monkeypatch.setattr(drafts, name, value)
    for text in TEXTS:
        result, exact = (
            drafted(text, method, lambda *asked: -truth(*asked))[0],
            stubs.attack(text, method=method),
        )
        assert result == exact


@both_methods
@given(
    seed=st.integers(),
    text=st.sampled_from(TEXTS),
    budget=st.none() | st.integers(0, 80),
    keep_label=st.booleans(),
)
def test_whatever_the_drafts_every_edit_was_asked_about_and_passed_the_filter(
    method, seed, text, budget, keep_label
):
    options = {"query_budget": budget, "keep_label": keep_label}
    result, asked = drafted(text, method, lambda one, _: stubs.noise(seed, one), **options)
    assert len(set(asked)) <= result.queries <= (math.inf if budget is None else budget)
    if result.edits:
        engine = stubs.engine()
        target = engine.target(Row(0, text), make_settings())
        assert truth(result.adversarial, result.label) < 0.5 and result.adversarial in asked
        if method == "clare":
            allowed = {
                edit
                for edits in engine.run(clare.candidates(target, clare.masks(target)))
                for edit in edits
            }
            assert set(result.edits) <= allowed and {
                target.victim_input([edit]) for edit in result.edits
            } <= set(asked)


def test_the_victim_and_the_filter_see_few_of_the_candidates():
    exact, few = Models(), Models()
    queries = stubs.attack(LONG, models=exact, sim=0.3).queries
    result, _ = drafted(LONG, "clare", truth, few, sim=0.3)
    assert (
        result.edits
        and result.queries < queries / 4
        and len(few.compared) < len(exact.compared) / 3
    )


@both_methods
def test_nothing_more_is_asked_once_the_cap_on_edits_is_met(method):
    capped, _ = drafted(LONG, method, truth, max_edits=0)
    # Each of the best drafts flips it, so the row cannot be said to have held.
    assert capped.stop == "unsettled" and capped.queries <= 1 + drafts.ASKED[0]


@pytest.mark.slow
def test_another_victim_or_method_gets_a_message():
    for victim in (stubs.victim, tiny("electra")):
        with pytest.raises(
            ClareError, match="draft needs the weights of a stock BERT, RoBERTa or DistilBERT"
        ):
            clarelib.attack("A film.", victim, draft=True, **stubs.options())
    with pytest.raises(ClareError, match="draft is for .*, and not for textfooler"):
        clarelib.attack("A film.", tiny("bert"), method="textfooler", draft=True, **stubs.options())


@pytest.mark.slow
def test_records_reports_and_tables_mark_a_drafted_run_and_show_no_queries_beside_a_black_box(
    tmp_path,
):
    runs = {}
    for name, draft in {"exact": False, "fast": True}.items():
        out = tmp_path / f"{name}.jsonl"
        results = clarelib.attack(TEXTS[:2], tiny("bert"), out=out, draft=draft, **stubs.options())
        manifest = read_manifest(out) | {"metrics": {"encoder": "", "language_model": ""}}
        runs[name] = Run(
            "sst2", manifest | {"grammar_failure": None}, list(map(without_text, results))
        )
        write_report(out, tmp_path / "report.html", judged=False)
        assert ("not a black-box" in (tmp_path / "report.html").read_text()) == draft
    table = tables.compare(runs, ["Queries"])
    assert list(table.frame.Method) == ["exact", "fast (drafted)"]
    assert "Drafted, and so reading the victim's weights: clare." in table.note
    with pytest.raises(ClareError, match="draft was False, is now True"):
        clarelib.attack(
            TEXTS[:2], tiny("bert"), out=tmp_path / "exact.jsonl", draft=True, **stubs.options()
        )
