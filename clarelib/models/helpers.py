"""The helper models: all but the victim. Each has a role, and is loaded when it is first needed."""

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, cast

from clarelib.errors import ClareError, check_names
from clarelib.language import ENGLISH, Language
from clarelib.models.infiller import Infiller
from clarelib.models.judge import Judge
from clarelib.models.language_model import LanguageModel
from clarelib.models.runner import Runner
from clarelib.models.similarity import load_encoder
from clarelib.models.substituter import Substituter
from clarelib.models.synonyms import load_synonyms
from clarelib.models.task_judge import TaskJudge
from clarelib.requests import T

# It is not the judge that steers a search, so no search is graded by what it was steered by.
SCORING_JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"

# Models are kept with their runner, so a second attack on the same device loads none again.
shared_runner = cache(Runner)
# While transformers loads a model, it changes how the whole process makes weights.
ONE_LOADS = threading.RLock()


@dataclass(frozen=True)
class Role(Generic[T]):
    name: str
    load: Callable[[str, Runner, Language], T]


def _any_language(load: Callable[[str, Runner], T]) -> Callable[[str, Runner, Language], T]:
    return lambda name, runner, language: load(name, runner)


INFILLER = Role("infiller", Infiller)
ENCODER = Role("encoder", _any_language(load_encoder))
LANGUAGE_MODEL = Role("language_model", _any_language(LanguageModel))
SUBSTITUTER = Role("substituter", Substituter)
SYNONYMS = Role("synonyms", lambda name, runner, language: load_synonyms(name))
JUDGE = Role("judge", _any_language(Judge))
TASK_JUDGE = Role("task_judge", _any_language(TaskJudge))
_ALL: list[Role[Any]] = [
    INFILLER,
    ENCODER,
    LANGUAGE_MODEL,
    SUBSTITUTER,
    SYNONYMS,
    JUDGE,
    TASK_JUDGE,
]
ROLES = {role.name: role for role in _ALL}


# An attack holds its own models. The last few outlive it, so that the next need not load them.
@lru_cache(maxsize=4)
def _load(role: Role[object], name: str, runner: Runner, language: Language) -> object:
    gc.collect()  # so that a model that has gone out of use makes room first
    with ONE_LOADS:
        return role.load(name, runner, language)


class Helpers:
    """Each role's model. One may be chosen by name, or given as an object with the same methods."""

    def __init__(
        self,
        runner: Runner,
        language: Language = ENGLISH,
        barred_judge: str = "",
        **chosen: object,
    ) -> None:
        """No model with the fingerprint `barred_judge` is used as a judge."""
        check_names(chosen, ROLES, "option")
        self.runner = runner
        self.language = language
        self.barred_judge = barred_judge
        self._loaded: dict[str, Any] = {}
        self.chosen: dict[str, object] = {role: language.models.get(role) for role in ROLES}
        for name, model in chosen.items():
            if model:
                self.chosen[name] = str(model) if isinstance(model, Path) else model

    def __getitem__(self, role: Role[T]) -> T:
        if role.name not in self._loaded:
            self._loaded[role.name] = self._model_for(role)
        return cast(T, self._loaded[role.name])

    def _model_for(self, role: Role[T]) -> T:
        chosen = self.chosen[role.name]
        if chosen is None:
            raise ClareError(
                f"this needs a {role.name} for {self.language.name}, and none is known; name one"
            )
        if not isinstance(chosen, str):
            return cast(T, chosen)
        for name in (chosen, self.language.models.get("spare_judge", chosen)):
            model = _load(role, name, self.runner, self.language)
            if not isinstance(model, Judge) or model.fingerprint != self.barred_judge:
                return cast(T, model)
        raise ClareError(f"{chosen} cannot judge attacks on itself; choose another judge")

    def of(self, role: str) -> Any:
        """The model of the role that has this name."""
        return self[ROLES[role]]

    def name(self, role: str, load: bool = True) -> str:
        """What records call the role's model. Only loading it shows whether it is whole."""
        model = self.of(role) if load else self.chosen[role]
        return str(getattr(model, "name", model))
