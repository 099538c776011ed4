"""What an attack may do. Each ablation is a setting, and each data set of the paper a preset."""

import math
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from clarelib.errors import ClareError, check_names, explained
from clarelib.language import Language, find_language
from clarelib.text import KINDS, Kind

BASELINES = ("textfooler", "textfooler-lm", "bert-attack")
OUR_METHODS = ("clare-natural", "clare-frugal", "clare-labels")


def _in_papers_order(kinds: tuple[Kind, ...]) -> tuple[Kind, ...]:
    return tuple(kind for kind in KINDS if kind in kinds)


def _tidied(phrases: tuple[str, ...]) -> tuple[str, ...]:
    """In one spelling and one order, so that the same phrases always make the same run."""
    return tuple(sorted({" ".join(phrase.lower().split()) for phrase in phrases}))


_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_AS_STRING = BeforeValidator(lambda given: None if given is None else str(given))
Share = Annotated[float, Field(ge=0, le=1)]
Similarity = Annotated[float, Field(ge=-1, le=1)]
Phrase = Annotated[str, Field(pattern=r"\S")]
Word = Annotated[str, Field(pattern=r"^\s*\S+\s*$")]
Actions = Annotated[
    tuple[Kind, ...], Field(min_length=1), _ONE_OR_MORE, AfterValidator(_in_papers_order)
]


