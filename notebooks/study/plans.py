"""How a notebook names a victim and an attack."""

import re
from dataclasses import dataclass, field
from typing import Literal

from clarelib.results import Json
from clarelib.search import Search

RecipeName = Literal["victim", "textcnn"]
ExtraRows = Literal["none", "clean", "adversarial"]


@dataclass(frozen=True)
class VictimPlan:
    dataset: str
    model: RecipeName = "victim"  # the profile's key that says how it is trained
    share: float | None = None  # for Table 8: the share of the rows that it is trained on
    extra: ExtraRows = "none"  # and what is added to those
    repeat: int = 0  # and how far its training seed lies above the profile's

    @property
    def name(self) -> str:
        if self.share is None:
            return self.model
        name = f"{self.model} {self.share:.0%} {self.extra}"
        return f"{name}, repeat {self.repeat}" if self.repeat else name

    @property
    def export_name(self) -> str:
        return f"{self.dataset}/victims/{file_name(self.name)}"


@dataclass(frozen=True)
class Plan:
    """One attack on one data set, under that data set's preset."""

    dataset: str
    method: str | Search = "clare"  # a name, or your own search
    name: str | None = None  # what tables call it, if not by its method
    settings: Json = field(default_factory=dict)  # changes to the preset
    size: int | None = None  # how many of the sampled rows, if not the profile's number
    against: VictimPlan | None = None  # if not the data set's usual victim
    infiller: str | None = None
    precision: str | None = None
    preset: str | None = None  # in place of the data set's
    split: str | None = None  # in place of the profile's

    @property
    def title(self) -> str:
        return self.name or (self.method if isinstance(self.method, str) else self.method.__name__)

    @property
    def key(self) -> tuple[str, str]:
        """Where its run stands among those that `Study.run` gives."""
        return self.dataset, self.title

    @property
    def victim(self) -> VictimPlan:
        return self.against or VictimPlan(self.dataset)


def victim_title(recipe: Json) -> str:
    return f"{recipe['base']} with LoRA" if "lora_rank" in recipe else str(recipe["base"])


def file_name(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
