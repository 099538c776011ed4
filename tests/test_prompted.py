"""A prompted model as the victim: a local one, a mock server, and a real server on loopback."""

import json
import math
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import stubs
import tenacity
import torch

import clarelib
from clarelib import ClareError, Prompted

PROMPT = 'Review: {text}\nIs it positive or negative? Answer in one word, and not as {"a": 1}.'
CLASSES = ["negative", "positive"]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "secret-key-for-the-mock"


class Mock(BaseHTTPRequestHandler):
    """Says negative to "bad", and nothing of use to "dull"."""

    def do_GET(self):
        self.reply(200, {"data": [{"id": "tiny"}]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = asked["messages"][0]["content"]
        self.server.prompts.append(prompt)
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self.reply(401, {"error": {"message": f"no {self.headers['Authorization']}"}})
        if asked.get("logprobs") and self.server.scores == "refused":
            return self.reply(400, {"error": {"message": "no logprobs here"}})
        answer = "Negative." if "bad" in prompt else "**Positive**, I think"
        answer = "Not positive, I fear" if "dull" in prompt else answer
        choice = {"message": {"role": "assistant", "content": answer}}
        if asked.get("logprobs") and self.server.scores == "given":
            negative = 0.6 if "bad" in prompt else 0.2
            options = {"Neg": negative, " positive": 0.8 - negative, "I": 0.2}
            top = [{"token": token, "logprob": math.log(p)} for token, p in options.items()]
            choice["logprobs"] = {"content": [{"token": "x", "logprob": 0, "top_logprobs": top}]}
        self.reply(200, {"choices": [choice]})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.prompts = []
        server.scores = "given"
        server.victim = Prompted(f"http://127.0.0.1:{server.server_port}/v1", PROMPT, CLASSES)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def attack(victim, word, rows=("a fine film",), **more):
    options = stubs.helpers() | dict.fromkeys(stubs.NAMES, stubs.Models([word]))
    return clarelib.attack(list(rows), victim, max_loss_rise=None, **options, **more)


@pytest.mark.parametrize(
    ("scores", "expected"), [("given", [0.25, 0.75]), ("ignored", [0, 1]), ("refused", [0, 1])]
)
def test_a_server_gives_probabilities_if_it_can_and_else_labels(server, scores, expected):
    server.scores = scores
    [answer] = clarelib.Attacker(server.victim).predict(["a fine film"])
    assert list(answer) == pytest.approx(expected, abs=1e-4)
    assert attack(server.victim, "bad")[0].predicted == "negative"


def test_an_answer_that_is_no_class_is_counted_and_is_no_success(server):
    first, second = attack(server.victim, "dull", ["a fine film", "a dull film"])
    assert first.outcome == "held" and first.unreadable == first.queries - 1 > 0
    assert second.outcome == "refused"
    with pytest.raises(ClareError, match="ask for that one word"):
        clarelib.Attacker(server.victim).predict(["dull"])


def test_a_server_gets_a_budget_and_its_key_is_in_no_record_or_error(server, tmp_path, monkeypatch):
    for budget, more in [(200, {}), (None, {"query_budget": None})]:
        attack(server.victim, "bad", out=tmp_path / f"{budget}.jsonl", **more)
        manifest = json.loads((tmp_path / f"{budget}.manifest.json").read_text())
        assert manifest["identity"]["query_budget"] == budget
    assert not any(KEY in path.read_text() for path in tmp_path.iterdir())
    monkeypatch.setenv("OPENAI_API_KEY", "a-wrong-secret")
    with pytest.raises(ClareError, match="401") as error:
        attack(server.victim, "bad")
    assert "a-wrong-secret" not in str(error.value)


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
