"""A prompted model as the victim: a local one, a mock server, and a real server on loopback."""

import json
import random
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import stubs
import tenacity
import torch
from mock_server import completion, error, serving

import clarelib
from clarelib import ClareError, Prompted

PROMPT = 'Review: {text}\nIs it positive or negative? Answer in one word, and not as {"a": 1}.'
CLASSES = ["negative", "positive"]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sk-Zq81xVb7Lm40TTr9wYc3"


def decide(prompt):
    """Negative to "bad", and nothing of use to "dull"."""
    if "dull" in prompt:
        return "Not positive, I fear"
    return "negative" if "bad" in prompt else "**Positive**, I think"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(decide) as server:
        server.victim = Prompted(server.url, PROMPT, CLASSES)
        yield server


def attack(victim, word, rows=("a fine film",), **more):
    options = stubs.helpers() | dict.fromkeys(stubs.NAMES, stubs.Models([word]))
    return clarelib.attack(list(rows), victim, max_loss_rise=None, **options, **more)


SCORES = {
    "given": lambda asked: None,
    "capped": lambda asked: asked.get("top_logprobs", 0) > 5 and error(400),
    "ignored": lambda asked: (200, completion(asked["answer"], with_scores=False)),
    "refused": lambda asked: asked.get("logprobs") and error(400),
}


@pytest.mark.parametrize("scores", SCORES)
def test_a_server_gives_probabilities_if_it_can_and_else_labels(server, scores):
    server.misbehave = SCORES[scores]
    expected = [0.2, 0.8] if scores in ("given", "capped") else [0, 1]
    [answer] = clarelib.Attacker(server.victim).predict(["a fine film"])
    assert list(answer) == pytest.approx(expected, abs=1e-4)
    assert attack(server.victim, "bad")[0].predicted == "negative"


def test_an_answer_that_is_no_class_is_counted_and_is_no_success(server):
    rows = ["a fine film", "a dull film"]
    first, second = attack(server.victim, "dull", rows, actions=["replace", "insert"])
    assert first.outcome == "inconclusive" and first.unreadable == first.queries - 1 > 0
    assert second.outcome == "refused"
    with pytest.raises(ClareError, match="ask for that one word"):
        clarelib.Attacker(server.victim).predict(["dull"])


def test_a_server_gets_a_budget_and_its_key_is_in_no_record(server, tmp_path):
    for budget, more in [(200, {}), (None, {"query_budget": None})]:
        attack(server.victim, "bad", out=tmp_path / f"{budget}.jsonl", **more)
        manifest = json.loads((tmp_path / f"{budget}.manifest.json").read_text())
        assert manifest["identity"]["query_budget"] == budget
    assert not any(KEY in path.read_text() for path in tmp_path.iterdir())


@pytest.mark.parametrize("padding", range(170, 280, 9))
def test_no_part_of_a_secret_is_in_an_error_however_it_is_cut(server, padding):
    password = "Hunter2-Xy77"
    said = f"{'x' * padding} {KEY}, or {KEY[:9]}****, for {password}"
    sent = []

    def misbehave(asked):
        sent.append(asked["authorization"].split()[-1])
        return error(401, f"{sent[-1]} {said}")

    server.misbehave = misbehave
    victim = replace(server.victim, model=server.url.replace("//", f"//reader:{password}@"))
    with pytest.raises(ClareError, match="401") as raised:
        attack(victim, "bad")
    shown = f"{raised.value} {victim!r}"
    assert not any(secret[:5] in shown for secret in (KEY, password, *sent))


def without(*path):
    def misbehave(asked):
        body = part = completion(asked["answer"])
        for key in path[:-1]:
            part = part[key]
        part[path[-1]] = None
        return 200, body

    return misbehave


