"""A profile: the data, models and sizes that the notebooks run with. Each key is a notebook parameter too."""

import difflib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from clarelib.errors import ClareError, one_line
from clarelib.results import Json
from clarelib.search import find_method
from clarelib.settings import make_settings
from clarelib.study.datasets import SOURCES, Source
from clarelib.study.folders import home
from clarelib.study.plans import VictimPlan

TEXTCNN = "textcnn"
RECIPES = ("victim", "large_victim", "textcnn")
_CONFIG = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)

# papermill's -p gives a list or a mapping as one string.
_LISTED = BeforeValidator(lambda v: yaml.safe_load(f"[{str(v).strip('[]')}]") if isinstance(v, str | float) else v)
_MAPPED = BeforeValidator(lambda value: yaml.safe_load(value) if isinstance(value, str) else value)
Names = Annotated[list[str], _LISTED]
Mapping = Annotated[Json, _MAPPED]
Split = Literal["test", "paper_eval", "train"]


@pydantic.dataclasses.dataclass(frozen=True, config=_CONFIG)
class Recipe:
    base: str  # a pretrained encoder, or "textcnn"
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch_size: PositiveInt = 32
    max_tokens: PositiveInt = 128
    seed: NonNegativeInt = 0
    bf16: bool = False  # the products only: the weights stay in fp32
    lora_rank: PositiveInt | None = None  # trains and saves only an adapter on every linear layer, and the head

    def stored(self) -> Json:
        """An unused `lora_rank` is left out, so that a checkpoint from before it existed keeps its name."""
        return {name: value for name, value in asdict(self).items() if value is not None}


class Trained(pydantic.BaseModel):
    model_config = _CONFIG
    model: str
    classes: list[str] | None = None  # the data set's labels, in the order of the model's outputs


def _key(meaning: str, default: object = ...) -> Any:
    return Field(default, description=meaning)


class Profile(pydantic.BaseModel):
    model_config = _CONFIG

    main_datasets: Names = _key("the data sets of Tables 1 and 2")
    extra_datasets: Names = _key("those of Tables 9 and 10")
    beyond_datasets: Names = _key("those of 07_beyond")
    focus: str = _key("the data set of Figure 2, and of Tables 3 and 5 to 8")
    precision_dataset: str = _key("attacked in reduced precision and in fp32")
    draft_datasets: Names = _key("attacked with and without drafts", [])
    own_datasets: Annotated[dict[str, Source], _MAPPED] = _key("your own, by name; see docs/batch-jobs.md", {})
    only: Names | None = _key("the data sets to compute now; tables still show all", None)
    split: Annotated[Split | dict[str, Split], _MAPPED] = _key(
        "test, or paper_eval (the authors' rows); or one a data set"
    )
    seed: NonNegativeInt = _key("of the sample, the searches and the victims")
    victim_seed: NonNegativeInt | None = _key("of the victims alone, if it is another", None)
    n_examples: PositiveInt = _key("rows sampled from a data set; no attack has more")
    n_further: PositiveInt | None = _key("rows from a data set that is only in extra_datasets", None)
    n_released: PositiveInt | None = _key("rows for clare-released", None)
    n_beyond: PositiveInt | None = _key("rows in 07_beyond's other runs", None)
    n_natural: Annotated[dict[str, PositiveInt], _MAPPED] = _key("by data set: rows for the natural preset", {})
    n_exact: PositiveInt | None = _key("rows that a drafted clare also attacks exactly", None)
    n_ablation: PositiveInt = _key("rows in the ablations and in Figure 2")
    n_costly: PositiveInt = _key("rows in the two dearest ablations, and against large_victim")
    n_retrained: PositiveInt = _key("rows against each victim of Table 8")
    n_speed: PositiveInt = _key("rows in a timing")
    n_accuracy: PositiveInt | None = _key("test rows behind an accuracy; None is all")
    n_validation: PositiveInt = _key("training rows held out to choose the best epoch")
    n_train: Annotated[PositiveInt | dict[str, PositiveInt] | None, _MAPPED] = _key(
        "training rows, or so many a data set"
    )
    n_augmented: PositiveInt | None = _key("the training rows that Table 8 calls all the data")
    trained_victims: Annotated[dict[str, Trained], _MAPPED] = _key("by data set: a model, and perhaps its classes", {})
    trained_large_victims: Annotated[dict[str, Trained], _MAPPED] = _key("the same for large_victim", {})
    victim: Mapping = _key("how any other is trained: base, epochs, learning_rate, lora_rank")
    victim_changes: Annotated[dict[str, Json], _MAPPED] = _key("by data set: changes to that recipe")
    retrained_changes: Mapping = _key("changes to it for the victims of Table 8")
    large_victim: Annotated[Json | None, _MAPPED] = _key("the recipe of a second victim on the focus, or None")
    textcnn: Mapping = _key("the TextCNN's recipe")
    augment_method: str = _key("the method that makes Table 8's training examples")
    encoder: str = _key("the similarity filter's model")
    sim_encoder: str = _key("the Sim metric's model")
    language_model: str = _key("the PPL metric's model")
    infillers: Names = _key("compared with distilroberta in Table 6")
    synonyms: str = _key("TextFooler's: auto, demo, or a file")
    settings: Mapping = _key("changes to every attack's settings, as {sim: 0.7}")
    draft: bool = _key("whether clare and clare-released run on draft scores", False)
    random_words: PositiveInt = _key("a mask, in the ablation without the masked LM")
    sweep: Annotated[list[Annotated[float, Field(ge=-1, le=1)]], _LISTED] = _key("Figure 2's similarity thresholds")
    speed_cases: Annotated[dict[str, Json], _MAPPED] = _key("what 08_speed times; see data/profiles/cpu.yml", {})
    textattack_python: str | None = _key("an interpreter that has TextAttack, to time it", None)
    device: str = _key("auto, cpu, cuda, cuda:1 or mps", "auto")
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = _key("auto, fp32, bf16, fp16 or int8", "auto")
    workers: PositiveInt | None = _key("engines to run under Ray", None)
    ray_address: str | None = _key("a running Ray cluster", None)

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        for key, value in self:
            if key.endswith(("datasets", "dataset")) or key in _BY_DATASET:
                names = [value] if isinstance(value, str) and key != "split" else value
                check_names(names if isinstance(names, list | dict) else [], self.sources, f"data set in {key}")
        for key, plans in {
            **{key: [VictimPlan("", key)] for key in RECIPES if getattr(self, key) is not None},  # type: ignore[arg-type]
            "victim_changes": list(map(VictimPlan, self.victim_changes)),
            "retrained_changes": [VictimPlan("", share=1.0)],
        }.items():
            try:
                list(map(self.recipe, plans))
            except pydantic.ValidationError as error:
                raise _explained(error, key) from None
        find_method(self.augment_method)
        for source in self.sources.values():
            make_settings(source.preset, **self.settings)
        return self

    @property
    def sources(self) -> dict[str, Source]:
        return SOURCES | self.own_datasets

    @property
    def datasets(self) -> list[str]:
        return self.main_datasets + self.extra_datasets

    def split_of(self, dataset: str) -> str:
        return self.split.get(dataset, "test") if isinstance(self.split, dict) else self.split

    def train_size(self, dataset: str) -> int | None:
        return self.n_train.get(dataset) if isinstance(self.n_train, dict) else self.n_train

    @property
    def training_seed(self) -> int:
        return self.seed if self.victim_seed is None else self.victim_seed

    def recipe(self, victim: VictimPlan) -> Recipe:
        values: Json = {"seed": self.training_seed} | ({"base": TEXTCNN} if victim.model == TEXTCNN else {})
        values |= getattr(self, victim.model)
        if victim.model == "victim":
            values |= self.victim_changes.get(victim.dataset, {}) | (self.retrained_changes if victim.share else {})
        return Recipe(**values)


