"""The front door: `Attacker`, `attack` for a single call, and `augment`.

The engine is imported late, so that a mistake in the arguments is reported before torch has loaded.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from clarelib import results
from clarelib.audit.doubts import training_rows
from clarelib.audit.languages import check_language
from clarelib.audit.presets import AUGMENTING, Preset, default_method, fitted, make_settings
from clarelib.audit.reading.examples import Columns, read_examples
from clarelib.errors import ClareError
from clarelib.files.identity import make_identity
from clarelib.files.outputs import check_output
from clarelib.files.records import read_run
from clarelib.files.rows import Examples, Row
from clarelib.language import find_language
from clarelib.models.roles import ROLES
from clarelib.requests import Probabilities, Request, Steps, T, VictimInput
from clarelib.results import Json, Label, Result
from clarelib.search import Search, Target, method_name
from clarelib.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from clarelib.audit.augmenting import Augmenter
    from clarelib.engine.engine import Engine
    from clarelib.engine.run import Engines

# A list of strings or of pairs, the Path of a file, a DataFrame or a `datasets.Dataset`.
Rows = Iterable[Any] | PathLike[str]
HELPER_ROLES = tuple(ROLES)
# What `attack` hands to `Attacker`. It hands the rest to `Attacker.attack`.
ATTACKER_OPTIONS = (
    "class_names", "on_label", "language", "device", "precision", "workers", "ray_address",
    "cache_size", *HELPER_ROLES,
)  # fmt: skip


class Results(results.Results):
    """The results of many rows, in the order of the rows. It is a list of `Result`.

    Example:
        >>> rows = ["We saw a good film.", "A dull film."]
        >>> results = clarelib.attack(rows, victim, method="clare")
        >>> results.summary()["rows"]
        2
        >>> results.to_frame().label.tolist()
        ['positive', 'negative']
    """

    def quality(self, **models: str) -> "pd.DataFrame":
        """The paper's five metrics, with 95% intervals.

        Args:
            **models: `language_model` for PPL, `encoder` for Sim, and the `device` to run them on.
        """
        from clarelib.quality.metrics import quality

        return quality(self, **models)

    def training_rows(self, valid_only: bool = True) -> "pd.DataFrame":
        """Each success's edited text, with the label that it should have got.

        If the run had no gold labels, the column is `victim_label`, and not `label`: it is only
        what the victim said of the original.

        Args:
            valid_only: Leave out each success whose label a judge doubts, and say how many. The
                judge is an entailment model, which is loaded unless the search had judges.

        Example:
            >>> results = clarelib.attack(["We saw a good film."], victim, labels=["positive"])
            >>> results.training_rows().label.tolist()
            ['positive']
        """
        return training_rows(self, valid_only)

    def weaknesses(self, victim: object, rows: Any, **options: Any) -> "pd.DataFrame":
        """Finds edits that do harm on these rows, and tests on other rows which break many.

        Args:
            victim: The classifier that was attacked.
            rows: Held-out rows, in any form that `attack` takes. A hundred will do.
            **options: Those of `Attacker`, and those of `attack` that say how rows are read.

        Returns:
            A line for each `edit` that fits ten rows or more of its `label`, the worst first. It
            has the `share` of those `rows` that are `broken`, in percent, with a 95% interval from
            `low` to `high`. `control` is the share that a harmless word breaks. A row counts as
            broken only if a judge finds that it still says the same; `flipped` counts the others
            too. `flips_many` says whether those are more than the control's, beyond chance, and
            `is_weakness` whether the judge also accepts enough of them.

        Example:
            >>> results = clarelib.attack(["It is a good film."], victim)
            >>> list(results.weaknesses(victim, ["It is a fine film."]).columns)[:5]
            ['edit', 'label', 'rows', 'broken', 'share']
        """
        language = next((result.language for result in self if result.predicted is not None), "en")
        of_attacker: Json = {"language": language} | _take(options, ATTACKER_OPTIONS)
        settings = make_settings(language=of_attacker["language"], **_take(options, ["seed"]))
        examples = _read(rows, **options, settings=settings)

        from clarelib.audit.weaknesses import find_weaknesses

        attacker = victim if isinstance(victim, Attacker) else Attacker(victim, **of_attacker)
        with attacker._turn():
            return find_weaknesses(attacker._engine, self, examples, settings.seed)


def read_results(path: str | Path) -> Results:
    """Opens a run's records.

    Args:
        path: The file that was given as `out`. Its manifest must lie beside it.

    Returns:
        The results, in the order of the rows. A last line that was cut short is left out.

    Example:
        >>> results = clarelib.attack(["A good film."], victim, method="clare", out="run.jsonl")
        >>> clarelib.read_results("run.jsonl") == results
        True
    """
    _, recorded = read_run(Path(path))
    return Results(recorded)


class Attacker:
    """Loads and checks a victim once, and attacks it many times.

    Args:
        victim: A hub name, a folder, a transformers pipeline, (model, tokenizer), a scikit-learn
            classifier, or a function from a list of texts to an answer for each.
        class_names: Names for the victim's outputs, in its order.
        on_label: For a multi-label victim, the label that is attacked.
        language: The code of the texts' language.
        device: "auto", "cpu", "cuda", "cuda:1" or "mps".
        precision: What the search runs in: "auto", "fp32", "bf16", "fp16" or "int8". A success is
            always confirmed in the victim's own.
        workers: How many engines to run under Ray. Use `with`, or call `close`, to stop them.
        ray_address: A running Ray cluster to put them on.
        **models: Another helper model for any of `HELPER_ROLES`, by its name. Also `cache_size`,
            the number of answers that are remembered.

    Example:
        >>> attacker = clarelib.Attacker(victim)
        >>> attacker.attack("We saw a good film.", method="clare").outcome
        'broken'
        >>> len(attacker.attack(["We saw a good film.", "A dull film."], method="clare-frugal"))
        2
    """

    def __init__(
        self,
        victim: object,
        *,
        class_names: Sequence[Label] | None = None,
        on_label: Label = None,
        language: str = "en",
        device: str = "auto",
        precision: str = "auto",
        workers: int | None = None,
        ray_address: str | None = None,
        **models: Any,
    ) -> None:
        from clarelib.audit.victims.loading import load_classifier
        from clarelib.engine.cluster import start_cluster
        from clarelib.engine.engine import Engine

        options: Json = {
            "class_names": class_names,
            "on_label": on_label,
            "language": language,
            "device": device,
            "precision": precision,
            **models,
        }
        load = partial(load_classifier, victim)
        self.language = language
        self._to_close = ExitStack()
        self._in_use = threading.RLock()
        self._engines: Engines
        if workers is None and ray_address is None:
            self._engines = Engine(load, **options)
        else:
            cluster = start_cluster(workers, ray_address, load, options)
            self._engines = self._to_close.enter_context(cluster)

    @contextmanager
    def _turn(self) -> Iterator["Engines"]:
        """Threads take turns, and each call meets the victim as it is now."""
        from clarelib.engine.engine import Engine

        with self._in_use:
            if isinstance(self._engines, Engine):
                self._engines.renew()
            yield self._engines

    @overload
    def attack(self, texts: str, **options: Any) -> Result: ...
    @overload
    def attack(self, texts: Rows, **options: Any) -> Results: ...
    def attack(self, texts: str | Rows, **options: Any) -> Result | Results:
        """Edits texts until the victim gets them wrong.

        Args:
            texts: One string, which gives a `Result`. Or many rows, which give `Results`: a list of
                strings or of pairs, the Path of a file, a DataFrame or a `datasets.Dataset`.
            **options: Any of the following.

        Keyword Args:
            labels: Each row's gold label, by name or number. With none, the victim's own
                predictions are attacked.
            text_pairs: Each row's second text.
            text_column, pair_column, label_column, format, header: How a table is laid out.
            limit: Attack only the first so many rows.
            sample: Attack so many rows, drawn at random by the setting `seed`.
            method: The name of a search, or your own as a generator function.
            preset: "natural", "paper" or a data set of the paper, such as "ag_news". If you name
                neither a published method nor a preset of the paper, only believable failures
                count.
            out: A JSON Lines file that gets each result as it finishes. The same call resumes it.
            progress: Whether to show a bar. By default, only where a person is watching.
            Any other: A field of `clarelib.settings.Settings`, such as `query_budget`.
        """
        return self._attack(_Task.of(texts, language=self.language, **options))

    def _attack(self, task: "_Task") -> Result | Results:
        from clarelib.engine.run import run_attack

        with self._turn() as engines:
            settings = self._fitted(task.settings, task.method, task.examples.rows)
            try:
                found = run_attack(
                    engines, task.examples, task.method, settings, task.out, task.progress
                )
            except ClareError as error:
                error.results = Results(error.results)
                raise
        return found[0] if task.is_one_text else Results(found)

    def _fitted(self, settings: Settings, method: object, rows: Sequence[Row] = ()) -> Settings:
        victim = self._engines.check(rows, settings)
        return fitted(settings, method, victim.classes, victim.query_budget, victim.can_draft)

    def retest(
        self, records: str | Path, out: str | Path, accepted: str | Path | None = None
    ) -> Results:
        """Tries an earlier run's successes on this victim, with no search.

        Args:
            records: That run's records.
            out: Where the new records go. A row is broken if the old edits still work.
            accepted: A file of marks from the run's report. Only the accepted successes are tried.

        Example:
            >>> attacker = clarelib.Attacker(victim)
            >>> _ = attacker.attack(["We saw a good film."], method="clare", out="run.jsonl")
            >>> [result.outcome for result in attacker.retest("run.jsonl", "again.jsonl")]
            ['broken']
        """
        from clarelib.audit.report.retest import retest

        with self._turn() as engines:
            marks = Path(accepted) if accepted else None
            return Results(retest(engines, Path(records), Path(out), marks))

    def predict(self, texts: Sequence[VictimInput]) -> list[Probabilities]:
        """The victim's probability of each class, for each text or pair.

        Example:
            >>> attacker = clarelib.Attacker(victim)
            >>> [[negative, positive]] = attacker.predict(["We saw a good film."])
            >>> attacker.classes, positive > negative
            (['negative', 'positive'], True)
        """
        with self._turn() as engines:
            return engines.predict(texts)

    @property
    def classes(self) -> list[Label]:
        """The victim's classes. A function's are known from `class_names`, or its first answer."""
        return self._engines.check([], Settings()).classes

    @property
    def fingerprint(self) -> str:
        """A hash of the victim's weights. It is empty for a function."""
        return self._engines.victim_identity()["victim_fingerprint"]

    def identity(self, method: str | Search, preset: Preset = None, **settings: Any) -> Json:
        """All that would decide a row's result, as a manifest records it: models and settings.

        It loads the method's helper models, which an attack would otherwise do at its start.

        Example:
            >>> clarelib.Attacker(victim).identity("clare", top_k=10)["top_k"]
            10
        """
        chosen = make_settings(preset, method, language=self.language, **settings)
        return self._engines.identity(method, self._fitted(chosen, method))

    def target(
        self, text: str, text_pair: str | None = None, preset: Preset = "paper", **settings: Any
    ) -> Target:
        """One text, ready for a search's steps. Its gold label is the victim's prediction.

        `run` takes the steps one at a time. `clarelib.search.clare` has an example.
        """
        chosen = make_settings(preset, language=self.language, **settings)
        with self._turn():
            row = Row(0, text, text_pair)
            settings_here = self._fitted(chosen, None, [row])
            return self._engine.target(row, settings_here)

    @overload
    def run(self, steps: Steps[T]) -> T: ...
    @overload
    def run(self, steps: Request[Any, T]) -> list[T]: ...
    def run(self, steps: Any) -> Any:
        """Answers all that a step of a search asks, and gives what it returns.

        A single request from `clarelib.requests` is a step too.

        Example:
            >>> from clarelib.requests import Compare
            >>> [cosine] = clarelib.Attacker(victim).run(Compare([("A film.", "A movie.")]))
            >>> cosine > 0.8
            True
        """
        with self._in_use:
            return self._engine.run(iter(steps))

    @property
    def _engine(self) -> "Engine":
        from clarelib.engine.engine import Engine

        if not isinstance(self._engines, Engine):
            raise ClareError("this needs the victim in this process; leave workers out")
        return self._engines

    def close(self) -> None:
        """Stops its workers, if it has any."""
        self._to_close.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@overload