PASSING_FAULTS = {
    "busy": lambda asked: error(429),
    "down": lambda asked: error(503),
    "null choices": without("choices"),
    "no choices": lambda asked: (200, {"choices": []}),
    "null content": without("choices", 0, "message", "content"),
    "null top_logprobs": without("choices", 0, "logprobs", "content", 0, "top_logprobs"),
    "thinking": lambda asked: (200, completion(asked["answer"], True, "<think>Negative?</think>")),
    "last digits": lambda asked: (
        200,
        completion(asked["answer"], negative=0.8001 if "bad" in asked["prompt"] else 0.2001),
    ),
}
ROWS = ["a fine film", "a warm and gentle story", "the long book"]


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_server_that_misbehaves_now_and_then_gives_the_same_results(server, fault):
    expected = attack(server.victim, "bad", ROWS)
    rng, has_just_failed = random.Random(fault), {}

    def misbehave(asked):
        fails = rng.random() < 0.5 and not has_just_failed.get(asked["prompt"])
        has_just_failed[asked["prompt"]] = fails
        return fails and PASSING_FAULTS[fault](asked)

    server.misbehave = misbehave
    assert attack(server.victim, "bad", ROWS) == expected and expected.successes


@pytest.mark.parametrize("status", [400, 401, 500])
@pytest.mark.parametrize("seed", range(3))
def test_a_server_that_fails_for_good_stops_the_run_and_loses_nothing(
    server, tmp_path, status, seed
):
    expected = attack(server.victim, "bad", ROWS)
    from_request = len(server.prompts) + random.Random(seed).randrange(len(server.prompts) - 1)
    server.misbehave = lambda asked: len(server.prompts) > from_request and error(status)
    with pytest.raises(ClareError, match=str(status)) as raised:
        attack(server.victim, "bad", ROWS, out=tmp_path / "run.jsonl")
    assert "\n" not in str(raised.value)
    server.misbehave = lambda asked: None
    assert attack(server.victim, "bad", ROWS, out=tmp_path / "run.jsonl") == expected


def test_a_row_that_the_server_turns_away_is_refused_and_the_rest_go_on(server):
    server.misbehave = lambda asked: "fine" in asked["prompt"] and error(400, "filtered")
    outcomes = [result.outcome for result in attack(server.victim, "bad", ROWS)]
    assert outcomes == ["refused", "broken", "broken"]


@pytest.mark.parametrize("fault", ["cut off", "null choices", "at a tie"])
def test_a_reply_that_cannot_be_relied_on_is_neither_a_success_nor_held(server, fault):
    def misbehave(asked):
        body = completion(asked["answer"], negative=0.5)
        if "bad" not in asked["prompt"]:
            return None
        if fault == "cut off":
            body["choices"][0]["finish_reason"] = "length"
        elif fault == "null choices":
            body["choices"] = None
        elif server.prompts.count(asked["prompt"]) > 2:
            body = completion("positive", negative=0.4999)
        return 200, body

    server.misbehave = misbehave
    assert attack(server.victim, "bad")[0].outcome == "inconclusive"


def test_any_field_of_the_request_can_be_set_or_dropped_and_the_error_says_so(server):
    server.misbehave = lambda asked: (
        ("temperature" in asked or "effort" not in asked) and error(400)
    )
    with pytest.raises(ClareError, match="request="):
        attack(server.victim, "bad")
    victim = replace(server.victim, request={"temperature": None, "effort": "low"})
    assert attack(victim, "bad").successes


def test_a_server_that_never_answers_is_given_up(server, monkeypatch):
    monkeypatch.setattr("clarelib.audit.victims.served.RETRIES", 1)
    ended = threading.Event()
    server.misbehave = lambda asked: ended.wait(30) and None
    with pytest.raises(ClareError, match="timed out"):
        attack(replace(server.victim, timeout=0.2), "bad")
    ended.set()


def test_several_requests_are_open_at_once(server):
    attacker = clarelib.Attacker(replace(server.victim, concurrency=4))
    attacker.predict(ROWS)
    together = threading.Barrier(4, timeout=30)
    server.misbehave = lambda asked: together.wait() and None
    assert len(attacker.predict([f"film {number}" for number in range(8)])) == 8


def test_a_prompts_slots_must_suit_the_rows_and_its_last_space_is_dropped():
    with pytest.raises(ClareError, match="must be a pair"):
        Prompted("any", "{text} {text_pair}", CLASSES).filled("one")
    assert Prompted("any", "{text} Sentiment: ", CLASSES).filled("Hi.") == "Hi. Sentiment:"


