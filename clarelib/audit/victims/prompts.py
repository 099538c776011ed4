"""A generative model that is made a classifier by a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import urlsplit

import regex

from clarelib.errors import ClareError
from clarelib.requests import VictimInput, texts_of

_FIELD = regex.compile(r"\{(text|text_pair)\}")


@dataclass(frozen=True)
class Prompted:
    """A victim that is asked in words.

    Args:
        model: A local generative model: a hub name, a folder or (model, tokenizer). It is read by
            the probabilities of the classes' names. Or the URL of an OpenAI-compatible server.
        prompt: The question. `{text}` stands for the row, and `{text_pair}` for a pair's second
            text. Any other braces are only text.
        classes: The answers that the prompt asks for.
        served_name: The model's name on the server, unless it serves only one.
        key_variable: The environment variable that holds the server's key.
        request: Fields of each request to set, or with None to drop, as in
            `{"temperature": None, "max_tokens": None, "max_completion_tokens": 2000}`.
        concurrency: How many requests may be open at once.
        timeout: The seconds after which one is given up, and tried again.

    Example:
        >>> prompt = "Review: {text}\\nIs it positive or negative?"
        >>> prompted = clarelib.Prompted("google/flan-t5-base", prompt, ["negative", "positive"])
        >>> [[negative, positive]] = clarelib.Attacker(prompted).predict(["A wonderful film."])
        >>> positive > negative
        True
    """

    model: Any
    prompt: str
    classes: Sequence[str]
    _: KW_ONLY
    served_name: str | None = None
    key_variable: str = "OPENAI_API_KEY"
    request: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int = 16
    timeout: float = 30

    def __post_init__(self) -> None:
        if "{text}" not in self.prompt:
            raise ClareError("the prompt must hold {text}, where each row goes")
        names = [] if isinstance(self.classes, str) else self.classes
        distinct = {name.strip().casefold() for name in names if isinstance(name, str)} - {""}
        if len(distinct) < max(2, len(names)):
            raise ClareError(f"classes must be two or more different words, not {self.classes!r}")
        if self.concurrency < 1 or self.timeout <= 0:
            raise ClareError("concurrency must be at least 1, and timeout more than 0")

    def __repr__(self) -> str:
        return f"Prompted({self.shown_model!r}, {self.prompt!r}, {self.classes!r})"

    @property
    def shown_model(self) -> str:
        """A URL may hold a password or a key, so only its host and its path are ever shown."""
        if not self.is_served:
            return self.model if isinstance(self.model, str) else type(self.model).__name__
        url = urlsplit(regex.sub(r"(?<=://).*@", "", self.model))
        return f"{url.scheme}://{url.netloc}{url.path}"

    @property
    def is_served(self) -> bool:
        return isinstance(self.model, str) and self.model.startswith(("http://", "https://"))

    def filled(self, row: VictimInput) -> str:
        """The prompt for one row. It is filled in one pass, so braces in a row stay as they are."""
        texts = dict(zip(["text", "text_pair"], texts_of(row), strict=False))
        if "text_pair" in texts and "{text_pair}" not in self.prompt:
            raise ClareError("the rows are pairs, so the prompt must hold {text_pair} too")
        if "text_pair" not in texts and "{text_pair}" in self.prompt:
            raise ClareError("the prompt holds {text_pair}, so each row must be a pair of texts")
        # A model's words bring their own space, so one at the end would change its answer.
        return str(_FIELD.sub(lambda slot: texts[slot[1]], self.prompt.rstrip(" ")))
