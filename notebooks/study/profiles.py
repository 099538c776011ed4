"""A profile: the data, models and sizes that the notebooks run with. Each key is a parameter."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from clarelib.errors import ClareError, check_names, explained
from clarelib.files.values import read_value
from clarelib.results import Json
from clarelib.search import METHODS
from clarelib.settings import Similarity, make_settings

from . import sampled
from .datasets import SOURCES, Source
from .folders import home
from .plans import VictimPlan

TEXTCNN = "textcnn"
OUR_PROFILES = ("demo", "cpu", "paper")
# A change to one of these mappings need not repeat the rest of it.
_CHANGED_IN_PART = ("victim", "textcnn", "large_victim")
# The keys whose values are names of data sets, or are given by data set.
_NAMING_DATASETS = (
    "main_datasets", "extra_datasets", "beyond_datasets", "draft_datasets", "only", "split",
    "n_train", "trained_victims", "victim_changes",
)  # fmt: skip
# Whoever changes one of these keys wants the victims trained anew.
_TRAINING_KEYS = {"victim", "victim_changes", "n_train"}
_STRICT = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)


# papermill's -p gives a list or a mapping as one string.
def _parsed(value: object) -> object:
    return read_value(value) if isinstance(value, str) else value


def _listed(value: object) -> object:
    return read_value(f"[{str(value).strip('[]')}]") if isinstance(value, str | float) else value


_PARSED = BeforeValidator(_parsed)
Names = Annotated[list[str], BeforeValidator(_listed)]
Shares = Annotated[list[Annotated[float, Field(gt=0, le=1)]], BeforeValidator(_listed)]
Mapping = Annotated[Json, _PARSED]
Split = Literal["test", "paper_eval", "validation", "train"]


@pydantic.dataclasses.dataclass(frozen=True, config=_STRICT)
class Recipe:
    """How a victim is trained."""

    base: str  # a pretrained encoder, or "textcnn"
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch_size: PositiveInt = 32
    max_tokens: PositiveInt = 128
    seed: NonNegativeInt = 0
    bf16: bool = False  # for the products only: the weights stay in fp32
    lora_rank: PositiveInt | None = None  # train only an adapter of this rank, and the head
    int8: bool | None = None  # for an adapter's frozen layers: fast on a CPU that has no bf16

    def __post_init__(self) -> None:
        if self.int8 and not self.lora_rank:
            raise ValueError("int8 is for an adapter's frozen layers, so it needs a lora_rank")

    @property
    def precision(self) -> str:
        return "int8" if self.int8 else "bf16" if self.bf16 else "fp32"

    def stored(self) -> Json:
        """What is unset is left out, so that a new key renames no checkpoint."""
        return {name: value for name, value in asdict(self).items() if value is not None}


class Trained(pydantic.BaseModel):
    """A victim that needs no training."""

    model_config = _STRICT
    model: str  # a hub name or a folder
    classes: list[str] | None = None  # the data set's labels, in the order of the model's outputs


def _key(meaning: str, default: object = ...) -> Any:
    return Field(default, description=meaning)


class Profile(pydantic.BaseModel):
    model_config = _STRICT

    # The data
    main_datasets: Names = _key("the data sets of Tables 1 and 2")
    extra_datasets: Names = _key("the data sets of Tables 9 and 10")
    beyond_datasets: Names = _key("the data sets of 07_beyond")
    draft_datasets: Names = _key("attacked with and without drafts; the last in fp32 too")
    focus: str = _key("the data set of Figure 2, and of Tables 3 and 5 to 8")
    own_datasets: Annotated[dict[str, Source], _PARSED] = _key("see docs/batch-jobs.md", {})
    only: Names | None = _key("the data sets to compute now; tables still show all", None)
    split: Annotated[Split | dict[str, Split], _PARSED] = _key(
        "test, the authors' paper_eval, or validation to tune on"
    )
    seed: NonNegativeInt = _key("of the sample, the searches and the victims")
    victim_seed: NonNegativeInt | None = _key("of the victims alone, if it is another", None)

    # How many rows
    n_examples: PositiveInt = _key("rows in Table 2; no attack has more")
    n_other: PositiveInt = _key("rows in the other tables")
    n_exact: PositiveInt | None = _key("rows that a drafted clare also attacks exactly", None)
    n_speed: PositiveInt = _key("rows in a timing")
    n_accuracy: PositiveInt | None = _key("test rows behind an accuracy; None is all")
    n_validation: PositiveInt = _key("training rows held out to choose the best epoch")
    n_train: Annotated[PositiveInt | dict[str, PositiveInt] | None, _PARSED] = _key(
        "training rows, or so many for each data set; None is all"
    )
    n_augmented: PositiveInt | None = _key("Table 8's 100%; None is the official training set's")

    # The victims
    trained_victims: Annotated[dict[str, Trained], _PARSED] = _key("by data set: a model", {})
    victim: Mapping = _key("how any other is trained: base, epochs, learning_rate, lora_rank")
    victim_changes: Annotated[dict[str, Json], _PARSED] = _key("by data set: changes to that")
    retrained_changes: Mapping = _key("changes to that recipe for the victims of 07_beyond")
    large_victim: Annotated[Json | None, _PARSED] = _key(
        "Table 2's own trained_victims and other keys, or None"
    )
    textcnn: Mapping = _key("the TextCNN's recipe")

    # The attacks
    settings: Mapping = _key("changes to every attack's settings, as {sim: 0.7}")
    baselines: Annotated[dict[str, Json], _PARSED] = _key("by method: its changes in Table 2", {})
    draft: bool = _key("whether clare and clare-released run on draft scores", False)
    encoder: str = _key("the similarity filter's model")
    sim_encoder: str = _key("the Sim metric's model")
    synonyms: str = _key("TextFooler's: auto, demo, or a file")
    infillers: Names = _key("compared with distilroberta in Table 6")
    random_words: PositiveInt = _key("for each mask, in the ablation without the masked LM")
    sweep: Annotated[list[Similarity], BeforeValidator(_listed)] = _key("Figure 2's thresholds")
    speed_cases: Annotated[dict[str, Json], _PARSED] = _key("see data/profiles/cpu.yml", {})

    # Table 8
    augment_method: str = _key("the method that makes the adversarial rows, or clare-sampled")
    augment_edits: PositiveInt | None = _key("the most edits in one of those rows", None)
    augment_shares: Shares = _key("the shares of n_augmented that are trained on", [1.0, 0.1])
    n_seeds: PositiveInt = _key("how often each victim is trained, with another seed", 1)

    # The machine
    textattack_python: str | None = _key("an interpreter that has TextAttack, to time it", None)
    device: str = _key("auto, cpu, cuda, cuda:1 or mps", "auto")
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = _key("of the searches", "auto")
    workers: PositiveInt | None = _key("engines to run under Ray", None)
    ray_address: str | None = _key("a running Ray cluster", None)

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        check_names([self.focus], self.sources, "data set in focus")
        for key in _NAMING_DATASETS:
            names = getattr(self, key)
            if isinstance(names, list | dict):
                check_names(names, self.sources, f"data set in {key}")
        self._check_recipes()
        if self.large_victim:
            self.against_large_victim()
        check_names([self.augment_method], [*METHODS, sampled.NAME], "method")
        for source in self.sources.values():
            make_settings(source.preset, **self.settings)
        return self

    def _check_recipes(self) -> None:
        cases: list[tuple[str, VictimPlan, Json]] = [
            ("victim", VictimPlan(""), {}),
            ("textcnn", VictimPlan("", "textcnn"), {}),
            *(("victim_changes", VictimPlan(dataset), {}) for dataset in self.victim_changes),
            ("retrained_changes", VictimPlan(""), self.retrained_changes),
        ]
        for key, victim, changes in cases:
            try:
                self.recipe(victim, **changes)
            except pydantic.ValidationError as error:
                raise explained(error, key) from None

    def against_large_victim(self, fixed: Collection[str] = ()) -> "Profile":
        """With the changes in `large_victim`, but for those to the `fixed` keys.

        Its main data sets are those that have a victim there, and may be none.
        """
        own = {key: value for key, value in (self.large_victim or {}).items() if key not in fixed}
        covered = [name for name in self.main_datasets if name in own.get("trained_victims", {})]
        own |= {"main_datasets": covered, "large_victim": None}
        return self.with_changes(own, "large_victim")

    def with_changes(self, changes: Json, source: str) -> "Profile":
        """`source` is the key that holds the changes. An error names it."""
        check_names(changes, KEYS, f"key in {source}")
        try:
            return Profile(**changed(self.model_dump(), changes))
        except pydantic.ValidationError as error:
            raise explained(error, source) from None

    @property
    def sources(self) -> dict[str, Source]:
        return SOURCES | self.own_datasets

    @property
    def datasets(self) -> list[str]:
        return self.main_datasets + self.extra_datasets

    @property
    def training_seed(self) -> int:
        return self.seed if self.victim_seed is None else self.victim_seed

    def preset_of(self, dataset: str) -> str:
        return self.sources[dataset].preset or "paper"

    def split_of(self, dataset: str, wanted: str | None = None) -> str:
        usual = self.split.get(dataset, "test") if isinstance(self.split, dict) else self.split
        return wanted or usual

    def train_size(self, dataset: str) -> int | None:
        return self.n_train.get(dataset) if isinstance(self.n_train, dict) else self.n_train

    def sample_size(self, dataset: str, wanted: int | None = None) -> int:
        is_further = dataset in self.extra_datasets and dataset not in self.main_datasets
        usual = self.n_other if is_further else self.n_examples
        return min(wanted or usual, self.n_examples)

    def trained(self, victim: VictimPlan) -> Trained | None:
        """The profile's entry for this victim, if it is already trained."""
        if victim != VictimPlan(victim.dataset):
            return None
        return self.trained_victims.get(victim.dataset)

    def recipe(self, victim: VictimPlan, **changes: Any) -> Recipe:
        values: Json = {"seed": self.training_seed}
        if victim.model == TEXTCNN:
            values["base"] = TEXTCNN
        values |= getattr(self, victim.model)
        if victim.model == "victim":
            values |= self.victim_changes.get(victim.dataset, {})
        recipe = Recipe(**values | changes)
        return replace(recipe, seed=recipe.seed + victim.repeat)