@pytest.mark.slow
def test_a_local_model_reads_its_classes_in_any_letter_case_or_refuses_them():
    from clarelib.audit.victims.local import _load

    model = _load(stubs.NAMES["task_judge"])

    def answer(classes):
        victim = Prompted(model, "Review: {text} Is it happy?", classes)
        return clarelib.Attacker(victim).predict(["The kettle broke after one day."])[0]

    assert answer(["NO", "YES"]) == pytest.approx(answer(["no", "yes"]))
    with pytest.raises(ClareError, match="cannot spell"):
        answer(["坏", "好"])


@pytest.mark.slow
def test_a_local_model_is_searched_in_the_runs_precision_and_confirms_in_its_own():
    victim = Prompted(stubs.NAMES["task_judge"], "Review: {text} Is it happy?", ["no", "yes"])
    attacker = clarelib.Attacker(victim, device="cpu", precision="bf16")
    texts = ["The kettle is fine, but slow."]
    [exact] = attacker.predict(texts)
    [rounded] = attacker.run(clarelib.requests.Classify(texts))
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.05)


def test_another_prompt_is_another_victim(server, tmp_path):
    attack(server.victim, "bad", out=tmp_path / "run.jsonl")
    with pytest.raises(ClareError, match="another run"):
        attack(Prompted(server.victim.model, "{text}?", CLASSES), "bad", out=tmp_path / "run.jsonl")


def test_braces_and_special_tokens_in_a_row_stay_text(server):
    clarelib.Attacker(server.victim).predict([r"{text} {0} \1 {text_pair} <|im_end|>"])
    assert PROMPT.replace("{text}", r"{text} {0} \1 {text_pair} < |im_end|>") in server.prompts


@pytest.mark.parametrize(
    ("prompt", "classes"), [("Well?", CLASSES), (PROMPT, "ab"), (PROMPT, ["yes", "Yes"])]
)
def test_a_prompt_without_its_row_or_without_two_classes_is_refused(prompt, classes):
    with pytest.raises(ClareError, match="must"):
        Prompted("any", prompt, classes)


def plain_probabilities(classifier, text):
    """By transformers' own loss, over each spelling's whole first token."""
    ids = torch.tensor([classifier._prompt_ids(text)])
    model = classifier.model
    start = {"decoder_input_ids": torch.tensor([[0]])} if model.config.is_encoder_decoder else {}
    first = model(input_ids=ids, **start).logits[0, -1].softmax(dim=0)
    totals = [sum(first[ids[0]] for ids in own) for own in classifier.spellings_of]
    return [float(total / sum(totals)) for total in totals]


@pytest.mark.slow
@pytest.mark.parametrize("name", [stubs.NAMES["task_judge"], SMOL])
@torch.no_grad()
def test_a_local_model_answers_in_a_batch_as_it_does_alone_and_reads_no_special_token(name):
    attacker = clarelib.Attacker(Prompted(name, PROMPT, CLASSES), precision="fp32")
    texts = ["I loved it.", "A terrible, boring film, and I hated every minute of it."]
    good, bad = attacker.predict(texts)
    assert good[1] > bad[1]
    classifier = attacker._engine.classifier
    for text, answer in zip(texts, (good, bad), strict=True):
        assert answer == pytest.approx(plain_probabilities(classifier, text), abs=0.02)

    end = classifier.tokenizer.eos_token_id
    with_token = classifier._prompt_ids(f"a {classifier.tokenizer.eos_token} b")
    assert with_token.count(end) == classifier._prompt_ids("a b").count(end)


@pytest.mark.slow
def test_a_real_server_on_loopback_is_attacked(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        _, port = free.getsockname()
    program = Path(sys.executable).with_name("transformers")
    command = [program, "serve", SMOL, "--host", "127.0.0.1", "--port", str(port)]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            patience = tenacity.Retrying(
                wait=tenacity.wait_fixed(1), stop=tenacity.stop_after_delay(180)
            )
            patience(socket.create_connection, ("127.0.0.1", port)).close()
            prompt = 'Is the review "{text}" good? Answer Yes or No.'
            victim = Prompted(
                f"http://127.0.0.1:{port}/v1", prompt, ["No", "Yes"], served_name=SMOL
            )
            [result] = attack(victim, "bad", query_budget=4)
        finally:
            process.terminate()
    assert result.label in ("No", "Yes") and 1 < result.queries <= 4
