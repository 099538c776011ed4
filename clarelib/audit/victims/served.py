"""A model behind an OpenAI-compatible server as a victim."""

import math
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import unquote

import regex

from clarelib.audit.victims.prompts import Prompted
from clarelib.errors import ClareError
from clarelib.files.hashes import digest
from clarelib.models.victims.answers import Classes
from clarelib.models.victims.classifier import ROUNDED, AnswerPath, Classifier, Paths
from clarelib.requests import NO_CLASS, Decided, Probabilities, VictimInput, predicted, texts_of
from clarelib.results import Json

REQUEST = {"temperature": 0, "max_tokens": 256}
RETRIES = 6  # of a request that fails; the client waits longer each time
TRIES = 3  # for a reply that comes with a part missing
TOP_LOGPROBS = (20, 5)  # OpenAI, vLLM and Ollama give at most 20, and some servers fewer
UNLISTED = 1e-6  # the probability of a class that is not among those
SECRET_PART = 6  # a word that shares this many characters in a row with a secret is hidden
END_OF_THOUGHT = "</think>"
# A server would read these as its own tokens, so a space goes after their first character.
_SPECIAL_TOKEN = regex.compile(r"<(?=\||｜|/?s>|\w+_of_\w+>)|\[(?=/?INST\])")
# In a URL: a password, or a parameter's value that is long enough to be a key.
_URL_SECRET = regex.compile(r"(?<=://[^:/]*:).+(?=@)|(?<=[?&][^=&]+=)[^&]{8,}")
_URL_LOGIN = regex.compile(r"(?<=://).+(?=@)")  # it is sent, and may be quoted, in base 64


class TurnedAway(ClareError):
    """The server will not take a request: because of its text, or of one of its fields."""


class Reply(NamedTuple):
    answer: str = ""  # without any thinking. It is empty if it was cut off.
    options: Sequence[tuple[str, float]] = ()  # its likeliest first tokens, with probabilities


