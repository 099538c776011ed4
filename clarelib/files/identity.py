"""A run's identity: all that decides a row's result. It says which records a run may resume, and names its file."""

from collections.abc import Mapping
from dataclasses import asdict

from clarelib.files.digest import digest
from clarelib.results import Json
from clarelib.settings import Settings

# What format 1 did not record. Each is left out at its default, so that a run of that format keeps its identity.
LATER_DEFAULTS: Json = {"revision": 1, "protect": [], "banned": []}
LATER_DEFAULTS |= dict.fromkeys(["draft", "truncate", "careful_words", "undo"], False)
LATER_DEFAULTS |= dict.fromkeys(["on_label", "target_label", "max_loss_rise", "max_task_doubt", "question"])
# Raised when a method's decisions are corrected, so that no run mixes rows from before and after.
REVISIONS = {"textfooler": 2, "textfooler-lm": 2, "bert-attack": 2}


def make_identity(method: str, settings: Settings, models: Mapping[str, str], on_label: str | None = None) -> Json:
    values: Json = {"method": method, "revision": REVISIONS.get(method, 1), **models, "on_label": on_label}
    values |= {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(settings).items()}
    return {key: value for key, value in values.items() if (key, value) not in LATER_DEFAULTS.items()}


def in_full(identity: Json) -> Json:
    return LATER_DEFAULTS | dict(identity)


def is_outdated(identity: Json) -> bool:
    return bool(in_full(identity)["revision"] < REVISIONS.get(identity["method"], 1))


def differences(recorded: Json, wanted: Json) -> list[str]:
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


def records_name(identity: Json, *rows: object) -> str:
    """The file that a study keeps the run in. `rows` tell its data from other data."""
    return f"{identity['method'].rpartition(':')[2]}-{digest([{**identity, 'victim': None}, *rows])}.jsonl"
