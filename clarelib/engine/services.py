"""Which model answers which request, and how many of its answers are remembered."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from lru import LRU

from clarelib import requests
from clarelib.engine.scheduler import Cache, Pooling, RequestKind, Service
from clarelib.models.helpers import Helpers
from clarelib.models.runner import Runner
from clarelib.models.victims.victim import Victim

CACHE_SIZE = 100_000  # small answers, for each kind of request
GPU_POOLING = Pooling(rows=64, items=4096, lanes=3)


class _Answerer(NamedTuple):
    role: str
    ask: Callable[[Any, list[Any]], Any]  # from the role's model and the items, to their answers
    size: int = 1  # how many small answers take as much memory as one of these


_ANSWERERS: dict[RequestKind, _Answerer] = {
    requests.Fill: _Answerer("infiller", lambda model, masks: model.fill(masks), 40),
    requests.Sketch: _Answerer("infiller", lambda model, masks: model.sketch(masks), 40),
    requests.Rephrase: _Answerer("infiller", lambda model, at: model.rephrase(at), 20),
    requests.Vocabulary: _Answerer("infiller", lambda model, _: [model.vocabulary()]),
    requests.Compare: _Answerer("encoder", lambda model, pairs: model.compare(pairs)),
    requests.Embed: _Answerer("encoder", lambda model, texts: model.embed(texts), 10),
    requests.Synonyms: _Answerer("synonyms", lambda model, words: model.neighbours(words), 10),
    requests.Loss: _Answerer("language_model", lambda model, texts: model.loss(texts)),
    requests.Substitute: _Answerer("substituter", lambda model, at: model.substitute(at), 40),
    requests.Opinion: _Answerer("task_judge", lambda model, asked: model.opinions(asked)),
    requests.Judge: _Answerer("judge", lambda model, changes: model.doubt(changes)),
    requests.Entail: _Answerer("judge", lambda model, pairs: model.entailment(pairs)),
}
_DRAFTS_SIZE = 5000  # one answer holds the drafts of all of a row's candidates


def pooling_for(runner: Runner) -> Pooling:
    return GPU_POOLING if runner.device.type == "cuda" else Pooling()


def _new_cache(size: int) -> Cache:
    return LRU(max(1, size))


@lru_cache(maxsize=2 * len(_ANSWERERS))
def _shared_cache(size: int, *key: object) -> Cache:
    """A helper model's answers hold for any victim, so the next attack in this process has them."""
    return _new_cache(size)


def helper_services(helpers: Helpers, cache_size: int = CACHE_SIZE) -> dict[RequestKind, Service]:
    def ask(answerer: _Answerer, items: list[Any]) -> Any:
        return answerer.ask(helpers[answerer.role], items)

    services = {}
    for kind, answerer in _ANSWERERS.items():
        size = cache_size // answerer.size
        model = helpers.chosen[answerer.role]
        # Which model is the judge depends on the victim. A model given as an object has no name.
        if isinstance(model, str) and answerer.role != "judge":
            cache = _shared_cache(size, kind.__name__, model, helpers.runner, helpers.language)
        else:
            cache = _new_cache(size)
        services[kind] = Service(partial(ask, answerer), cache)
    return services


def victim_services(victim: Victim, cache_size: int) -> dict[RequestKind, Service]:
    services: dict[RequestKind, Service] = {
        requests.Classify: Service(victim.classify, _new_cache(cache_size)),
        requests.Confirm: Service(victim.confirm, _new_cache(cache_size)),
    }
    if victim.draft:
        services[requests.Draft] = Service(victim.draft, _new_cache(cache_size // _DRAFTS_SIZE))
    return services
