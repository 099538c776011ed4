"""The helper models: all but the victim. Each has a role, and is loaded when it is first needed."""

import gc
import threading
from functools import cache, lru_cache
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from clarelib.errors import ClareError, check_names
from clarelib.language import ENGLISH, Language
from clarelib.models.roles import ROLES
from clarelib.models.runner import Runner

# Models are kept with their runner, so a second attack on the same device loads none again.
shared_runner = cache(Runner)
# While transformers loads a model, it changes how the whole process makes weights.
ONE_LOADS = threading.RLock()


# An attack holds its own models. The last few outlive it, so that the next need not load them.
@lru_cache(maxsize=4)
def _load(role: str, name: str, runner: Runner, language: Language) -> Any:
    gc.collect()  # so that a model that has gone out of use makes room first
    with ONE_LOADS:
        load = resolve_name(ROLES[role])
        offered = {"runner": runner, "language": language}
        taken = offered.keys() & signature(load).parameters
        return load(name, **{key: offered[key] for key in taken})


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

    def __getitem__(self, role: str) -> Any:
        if role not in self._loaded:
            self._loaded[role] = self._model_for(role)
        return self._loaded[role]

    def _model_for(self, role: str) -> object:
        chosen = self.chosen[role]
        if chosen is None:
            raise ClareError(
                f"this needs a {role} for {self.language.name}, and none is known; name one"
            )
        if not isinstance(chosen, str):
            return chosen

        for name in (chosen, self.language.models.get("spare_judge", chosen)):
            model = _load(role, name, self.runner, self.language)
            if role != "judge" or model.fingerprint != self.barred_judge:
                return model
        raise ClareError(f"{chosen} cannot judge attacks on itself; choose another judge")

    def name(self, role: str, load: bool = True) -> str:
        """What records call the role's model. Only loading it shows whether it is whole."""
        model = self[role] if load else self.chosen[role]
        return str(getattr(model, "name", model))