_BY_DATASET = (
    "focus",
    "only",
    "split",
    "n_train",
    "n_natural",
    "trained_victims",
    "trained_large_victims",
    "victim_changes",
)
_TRAINED_BY = {"trained_victims": ("victim", "victim_changes"), "trained_large_victims": ("large_victim",)}
FIELDS = list(Profile.model_fields)


def _explained(error: pydantic.ValidationError, *within: str) -> ClareError:
    found = max(error.errors(), key=lambda found: len(found["loc"]))
    # A union adds the names of its kinds to the place.
    place = ".".join([*within, *(str(part) for part in found["loc"] if not set(str(part)) & set("[-"))])
    given = "" if found["type"] == "missing" else f" (it is {found['input']!r:.60})"
    return ClareError(f"{place}: {found['msg'][0].lower()}{found['msg'][1:]}{given}")


def check_names(names: Iterable[str], allowed: Iterable[str], what: str = "parameter") -> None:
    for name in sorted(map(str, set(names) - set(allowed))):
        close = difflib.get_close_matches(name, allowed, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(allowed)}"
        raise ClareError(f"unknown {what} {name!r}; {hint}")


def profile_path(name: str) -> Path:
    given = Path(name).expanduser()
    places = [given, home() / given] if name.endswith((".yml", ".yaml")) else [home() / f"data/profiles/{name}.yml"]
    if not (path := next((path for path in places if path.is_file()), None)):
        raise ClareError(f"there is no profile {name!r}; choose demo, cpu, paper or the path of a YAML file")
    return path.resolve()


def changed(values: Json, changes: Json) -> Json:
    """A recipe with no base changes the one before. Whoever changes how victims are trained wants them trained."""
    check_names(changes, FIELDS)
    merged: Json = values | {
        key: Json() for key, recipe in _TRAINED_BY.items() if changes.keys() & {*recipe, "n_train"}
    }
    for key, value in changes.items():
        value = yaml.safe_load(value) if isinstance(value, str) and key in RECIPES else value
        if key in RECIPES and isinstance(value, dict) and "base" not in value:
            value = (values.get(key) or {}) | value
        # For a key that cannot be None, None leaves it to the profile.
        if value is not None or key not in values or "None" in str(Profile.model_fields[key].annotation):
            merged[key] = value
    return merged


def load_profile(name: str, **changes: object) -> Profile:
    path = profile_path(name)
    try:
        values = dict(yaml.safe_load(path.read_bytes()))
        if (base := values.pop("based_on", None)) not in (None, "demo", "cpu", "paper"):
            raise ClareError(f"based_on must be demo, cpu or paper, not {base!r}")
        return Profile(**changed(changed(load_profile(base).model_dump() if base else {}, values), changes))
    except pydantic.ValidationError as error:
        raise _explained(error) from None
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ClareError(f"cannot read the profile {path} ({one_line(error)})") from error
