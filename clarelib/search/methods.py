"""Each published method as a search with its parts, and the parts that the settings add."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from clarelib.errors import ClareError, check_names
from clarelib.search import baselines, clare, constraints, drafts, released
from clarelib.search.actions import INSERT, MERGE, REPLACE, likely_words, random_words
from clarelib.search.editor import ActionType, Constraint, Parts
from clarelib.search.own import own_action, own_constraint
from clarelib.search.target import Outcome, Target
from clarelib.settings import Settings
from clarelib.text import KINDS

Search = Callable[[Target], Outcome]


class Method(NamedTuple):
    search: Search
    # Its own form of those of the paper's actions that it has.
    actions: Mapping[str, ActionType] = {"replace": REPLACE, "insert": INSERT, "merge": MERGE}
    # Its filter, and any other constraint that is its alone.
    constraints: Sequence[type[Constraint]] = (constraints.Similar,)
    # The same search on draft scores, if it has one.
    drafted: Search | None = None
    # The helper models that the search itself asks.
    models: tuple[str, ...] = ()
    # Whether it reads the victim's probabilities, and not only its label.
    needs_scores: bool = True


METHODS = {
    "clare": Method(clare.search, drafted=drafts.search),
    "clare-released": Method(released.search, released.ACTIONS, drafted=drafts.released_search),
    "textfooler": Method(
        baselines.replace_greedily,
        {"replace": baselines.SYNONYM},
        [baselines.SimilarUnlessShort, baselines.MostSimilarFirst],
    ),
    "textfooler-lm": Method(
        baselines.replace_greedily,
        {"replace": baselines.SYNONYM},
        [baselines.SimilarUnlessShort, baselines.MostSimilarFirst, baselines.MostFluentFifth],
    ),
    "bert-attack": Method(
        partial(baselines.replace_greedily, max_modified=baselines.BERT_ATTACK_MAX_MODIFIED),
        {"replace": baselines.BERT_PREDICTION},
    ),
}

# The actions that any method may add to its own, by name.
ACTIONS: dict[str, ActionType] = {}

# When each constraint is part of an attack, whatever its method.
CONSTRAINTS: dict[type[Constraint], Callable[[Settings], object]] = {
    constraints.KeepProtected: lambda settings: True,
    constraints.KeepSharedWords: lambda settings: True,
    constraints.KeepNegations: lambda settings: settings.protect_negations,
    constraints.NothingAfterNegations: (
        lambda settings: settings.protect_negations and not settings.careful_words
    ),
    constraints.KeepModifiers: lambda settings: settings.protect_modifiers,
    constraints.NoNegations: lambda settings: not settings.add_negations,
    constraints.NoObscenities: lambda settings: not settings.add_obscenities,
    constraints.NoBannedWords: lambda settings: settings.banned,
}


def parts_for(settings: Settings, method: str | Search = "clare") -> Parts:
    """The settings as a list of parts. One that is left out costs nothing, and loads no model."""
    own = find_method(method)
    actions = _actions(own, settings)
    chosen = [part for part, is_wanted in CONSTRAINTS.items() if is_wanted(settings)]
    chosen += map(own_constraint, settings.constraints)
    chosen += own.constraints

    if all(settings.least_cosine(kind) is None for kind in actions):
        chosen = [part for part in chosen if not issubclass(part, constraints.Similar)]
    if all(action.keeps_meaning for action in actions.values()):
        chosen = [part for part in chosen if not part.guards_meaning]
    return Parts(actions, chosen)


def _actions(method: Method, settings: Settings) -> dict[str, ActionType]:
    known = {**method.actions, **ACTIONS}
    actions: dict[str, ActionType] = {}
    for wanted in settings.actions:
        if callable(wanted):
            if wanted.__name__ in {*KINDS, *known, *actions}:
                raise ClareError(f"two actions are named {wanted.__name__}; rename one")
            actions[wanted.__name__] = own_action(wanted)
        elif wanted in known:
            actions[wanted] = known[wanted]
            if settings.random_words and known[wanted].propose is likely_words:
                actions[wanted] = known[wanted]._replace(propose=random_words)
        else:  # a baseline passes over Insert and Merge
            check_names([wanted], [*KINDS, *ACTIONS], "name in actions")

    if not actions:
        raise ClareError(f"this method has none of those actions, only {', '.join(known)}")
    return actions


def method_name(method: str | Search) -> str:
    """What records call it. For a user's own search, that is its module and its name."""
    return method if isinstance(method, str) else f"{method.__module__}:{method.__qualname__}"


def find_method(method: str | Search) -> Method:
    if isinstance(method, str):
        check_names([method], METHODS, "method")
        return METHODS[method]
    if inspect.isgeneratorfunction(method) and hasattr(method, "__qualname__"):
        return Method(method, drafted=method, needs_scores=False)
    raise ClareError(f"{method!r} is no search: name a method, or give a generator function")
