"""A profile: the data, models and sizes that the notebooks run with. Each key is a parameter."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from clarelib.api import planned_identity
from clarelib.errors import ClareError, check_names, explained
from clarelib.files import read_value
from clarelib.results import Json
from clarelib.search import METHODS
from clarelib.settings import Similarity

from .datasets import SOURCES, Source
from .paths import home

TEXTCNN = "textcnn"
OUR_PROFILES = ("demo", "cpu", "paper")
# A change to one of these mappings need not repeat the rest of it.
_CHANGED_IN_PART = ("victim", "textcnn", "settings")
# A named victim may have its own value for these. A job that sets one sets it for them too.
_OWN_KEYS = ("split", "encoder", "draft", "baselines")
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
    return (
        read_value(f"[{str(value).strip('[]')}]") if isinstance(value, str | int | float) else value
    )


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

    @property
    def is_textcnn(self) -> bool:
        return self.base == TEXTCNN

    def stored(self) -> Json:
        """What is unset is left out, so that a new key renames no checkpoint."""
        return {name: value for name, value in asdict(self).items() if value is not None}


class Trained(pydantic.BaseModel):
    """A victim that needs no training."""

    model_config = _STRICT
    model: str  # a hub name or a folder
    classes: list[str] | None = None  # the data set's labels, in the order of the model's outputs
    # These take the place of the profile's keys, in attacks on this victim.
    split: Split | None = None
    encoder: str | None = None
    draft: bool | None = None
    baselines: dict[str, Json] | None = None


def _key(meaning: str, default: object = ...) -> Any:
    return Field(default, description=meaning)


class Profile(pydantic.BaseModel):
    model_config = _STRICT

    # The data
    main_datasets: Names = _key("the data sets of Tables 1 and 2")
    extra_datasets: Names = _key("the data sets of Tables 9 and 10")
    beyond_datasets: Names = _key("the data sets of 07_beyond")
    draft_datasets: Names = _key("attacked with and without drafts, and in three precisions")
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
    n_variants: PositiveInt | None = _key("rows in Tables 5 to 7; None is n_other", None)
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
    textcnn: Mapping = _key("the TextCNN's recipe")

    # The attacks
    settings: Mapping = _key("changes to every attack's settings, as {sim: 0.7}")
    baselines: Annotated[dict[str, Json], _PARSED] = _key("by method: its own settings", {})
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
        for key, model, dataset, changes in [
            ("victim", "victim", "", {}),
            ("textcnn", "textcnn", "", {}),
            *(("victim_changes", "victim", dataset, {}) for dataset in self.victim_changes),
            ("retrained_changes", "victim", "", self.retrained_changes),
        ]:
            try:
                self.recipe(dataset, model, **changes)
            except pydantic.ValidationError as error:
                raise explained(error, key) from None
        check_names(self.baselines, METHODS, "method in baselines")
        check_names([self.augment_method], [*METHODS, "clare-sampled"], "method")
        for source in self.sources.values():
            planned_identity("clare", preset=source.preset, **self.settings)
        return self

    @property
    def sources(self) -> dict[str, Source]:
        return SOURCES | self.own_datasets

    @property
    def datasets(self) -> list[str]:
        return self.main_datasets + self.extra_datasets

    @property
    def variant_rows(self) -> int:
        return self.n_variants or self.n_other

    @property
    def training_seed(self) -> int:
        return self.seed if self.victim_seed is None else self.victim_seed

    def split_of(self, dataset: str) -> str:
        return self.split.get(dataset, "test") if isinstance(self.split, dict) else self.split

    def own_keys(self, dataset: str) -> Json:
        """Those that the data set's named victim sets for itself."""
        trained = self.trained_victims.get(dataset)
        return trained.model_dump(include=set(_OWN_KEYS), exclude_none=True) if trained else {}

    def attack_keys(self, dataset: str, is_named: bool) -> Json:
        """How one of the data set's victims is attacked."""
        keys = ["encoder", "synonyms", "draft", "baselines"]
        keys += ["device", "precision", "workers", "ray_address"]
        values = self.model_dump() | (self.own_keys(dataset) if is_named else {})
        return {key: values[key] for key in keys}

    def train_size(self, dataset: str) -> int | None:
        return self.n_train.get(dataset) if isinstance(self.n_train, dict) else self.n_train

    def sample_size(self, dataset: str, wanted: int | None = None) -> int:
        is_further = dataset in self.extra_datasets and dataset not in self.main_datasets
        usual = self.n_other if is_further else self.n_examples
        return min(wanted or usual, self.n_examples)

    def recipe(self, dataset: str, model: str = "victim", **changes: Any) -> Recipe:
        check_names([model], ["victim", TEXTCNN], "recipe")
        if model == TEXTCNN:
            values: Json = {"base": TEXTCNN} | self.textcnn
        else:
            values = self.victim | self.victim_changes.get(dataset, {})
        values.setdefault("seed", self.training_seed)
        return Recipe(**values | changes)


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
    merged["trained_victims"] = {
        dataset: {key: value for key, value in own.items() if key not in _overriding(changes)}
        for dataset, own in values.get("trained_victims", {}).items()
    }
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


def _overriding(changes: Json) -> list[str]:
    return [key for key in _OWN_KEYS if changes.get(key) is not None]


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
