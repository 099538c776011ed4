"""A model behind an OpenAI-compatible server as a victim."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import regex

from clarelib.errors import ClareError, one_line
from clarelib.files.digest import digest
from clarelib.models.victims.answers import Classes
from clarelib.models.victims.classifier import ROUNDED, AnswerPath, Classifier, Paths
from clarelib.prompts import Prompted
from clarelib.requests import NO_CLASS, Decided, Probabilities, VictimInput, predicted, texts_of

ANSWER_TOKENS = 16
RETRIES = 6  # the client waits longer each time
WITH_SCORES = {"logprobs": True, "top_logprobs": 20}
UNLISTED = 1e-6  # the probability of a class that is not among those
# A server would read these as its own tokens, so a space goes after their first character.
_SPECIAL_TOKEN = regex.compile(r"<(?=\||｜|/?s>|\w+_of_\w+>)|\[(?=/?INST\])")


class ServedModel(Classifier):
    is_opaque = True
    tolerance = ROUNDED  # a server's answers vary with what else is in its batch
    query_budget = 200  # each query may cost money

    def __init__(self, prompted: Prompted) -> None:
        import openai

        self.prompted = prompted
        self.outputs = list(prompted.classes)
        self.key = os.environ.get(prompted.key_variable) or "no key"
        self.client = openai.OpenAI(base_url=prompted.model, api_key=self.key, max_retries=RETRIES)
        # A URL may hold a password or a key, so only its host and its path are ever shown.
        url = urlsplit(prompted.model)
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        self.served_name = prompted.served_name or self._only_model()
        self.name = f"{self.served_name} at {self.name}"
        self.fingerprint = digest([self.name, prompted.prompt, self.outputs])

    @contextmanager
    def _asking(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.OpenAIError as error:
            cause = one_line(error).replace(self.key, "the key")
            raise ClareError(f"the victim {self.name} failed ({cause})") from None

    def _only_model(self) -> str:
        with self._asking():
            names = [model.id for model in self.client.models.list()]
        if len(names) != 1:
            raise ClareError(f"{self.name} serves {names[:10]}; name one with served_name")
        return str(names[0])

    def _reply(self, text: VictimInput, gives_scores: bool) -> Any:
        plain = [_SPECIAL_TOKEN.sub(r"\g<0> ", one) for one in texts_of(text)]
        prompt = self.prompted.filled(plain[0] if len(plain) == 1 else (plain[0], plain[1]))
        with self._asking():
            completion = self.client.chat.completions.create(
                model=self.served_name,
                messages=[{"role": "user", "content": prompt}],
                temperature=0,
                max_tokens=ANSWER_TOKENS,
                **(WITH_SCORES if gives_scores else {}),
            )
        return completion.choices[0]

    def paths(self, classes: Classes | None, texts: Sequence[VictimInput]) -> Paths:
        assert classes
        first = self._reply(texts[0], gives_scores=False)
        try:
            scores = self._reply(texts[0], gives_scores=True).logprobs
            gives_scores = bool(scores and scores.content)
        except ClareError:  # it has just answered the same without them, so it refuses only those
            gives_scores = False

        ask = partial(self._ask, classes, gives_scores)
        if self._class_named(first.message.content) == NO_CLASS and all(
            predicted(answer) == NO_CLASS for answer in ask(texts[1:])
        ):
            raise ClareError(
                f"the victim {self.name} answered {first.message.content!r:.60}; its answer must "
                f"begin with one of {self.outputs}, so ask for that one word in the prompt"
            )
        path = AnswerPath("the server", ask, self.tolerance)
        return Paths(classes, alone=path, exact=[], rounded=[], gives_scores=gives_scores)

    def _ask(
        self, classes: Classes, gives_scores: bool, texts: Sequence[VictimInput]
    ) -> list[Probabilities]:
        answers: list[Probabilities] = []
        for text in texts:
            reply = self._reply(text, gives_scores)
            output = self._class_named(reply.message.content)
            number = NO_CLASS if output == NO_CLASS else classes.class_of[output]
            if gives_scores and number != NO_CLASS:
                # What it says decides. The probabilities only guide the search.
                answers.append(Decided(self._probabilities(classes, reply), number))
            else:
                answers.append(classes.certain(number))
        return answers

    def _class_named(self, answer: str | None) -> int:
        """The output that the answer begins with, if it names no other."""
        pattern = r"(?i)(?<!\w)\L<names>(?!\w)"  # of two names that fit, this takes the longer
        found = list(regex.finditer(pattern, answer or "", names=self.outputs))
        named = {match[0].casefold() for match in found}
        if len(named) != 1 or regex.search(r"\w", (answer or "")[: found[0].start()]):
            return NO_CLASS
        return [name.casefold() for name in self.outputs].index(named.pop())

    def _probabilities(self, classes: Classes, reply: Any) -> list[float]:
        """Each class gets the probability of the first tokens that begin its name."""
        tokens = reply.logprobs.content
        first = next((one for one in tokens if regex.search(r"\w", one.token)), tokens[0])
        totals = [UNLISTED] * len(classes.names)
        for option in first.top_logprobs:
            beginning = option.token.strip().casefold()
            for name, number in zip(self.outputs, classes.class_of, strict=True):
                if beginning and name.casefold().startswith(beginning):
                    totals[number] += math.exp(option.logprob)
        return [total / sum(totals) for total in totals]
