"""A run's identity: all that decides a row's result. Only the same identity resumes a run."""

from collections.abc import Mapping

from clarelib.language import ENGLISH
from clarelib.results import Json
from clarelib.settings import BASELINES, Settings

# A search's revision rises whenever its decisions change, so that no run mixes two kinds of rows.
# For each method: (the first revision that is right, the newest). Any other has (1, 1).
REVISIONS = {**dict.fromkeys(BASELINES, (2, 2)), "clare-frugal": (1, 2)}
# What careful_words adds to each of those.
CAREFUL_REVISIONS = (1, 2)


def _revisions(identity: Json) -> tuple[int, int]:
    right, newest = REVISIONS.get(identity["method"], (1, 1))
    more_right, more_newest = CAREFUL_REVISIONS if identity["careful_words"] else (0, 0)
    return right + more_right, newest + more_newest


def make_identity(
    method: str, settings: Settings, models: Mapping[str, str], on_label: str | None = None
) -> Json:
    chosen = settings.model_dump(mode="json")
    _, revision = _revisions({"method": method, **chosen})
    return {"method": method, "revision": revision, **models, "on_label": on_label, **chosen}


def is_outdated(identity: Json) -> bool:
    """Whether the run's method has been corrected since, so that its results are wrong."""
    first_right, _ = _revisions(identity)
    return bool(identity["revision"] < first_right)


def is_superseded(identity: Json) -> bool:
    """Whether the run's method has changed at all since."""
    _, newest = _revisions(identity)
    return bool(identity["revision"] < newest)


def differences(recorded: Json, wanted: Json) -> list[str]:
    """In words, why the recorded run is not the wanted one."""
    if recorded["method"] == wanted["method"] and is_outdated(recorded):
        return [f"{wanted['method']} has been corrected since"]

    # A helper model that is not asked decides nothing.
    keys = wanted.keys() | (recorded.keys() - ENGLISH.models.keys())
    if wanted.get("victim_fingerprint"):
        # The same weights are the same victim, wherever their folder has moved.
        keys.discard("victim")
    return [
        f"{key} was {recorded.get(key)!r}, is now {wanted.get(key)!r}"
        for key in sorted(keys)
        if recorded.get(key) != wanted.get(key)
    ]
