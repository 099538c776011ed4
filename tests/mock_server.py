"""An OpenAI-compatible server on loopback, which can misbehave as real ones do."""

import json
import math
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(answer, with_scores=True, thought="", negative=None):
    """`negative` is that class's probability."""
    choice = {"message": {"content": thought + answer}, "finish_reason": "stop"}
    if with_scores:
        negative = negative or (0.8 if answer == "negative" else 0.2)
        options = {"Neg": negative, " positive": 1 - negative}
        top = [{"token": token, "logprob": math.log(p)} for token, p in options.items()]
        tokens = [{"token": part, "top_logprobs": []} for part in thought.partition("</") if part]
        choice["logprobs"] = {"content": [*tokens, {"token": answer, "top_logprobs": top}]}
    return {"choices": [choice]}


def error(status, message="no"):
    return status, {"error": {"message": message}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": "tiny"}]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked["prompt"] = asked["messages"][0]["content"]
        asked["authorization"] = self.headers["Authorization"]
        asked["answer"] = self.server.decide(asked["prompt"])
        self.server.prompts.append(asked["prompt"])
        usual = 200, completion(asked["answer"], asked.get("logprobs", False))
        self.reply(*self.server.misbehave(asked) or usual)

    def reply(self, status, body):
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(decide):
    """`decide` gives a prompt's answer. `misbehave` may give a status and a body in its place."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.decide, server.misbehave, server.prompts = decide, lambda asked: None, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