KEYS = list(Profile.model_fields)


def profile_path(name: str) -> Path:
    given = Path(name).expanduser()
    if name.endswith((".yml", ".yaml")):
        places = [given, home() / given]
    else:
        places = [home() / "data" / "profiles" / f"{name}.yml"]
    for place in places:
        if place.is_file():
            return place.resolve()
    raise ClareError(f"there is no profile {name!r}; choose demo, cpu, paper or a YAML file")


def changed(values: Json, changes: Json) -> Json:
    """A profile's values with some changed."""
    check_names(changes, KEYS, "parameter")
    merged = dict(values)
    if _TRAINING_KEYS & changes.keys():
        merged["trained_victims"] = {}
    for key, value in changes.items():
        if key in _CHANGED_IN_PART:
            value = _parsed(value)
            # A recipe that names no base changes the one before. Any other replaces it.
            if isinstance(value, dict) and "base" not in value:
                value = (values.get(key) or {}) | value
        may_be_none = type(None) in get_args(Profile.model_fields[key].annotation)
        if value is not None or may_be_none or key not in values:
            merged[key] = value
    return merged


def load_profile(name: str, **changes: object) -> Profile:
    path = profile_path(name)
    written = read_value(path.read_bytes())
    if not isinstance(written, dict):
        raise ClareError(f"the profile {path} must hold keys with their values")
    inherited = {}
    if base := written.pop("based_on", None):
        check_names([base], OUR_PROFILES, "profile in based_on")
        inherited = load_profile(base).model_dump()
    try:
        return Profile(**changed(changed(inherited, written), changes))
    except pydantic.ValidationError as error:
        raise explained(error) from None
