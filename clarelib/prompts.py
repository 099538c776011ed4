"""A generative model that is made a classifier by a prompt."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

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

    def __post_init__(self) -> None:
        if "{text}" not in self.prompt:
            raise ClareError("the prompt must hold {text}, where each row goes")
        names = [] if isinstance(self.classes, str) else self.classes
        distinct = {name.strip().casefold() for name in names if isinstance(name, str)} - {""}
        if len(distinct) < max(2, len(names)):
            raise ClareError(f"classes must be two or more different words, not {self.classes!r}")

    @property
    def is_served(self) -> bool:
        return isinstance(self.model, str) and self.model.startswith(("http://", "https://"))

    def filled(self, row: VictimInput) -> str:
        """The prompt for one row. It is filled in one pass, so braces in a row stay as they are."""
        texts = dict(zip(["text", "text_pair"], texts_of(row), strict=False))
        if "text_pair" in texts and "{text_pair}" not in self.prompt:
            raise ClareError("the rows are pairs, so the prompt must hold {text_pair} too")
        return str(_FIELD.sub(lambda field: texts.get(field[1], ""), self.prompt))
