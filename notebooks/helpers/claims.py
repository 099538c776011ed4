"""The paper's 15 claims, each as parts that the exported runs can decide. `09_claims` states the rule."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from clarelib.quality.intervals import Interval, common_difference, difference, estimate, share
from clarelib.quality.scores import PAPER_METRICS
from clarelib.quality.verdicts import Part, judge_claim, judge_parts
from clarelib.results import Json
from clarelib.settings import BASELINES
from clarelib.study import Study, VictimPlan, datasets, tables
from clarelib.study.exports import Run, Runs
from clarelib.study.presentation import Table
from helpers import human_eval

ALL_ACTIONS = "all actions"
KINDS = ("supported", "contradicted", "open", "untested")


class Claim(NamedTuple):
    where: str  # in the paper
    notebook: str
    says: str  # in our words


CLAIMS = {
    1: Claim("Results, Table 2", "03_baselines", "CLARE is best on all five metrics"),
    2: Claim("Results, Table 2", "03_baselines", "Its A-rate is over 5.4 above BERT-Attack's, with fewer edits"),
    3: Claim("Results, Table 2", "03_baselines", "Its Sim is over 0.02 above every baseline's"),
    4: Claim(
        "Results, Table 2", "03_baselines", "CLARE and BERT-Attack add fewer grammar errors than either TextFooler"
    ),
    5: Claim("Results, Figure 2", "03_baselines", "It has the best trade-off of A-rate against Sim and PPL"),
    6: Claim("Results, Table 3", "05_human_eval", "Judges prefer it to TextFooler, with like label consistency"),
    7: Claim("Ablations, Table 5", "04_ablations", "All actions > Insert > Replace > Merge, with the fewest edits"),
    8: Claim("Ablations, Table 5", "04_ablations", "Replace alone beats BERT-Attack"),
    9: Claim("Ablations, Table 5", "04_ablations", "Without the filter, Sim falls and the rest improves"),
    10: Claim("Ablations, Table 5", "04_ablations", "Without the masked LM, A-rate rises and quality falls"),
    11: Claim("Ablations, Table 6", "04_ablations", "Distilled RoBERTa is fastest and loses nothing"),
    12: Claim(
        "Parts of speech, Table 7", "04_ablations", "64% of Replaces hit nouns; 48% of Inserts fall in noun phrases"
    ),
    13: Claim(
        "Adversarial training, Table 8",
        "06_adversarial_training",
        "Adversarial training barely moves accuracy, but helps TextCNN on 10%",
    ),
    14: Claim(
        "Adversarial training, Table 8",
        "06_adversarial_training",
        "In three settings it cuts A-rate by over 10.3 and adds over 0.8 edits",
    ),
    15: Claim(
        "Appendix A.2, Table 10", "03_baselines", "On the further data sets it is best on A-rate, PPL, GErr and Sim"
    ),
}


def near_chance(victim: Json) -> bool:
    """Its accuracy cannot be told from always guessing the commonest label."""
    return bool(estimate(tables.correct(victim)).low <= 100 * victim["majority"])


def _part(
    what: str, found: Interval | None, above: float = -math.inf, below: float = math.inf, digits: int = 1
) -> Json:
    claimed = " and ".join([f"over {above:g}"] * (above > -math.inf) + [f"under {below:g}"] * (below < math.inf))
    measured = {"Measured": found.text(digits), "Rows": found.rows} if found else {}
    return {"Part": what, "Claimed": claimed, **measured, "test": Part(found, above, below)}


class Claims:
    """The claims of one notebook, or all of them."""

    def __init__(self, study: Study, notebook: str = "") -> None:
        self.study, self.config, self.focus = study, study.profile, study.profile.focus
        self.numbers = [number for number, claim in CLAIMS.items() if claim.notebook.startswith(notebook)]
        self._runs: Runs = {}

    @cached_property
    def _judged(self) -> list[Json]:
        lines = []
        for number in self.numbers:
            own = self._parts_of(number) or [_part("none in this profile", None)]
            verdicts = judge_parts([part["test"] for part in own])
            lines += [
                {"Claim": number, "Verdict": verdict, **part} for part, verdict in zip(own, verdicts, strict=True)
            ]
        return lines

    @cached_property
    def parts(self) -> pd.DataFrame:
        columns = ["Claim", "Part", "Claimed", "Measured", "Rows", "Where both break", "Both", "Verdict"]
        return pd.DataFrame(self._judged, columns=columns, dtype=object).fillna("")

    def verdicts(self) -> Table:
        lines = []
        for number in self.numbers:
            own = [part for part in self._judged if part["Claim"] == number]
            verdicts = [part["Verdict"] for part in own]
            tested = (part for part in own if part["Verdict"] != "untested")
            worst = min(tested, key=lambda part: (part["test"].p_value, part["test"].supported), default=None)
            weakest = "{Part} is {Measured}".format_map(worst) if worst else ""
            counts = ", ".join(f"{count} {kind}" for kind in KINDS if (count := verdicts.count(kind)))
            lines.append((number, CLAIMS[number].says, judge_claim(verdicts), counts, weakest))
        frame = pd.DataFrame(lines, columns=["Claim", "The paper says", "Verdict", "Parts", "One of its weakest parts"])
        tally = ", ".join(f"{name} {count}" for name, count in frame.Verdict.value_counts(sort=False).items())
        runs = {key: run for part in self._judged for key, run in part.get("runs", {}).items()}
        return Table(frame, f"The claims: {tally}", tables.provenance(runs, whole=True))

    def _parts_of(self, number: int) -> list[Json]:
        main, focus, beats, five = self.config.main_datasets, self.focus, self._beats, PAPER_METRICS
        order, loose, random = (
            [ALL_ACTIONS, "insert only", "replace only", "merge only"],
            "no similarity filter",
            "no masked LM",
        )
        parts: dict[int, Callable[[], Iterable[Json]]] = {
            1: lambda: (beats(d, "clare", b, m) for d in main for b in BASELINES for m in five),
            2: lambda: (
                beats(d, "clare", "bert-attack", m, by) for d in main for m, by in [("A-rate", 5.4), ("Mod", 0)]
            ),
            3: lambda: (beats(d, "clare", b, "Sim", 0.02) for d in main for b in BASELINES),
            4: lambda: (beats(d, a, b, "GErr") for d in main for a in ("clare", "bert-attack") for b in BASELINES[:2]),
            5: lambda: (part for b in BASELINES for t in self.config.sweep for part in self._trade_off(f"{b} at {t}")),
            6: self._people,
            7: lambda: [
                *(beats(focus, better, worse, "A-rate") for better, worse in zip(order, order[1:], strict=False)),
                *(beats(focus, ALL_ACTIONS, other, "Mod") for other in order[1:]),
            ],
            8: lambda: (beats(focus, "replace only", "bert-attack, same rows", m) for m in five),
            9: lambda: [
                beats(focus, ALL_ACTIONS, loose, "Sim"),
                *(beats(focus, loose, ALL_ACTIONS, m) for m in five[:4]),
            ],
            10: lambda: [
                beats(focus, random, ALL_ACTIONS, "A-rate"),
                *(beats(focus, ALL_ACTIONS, random, m) for m in five[2:]),
            ],
            11: self._infillers,
            12: lambda: [
                self._share_of_edits("Replace on a noun (%)", "replace", "tags == 'NOUN'", (59, 69)),
                self._share_of_edits("Insert in a noun phrase (%)", "insert", "in_noun_phrase == True", (43, 53)),
            ],
            13: lambda: self._training(accuracy=True),
            14: lambda: self._training(accuracy=False),
            15: lambda: (
                beats(d, "clare", b, m)
                for d in self.config.extra_datasets
                for b in BASELINES
                for m in five
                if m != "Mod"
            ),
        }
        return list(parts[number]())

    def _run(self, dataset: str, title: str) -> Run | None:
        if (dataset, title) not in self._runs:
            run = self.study.read(dataset, title)
            victim = self.study.victim_of(dataset, run) if run else None
            self._runs[dataset, title] = run if victim and not near_chance(victim) else None
        return self._runs[dataset, title]

    def _gap(self, what: str, dataset: str, first: str, second: str, metric: str, bounds: tuple[float, float]) -> Json:
        """A part on the first run's metric less the second's."""
        one, other, digits = self._run(dataset, first), self._run(dataset, second), tables.DIGITS.get(metric, 1)
        if not (one and other) or (metric == "GErr" and any(run.manifest["grammar_failure"] for run in (one, other))):
            return _part(what, None, *bounds)
        a, b = one.scores[metric].align(other.scores[metric], join="inner")
        runs = {(dataset, first): one, (dataset, second): other}
        found = _part(what, difference(a, b), *bounds, digits) | {"runs": runs}
        if metric != "A-rate":
            common = common_difference(a, b)
            found |= {
                "Rows": f"{a.count()} and {b.count()}",
                "Where both break": common.text(digits),
                "Both": common.rows,
            }
        return found

    def _beats(self, dataset: str, first: str, second: str, metric: str, by: float = 0.0) -> Json:
        """Higher is better for A-rate and Sim, and lower for the rest."""
        bounds = (by, math.inf) if metric in ("A-rate", "Sim") else (-math.inf, 0.0 - by)
        return self._gap(
            f"{datasets.title(dataset)}, {metric}: {first} less {second}", dataset, first, second, metric, bounds
        )

    def _trade_off(self, point: str) -> list[Json]:
        ours = [f"clare at {threshold}" for threshold in sorted(self.config.sweep, reverse=True)]
        leads = [self._beats(self.focus, title, point, "A-rate")["test"].interval for title in ours]
        matching = [title for title, lead in zip(ours, leads, strict=True) if lead and lead.value >= 0]
        if not matching:
            return [self._beats(self.focus, ours[-1], point, "A-rate")]
        tighter, found = ours[: ours.index(matching[0])], []
        for metric in ("Sim", "PPL"):
            found.append(self._beats(self.focus, matching[0], point, metric))
            # Both comparisons must go against CLARE, so the weaker evidence of the two counts.
            tests = (self._beats(self.focus, title, point, metric)["test"] for title in tighter)
            found[-1]["test"] = found[-1]["test"]._replace(least_p=min((test.p_value for test in tests), default=1.0))
        return found

    def _people(self) -> Iterable[Json]:
        answers = (self.study.measured("human_eval") or {}).get("answers", [])
        said = [
            ("meaning", "clare", 56),
            ("meaning", "textfooler", 16),
            ("fluency", "clare", 42),
            ("fluency", "textfooler", 9),
        ]
        said += [("clare", "agrees", 68), ("textfooler", "agrees", 70), ("original", "agrees", 71)]
        for question, answer, figure in said:
            yield _part(
                f"{question}: {answer} (%)", human_eval.share(answers, question, answer), figure - 5, figure + 5
            )

    def _infillers(self) -> Iterable[Json]:
        speeds, small = self.study.measured(f"{self.focus}/infiller_speed") or {}, "distilroberta-base"
        for other in map(tables.short, self.config.infillers):
            yield self._gap(f"A-rate: {small} less {other}", self.focus, small, other, "A-rate", (-5, math.inf))
            part = _part(f"Speed: {small} over {other}", None, above=1)
            if other in speeds:
                ratio = speeds[small] / speeds[other]
                part |= {"Measured": f"{ratio:.1f}", "Verdict": "supported" if ratio > 1 else "contradicted"}
            yield part

    def _share_of_edits(self, what: str, kind: str, condition: str, bounds: tuple[float, float]) -> Json:
        """Edits of one row are resampled together."""
        if not (run := self._run(self.focus, ALL_ACTIONS)):
            return _part(what, None, *bounds)
        edits = run.edits[run.edits.kind == kind]
        by_row = (100.0 * pd.Series(edits.index.isin(edits.query(condition).index), edits.index)).groupby(
            edits["index"]
        )
        return _part(what, share(by_row.mean(), by_row.size()), *bounds) | {"runs": {(self.focus, ALL_ACTIONS): run}}

    def _training(self, accuracy: bool) -> Iterable[Json]:
        said = [
            ("victim", 1.0, -1.2, 0.8),
            ("textcnn", 1.0, -1.5, 0.5),
            ("victim", 0.1, -1, math.inf),
            ("textcnn", 0.1, 1, 3),
        ]
        for model, portion, least, most in said if accuracy else said[:3]:
            plans = [VictimPlan(self.focus, model, portion, extra) for extra in ("adversarial", "none")]  # type: ignore[arg-type]
            facts, where = [self.study.measured(plan.export_name) for plan in plans], f"{model} on {portion:.0%}"
            enough = round(portion * self.config.sources[self.focus].train_size / 100)
            testable = all(facts) and not any(map(near_chance, facts)) and facts[1]["train_rows"] >= enough
            if accuracy:
                yield _part(
                    f"Accuracy, {where}", difference(*map(tables.correct, facts)) if testable else None, least, most
                )
                continue
            for metric, bounds in {"A-rate": (-math.inf, -10.3), "Edits": (0.8, math.inf)}.items():
                what, (hardened, plain) = f"{metric}, {where}", (plan.name for plan in plans)
                yield (
                    self._gap(what, self.focus, hardened, plain, metric, bounds)
                    if testable
                    else _part(what, None, *bounds)
                )