def attack(texts: str, victim: object, **options: Any) -> Result: ...
@overload
def attack(texts: Rows, victim: object, **options: Any) -> Results: ...
def attack(texts: str | Rows, victim: object, **options: Any) -> Result | Results:
    """Edits texts until the victim gets them wrong. It is `Attacker` and its `attack` in one call.

    Args:
        texts: One string, which gives a `Result`, or many rows, which give `Results`.
        victim: The classifier.
        **options: Those of `Attacker`, and those of `Attacker.attack`.

    Example:
        >>> result = clarelib.attack("We saw a good film.", victim, method="clare", max_edits=1)
        >>> len(result.edits)
        1
    """
    for_attacker = _take(options, ATTACKER_OPTIONS)
    task = _Task.of(texts, language=for_attacker.get("language", "en"), **options)
    with Attacker(victim, **for_attacker) as attacker:
        return attacker._attack(task)


def augment(texts: str | Rows, n: int = 4, **options: Any) -> list[list[Any]]:
    """Makes new texts that say what the old ones say. It needs no victim.

    Args:
        texts: One string, or many rows in any form that `attack` takes.
        n: How many variants each text gets. Typing slips make up for those that no new word is
            found for. A text with hardly a word that may be touched gets fewer.
        **options: `seed`, `protect`, `language` and any other setting, the options that say how a
            table is laid out, `device`, `precision`, and another model for any helper's role.

    Returns:
        For each text, a list of its variants. A pair's variants are pairs.

    Example:
        >>> [variants] = clarelib.augment(["The film is very good, and it ends quickly."], n=2)
        >>> len(set(variants))
        2
    """
    augmenter, examples = prepare_augmenting(texts, n, **options)
    return augmenter.variants(examples.rows)


