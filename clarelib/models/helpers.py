"""The models besides the victim: their roles, their defaults, and loading each when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Generic, cast

from clarelib.errors import ClareError
from clarelib.models.infiller import Infiller, Substituter
from clarelib.models.judge import Judge, TaskJudge
from clarelib.models.language_model import LanguageModel
from clarelib.models.runner import Runner
from clarelib.models.similarity import load_encoder
from clarelib.models.synonyms import Synonyms
from clarelib.requests import T

# Not the judge that `keep_label` searches with, so that a search is never graded by what it was steered by.
SCORING_JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"
# A model never judges attacks on itself: this one stands in for a judge that is the victim.
SPARE_JUDGE = "facebook/bart-large-mnli"

shared_runner = cache(Runner)


@dataclass(frozen=True)
class Role(Generic[T]):
    name: str
    default: str
    load: Callable[[str, Runner], T]


INFILLER = Role("infiller", "distilbert/distilroberta-base", Infiller)
ENCODER = Role("encoder", "sentence-transformers/all-MiniLM-L6-v2", load_encoder)
LANGUAGE_MODEL = Role("language_model", "openai-community/gpt2", LanguageModel)
SUBSTITUTER = Role("substituter", "google-bert/bert-base-uncased", Substituter)
SYNONYMS = Role("synonyms", "auto", lambda name, _: Synonyms(name))
JUDGE = Role("judge", "cross-encoder/nli-deberta-v3-small", Judge)
TASK_JUDGE = Role("task_judge", "google/flan-t5-base", TaskJudge)
ROLES = {role.name: role for role in (INFILLER, ENCODER, LANGUAGE_MODEL, SUBSTITUTER, SYNONYMS, JUDGE, TASK_JUDGE)}


@lru_cache(maxsize=10)
def _load(role: Role[object], name: str, runner: Runner) -> object:
    return role.load(name, runner)


class Helpers:
    """Each role's model, chosen by name or given as an object with the same methods. Loaded ones are kept."""

    def __init__(self, runner: Runner, victim_fingerprint: str = "", **chosen: object) -> None:
        self.runner, self.victim_fingerprint = runner, victim_fingerprint
        self.chosen = {name: role.default for name, role in ROLES.items()} | {
            name: str(model) if isinstance(model, Path) else model for name, model in chosen.items() if model
        }

    def __getitem__(self, role: Role[T]) -> T:
        chosen = self.chosen[role.name]
        if not isinstance(chosen, str):
            return cast(T, chosen)
        for name in (chosen, SPARE_JUDGE):
            model = _load(role, name, self.runner)
            if not isinstance(model, Judge) or model.fingerprint != self.victim_fingerprint:
                return cast(T, model)
        raise ClareError(f"{chosen} cannot judge attacks on itself; choose another judge")

    def name(self, role: str, load: bool = True) -> str:
        model = self[cast(Role[object], ROLES[role])] if load else self.chosen[role]
        return str(getattr(model, "name", model))
