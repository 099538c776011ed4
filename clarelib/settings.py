"""What an attack may do. Every ablation is one of these settings, and each data set of the paper is a preset."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from clarelib.errors import ClareError
from clarelib.text import KINDS, Kind

SCALES = ("arccos", "cosine")
BASELINES = ("textfooler", "textfooler-lm", "bert-attack")


@dataclass(frozen=True)
class Settings:
    actions: tuple[Kind, ...] = KINDS
    top_k: int = 50
    k_replace: float = 5e-4
    k_insert: float = 0.0
    k_merge: float = 5e-3
    sim_replace: float | None = 0.6
    sim_insert: float | None = 0.6
    sim_merge: float | None = 0.6
    sim_scale: str = "arccos"
    window: int = 15
    max_edits: int | None = None
    max_modified: float | None = None
    query_budget: int | None = None
    protect_negations: bool = True
    add_negations: bool = False
    protect_modifiers: bool = False
    least_drop: float = 1e-5
    random_words: int = 0
    keep_label: bool = False
    seed: int = 0
    draft: bool = False
    truncate: bool = False
    target_label: str | None = None
    protect: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    careful_words: bool = False
    max_loss_rise: float | None = None
    max_task_doubt: float | None = None
    question: str | None = None
    undo: bool = False

    def __post_init__(self) -> None:
        actions = {self.actions} if isinstance(self.actions, str) else set(self.actions)
        if not actions or not actions <= set(KINDS):
            raise ClareError(f"actions must be some of {', '.join(KINDS)}, not {self.actions!r}")
        object.__setattr__(self, "actions", tuple(kind for kind in KINDS if kind in actions))
        object.__setattr__(self, "protect", _phrases("protect", self.protect))
        object.__setattr__(self, "banned", _phrases("banned", self.banned))
        if phrase := next((phrase for phrase in self.banned if " " in phrase), None):
            raise ClareError(f"banned takes single words, not {phrase!r}")
        for name in ("target_label", "question"):
            object.__setattr__(self, name, None if getattr(self, name) is None else str(getattr(self, name)))
        if self.sim_scale not in SCALES:
            raise ClareError(f"sim_scale must be {' or '.join(SCALES)}, not {self.sim_scale!r}")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool):
                raise ClareError(f"{field.name} must be true or false, not {value!r}")
            if field.name in _RANGES and not (value is None and isinstance(None, field.type)):  # type: ignore[arg-type]
                object.__setattr__(self, field.name, _in_range(field.name, value))

    @property
    def is_judged(self) -> bool:
        return self.keep_label or self.max_loss_rise is not None or self.max_task_doubt is not None

    def k(self, kind: Kind) -> float:
        return {"replace": self.k_replace, "insert": self.k_insert, "merge": self.k_merge}[kind]

    def least_cosine(self, kind: Kind) -> float | None:
        """The similarity threshold for this action as a cosine, or None if it has no filter."""
        threshold = {"replace": self.sim_replace, "insert": self.sim_insert, "merge": self.sim_merge}[kind]
        return threshold if threshold is None or self.sim_scale == "cosine" else math.cos(1 - threshold)


_RANGES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(["top_k", "window"], (1, None)),
    **dict.fromkeys(["max_edits", "query_budget", "random_words", "seed"], (0, None)),
    **dict.fromkeys(["k_replace", "k_insert", "k_merge", "max_modified", "least_drop", "max_task_doubt"], (0, 1)),
    "max_loss_rise": (-10, 10),
    **dict.fromkeys(["sim_replace", "sim_insert", "sim_merge"], (-1, 1)),
}


def _phrases(name: str, given: object) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(phrase, str) and phrase.strip() for phrase in listed):
        raise ClareError(f"{name} must be a list of strings, not {given!r}")
    return tuple(sorted({" ".join(str(phrase).lower().split()) for phrase in listed}))


def _in_range(name: str, value: object) -> float:
    least, most = _RANGES[name]
    if most is None:
        if not isinstance(value, Integral) or int(value) < least:
            raise ClareError(f"{name} must be a whole number of at least {least}, not {value!r}")
        return int(value)
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ClareError(f"{name} must be a number from {least} to {most}, not {value!r}")
    return float(value)


def arccos_scale(cosine: float) -> float:
    """The similarity scale of the authors' code."""
    return 1 - math.acos(max(-1.0, min(1.0, cosine)))


def thresholds(value: float | None) -> dict[str, float | None]:
    return {"sim_replace": value, "sim_insert": value, "sim_merge": value}


_TOPIC = {"sim_insert": None, "sim_merge": 0.7, "protect_negations": False, "add_negations": True}
_PAIR = {**thresholds(0.7), "add_negations": True}
_SENTIMENT = {"protect_modifiers": True, "add_negations": True}

# The values of the authors' released code.
PRESETS: dict[str, dict[str, Any]] = {
    "ag_news": {**_TOPIC, "least_drop": 5e-4},
    "dbpedia": {**_TOPIC, "least_drop": 1e-5},
    "yelp": {**_SENTIMENT, **thresholds(0.7), "least_drop": 1e-6},
    "sst2": {**_SENTIMENT, "least_drop": 1e-5},
    "mnli": {**_PAIR, "least_drop": 1e-6},
    "qnli": {**_PAIR, "least_drop": 1e-6},
    "qqp": {**_PAIR, "least_drop": 1e-4},
    "mrpc": {**_PAIR, "least_drop": 1e-2},
}
# Ours, for successes that a person would accept. It goes on top of a data set's preset.
NATURAL = {
    "actions": ("replace", "insert"),
    "k_replace": 1e-3,
    "k_insert": 1e-3,
    "careful_words": True,
    "keep_label": True,
    "max_loss_rise": 0.75,
    "max_task_doubt": 0.1,
    "max_edits": 4,
    "undo": True,
    "protect_negations": True,
    "add_negations": False,
}


def make_settings(preset: str | Sequence[str] | None = None, method: object = "clare", **changes: Any) -> Settings:
    """The presets as they apply to the method, or the defaults, with changes. `sim` sets all three thresholds."""
    chosen = [name.strip() for name in preset.split(",")] if isinstance(preset, str) else list(preset or ())
    paper = [name for name in chosen if name != "natural"]
    if len(paper) > 1 or not set(paper) <= PRESETS.keys():
        raise ClareError(f"unknown preset {preset!r}; choose natural, one of {', '.join(PRESETS)}, or both")
    if "sim" in changes:
        changes = thresholds(changes.pop("sim")) | changes
    names = [field.name for field in fields(Settings)]
    if unknown := sorted(changes.keys() - set(names)):
        raise ClareError(f"unknown setting {unknown[0]!r}; choose from sim, {', '.join(names)}")
    values: dict[str, Any] = (PRESETS[paper[0]] if paper else {}) | (NATURAL if "natural" in chosen else {})
    if method in BASELINES:
        # The ban on replacing adjectives and adverbs is CLARE's alone.
        values = values | {"protect_modifiers": False}
    if changes.get("sim_scale") == "cosine":
        # Thresholds that are not given keep their meaning: read as a cosine, 0.6 would filter nothing.
        values = values | {f"sim_{kind}": Settings(**values).least_cosine(kind) for kind in KINDS}
    return Settings(**values | changes)
