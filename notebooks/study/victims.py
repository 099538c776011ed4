"""A study's victim: its model, how it is attacked, and what is known of it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from clarelib import Attacker, ClareError
from clarelib.api import ATTACKER_OPTIONS
from clarelib.files import label_key
from clarelib.quality import estimate
from clarelib.requests import predicted
from clarelib.results import Json

from . import datasets
from .paths import home
from .profiles import Profile

FineTune = Callable[..., Json]
# Large enough that the ablations and the sweeps of a data set find each other's answers.
CACHE_SIZE = 1_000_000
_latest: dict[str, Attacker] = {}  # only one victim stays in memory


@dataclass
class Victim:
    dataset: str
    name: str
    model: str  # a hub name or a folder; empty in a replay
    options: Json  # the profile's keys for attacks on it
    facts: Json = field(default_factory=dict)  # empty if it was never trained

    @property
    def title(self) -> str:
        recipe = self.facts.get("recipe", {"base": self.name})
        return f"{recipe['base']} with LoRA" if "lora_rank" in recipe else str(recipe["base"])

    @property
    def correct(self) -> pd.Series:
        """100 for each scored test row that it gets right, and 0 for the others."""
        digits = self.facts.get("correct", "")
        return pd.Series([100.0 * int(digit) for digit in digits], name="Accuracy", dtype=float)

    @property
    def beats_chance(self) -> bool:
        """Whether its accuracy can be told from always guessing the commonest label."""
        return bool(self.facts) and estimate(self.correct).low > 100 * self.facts["majority"]

    def attacker(self, **changes: object) -> Attacker:
        """It is loaded here, and kept until another is asked for."""
        options: Json = {k: v for k, v in self.options.items() if k in ATTACKER_OPTIONS} | changes
        key = str([self.model, sorted(options.items())])
        if key not in _latest:
            while _latest:
                _latest.popitem()[1].close()
            _latest[key] = Attacker(self.model, cache_size=CACHE_SIZE, **options)
        return _latest[key]


def find_model(name: str) -> str:
    """Its folder, which may be one of the project's, or else its name on the hub."""
    folders = filter(Path.is_dir, [Path(name).expanduser(), home() / name])
    return next((str(folder.resolve()) for folder in folders), name)


def describe(victim: Victim, profile: Profile) -> Json:
    """How it was trained, and which of the seeded test rows it gets right."""
    source = profile.sources[victim.dataset]
    attacker = victim.attacker()
    classes = attacker.classes
    if set(map(label_key, classes)) != set(map(label_key, source.labels)):
        raise ClareError(
            f"the classes of {victim.model} are {classes}; in trained_victims, `classes` must list "
            f"those of {victim.dataset} ({', '.join(source.labels)}) in the order of its outputs"
        )
    test = datasets.load(source, "test")
    rows = test.sample(frac=1, random_state=profile.seed).iloc[: profile.n_accuracy]
    answers = attacker.predict(datasets.victim_inputs(rows))
    is_right = rows.label.map(label_key) == [label_key(classes[predicted(p)]) for p in answers]

    # Of someone else's model, only the name is known.
    log = Path(victim.model) / "training.json"
    training = json.loads(log.read_bytes()) if log.is_file() else {"recipe": {"base": victim.model}}
    return {
        **{key: training.get(key) for key in ("recipe", "train_rows", "steps", "validation")},
        "labels": classes,
        "fingerprint": attacker.fingerprint,
        "test_rows": len(test),
        "mean_words": sum(map(datasets.word_count, rows.text, rows.text_pair)) / len(rows),
        "majority": float(rows.label.value_counts(normalize=True).max()),
        "correct": "".join(str(int(right)) for right in is_right),  # a digit for each row
    }