class Settings(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """All that a search is told. The defaults are those of the preset "paper"."""

    # --- The paper's method ---

    # Which of Replace, Insert and Merge may be used.
    actions: Actions = KINDS
    # How many of the infiller's words are looked at, for each mask.
    top_k: PositiveInt = 50
    # The paper's k: the infiller's probability for a candidate must be above this.
    k_replace: Share = 5e-4
    k_insert: Share = 0.0
    k_merge: Share = 5e-3
    # The paper's l: an edited window's similarity must be above this. None is no filter.
    sim_replace: Similarity | None = 0.6
    sim_insert: Similarity | None = 0.6
    sim_merge: Similarity | None = 0.6
    # The scale of those three. The authors' code uses 1 - arccos(cosine).
    sim_scale: Literal["arccos", "cosine"] = "arccos"
    # How many words around an edit are compared.
    window: PositiveInt = 15
    # The paper's T: the most edits in one row.
    max_edits: NonNegativeInt | None = None
    # The largest share of a row's words that may be modified.
    max_modified: Share | None = None
    # The most texts that the victim may be asked about, for one row.
    query_budget: NonNegativeInt | None = None
    # Negations and auxiliaries stay, and nothing is inserted right after one.
    protect_negations: bool = True
    # Whether a negation may be written.
    add_negations: bool = False
    # Adjectives and adverbs are not replaced. In a review, they are the verdict.
    protect_modifiers: bool = False
    # For clare-released: how far an edit must lower the gold label's probability.
    least_drop: Share = 1e-5
    # For the ablation without the infiller: how many random words are drawn for each mask.
    random_words: NonNegativeInt = 0

    # --- Ours ---

    # An entailment model must find that the edits do not contradict the original.
    keep_label: bool = False
    # With a row's text, it decides every random choice.
    seed: NonNegativeInt = 0
    # Estimates from the victim's weights choose which candidates it is asked about.
    draft: bool = False
    # Attack the beginning of a row that is too long, and do not refuse it.
    truncate: bool = False
    # A success must get this class, and not just any wrong one.
    target_label: Annotated[str | None, _AS_STRING] = None
    # Phrases that are never touched.
    protect: Annotated[tuple[Phrase, ...], _ONE_OR_MORE, AfterValidator(_tidied)] = ()
    # Words that are never written.
    banned: Annotated[tuple[Word, ...], _ONE_OR_MORE, AfterValidator(_tidied)] = ()
    # Whether a swear word or a slur may be written. With careful_words, none ever is.
    add_obscenities: bool = True
    # Names and numbers stay, and a new word must suit the grammar of its place.
    careful_words: bool = False
    # If not 0, a word is replaced only by one of this many that the infiller finds to say the same.
    rephrase_top_k: NonNegativeInt = 0
    # The words around an edit must entail their original, and it them, with over this probability.
    least_entailment: Share | None = None
    # The most that a language model's mean loss may rise in the window around an edit.
    max_loss_rise: Annotated[float, Field(ge=-10, le=10)] | None = None
    # The most that the task judge's probability of the gold label may fall.
    max_task_doubt: Share | None = None
    # A victim with this many named classes or more sorts by topic. `topics=True` makes it 2.
    topics_from: PositiveInt | None = None
    # What the task judge is asked, if the question made from the class names does not fit.
    question: str | None = None
    # Take back each edit that the success does not need.
    undo: bool = False
    # Which text of a pair is edited. The paper edits the longer.
    side: Literal["longer", "shorter", "text", "text_pair"] = "longer"
    # The code of the rows' language.
    language: Annotated[str, AfterValidator(lambda code: find_language(code).code)] = "en"

    @property
    def judges(self) -> list[str]:
        """The roles of the models, besides the similarity filter, that may turn an edit away."""
        is_asked = {
            "judge": self.keep_label or self.least_entailment is not None,
            "language_model": self.max_loss_rise is not None,
            "task_judge": self.max_task_doubt is not None,
        }
        return [role for role in is_asked if is_asked[role]]

    @property
    def has_filter(self) -> bool:
        return any(self.least_cosine(kind) is not None for kind in self.actions)

    def k(self, kind: Kind) -> float:
        return {"replace": self.k_replace, "insert": self.k_insert, "merge": self.k_merge}[kind]

    def least_cosine(self, kind: Kind) -> float | None:
        """The similarity threshold for this action as a cosine, or None if it has no filter."""
        threshold: float | None = getattr(self, f"sim_{kind}")
        if threshold is None or self.sim_scale == "cosine":
            return threshold
        return math.cos(1 - threshold)


SETTING_NAMES = ["sim", "topics", *Settings.model_fields]


def thresholds(value: float | None) -> dict[str, float | None]:
    """One similarity threshold for all three actions."""
    return {f"sim_{kind}": value for kind in KINDS}


_TOPIC = {"sim_insert": None, "sim_merge": 0.7, "protect_negations": False, "add_negations": True}
_PAIR = {**thresholds(0.7), "add_negations": True}
_SENTIMENT = {"protect_modifiers": True, "add_negations": True}

# The values of the authors' released code.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "ag_news": {**_TOPIC, "least_drop": 5e-4},
    "dbpedia": {**_TOPIC, "least_drop": 1e-5},
    "yelp": {**_SENTIMENT, **thresholds(0.7), "least_drop": 1e-6},
    "sst2": {**_SENTIMENT, "least_drop": 1e-5},
    "mnli": {**_PAIR, "least_drop": 1e-6},
    "qnli": {**_PAIR, "least_drop": 1e-6},
    "qqp": {**_PAIR, "least_drop": 1e-4},
    "mrpc": {**_PAIR, "least_drop": 1e-2},
}
# Ours, for successes that a person would believe. It may go on top of a data set's preset.
NATURAL: dict[str, Any] = {
    # A new word is likely in its place, is good grammar there, and says what the old one said.
    "actions": ("replace", "insert"),
    "top_k": 100,
    "k_replace": 5e-4,
    "k_insert": 5e-3,
    "careful_words": True,
    "rephrase_top_k": 16,
    "protect_negations": True,
    "add_negations": False,
    # Judges check that it does, in place of the similarity filter.
    "max_loss_rise": 0.4,
    "least_entailment": 0.8,
    **thresholds(None),
    # The fewer the edits, the fewer the chances for a bad one.
    "max_edits": 3,
    "undo": True,
}
# A text keeps its topic under edits that add to its meaning, so entailment asks too much there.
# They must only not contradict the text, and the task judge must still give it its class.
TOPICS = {"least_entailment": None, "keep_label": True, "max_task_doubt": 0.1, "k_insert": 1e-3}
# The part of NATURAL that speaks of the label. The rest is about fluency.
LABEL_RULE = {"least_entailment": NATURAL["least_entailment"]}