class ServedModel(Classifier):
    is_opaque = True
    tolerance = ROUNDED  # a server's answers vary with what else is in its batch
    query_budget = 200  # each query may cost money

    def __init__(self, prompted: Prompted) -> None:
        import openai

        self.prompted = prompted
        self.outputs = list(prompted.classes)
        self.name = prompted.shown_model
        key = os.environ.get(prompted.key_variable, "")
        in_url = _URL_SECRET.findall(prompted.model)
        logins = [unquote(login).encode() for login in _URL_LOGIN.findall(prompted.model)]
        as_sent = [b64encode(login).decode() for login in logins]
        self.secrets = [key, *in_url, *map(unquote, in_url), *as_sent]
        with self._asking():
            self.client = openai.OpenAI(
                base_url=prompted.model,
                api_key=key or "none",
                max_retries=RETRIES,
                timeout=prompted.timeout,
            )
        self.served_name = prompted.served_name or self._only_model()
        self.name = f"{self.served_name} at {self.name}"
        own_fields = [dict(prompted.request)] if prompted.request else []
        self.fingerprint = digest([self.name, prompted.prompt, self.outputs, *own_fields])

    def _quoted(self, words: str) -> str:
        """What the server has said, with no part of a secret. It is cut short only after that."""
        parts = [
            secret[start : start + SECRET_PART]
            for secret in filter(None, self.secrets)
            for start in range(max(1, len(secret) - SECRET_PART + 1))
        ]
        shown = ["…" if any(part in word for part in parts) else word for word in words.split()]
        return " ".join(shown)[:300]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Around calls to the client, any of whose errors may quote the key or the URL."""
        try:
            yield
        except Exception as error:
            cause = self._quoted(f"{type(error).__name__}: {error}")
            message = f"the victim {self.name} failed ({cause})"
            if getattr(error, "status_code", None) in (400, 413, 422):
                advice = 'Prompted(request={"temperature": None}) sets or drops any field'
                raise TurnedAway(f"{message}; {advice}") from None
            raise ClareError(message) from None

    def _only_model(self) -> str:
        with self._asking():
            names = [model.id for model in self.client.models.list()]
        if len(names) != 1:
            raise ClareError(f"{self.name} serves {names[:10]}; name one with served_name")
        return str(names[0])

    def _reply(self, text: VictimInput, scores: Json) -> Reply:
        """`scores` are the fields that ask for log-probabilities, if any do."""
        plain = [_SPECIAL_TOKEN.sub(r"\g<0> ", one) for one in texts_of(text)]
        prompt = self.prompted.filled(plain[0] if len(plain) == 1 else (plain[0], plain[1]))
        fields = REQUEST | scores | dict(self.prompted.request)
        for _ in range(TRIES):
            with self._asking():
                completion = self.client.chat.completions.create(
                    model=self.served_name,
                    messages=[{"role": "user", "content": prompt}],
                    extra_body={name: one for name, one in fields.items() if one is not None},
                )
            # The client does not check a reply, so any part of it may be None.
            with suppress(TypeError, AttributeError, IndexError):
                return _read(completion.choices[0], bool(scores))
        return Reply()

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        assert classes
        taken, first = self._first_taken(texts)
        scores = self._scores_on_offer(taken)
        ask = partial(self._ask, classes, scores, taken)
        if self._class_named(first.answer) == NO_CLASS and all(
            predicted(answer) == NO_CLASS for answer in ask(texts)
        ):
            raise ClareError(
                f"the victim {self.name} answered {self._quoted(first.answer)!r:.60}; its answer "
                f"must begin with one of {self.outputs} and end within the request's max_tokens, "
                "so ask for that one word in the prompt"
            )
        path = AnswerPath("the server", ask, self.tolerance)
        return Paths(classes, alone=path, exact=[], rounded=[], gives_scores=bool(scores))

    def _first_taken(self, texts: Sequence[VictimInput]) -> tuple[VictimInput, Reply]:
        """A text that the server answers, and that names a class if one of them does."""
        taken = []
        for text in texts:
            try:
                taken.append((text, self._reply(text, {})))
            except TurnedAway as error:
                refusal = error
                continue
            if self._class_named(taken[-1][1].answer) != NO_CLASS:
                return taken[-1]
        if not taken:
            raise refusal
        return taken[0]

    def _scores_on_offer(self, text: VictimInput) -> Json:
        for count in TOP_LOGPROBS:
            scores = {"logprobs": True, "top_logprobs": count}
            with suppress(ClareError):  # it has just answered this text, so it refuses only those
                return scores if self._reply(text, scores).options else {}
        return {}

    def _ask(
        self, classes: Classes, scores: Json, taken: VictimInput, texts: Sequence[VictimInput]
    ) -> list[Probabilities]:
        """`taken` is a text that the server has answered before."""

        def answer(text: VictimInput) -> Probabilities:
            try:
                reply = self._reply(text, scores)
            except TurnedAway:
                self._reply(taken, scores)  # if it refuses that too, the fault is not this text's
                reply = Reply()
            output = self._class_named(reply.answer)
            number = NO_CLASS if output == NO_CLASS else classes.class_of[output]
            if not scores or number == NO_CLASS:
                return classes.certain(number)
            # What it says decides. The probabilities only guide the search.
            return Decided(self._probabilities(classes, reply), number)

        with ThreadPoolExecutor(self.prompted.concurrency) as threads:
            return list(threads.map(answer, texts))

    def _class_named(self, answer: str) -> int:
        """The output that the answer begins with, if it names no other."""
        pattern = r"(?i)(?<!\w)\L<names>(?!\w)"  # of two names that fit, this takes the longer
        found = list(regex.finditer(pattern, answer, names=self.outputs))
        named = {match[0].casefold() for match in found}
        if len(named) != 1 or regex.search(r"\w", answer[: found[0].start()]):
            return NO_CLASS
        return [name.casefold() for name in self.outputs].index(named.pop())

    def _probabilities(self, classes: Classes, reply: Reply) -> list[float]:
        """Each class gets the probability of the first tokens that begin its name."""
        totals = [UNLISTED] * len(classes.names)
        for token, probability in reply.options:
            beginning = token.strip().casefold()
            for name, number in zip(self.outputs, classes.class_of, strict=True):
                if beginning and name.casefold().startswith(beginning):
                    totals[number] += probability
        return [total / sum(totals) for total in totals]


def _read(choice: Any, with_scores: bool) -> Reply:
    if choice.finish_reason in ("length", "content_filter"):
        return Reply()  # it might have gone on to say something else
    _, _, answer = choice.message.content.rpartition(END_OF_THOUGHT)
    if not with_scores:
        return Reply(answer)

    tokens = choice.logprobs.content
    beginnings = accumulate(one.token for one in tokens)
    has_thought = [END_OF_THOUGHT in written for written in beginnings]
    if any(has_thought):
        tokens = tokens[has_thought.index(True) + 1 :]
    first = next((one for one in tokens if regex.search(r"\w", one.token)), tokens[0])
    return Reply(answer, [(one.token, math.exp(one.logprob)) for one in first.top_logprobs])
