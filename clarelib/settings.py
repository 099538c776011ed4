"""What an attack may do. Each ablation is a setting, and each data set of the paper a preset."""

import inspect
import math
import zlib
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Annotated, Any, Literal

import pydantic
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
)

from clarelib.errors import check_names, explained
from clarelib.language import find_language
from clarelib.text import KINDS

BASELINES = ("textfooler", "textfooler-lm", "bert-attack")


def _in_papers_order(actions: tuple[Any, ...]) -> tuple[Any, ...]:
    """And the others after them, so that the same actions always make the same run."""
    others = dict.fromkeys(action for action in actions if action not in KINDS)
    return (*(kind for kind in KINDS if kind in actions), *others)


def _with_its_code(part: object) -> object:
    """A function is known by its code too, so that a run is not resumed after it has changed."""
    if not isinstance(part, FunctionType):
        return part
    around = inspect.getclosurevars(part)
    values = [
        part.__code__,
        part.__defaults__,
        *around.nonlocals.values(),
        *around.globals.values(),
    ]
    return f"{part.__name__}#{zlib.crc32(repr(_constants(tuple(values))).encode()):08x}"


def _constants(value: object) -> object:
    """What is the same in any process. A list or a dictionary may be a log, and is left out."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _constants(value.co_consts)
    if isinstance(value, tuple):
        return [_constants(one) for one in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value if isinstance(value, str | int | float) else None


def _tidied(phrases: tuple[str, ...]) -> tuple[str, ...]:
    """In one spelling and one order, so that the same phrases always make the same run."""
    return tuple(sorted({" ".join(phrase.lower().split()) for phrase in phrases}))


_ONE_OR_MORE = BeforeValidator(
    lambda given: [given] if isinstance(given, str | FunctionType) else given
)
_AS_STRING = BeforeValidator(lambda given: None if given is None else str(given))
Share = Annotated[float, Field(ge=0, le=1)]
Similarity = Annotated[float, Field(ge=-1, le=1)]
Phrase = Annotated[str, Field(pattern=r"\S")]
Word = Annotated[str, Field(pattern=r"^\s*\S+\s*$")]
Function = Annotated[InstanceOf[FunctionType], PlainSerializer(_with_its_code, when_used="json")]
Actions = Annotated[
    tuple[str | Function, ...], Field(min_length=1), _ONE_OR_MORE, AfterValidator(_in_papers_order)
]


class Settings(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """All that a search is told. The defaults are those of the preset "paper"."""

    # --- The paper's method ---

    # Which of Replace, Insert and Merge may be used. Or "slip", or a function of your own.
    actions: Actions = KINDS
    # Functions of your own, which must all allow an edited text.
    constraints: Annotated[tuple[Function, ...], _ONE_OR_MORE] = ()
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
    # Whether a swear word or a slur may be written. With careful_words, none is.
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

    def k(self, kind: str) -> float:
        return {"replace": self.k_replace, "insert": self.k_insert, "merge": self.k_merge}[kind]

    def least_cosine(self, kind: str) -> float | None:
        """The similarity threshold for this action as a cosine, or None if it has no filter.

        An action that is not the paper's has that of Replace.
        """
        threshold: float | None = getattr(self, f"sim_{kind}", self.sim_replace)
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


def make_settings(
    preset: str = "paper",
    method: object = "clare",
    on_top: Mapping[str, Any] | None = None,
    /,
    **changes: Any,
) -> Settings:
    """A preset's values as they apply to the method, then those `on_top`, then the user's.

    The change `sim` sets all three similarity thresholds.
    """
    check_names([preset], PRESETS, "preset")
    check_names(changes, SETTING_NAMES, "setting")
    values = {**PRESETS[preset], **(on_top or {})}
    if method in BASELINES:
        # The ban on replacing adjectives and adverbs is CLARE's alone.
        values["protect_modifiers"] = False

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
    return Settings.model_construct(set(changes), **dict(checked))
