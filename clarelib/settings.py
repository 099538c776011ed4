"""What an attack may do. Every ablation is one of these settings, and each data set of the paper is a preset."""

import math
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

    def __post_init__(self) -> None:
        actions = {self.actions} if isinstance(self.actions, str) else set(self.actions)
        if not actions or not actions <= set(KINDS):
            raise ClareError(f"actions must be some of {', '.join(KINDS)}, not {self.actions!r}")
        object.__setattr__(self, "actions", tuple(kind for kind in KINDS if kind in actions))
        if self.sim_scale not in SCALES:
            raise ClareError(f"sim_scale must be {' or '.join(SCALES)}, not {self.sim_scale!r}")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool):
                raise ClareError(f"{field.name} must be true or false, not {value!r}")
            if field.name in _RANGES and not (value is None and isinstance(None, field.type)):  # type: ignore[arg-type]
                object.__setattr__(self, field.name, _in_range(field.name, value))

    def k(self, kind: Kind) -> float:
        return {"replace": self.k_replace, "insert": self.k_insert, "merge": self.k_merge}[kind]

    def least_cosine(self, kind: Kind) -> float | None:
        """The similarity threshold for this action as a cosine, or None if it has no filter."""
        threshold = {"replace": self.sim_replace, "insert": self.sim_insert, "merge": self.sim_merge}[kind]
        return threshold if threshold is None or self.sim_scale == "cosine" else math.cos(1 - threshold)


_RANGES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(["top_k", "window"], (1, None)),
    **dict.fromkeys(["max_edits", "query_budget", "random_words", "seed"], (0, None)),
    **dict.fromkeys(["k_replace", "k_insert", "k_merge", "max_modified", "least_drop"], (0, 1)),
    **dict.fromkeys(["sim_replace", "sim_insert", "sim_merge"], (-1, 1)),
}


def _in_range(name: str, value: Any) -> float:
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


def thresholds(value: float | None) -> dict[str, Any]:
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


def make_settings(preset: str | None = None, method: str = "clare", **changes: Any) -> Settings:
    """A preset as it applies to the method, or the defaults, with changes. `sim` sets all three thresholds."""
    if preset is not None and preset not in PRESETS:
        raise ClareError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    if "sim" in changes:
        changes = thresholds(changes.pop("sim")) | changes
    names = [field.name for field in fields(Settings)]
    if unknown := sorted(changes.keys() - set(names)):
        raise ClareError(f"unknown setting {unknown[0]!r}; choose from sim, {', '.join(names)}")
    values = PRESETS[preset] if preset else {}
    if method in BASELINES:
        # The ban on replacing adjectives and adverbs is CLARE's alone.
        values = values | {"protect_modifiers": False}
    if changes.get("sim_scale") == "cosine":
        # Thresholds that are not given keep their meaning: read as a cosine, 0.6 would filter nothing.
        values = values | {f"sim_{kind}": Settings(**values).least_cosine(kind) for kind in KINDS}
    return Settings(**values | changes)
