"""How a notebook names a victim and an attack."""

import re
from dataclasses import dataclass, field
from typing import Literal

from clarelib.results import Json


@dataclass(frozen=True)
class VictimPlan:
    """`model` is the profile's recipe. A `share` of the rows for Table 8 may be joined by `extra` rows."""

    dataset: str
    model: Literal["victim", "large_victim", "textcnn"] = "victim"
    share: float | None = None
    extra: Literal["none", "clean", "adversarial"] = "none"

    @property
    def name(self) -> str:
        return self.model if self.share is None else f"{self.model} {self.share:.0%} {self.extra}"

    @property
    def export_name(self) -> str:
        return f"{self.dataset}/victims/{file_name(self.name)}"


@dataclass(frozen=True)
class Plan:
    """An attack: the data set's preset with `settings` changed, on the first `size` sampled rows."""

    dataset: str
    method: str = "clare"
    name: str | None = None
    settings: Json = field(default_factory=dict)
    size: int | None = None
    against: VictimPlan | None = None  # if not the data set's usual victim
    infiller: str | None = None
    precision: str | None = None
    natural: bool = False

    @property
    def title(self) -> str:
        return self.name or self.method

    @property
    def victim(self) -> VictimPlan:
        return self.against or VictimPlan(self.dataset)


def victim_title(recipe: Json) -> str:
    return str(recipe["base"]) + " with LoRA" * ("lora_rank" in recipe)


def file_name(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
