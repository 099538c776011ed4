"""The settings for a model's owner, which go on top of the paper's."""

import warnings
from collections.abc import Sequence
from typing import Any

from clarelib import settings as of_paper
from clarelib.errors import ClareError, check_names
from clarelib.language import Language, find_language
from clarelib.results import Json, Label
from clarelib.search import Search, parts_for
from clarelib.settings import BASELINES, PRESETS, Settings, thresholds
from clarelib.text import KINDS

DEFAULT_METHOD = "clare-natural"
OUR_METHODS = (DEFAULT_METHOD, "clare-frugal", "clare-labels")

# Ours, for successes that a person would believe. It may go on top of a data set's preset.
NATURAL: dict[str, Any] = {
    # A new word is likely in its place, is good grammar there, and says what the old one said.
    "actions": ("replace", "insert", "slip"),
    "top_k": 100,
    "k_replace": 5e-4,
    "k_insert": 5e-3,
    "careful_words": True,
    "rephrase_top_k": 16,
    "protect_negations": True,
    "add_negations": False,
    # Judges check that it does, in place of the similarity filter.
    "max_loss_rise": 0.4,
    "least_entailment": 0.95,
    **thresholds(None),
    # The fewer the edits, the fewer the chances for a bad one.
    "max_edits": 3,
    "undo": True,
}
# A text keeps its topic under edits that add to its meaning, so entailment asks too much there.
# They must only not contradict the text, and the task judge must still give it its class.
TOPICS: Json = {
    "least_entailment": None,
    "keep_label": True,
    "max_task_doubt": 0.1,
    "k_insert": 1e-3,
}
# What is asked of an edit that only has to keep its label, and that no search has picked out.
LABEL_RULE: Json = {"least_entailment": 0.8}

# What `augment` changes in NATURAL, for English.
AUGMENTING: Json = {"actions": [*KINDS, "slip"], **LABEL_RULE}

Preset = str | Sequence[str] | None


def preset_names(preset: Preset) -> list[str]:
    if isinstance(preset, str):
        return [name.strip() for name in preset.split(",")]
    return list(preset or ())


def default_method(preset: Preset) -> str:
    """To name a preset of the paper, and not ours, is to ask for the paper's method."""
    names = preset_names(preset)
    return "clare" if names and "natural" not in names else DEFAULT_METHOD


def make_settings(
    preset: Preset = None, method: str | Search = "clare", **changes: Any
) -> Settings:
    """With no preset, our own methods look for believable failures, and all others do not."""
    names = preset_names(preset) or ["natural" if method in OUR_METHODS else "paper"]
    check_names(names, ["natural", *PRESETS], "preset")
    papers, *more = [name for name in names if name in PRESETS] or ["paper"]
    if more:
        raise ClareError(f"the presets {papers} and {more[0]} cannot be joined; choose one")

    language = find_language(changes.get("language", "en"))
    if method in BASELINES and "synonyms" not in language.models:
        raise ClareError(f"{method} rests on English words, and cannot attack {language.name}")

    on_top = NATURAL if "natural" in names else {}
    if not language.has_tagger:
        unchanged = of_paper.make_settings(papers, method, on_top)
        on_top = on_top | _without_unsupported(unchanged, language, "actions" not in changes)
    settings = of_paper.make_settings(papers, method, on_top, **changes)
    if "merge" in settings.actions and not language.has_tagger:
        raise ClareError(f"Merge needs a tagger, and there is none for {language.name}")
    parts_for(settings, method)  # so that a wrong method or action is named before any model loads
    return settings


def _without_unsupported(settings: Settings, language: Language, warn: bool) -> Json:
    """The changes that leave out of a preset what the language cannot support. Each is named."""
    impossible = ["merge"]
    if settings.careful_words:
        impossible.append("insert")
        if "infiller" not in language.models:
            impossible.append("replace")
    changes: Json = {"actions": [kind for kind in settings.actions if kind not in impossible]}
    left_out = [str(kind).title() for kind in settings.actions if kind in impossible]

    if settings.protect_modifiers:
        changes["protect_modifiers"] = False
        left_out.append("protect_modifiers")
    if settings.max_loss_rise is not None:
        changes["max_loss_rise"] = None
        left_out.append("the judge of fluency (max_loss_rise)")

    if warn:
        warnings.warn(f"left out for {language.name}: {', '.join(left_out)}", stacklevel=2)
    return changes


def fitted(
    settings: Settings,
    method: object,
    classes: Sequence[Label],
    query_budget: int | None = None,
    can_draft: bool = False,
) -> Settings:
    """The settings, with those filled in that depend on the victim. What the user gave stays."""
    changes: Json = {"query_budget": query_budget}
    if settings.topics_from and len(classes) >= settings.topics_from:
        changes |= TOPICS
    if method == DEFAULT_METHOD:
        changes["draft"] = can_draft

    not_given = changes.keys() - settings.model_fields_set
    return settings.model_copy(update={name: changes[name] for name in not_given})
