"""A profile: the data, models and sizes that the notebooks run with."""

import difflib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from clarelib.errors import ClareError, one_line
from clarelib.study.datasets import source


@dataclass(frozen=True)
class Profile:
    """`data/profiles/demo.yml` says what each field means."""

    main_datasets: list[str]
    extra_datasets: list[str]
    beyond_datasets: list[str]
    focus: str
    precision_dataset: str
    split: str | dict[str, str]
    seed: int
    n_examples: int
    n_ablation: int
    n_costly: int
    n_retrained: int
    n_speed: int
    n_accuracy: int | None
    n_validation: int
    n_train: int | dict[str, int] | None
    n_augmented: int | None
    victim: dict[str, Any]
    victim_changes: dict[str, dict[str, Any]]
    retrained_changes: dict[str, Any]
    large_victim: dict[str, Any] | None
    textcnn: dict[str, Any]
    augment_method: str
    encoder: str
    sim_encoder: str
    language_model: str
    infillers: list[str]
    synonyms: str
    settings: dict[str, Any]
    random_words: int
    sweep: list[float]
    draft: bool = False
    n_further: int | None = None
    n_released: int | None = None
    n_exact: int | None = None
    trained_victims: dict[str, dict[str, Any]] = field(default_factory=dict)
    speed_cases: dict[str, dict[str, Any]] = field(default_factory=dict)
    draft_datasets: list[str] = field(default_factory=list)
    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    ray_address: str | None = None
    only: list[str] | None = None
    textattack_python: str | None = None

    def __post_init__(self) -> None:
        for key in fields(self):
            value = getattr(self, key.name)
            if "list[str]" in str(key.type) and isinstance(value, str):
                object.__setattr__(self, key.name, value.split(","))
            is_size = key.name.startswith("n_") and not isinstance(value, dict)
            if is_size and not (value is None and "None" in str(key.type)) and (type(value) is not int or value < 1):
                raise ClareError(f"{key.name} must be a whole number of at least 1, not {value!r}")
        chosen = [*self.beyond_datasets, self.focus, self.precision_dataset, *self.victim_changes, *(self.only or [])]
        for name in self.datasets + self.draft_datasets + chosen:
            source(name)
        for name, victim in dict(self.trained_victims).items():
            if not isinstance(victim, dict) or not {"model"} <= victim.keys() <= {"model", "classes"}:
                raise ClareError(f"trained_victims must give {name} a model, and may give its classes, not {victim!r}")
            source(name)

    @property
    def datasets(self) -> list[str]:
        return self.main_datasets + self.extra_datasets

    def split_of(self, dataset: str) -> str:
        return self.split.get(dataset, "test") if isinstance(self.split, dict) else self.split

    def train_size(self, dataset: str) -> int | None:
        return self.n_train.get(dataset) if isinstance(self.n_train, dict) else self.n_train


FIELDS = [key.name for key in fields(Profile)]


def check_names(names: Any, allowed: list[str]) -> None:
    for name in sorted(set(names) - set(allowed)):
        close = difflib.get_close_matches(name, allowed, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(allowed)}"
        raise ClareError(f"unknown parameter {name!r}; {hint}")


def checkout() -> Path:
    """The checkout that holds the working directory, or else the one that this package is installed from."""
    for folder in [Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2]]:
        if (folder / "data" / "profiles" / "demo.yml").is_file():
            return folder
    raise ClareError("the notebooks and profiles are in clarelib's git checkout: run this inside one")


def load_profile(name: str, **changes: Any) -> Profile:
    path = checkout() / (name if name.endswith((".yml", ".yaml")) else f"data/profiles/{name}.yml")
    if not path.is_file():
        raise ClareError(f"there is no profile {name!r}; choose demo, cpu, paper or the path of a YAML file")
    try:
        # Whoever changes how victims are trained wants them trained.
        retrain: dict[str, Any] = (
            {"trained_victims": {}} if changes.keys() & {"victim", "victim_changes", "n_train"} else {}
        )
        values = dict(yaml.safe_load(path.read_bytes())) | retrain | changes
        check_names(values, FIELDS)
        return Profile(**values)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ClareError(f"cannot read the profile {path} ({one_line(error)})") from error
