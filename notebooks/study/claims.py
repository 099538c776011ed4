"""The paper's 15 claims, each as parts that the exported runs can decide."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import pandas as pd

from clarelib.quality.intervals import Interval, common_difference, difference, estimate, share
from clarelib.quality.scores import PAPER_METRICS
from clarelib.results import Json
from clarelib.settings import BASELINES

from . import datasets, human_eval, tables
from .exports import Run, Runs
from .plans import RecipeName, VictimPlan
from .presentation import Table
from .retraining import Repeats
from .study import Study
from .verdicts import PART_VERDICTS, Part, judge_claim, judge_parts

ALL_ACTIONS = "all actions"
HIGHER_IS_BETTER = ("A-rate", "Sim")
ANY = math.inf
# Adversarial training on a smaller share of the paper's rows says nothing of the paper's claim.
LEAST_SHARE_OF_ROWS = 0.5
UNTESTED = (
    "A part is untested if it needs people, if its runs are missing, or if they are too unlike "
    "the paper's, as adversarial training is on under half of its rows."
)


class Claim(NamedTuple):
    says: str  # in our words
    where: str  # in the paper
    notebook: str


_TABLE_2 = ("Results, Table 2", "03_baselines")
_TABLE_5 = ("Ablations, Table 5", "04_ablations")
_TABLE_8 = ("Adversarial training, Table 8", "06_adversarial_training")
CLAIMS = {
    1: Claim("CLARE is best on all five metrics", *_TABLE_2),
    2: Claim("Its A-rate is over 5.4 above BERT-Attack's, with fewer edits", *_TABLE_2),
    3: Claim("Its Sim is over 0.02 above every baseline's", *_TABLE_2),
    4: Claim("CLARE and BERT-Attack add fewer grammar errors than either TextFooler", *_TABLE_2),
    5: Claim("It has the best trade-off of A-rate against Sim and PPL", "Figure 2", "03_baselines"),
    6: Claim(
        "Judges prefer it to TextFooler, with like label consistency", "Table 3", "05_human_eval"
    ),
    7: Claim("All actions > Insert > Replace > Merge, with the fewest edits", *_TABLE_5),
    8: Claim("Replace alone beats BERT-Attack", *_TABLE_5),
    9: Claim("Without the filter, Sim falls and the rest improves", *_TABLE_5),
    10: Claim("Without the masked LM, A-rate rises and quality falls", *_TABLE_5),
    11: Claim("Distilled RoBERTa is fastest and loses nothing", "Table 6", "04_ablations"),
    12: Claim(
        "64% of Replaces hit nouns; 48% of Inserts fall in noun phrases", "Table 7", "04_ablations"
    ),
    13: Claim("Adversarial training barely moves accuracy, but helps TextCNN on 10%", *_TABLE_8),
    14: Claim("In three settings it cuts A-rate by over 10.3 and adds over 0.8 edits", *_TABLE_8),
    15: Claim(
        "On the further data sets it is best on A-rate, PPL, GErr and Sim",
        "Appendix A.2, Table 10",
        "03_baselines",
    ),
}


def near_chance(victim: Json) -> bool:
    """Whether its accuracy cannot be told from always guessing the commonest label."""
    return bool(estimate(tables.correct(victim)).low <= 100 * victim["majority"])


@dataclass(frozen=True)
class Finding:
    """One part of a claim, with what was measured for it."""

    what: str
    part: Part
    digits: int = 1
    rows: str = ""  # if the interval's own count does not say it all
    where_both_break: Interval | None = None
    in_words: str = ""  # who is ahead, for a comparison of two methods
    runs: Runs = field(default_factory=dict)

    def cells(self) -> Json:
        part = self.part
        bounds = [f"over {part.above:g}"] if part.above > -ANY else []
        bounds += [f"under {part.below:g}"] if part.below < ANY else []
        both = self.where_both_break
        return {
            "Part": self.what,
            "Claimed": " and ".join(bounds),
            "Measured": part.interval.text(self.digits) if part.interval else "",
            "Rows": self.rows or (part.interval.rows if part.interval else ""),
            "Where both break": both.text(self.digits) if both else "",
            "Both": both.rows if both else "",
        }

    def sentence(self) -> str:
        return self.in_words or f"{self.what} is {self.cells()['Measured']}"


class Claims:
    """The claims of one notebook, by the beginning of its name, or all of them."""

    def __init__(self, study: Study, notebook: str = "") -> None:
        self.evidence = Evidence(study)
        self.numbers = [n for n, claim in CLAIMS.items() if claim.notebook.startswith(notebook)]

    @cached_property
    def judged(self) -> dict[int, list[tuple[Finding, str]]]:
        """Each claim's findings, with the verdict on each."""
        judged = {}
        for number in self.numbers:
            findings = list(_PARTS_OF[number](self.evidence))
            findings = findings or [Finding("none in this profile", Part(None))]
            verdicts = judge_parts([finding.part for finding in findings])
            judged[number] = list(zip(findings, verdicts, strict=True))
        return judged

    @cached_property
    def parts(self) -> pd.DataFrame:
        lines = [
            {"Claim": number, **finding.cells(), "Verdict": verdict}
            for number, own in self.judged.items()
            for finding, verdict in own
        ]
        return pd.DataFrame(lines, dtype=object)

    def verdicts(self) -> Table:
        frame = pd.DataFrame([self._line(number) for number in self.numbers])
        counts = frame.Verdict.value_counts(sort=False)
        tally = ", ".join(f"{verdict} {count}" for verdict, count in counts.items())
        runs: Runs = {}
        for own in self.judged.values():
            for finding, _ in own:
                runs |= finding.runs
        note = tables.provenance(runs, whole=True) if any(runs.values()) else UNTESTED
        return Table(frame, f"The claims: {tally}", note)

    def _line(self, number: int) -> Json:
        verdicts = [verdict for _, verdict in self.judged[number]]
        counts = [f"{verdicts.count(kind)} {kind}" for kind in PART_VERDICTS if kind in verdicts]
        tested = [finding for finding, verdict in self.judged[number] if verdict != "untested"]
        weakest = min(tested, key=lambda one: (one.part.p_value, one.part.supported), default=None)
        return {
            "Claim": number,
            "The paper says": CLAIMS[number].says,
            "Verdict": judge_claim(verdicts),
            "Parts": ", ".join(counts),
            "One of its weakest parts": weakest.sentence() if weakest else "",
        }


