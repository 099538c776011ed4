"""A run's identity: all that decides a row's result. Only the same identity resumes a run."""

from collections.abc import Mapping, Sequence

from clarelib.results import Json, Label
from clarelib.settings import LABEL_RULE, TOPICS, Settings

# What format 1 did not record. Each is left out at its default, so old runs keep their identity.
# A new setting needs a line here.
LATER_DEFAULTS: Json = {
    "revision": 1,
    "on_label": None,
    "draft": False,
    "truncate": False,
    "target_label": None,
    "protect": [],
    "banned": [],
    "add_obscenities": True,
    "careful_words": False,
    "max_loss_rise": None,
    "max_task_doubt": None,
    "question": None,
    "undo": False,
    "side": "longer",
    "language": "en",
    "rephrase_top_k": 0,
    "least_entailment": None,
    "topics_from": None,
}
# A search's revision rises whenever its decisions change, so that no run mixes rows from before and
# after. A run from before a *correction* is wrong. One from before a *refinement* still stands.
CORRECTED = {"textfooler": 2, "textfooler-lm": 2, "bert-attack": 2}
REFINED = {"clare-frugal"}


def _first_right_revision(identity: Json) -> int:
    # The rules of careful_words have been corrected once, for every method.
    return CORRECTED.get(identity["method"], 1) + bool(identity.get("careful_words"))


def newest_revision(identity: Json) -> int:
    # The rules of careful_words have been refined once too.
    refinements = (identity["method"] in REFINED) + bool(identity.get("careful_words"))
    return _first_right_revision(identity) + refinements


def fitted(settings: Settings, classes: Sequence[Label], budget: int | None = None) -> Settings:
    """The settings, with those filled in that depend on the victim. What the user gave stays."""
    changes: Json = {"query_budget": budget}
    if settings.topics_from and len(classes) >= settings.topics_from:
        changes |= TOPICS
    not_given = changes.keys() - settings.model_fields_set
    return settings.model_copy(update={name: changes[name] for name in not_given})


def make_identity(
    method: str, settings: Settings, models: Mapping[str, str], on_label: str | None = None
) -> Json:
    chosen = settings.model_dump(mode="json")
    values = {
        "method": method,
        "revision": newest_revision({"method": method, **chosen}),
        **models,
        "on_label": on_label,
        **chosen,
    }
    return {
        key: value
        for key, value in values.items()
        if key not in LATER_DEFAULTS or value != LATER_DEFAULTS[key]
    }


def is_outdated(identity: Json) -> bool:
    """Whether the run's method has been corrected since."""
    return bool(identity.get("revision", 1) < _first_right_revision(identity))


def is_superseded(identity: Json) -> bool:
    """Whether the run's method has changed at all since."""
    return bool(identity.get("revision", 1) < newest_revision(identity))


def was_judged(identity: Json) -> bool:
    """Whether the run's search has held each success to the natural preset's rule for labels."""
    is_users_search = ":" in identity.get("method", "")  # which need not ask the judges
    is_as_strict = (identity.get("least_entailment") or 0) >= LABEL_RULE["least_entailment"]
    is_by_topic = identity.get("topics_from") and identity.get("max_task_doubt") is not None
    return bool(is_as_strict or is_by_topic or identity.get("judged")) and not is_users_search


def upgrade_step(recorded: Json, wanted: Json) -> str:
    """What to add to a call whose defaults have changed since it began the recorded run."""
    if not wanted.get("rephrase_top_k") or recorded.get("rephrase_top_k"):
        return ""
    if recorded.get("careful_words"):
        return "The natural preset has changed since, so begin a new file. The old one still opens."
    return (
        "By default only believable failures count now; to resume under the paper's settings, add "
        "--preset paper (preset='paper')."
    )


def differences(recorded: Json, wanted: Json) -> list[str]:
    """In words, why the recorded run is not the wanted one."""
    if recorded.get("method") == wanted["method"] and is_outdated(recorded):
        return [f"{wanted['method']} has been corrected since"]
    recorded = LATER_DEFAULTS | recorded
    wanted = LATER_DEFAULTS | wanted
    keys = recorded.keys() | wanted.keys()
    if wanted.get("victim_fingerprint"):
        # The same weights are the same victim, wherever their folder has moved.
        keys.discard("victim")
    return [
        f"{key} was {recorded.get(key)!r}, is now {wanted.get(key)!r}"
        for key in sorted(keys)
        if recorded.get(key) != wanted.get(key)
    ]
