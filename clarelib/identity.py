"""A run's identity: all that decides a row's result. It says which records a run may resume, and names its file."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from clarelib.digest import digest
from clarelib.settings import Settings

Identity = Mapping[str, Any]

# What format 1 did not record. Each is left out at its default, so that a run of that format keeps its identity.
LATER_DEFAULTS = {"revision": 1, "draft": False}
# Raised when a method's decisions are corrected, so that no run mixes rows from before and after.
REVISIONS = {"textfooler": 2, "textfooler-lm": 2, "bert-attack": 2}


def make_identity(method: str, settings: Settings, models: Mapping[str, str]) -> dict[str, Any]:
    values = {"method": method, "revision": REVISIONS.get(method, 1), **models, **asdict(settings)}
    values["actions"] = list(settings.actions)
    return {key: value for key, value in values.items() if (key, value) not in LATER_DEFAULTS.items()}


def in_full(identity: Identity) -> dict[str, Any]:
    return LATER_DEFAULTS | dict(identity)


def is_outdated(identity: Identity) -> bool:
    return bool(in_full(identity)["revision"] < REVISIONS.get(identity["method"], 1))


def differences(recorded: Identity, wanted: Identity) -> list[str]:
    """In words, why the recorded run is not the wanted one."""
    if recorded.get("method") == wanted["method"] and is_outdated(recorded):
        return [f"{wanted['method']} has been corrected since"]
    recorded, wanted = in_full(recorded), in_full(wanted)
    # The same weights are the same victim, wherever their folder has moved.
    ignored = {"victim"} if wanted.get("victim_fingerprint") else set()
    return [
        f"{key} was {recorded.get(key)!r}, is now {wanted.get(key)!r}"
        for key in sorted((recorded.keys() | wanted.keys()) - ignored)
        if recorded.get(key) != wanted.get(key)
    ]


def records_name(identity: Identity, *rows: Any) -> str:
    """The file that a study keeps the run in. `rows` tell its data from other data."""
    return f"{identity['method']}-{digest([{**identity, 'victim': None}, *rows])}.jsonl"
