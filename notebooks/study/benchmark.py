"""One case of 08_speed: a victim, and rows of one length that it gets right."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from clarelib import Attacker, ClareError, augment
from clarelib.files.identity import make_identity
from clarelib.files.rows import Row, match_labels
from clarelib.language import ENGLISH
from clarelib.models.hardware import describe
from clarelib.models.helpers import shared_runner
from clarelib.models.victims.transformer import TransformerClassifier
from clarelib.requests import predicted
from clarelib.results import Json
from clarelib.settings import make_settings
from clarelib.text import lexical_count

from . import datasets
from .folders import home
from .hardening import fit_linear
from .lab import Lab
from .plans import Plan, VictimPlan, victim_title
from .random_models import random_texts
from .stopwatches import time_engine, time_in_new_process
from .study import Study

TEXTATTACK_SECONDS = 300  # after which it takes no further step in a row


def _words(row: Row) -> int:
    return lexical_count(f"{row.text} {row.text_pair or ''}")


class Case:
    def __init__(
        self,
        study: Study,
        dataset: str,
        words: Sequence[int] = (1, 100),
        linear: bool = False,
        **changes: object,
    ) -> None:
        """`words` are the least and the most in a row. `changes` are to the profile.

        A `linear` victim counts words, and costs next to nothing, so only our own work is timed.
        """
        profile = study.profile.with_changes(changes, "speed_cases")
        self.lab = Lab(profile, study.work)
        self.plan = Plan(dataset, settings={"draft": False})
        victim = VictimPlan(dataset)
        self.options = self.lab.attacker_options(victim)
        self.model: Any
        if linear:
            training_rows, _ = self.lab.training_rows(victim)
            self.model = fit_linear(training_rows)
            self.title = "TF-IDF"
            self.options["class_names"] = None
            attacker = Attacker(self.model, **self.options)
        else:
            self.model = self.lab.model(victim)
            self.title = victim_title(self.lab.training(victim)["recipe"])
            attacker = self.lab.attacker(victim)

        sample = datasets.sample(study.data(dataset), None, profile.seed)
        golds = match_labels(list(sample.label), attacker.classes, [dataset] * len(sample))
        lines = zip(sample.text, sample.text_pair, golds, strict=True)
        rows = [Row(i, text, pair or None, gold) for i, (text, pair, gold) in enumerate(lines)]
        count = min(profile.n_speed, profile.n_examples)
        least, most = words
        self.many_rows = [row for row in rows if least <= _words(row) <= most][: 10 * count]

        # A row that the victim gets wrong is skipped, and so would time nothing.
        tried = self.many_rows[: 3 * count]
        answers = attacker.predict([row.victim_input for row in tried])
        both = zip(tried, answers, strict=True)
        right = [row for row, answer in both if predicted(answer) == row.label]
        self.rows = (right or self.many_rows)[:count]

        # What a timing depends on. A ratio of two means nothing unless one machine took both.
        self.key = [
            attacker.fingerprint,
            self.rows,
            make_identity("clare", make_settings(**self.lab.options(self.plan)), {}),
            self.options,
            describe(self.lab.device()),
        ]

    def _classifier(self) -> TransformerClassifier:
        return TransformerClassifier.load(self.model, shared_runner("cpu", "fp32"))

    def long_row(self, length: int) -> Row:
        """Of plain words, and of no more than the victim reads."""
        [text] = random_texts(1, 2 * length)
        words = [word for word in text.split() if word.isalpha()][:length]
        classifier = self._classifier()
        while classifier.too_long(" ".join(words)):
            words.pop()
        return Row(0, " ".join(words))

    def time(self, method: str = "clare", precision: str | None = None, **settings: Any) -> Json:
        return self._timed(time_engine, self.rows, method, precision, settings)

    def memory(self, rows: Sequence[Row], **settings: Any) -> Json:
        return self._timed(time_in_new_process, rows, "clare", None, settings | {"draft": True})

    def _timed(
        self,
        stopwatch: Callable[..., Json],
        rows: Sequence[Row],
        method: str,
        precision: str | None,
        changes: Json,
    ) -> Json:
        settings = make_settings(**self.lab.options(self.plan) | changes)
        options = self.options | {"precision": precision or self.options["precision"]}
        timing = stopwatch(self.model, rows, method, settings, **options)
        return timing | {"victim": self.title, "words": fmean(map(_words, rows))}

    def time_default(self) -> Json:
        """The default search and the exact `clare`, one right after the other."""
        return {"default": self.time("clare-natural", preset="natural"), "exact": self.time()}

    def time_augmenting(self) -> Json:
        """Four variants of each row: by us and, if it is at hand, by TextAttack."""
        options: Json = {"device": self.lab.profile.device}
        augment(["A short text warms up every model."], **options)
        timings: Json = {}
        for name, rows in {"ours": self.rows, "ours, ten times": self.many_rows}.items():
            # Another seed takes other masks, so the first rows' answers are seldom at hand.
            began = time.perf_counter()
            variants = augment([row.text for row in rows], seed=len(rows), **options)
            seconds = time.perf_counter() - began
            count = sum(map(len, variants))
            timings[name] = {"rows": len(rows), "variants": count, "seconds": seconds}
        if self.lab.profile.textattack_python:
            theirs = self._in_textattack({"variants": 4})
            timings["TextAttack"] = {
                "rows": len(self.rows),
                "variants": sum(row["variants"] for row in theirs["rows"]),
                "seconds": theirs["seconds"],
            }
        return timings

    def time_textattack(self) -> Json:
        """The same rows in TextAttack's CLARE."""
        with tempfile.TemporaryDirectory() as folder:
            # The victim is saved whole, since TextAttack reads no adapter.
            classifier = self._classifier()
            classifier.model.save_pretrained(folder)
            classifier.tokenizer.save_pretrained(folder)
            return self._in_textattack({"victim": folder, "seconds_a_row": TEXTATTACK_SECONDS})

    def _in_textattack(self, job: Json) -> Json:
        """It runs in an environment of its own."""
        profile = self.lab.profile
        if profile.encoder == "use":
            raise ClareError("TextAttack is timed with a sentence-transformers model as `encoder`")
        python = Path(str(profile.textattack_python))
        python = python.absolute() if python.exists() else home() / python
        job = job | {
            "infiller": ENGLISH.models["infiller"],
            "encoder": profile.encoder,
            "hub_cache": HF_HUB_CACHE,
            "rows": [(row.text, row.label) for row in self.rows],
            "top_k": make_settings(**self.lab.options(self.plan)).top_k,
            "stop_words": sorted(ENGLISH.stop_words),
        }
        # Isolated, or our datasets.py beside the script would hide the library of that name.
        command: list[str | Path] = [python, "-I", Path(__file__).with_name("time_textattack.py")]
        printed = subprocess.check_output(command, input=json.dumps(job), text=True)
        timing = json.loads(printed.splitlines()[-1])
        return dict(timing, seconds=sum(row["seconds"] for row in timing["rows"]), precision="fp32")
