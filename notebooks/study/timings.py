"""08_speed's timings: measured when they are missing, exported, and set out as tables."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pandas as pd

from clarelib.errors import check_names
from clarelib.files.identity import newest_revision
from clarelib.results import Json

from . import tables
from .plans import file_name
from .study import Study

if TYPE_CHECKING:
    from .benchmark import Case

Timing = Json | None  # None if it has not been run


class Timings:
    """The modules that measure load torch, so they are imported only if something is missing."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.cases = study.profile.speed_cases or {"focus": {"dataset": study.profile.focus}}
        self._prepared: dict[str, Case] = {}

    def get(self, name: str, attack: str, measure: "Callable[[Case], Json] | None") -> Timing:
        """It is measured if none was exported for these rows and models, on this machine."""
        path = f"speed/{file_name(name)}/{file_name(attack)}"
        if not measure or not self.study.computes(self.cases[name]["dataset"]):
            return self._measured(path)
        case = self._case(name)
        revision = newest_revision({"method": attack})
        return self._measured(path, lambda: measure(case), [case.key, revision])

    def attacks_of(self, name: str, known: Iterable[str]) -> list[str]:
        """Those that the case names, or else all that are known."""
        attacks = list(self.cases[name].get("attacks", known))
        check_names(attacks, list(known), "attack in speed_cases")
        return attacks

    def fast_paths(self) -> Timing:
        if self.study.replay or self.study.profile.only:
            return self._measured("speed/fast-paths")
        from .fast_paths import time_fast_paths

        key = (self.study.profile.sim_encoder, self.study.profile.precision)
        return self._measured("speed/fast-paths", lambda: time_fast_paths(*key), key)

    def _case(self, name: str) -> "Case":
        from .benchmark import Case

        if name not in self._prepared:
            keys = {key: value for key, value in self.cases[name].items() if key != "attacks"}
            self._prepared[name] = Case(self.study, **keys)
        return self._prepared[name]

    def random_weights(self, name: str, rows: int, device: str, tiny: bool = False) -> Timing:
        path = f"speed/{name}"
        if self.study.replay or device not in ("cpu", self.study.lab.device().type):
            return self._measured(path)
        from .stopwatches import time_random_models

        return self._measured(path, lambda: time_random_models(rows, device, tiny), [rows, tiny])

    def _measured(
        self, path: str, compute: Callable[[], Json] | None = None, key: object = None
    ) -> Timing:
        timing: Timing = self.study.measured(path, compute, key)
        return timing


def note(timings: Iterable[Timing]) -> str:
    ours = [timing for timing in timings if timing and "hardware" in timing]
    if not ours:
        return "Not run."
    facts = {
        "Victim": "victim",
        "Filter": "encoder",
        "Words tried at a mask": "top_k",
        "Hardware": "hardware",
    }
    sentences = []
    for name, key in facts.items():
        values = dict.fromkeys(tables.short(str(timing[key])) for timing in ours)
        sentences.append(f"{name}: {'; '.join(values)}.")
    return " ".join(sentences)


def cost_table(timings: dict[tuple[str, str], Timing]) -> pd.DataFrame:
    lines = []
    for (name, attack), timing in timings.items():
        cells = _cost(timing) if timing else {"Broken": tables.NOT_RUN}
        lines.append({"Case": name, "Attack": attack, **cells})
    return pd.DataFrame(lines, dtype=object).fillna("")


def _cost(timing: Json) -> Json:
    statuses = [row["status"] for row in timing["rows"]]
    cells = {
        "Broken": f"{statuses.count('success')} of {len(statuses)}",
        "Precision": timing["precision"],
        "s a row": f"{timing['seconds'] / len(statuses):.1f}",
    }
    if "stopped" in statuses:  # then its time is only a lower bound
        cells["Broken"] += f", {statuses.count('stopped')} stopped"
        cells["s a row"] = f"over {cells['s a row']}"
    if "matrix_rate" in timing:
        rate = timing["operations"] / timing["seconds"]
        cells["Matrix rate reached (%)"] = round(100 * rate / timing["matrix_rate"])
    return cells


def fast_paths_table(timing: Timing) -> tuple[pd.DataFrame, str]:
    if not timing:
        return pd.DataFrame([{"Fast path": tables.NOT_RUN}]), "Not run."
    lines = [
        {"Fast path": name, "Times as fast": f"{plain / ours:.1f}"}
        for name, (plain, ours) in timing["pairs"].items()
    ]
    models = f"Encoder and tokenizer: {tables.short(timing['encoder'])}."
    return pd.DataFrame(lines), f"On model-written texts. {models} Hardware: {timing['hardware']}."


def memory_table(peaks: dict[str, Timing]) -> pd.DataFrame:
    lines = [
        {
            "Run": name,
            "Rows": len(peak["rows"]),
            "Words": round(peak["words"]),
            "Peak GB": f"{peak['peak_bytes'] / 1e9:.2f}",
        }
        for name, peak in peaks.items()
        if peak
    ]
    return pd.DataFrame(lines or [{"Run": tables.NOT_RUN}])


def gpu_table(timings: dict[str, Timing]) -> pd.DataFrame:
    lines = []
    for name, timing in timings.items():
        line: Json = {"Run": name, "Hardware": tables.NOT_RUN}
        if timing:
            line["Hardware"] = timing["hardware"]
            line["Rows"] = timing["rows"]
            line["Queries a row"] = round(timing["queries"])
            if timing["busy"] is None:
                microseconds = round(1e6 * timing["outside_a_query"])
                line["Microseconds a query outside the models"] = microseconds
            else:
                line["Rows a second"] = f"{timing['rows'] / timing['seconds']:.1f}"
                line["Busy (%)"] = round(timing["busy"])
        lines.append(line)
    return pd.DataFrame(lines, dtype=object).fillna("")


def default_table(pairs: dict[str, Json | None]) -> pd.DataFrame:
    lines: list[Json] = []
    for case, pair in pairs.items():
        if not pair:
            lines.append({"Case": case, "Rows": tables.NOT_RUN})
            continue
        count = len(pair["default"]["rows"])
        default, exact = pair["default"]["seconds"], pair["exact"]["seconds"]
        lines.append(
            {
                "Case": case,
                "Rows": count,
                "Default, s a row": f"{default / count:.1f}",
                "Exact clare, s a row": f"{exact / count:.1f}",
                "Times as fast": f"{exact / default:.1f}",
            }
        )
    return pd.DataFrame(lines, dtype=object).fillna("")


def augmenting_table(timings: Json | None) -> pd.DataFrame:
    lines = [
        {
            "Augmenter": name,
            "Rows": timing["rows"],
            "Variants": timing["variants"],
            "s a row": f"{timing['seconds'] / timing['rows']:.2f}",
        }
        for name, timing in (timings or {}).items()
    ]
    return pd.DataFrame(lines or [{"Augmenter": tables.NOT_RUN}])
