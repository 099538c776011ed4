"""Joins the searches to the models: rows go in, results come out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from clarelib import scheduler
from clarelib.errors import ClareError
from clarelib.identity import make_identity
from clarelib.models import SPARE_JUDGE
from clarelib.models.hardware import describe
from clarelib.models.runner import Runner
from clarelib.models.victim import Victim, load_victim
from clarelib.results import Result
from clarelib.rows import Row
from clarelib.scheduler import Answers, Ledger, OutOfQueries, Pooling, Request, Service, Steps
from clarelib.search import METHODS, method_named
from clarelib.search.target import Target, top_class
from clarelib.settings import Settings
from clarelib.text import apply, in_order, lexical_count

T = TypeVar("T")

MAX_WORDS, MAX_CHARACTERS = 500, 10_000
DEFAULT_MODELS = {
    "infiller": "distilbert/distilroberta-base",
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "language_model": "openai-community/gpt2",
    "substituter": "google-bert/bert-base-uncased",
    "judge": "cross-encoder/nli-deberta-v3-small",
    "synonyms": "auto",
}
# A service is a model's method, and how many small cache entries one of its answers is worth.
_SERVICES = {
    "classify": ("victim", "classify", 1),
    "confirm": ("victim", "confirm", 1),
    "draft": ("victim", "draft", 10_000),
    "fill": ("infiller", "fill", 40),
    "compare": ("encoder", "compare", 1),
    "embed": ("encoder", "embed", 10),
    "synonyms": ("synonyms", "neighbours", 10),
    "loss": ("language_model", "loss", 1),
    "substitute": ("substituter", "substitute", 40),
    "judge": ("judge", "doubt", 1),
}
GPU_POOLING = Pooling(rows=16, items=4096, lanes=3)

shared_runner = cache(Runner)


@lru_cache(maxsize=8)
def load(role: str, name: str, runner: Runner) -> Any:
    """A helper model, kept for the next engine that wants it."""
    from clarelib.models import infiller, judge, language_model, similarity, synonyms

    loaders: dict[str, Callable[[str, Runner], Any]] = {
        "infiller": infiller.Infiller,
        "substituter": infiller.Substituter,
        "encoder": similarity.load_encoder,
        "language_model": language_model.LanguageModel,
        "judge": judge.Judge,
        "synonyms": lambda name, _: synonyms.Synonyms(name),
    }
    return loaders[role](name, runner)


def load_judge(name: str, victim_fingerprint: str, runner: Runner) -> Any:
    """The judge, or the spare one if it has the victim's weights, under whatever name."""
    judges = (load("judge", candidate, runner) for candidate in (name, SPARE_JUDGE))
    if judge := next((judge for judge in judges if judge.fingerprint != victim_fingerprint), None):
        return judge
    raise ClareError(f"{name} cannot judge attacks on itself; choose another judge")