class Evidence:
    """A study's exports, as the comparisons that the claims are made of."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.profile = study.profile
        self.focus = study.profile.focus
        self._runs: Runs = {}

    @cached_property
    def of_table_2(self) -> list[tuple[str, "Evidence"]]:
        """Each main data set, with the evidence that Table 2 shows for it."""
        main = self.profile.main_datasets
        return [(dataset, Evidence(self.study.of_table_2(dataset))) for dataset in main]

    def run(self, dataset: str, title: str) -> Run | None:
        """None too if its victim is near chance, since an attack on that shows nothing."""
        if (dataset, title) not in self._runs:
            run = self.study.read(dataset, title)
            victim = self.study.victim_of(dataset, run) if run else None
            self._runs[dataset, title] = run if victim and not near_chance(victim) else None
        return self._runs[dataset, title]

    def gap(
        self, dataset: str, first: str, second: str, metric: str, above: float, below: float
    ) -> Finding:
        """The claim that the first run's metric, minus the second's, lies in this range."""
        what = f"{datasets.title(dataset)}, {metric}: {first} minus {second}"
        one = self.run(dataset, first)
        other = self.run(dataset, second)
        untested = Finding(what, Part(None, above, below))
        if not one or not other:
            return untested
        if metric == "GErr" and any(run.manifest["grammar_failure"] for run in (one, other)):
            return untested

        ours, theirs = one.scores[metric].align(other.scores[metric], join="inner")
        finding = Finding(
            what,
            Part(difference(ours, theirs), above, below),
            digits=tables.DIGITS.get(metric, 1),
            runs={(dataset, first): one, (dataset, second): other},
        )
        if metric == "A-rate":
            return finding
        # Each method's quality is that of its own successes, which are not the same rows.
        rows = f"{ours.count()} and {theirs.count()}"
        return replace(finding, rows=rows, where_both_break=common_difference(ours, theirs))

    def beats(self, dataset: str, first: str, second: str, metric: str, by: float = 0) -> Finding:
        """The claim that the first run is better than the second, by more than `by`."""
        sign = 1 if metric in HIGHER_IS_BETTER else -1
        bounds = (by, ANY) if sign == 1 else (-ANY, 0 - by)
        finding = self.gap(dataset, first, second, metric, *bounds)
        found = finding.part.interval
        if not found or math.isnan(found.value):
            return finding
        better, worse = (first, second) if sign * found.value >= 0 else (second, first)
        lead = f"{abs(found.value):,.{finding.digits}f}"
        in_words = f"{datasets.title(dataset)}, {metric}: {better} beats {worse} by {lead}"
        return replace(finding, in_words=in_words)


def _best_on_all(evidence: Evidence) -> Iterator[Finding]:
    for (dataset, own), baseline, metric in product(evidence.of_table_2, BASELINES, PAPER_METRICS):
        yield own.beats(dataset, "clare", baseline, metric)


def _ahead_of_bert_attack(evidence: Evidence) -> Iterator[Finding]:
    for dataset, own in evidence.of_table_2:
        yield own.beats(dataset, "clare", "bert-attack", "A-rate", by=5.4)
        yield own.beats(dataset, "clare", "bert-attack", "Mod")


def _more_similar(evidence: Evidence) -> Iterator[Finding]:
    for (dataset, own), baseline in product(evidence.of_table_2, BASELINES):
        yield own.beats(dataset, "clare", baseline, "Sim", by=0.02)


def _fewer_grammar_errors(evidence: Evidence) -> Iterator[Finding]:
    contextual = ["clare", "bert-attack"]
    textfoolers = ["textfooler", "textfooler-lm"]
    for (dataset, own), first, second in product(evidence.of_table_2, contextual, textfoolers):
        yield own.beats(dataset, first, second, "GErr")


def _best_trade_off(evidence: Evidence) -> Iterator[Finding]:
    for baseline, threshold in product(BASELINES, evidence.profile.sweep):
        yield from _against_point(evidence, f"{baseline} at {threshold}")


def _against_point(evidence: Evidence, point: str) -> Iterator[Finding]:
    """A baseline's point meets CLARE's tightest threshold that still breaks as many rows."""
    focus = evidence.focus
    tightest_first = sorted(evidence.profile.sweep, reverse=True)
    ours = [f"clare at {threshold}" for threshold in tightest_first]
    leads = [evidence.beats(focus, title, point, "A-rate").part.interval for title in ours]
    matching = [place for place, lead in enumerate(leads) if lead and lead.value >= 0]
    if not matching:
        yield evidence.beats(focus, ours[-1], point, "A-rate")
        return
    for metric in ("Sim", "PPL"):
        finding = evidence.beats(focus, ours[matching[0]], point, metric)
        # Worse quality may be the price of breaking more. So it counts against CLARE only if a
        # tighter threshold is worse too, and the weaker evidence of the two decides.
        tighter = [evidence.beats(focus, title, point, metric) for title in ours[: matching[0]]]
        least_p = min((one.part.p_value for one in tighter), default=1.0)
        yield replace(finding, part=finding.part._replace(least_p=least_p))


def _preferred_by_people(evidence: Evidence) -> Iterator[Finding]:
    answers = (evidence.study.measured("human_eval") or {}).get("answers", [])
    papers_figures = {
        ("meaning", "clare"): 56,
        ("meaning", "textfooler"): 16,
        ("fluency", "clare"): 42,
        ("fluency", "textfooler"): 9,
        ("clare", "agrees"): 68,
        ("textfooler", "agrees"): 70,
        ("original", "agrees"): 71,
    }
    for (question, answer), figure in papers_figures.items():
        found = human_eval.share(answers, question, answer)
        yield Finding(f"{question}: {answer} (%)", Part(found, figure - 5, figure + 5))


def _order_of_actions(evidence: Evidence) -> Iterator[Finding]:
    alone = ["insert only", "replace only", "merge only"]
    for better, worse in pairwise([ALL_ACTIONS, *alone]):
        yield evidence.beats(evidence.focus, better, worse, "A-rate")
    for other in alone:
        yield evidence.beats(evidence.focus, ALL_ACTIONS, other, "Mod")


def _replace_alone(evidence: Evidence) -> Iterator[Finding]:
    for metric in PAPER_METRICS:
        yield evidence.beats(evidence.focus, "replace only", "bert-attack, same rows", metric)


def _without_filter(evidence: Evidence) -> Iterator[Finding]:
    yield evidence.beats(evidence.focus, ALL_ACTIONS, "no similarity filter", "Sim")
    for metric in ("A-rate", "Mod", "PPL", "GErr"):
        yield evidence.beats(evidence.focus, "no similarity filter", ALL_ACTIONS, metric)


def _without_masked_lm(evidence: Evidence) -> Iterator[Finding]:
    yield evidence.beats(evidence.focus, "no masked LM", ALL_ACTIONS, "A-rate")
    for metric in ("PPL", "GErr", "Sim"):
        yield evidence.beats(evidence.focus, ALL_ACTIONS, "no masked LM", metric)


def _distilled_infiller(evidence: Evidence) -> Iterator[Finding]:
    small = "distilroberta-base"
    speeds = evidence.study.measured(f"{evidence.focus}/infiller_speed") or {}
    for other in map(tables.short, evidence.profile.infillers):
        yield evidence.gap(evidence.focus, small, other, "A-rate", above=-5, below=ANY)
        ratio = speeds[small] / speeds[other] if other in speeds else None
        # One timing has no interval, and is taken as it is.
        timed = None if ratio is None else Interval(ratio, ratio, ratio, rows=1)
        yield Finding(f"Speed: {small} over {other}", Part(timed, above=1, least_rows=1))


def _where_edits_fall(evidence: Evidence) -> Iterator[Finding]:
    run = evidence.run(evidence.focus, ALL_ACTIONS)
    said = [
        ("Replace on a noun (%)", "replace", "tags == 'NOUN'", 64),
        ("Insert in a noun phrase (%)", "insert", "in_noun_phrase == True", 48),
    ]
    for what, kind, condition, figure in said:
        found = _share_of_edits(run, kind, condition) if run else None
        runs: Runs = {(evidence.focus, ALL_ACTIONS): run}
        yield Finding(what, Part(found, figure - 5, figure + 5), runs=runs)


def _share_of_edits(run: Run, kind: str, condition: str) -> Interval:
    edits = run.edits[run.edits.kind == kind]
    meets = edits.index.isin(edits.query(condition).index)
    by_row = pd.Series(100.0 * meets, edits.index).groupby(edits["index"])
    return share(by_row.mean(), by_row.size())


# The settings of Table 8, and the range in which the paper's change in accuracy is taken to lie.
_SETTINGS: dict[tuple[RecipeName, float], tuple[float, float]] = {
    ("victim", 1.0): (-1.2, 0.8),
    ("textcnn", 1.0): (-1.5, 0.5),
    ("victim", 0.1): (-1, ANY),
    ("textcnn", 0.1): (1, 3),
}


def _effect_of_training(
    evidence: Evidence, setting: tuple[RecipeName, float], measure: str, above: float, below: float
) -> Finding:
    """The claim that the adversarially trained victims, less the clean ones, lie in this range."""
    model, portion = setting
    untested = Finding(f"{measure}, {model} on {portion:.0%}", Part(None, above, below))
    victim = VictimPlan(evidence.focus, model, portion)
    clean = Repeats.read(evidence.study, victim)
    hardened = Repeats.read(evidence.study, replace(victim, extra="adversarial"))
    if not clean or not hardened or any(map(near_chance, clean.facts + hardened.facts)):
        return untested
    papers_rows = portion * evidence.profile.sources[evidence.focus].train_size
    if clean.facts[0]["train_rows"] < LEAST_SHARE_OF_ROWS * papers_rows:
        return untested
    return Finding(
        untested.what,
        Part(hardened.less(clean, measure), above, below),
        digits=tables.DIGITS.get(measure, 1),
        runs={**clean.runs, **hardened.runs},
    )


def _accuracy_after_training(evidence: Evidence) -> Iterator[Finding]:
    for setting, bounds in _SETTINGS.items():
        yield _effect_of_training(evidence, setting, "Accuracy", *bounds)


def _robustness_after_training(evidence: Evidence) -> Iterator[Finding]:
    # The paper says that the last setting is an exception.
    for setting in list(_SETTINGS)[:-1]:
        yield _effect_of_training(evidence, setting, "A-rate", above=-ANY, below=-10.3)
        yield _effect_of_training(evidence, setting, "Edits", above=0.8, below=ANY)


def _best_on_further_data(evidence: Evidence) -> Iterator[Finding]:
    metrics = ("A-rate", "PPL", "GErr", "Sim")
    for dataset, baseline, metric in product(evidence.profile.extra_datasets, BASELINES, metrics):
        yield evidence.beats(dataset, "clare", baseline, metric)


_PARTS_OF: dict[int, Callable[[Evidence], Iterable[Finding]]] = {
    1: _best_on_all,
    2: _ahead_of_bert_attack,
    3: _more_similar,
    4: _fewer_grammar_errors,
    5: _best_trade_off,
    6: _preferred_by_people,
    7: _order_of_actions,
    8: _replace_alone,
    9: _without_filter,
    10: _without_masked_lm,
    11: _distilled_infiller,
    12: _where_edits_fall,
    13: _accuracy_after_training,
    14: _robustness_after_training,
    15: _best_on_further_data,
}