def planned_identity(
    method: str | Search, classes: Sequence[Label] = (), preset: Preset = None, **options: Any
) -> Json:
    """As much of `Attacker.identity` as can be told with no model loaded, to look a run up by.

    It names a helper model for every role. Drafts are as the options say.
    """
    chosen = _take(options, HELPER_ROLES)
    settings = fitted(make_settings(preset, method, **options), method, classes)
    usual = find_language(settings.language).models
    models = {role: chosen.get(role) or usual.get(role, "") for role in HELPER_ROLES}
    return make_identity(method_name(method), settings, models)


def prepare_augmenting(texts: str | Rows, n: int, **options: Any) -> "tuple[Augmenter, Examples]":
    if n < 1:
        raise ClareError(f"the number of variants must be at least 1, not {n}")
    reading = _take(options, READING_OPTIONS)
    models = _take(options, ["device", "precision", *HELPER_ROLES])
    if find_language(options.get("language", "en")).has_tagger:
        options = AUGMENTING | options
    settings = make_settings("natural", **options)
    examples = _read(texts, **reading, settings=settings)
    from clarelib.audit.augmenting import Augmenter

    return Augmenter(n, settings, **models), examples


def _take(options: Json, names: Iterable[str]) -> Json:
    """Takes the options of these names out."""
    return {name: options.pop(name) for name in names if name in options}