class Engine:
    """One victim with its helper models, each a name or an object with the same methods, and their caches."""

    def __init__(
        self,
        victim: Any,
        *,
        class_names: Sequence[str] | None = None,
        device: str = "auto",
        precision: str = "auto",
        runner: Runner | None = None,
        pooling: Pooling | None = None,
        cache_size: int = 100_000,
        **models: Any,
    ) -> None:
        self.runner = runner or shared_runner(device, precision)
        self.victim: Victim = load_victim(victim, self.runner, class_names)
        self.models = DEFAULT_MODELS | models
        self.pooling = pooling or (GPU_POOLING if self.runner.device.type == "cuda" else Pooling())
        self.services = {
            name: Service(partial(self._ask, role, method), cache_size // weight)
            for name, (role, method, weight) in _SERVICES.items()
        }
        self.services["vocabulary"] = Service(lambda _: [self.model("infiller").vocabulary()], 1)

    def model(self, role: str) -> Any:
        if role == "victim":
            return self.victim
        chosen = self.models[role]
        if not isinstance(chosen, str):
            return chosen
        if role == "judge":
            return load_judge(chosen, self.victim.fingerprint, self.runner)
        return load(role, chosen, self.runner)

    def _ask(self, role: str, method: str, items: list[Any]) -> Answers:
        answers: Answers = getattr(self.model(role), method)(items)
        return answers

    def identity(self, method: str, settings: Settings) -> dict[str, Any]:
        """All that decides a row's result. It loads the models, so that a broken one is found before any work."""
        self._check_drafts(method, settings)
        roles = ["encoder", *method_named(method).models] + ["judge"] * settings.keep_label
        models = {
            "victim": self.victim.name,
            "victim_fingerprint": self.victim.fingerprint,
            **{role: self.model(role).name for role in roles},
            "precision": self.runner.precision,
        }
        return make_identity(method, settings, models)

    def _check_drafts(self, method: str, settings: Settings) -> None:
        if settings.draft and not method_named(method).drafts:
            able = " and ".join(name for name, known in METHODS.items() if known.drafts)
            raise ClareError(f"draft is for {able}, not for {method}")
        if settings.draft and not getattr(self.victim, "drafter", None):
            raise ClareError(
                f"draft needs the weights of a stock BERT, RoBERTa or DistilBERT classifier, and {self.victim.name} is "
                "not one; leave draft out, or use the method clare-frugal, which saves queries on any victim"
            )

    def hardware(self) -> str:
        return describe(self.runner.device)

    def labels(self, probes: Iterable[Row] = ()) -> list[Any]:
        """The victim's classes. A function shows how many it has by answering one row, which the cache then holds."""
        if not self.victim.labels and (row := next((row for row in probes if not self.refusal(row)), None)):
            self.ask("confirm", [row.victim_input])
        return self.victim.labels

    def attack(self, rows: Iterable[Row], method: str, settings: Settings) -> Iterator[Result]:
        """Each row's result, in the order of finishing."""
        self._check_drafts(method, settings)

        def start(row: Row) -> tuple[Steps[Result], Ledger]:
            if reason := self.refusal(row):
                return self._refuse(row, reason), Ledger()
            target = self._target(row.text, row.text_pair, settings)
            return self._attack_row(row, target, method), target.ledger

        return scheduler.run(map(start, rows), self.services, self.pooling)

    def refusal(self, row: Row) -> str | None:
        whole = row.text + " " + row.text_pair if row.text_pair else row.text
        if len(whole) > MAX_CHARACTERS:
            return f"too long: {len(whole):,} characters, and the limit is {MAX_CHARACTERS:,}"
        if (words := lexical_count(whole)) > MAX_WORDS:
            return f"too long: {words:,} words, and the limit is {MAX_WORDS}"
        if not whole.strip():
            return "the text is empty"
        if any("\ud800" <= character <= "\udfff" for character in whole):
            return "the text is not valid Unicode: it holds half of a surrogate pair"
        excess = self.victim.too_long(row.victim_input)
        return excess and f"too long: {excess}"

    def _name(self, label: int | None) -> Any:
        return self.victim.labels[label] if label is not None and self.victim.labels else label

    def _refuse(self, row: Row, reason: str) -> Steps[Result]:
        yield from ()
        label = self._name(row.label)
        return Result(row.number, "refused", reason, row.text, row.text_pair, label=label, labelled=label is not None)

    def _target(self, text: str, text_pair: str | None, settings: Settings) -> Target:
        return Target(text, text_pair, settings, self.victim.unknown_word, lambda text: not self.victim.too_long(text))

    def _attack_row(self, row: Row, target: Target, method: str) -> Steps[Result]:
        gold, predicted, edits, ran_out = row.label, None, None, False
        try:
            yield from _read_clean(target, gold)
            gold, predicted = target.gold, top_class(target.clean)
            if predicted == gold:
                edits = yield from method_named(method).search(target)
        except OutOfQueries:
            ran_out = True
        outcome: dict[str, Any]
        if edits:
            predicted = top_class(target.final)
            outcome = {"status": "success", "reason": "the label changed", "edits": in_order(edits)}
            outcome["adversarial"] = apply(target.text.string, edits)
        elif predicted not in (gold, None):
            outcome = {"status": "skipped", "reason": "the victim already gets it wrong"}
        else:
            outcome = {"status": "failed", "reason": "the query budget ran out" if ran_out else _why_failed(target)}
        return Result(
            index=row.number,
            text=row.text,
            text_pair=row.text_pair,
            attacked=target.attacked,
            label=self._name(gold),
            predicted=self._name(predicted),
            queries=target.ledger.spent,
            labelled=row.label is not None,
            **outcome,
        )

    # A search can also be taken one step at a time.

    def target(self, text: str, settings: Settings, text_pair: str | None = None) -> Target:
        """A text made ready for a search's steps, with the victim's prediction as its gold label."""
        if reason := self.refusal(Row(0, text, text_pair)):
            raise ClareError(reason)
        target = self._target(text, text_pair, settings)
        self.run(_read_clean(target, None))
        return target

    def run(self, steps: Steps[T]) -> T:
        [outcome] = scheduler.run([(steps, Ledger())], self.services, self.pooling)
        return outcome

    def ask(self, service: str, items: Sequence[Any]) -> list[Any]:
        return self.services[service].launch(items)()


def _read_clean(target: Target, label: int | None) -> Steps[None]:
    [target.clean] = yield Request("confirm", [target.victim_input()])
    target.gold = top_class(target.clean) if label is None else label


def _why_failed(target: Target) -> str:
    if target.met_cap:
        return "the cap on edits was reached"
    if not target.had_candidates:
        return "no word has a candidate that passes the constraints"
    return (
        "no edits that keep the true label changed the prediction" if target.settings.keep_label else "the label held"
    )