Preset = str | Sequence[str] | None


def preset_names(preset: Preset) -> list[str]:
    if isinstance(preset, str):
        return [name.strip() for name in preset.split(",")]
    return list(preset or ())


def default_method(preset: Preset) -> str:
    """To name a preset of the paper, and not ours, is to ask for the paper's method."""
    names = preset_names(preset)
    return "clare" if names and "natural" not in names else "clare-natural"


def make_settings(preset: Preset = None, method: object = "clare", **changes: Any) -> Settings:
    """The presets' values as they apply to the method, with the user's changes on top.

    With no preset, our own methods look for believable failures. A published method, or a user's
    own, runs as in the paper. The change `sim` sets all three similarity thresholds.
    """
    names = preset_names(preset) or ["natural" if method in OUR_METHODS else "paper"]
    check_names(names, ["natural", *PRESETS], "preset")
    check_names(changes, SETTING_NAMES, "setting")
    from_paper = [name for name in names if name in PRESETS]
    if len(from_paper) > 1:
        raise ClareError(f"the presets {' and '.join(from_paper)} cannot be joined; choose one")

    values = dict(PRESETS[from_paper[0]]) if from_paper else {}
    if "natural" in names:
        values |= NATURAL
    if method in BASELINES:
        # The ban on replacing adjectives and adverbs is CLARE's alone.
        values["protect_modifiers"] = False
    language = find_language(changes.get("language", "en"))
    values |= _without_unsupported(Settings(**values), language)
    if changes.get("sim_scale") == "cosine":
        # Thresholds that are not given keep their meaning: as a cosine, 0.6 would filter nothing.
        unchanged = Settings(**values)
        values |= {f"sim_{kind}": unchanged.least_cosine(kind) for kind in KINDS}
    if "sim" in changes:
        values |= thresholds(changes.pop("sim"))
    try:
        if pydantic.TypeAdapter(bool).validate_python(changes.pop("topics", False)):
            values["topics_from"] = 2
        checked = Settings(**values | changes)
    except pydantic.ValidationError as error:
        raise explained(error) from None
    # It remembers what the user gave, which nothing that depends on the victim may change.
    settings = Settings.model_construct(set(changes), **dict(checked))
    if method in BASELINES and "synonyms" not in language.models:
        raise ClareError(f"{method} rests on English words, and cannot attack {language.name}")
    if "merge" in settings.actions and not language.has_tagger:
        raise ClareError(f"Merge needs a tagger, and there is none for {language.name}")
    return settings


def _without_unsupported(settings: Settings, language: Language) -> dict[str, Any]:
    """The changes that leave out of a preset what the language cannot support. Each is named."""
    changes: dict[str, Any] = {}
    left_out = []
    if not language.has_tagger:
        need_tags = ("insert", "merge") if settings.careful_words else ("merge",)
        changes["actions"] = [kind for kind in settings.actions if kind not in need_tags]
        left_out += [kind.title() for kind in settings.actions if kind in need_tags]
        if settings.protect_modifiers:
            changes["protect_modifiers"] = False
            left_out.append("protect_modifiers")
    if settings.max_loss_rise is not None and "language_model" not in language.models:
        # Nothing else guards the grammar then, so the edits must be few and very close.
        changes |= {"max_loss_rise": None, "max_edits": 1, "least_entailment": 0.95}
        left_out.append("the judge of fluency (max_loss_rise)")
    if left_out:
        warnings.warn(f"left out for {language.name}: {', '.join(left_out)}", stacklevel=2)
    return changes