def _read(
    rows: str | Rows,
    labels: object = None,
    text_pairs: object = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    format: str | None = None,
    header: bool = True,
    limit: int | None = None,
    sample: int | None = None,
    *,
    settings: Settings,
) -> Examples:
    columns = Columns(text_column, pair_column, label_column, format, header)
    examples = read_examples(rows, labels, text_pairs, columns, limit, sample, settings.seed)
    check_language(examples.texts, settings.language)
    return examples


READING_OPTIONS = tuple(signature(_read).parameters)[1:-1]


def read_rows(rows: Rows, options: Json) -> Examples:
    """The rows that `attack` would take, with these options."""
    given = dict(options)
    settings = make_settings("natural", actions="slip", **_take(given, ["seed", "language"]))
    return _read(rows, **_take(given, READING_OPTIONS), settings=settings)


@dataclass(frozen=True)
class _Task:
    """The arguments of one attack, read and checked."""

    examples: Examples
    is_one_text: bool
    method: str | Search
    settings: Settings
    out: Path | None
    progress: bool | None

    @classmethod
    def of(
        cls,
        texts: str | Rows,
        *,
        method: str | Search | None = None,
        preset: Preset = None,
        out: str | Path | None = None,
        progress: bool | None = None,
        **changes: Any,
    ) -> "_Task":
        method = method or default_method(preset)
        reading = _take(changes, READING_OPTIONS)
        settings = make_settings(preset, method, **changes)
        records = Path(out).expanduser() if out else None
        if records:
            check_output(records, inputs=[texts] if isinstance(texts, Path) else [])
        examples = _read(texts, **reading, settings=settings)
        return cls(examples, isinstance(texts, str), method, settings, records, progress)
