"""08_speed's timings: measured when they are missing, exported, and set out as tables."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from clarelib.errors import ClareError
from clarelib.results import Json
from clarelib.study import Study, tables
from clarelib.study.folders import home
from clarelib.study.plans import file_name

if TYPE_CHECKING:
    from helpers.benchmark import Case

TEXTATTACK_SECONDS = 300  # after which it takes no further step in a row


class Timings:
    def __init__(self, study: Study) -> None:
        self.study, self.cases = study, study.profile.speed_cases or {"focus": {"dataset": study.profile.focus}}
        self._prepared: dict[str, Case] = {}

    def get(self, name: str, attack: str, measure: "Callable[[Case], Json] | None") -> Json | None:
        """The exported timing. It is measured if there is none for these rows, models, settings and this machine."""
        path = f"speed/{file_name(name)}/{file_name(attack)}"
        if not (measure and self.study.computes(self.cases[name]["dataset"])):
            return self.study.measured(path)
        from helpers.benchmark import Case

        if name not in self._prepared:
            self._prepared[name] = Case(self.study, **{k: v for k, v in self.cases[name].items() if k != "peers"})
        return self.study.measured(path, lambda: measure(self._prepared[name]), self._prepared[name].key)

    def textattack(self, case: "Case") -> Json:
        job, given = (
            case.for_peer() | {"seconds_a_row": TEXTATTACK_SECONDS},
            Path(str(self.study.profile.textattack_python)),
        )
        if job["encoder"] == "use":
            raise ClareError("TextAttack is timed with a sentence-transformers encoder; set `encoder` to one")
        command = [
            given.absolute() if given.exists() else home() / given,
            Path(__file__).with_name("time_textattack.py"),
        ]
        with tempfile.TemporaryDirectory() as folder:
            case.save_victim(folder)
            ended = subprocess.run(
                command, input=json.dumps(job | {"victim": folder}), stdout=subprocess.PIPE, text=True, check=True
            )
        timing = json.loads(ended.stdout.splitlines()[-1])
        return dict(timing, seconds=sum(row["seconds"] for row in timing["rows"]), precision="fp32")

    def random_weights(self, name: str, rows: int, device: str, tiny: bool = False) -> Json | None:
        if self.study.replay or device not in ("cpu", self.study.lab.device().type):
            return self.study.measured(f"speed/{name}")
        from helpers.benchmark import time_random_models

        return self.study.measured(f"speed/{name}", lambda: time_random_models(rows, device, tiny), [rows, tiny])


def note(timings: Iterable[Json | None]) -> str:
    found = [timing for timing in timings if timing and "hardware" in timing]
    facts = {"Victim": "victim", "Filter": "encoder", "Top k": "top_k", "Hardware": "hardware"}
    listed = {name: dict.fromkeys(tables.short(str(timing[key])) for timing in found) for name, key in facts.items()}
    return " ".join(f"{name}: {'; '.join(values)}." for name, values in listed.items()) if found else "Not run."


def cost_table(timings: dict[tuple[str, str], Json | None]) -> pd.DataFrame:
    lines: list[Json] = []
    for (name, attack), timing in timings.items():
        lines.append({"Case": name, "Attack": attack, "Broken": tables.NOT_RUN})
        if timing and (drafted := timings[name, "drafted"]):
            statuses = [row["status"] for row in timing["rows"]]
            over = "over " * ("stopped" in statuses)
            lines[-1] |= {
                "Broken": f"{statuses.count('success')} of {len(statuses)}"
                + f", {statuses.count('stopped')} stopped" * bool(over),
                "Edits": ", ".join(str(row["edits"] or "-") for row in timing["rows"][:5] if "edits" in row),
                "Words": round(drafted["words"]),
                "Precision": timing["precision"],
                "s a row": f"{over}{timing['seconds'] / len(statuses):.1f}",
                "Times drafted": f"{over}{timing['seconds'] / drafted['seconds']:.1f}",
            }
    return pd.DataFrame(lines, dtype=object).fillna("")


def memory_table(peaks: dict[str, Json | None]) -> pd.DataFrame:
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


def gpu_table(timings: dict[str, Json | None]) -> pd.DataFrame:
    lines: list[Json] = []
    for name, timing in timings.items():
        lines.append({"Run": name, "Hardware": timing["hardware"] if timing else tables.NOT_RUN})
        if timing:
            lines[-1] |= {"Rows": timing["rows"], "Queries a row": round(timing["queries"])}
            if timing["busy"] is None:
                lines[-1]["Microseconds a query outside the models"] = round(1e6 * timing["outside_a_query"])
            else:
                lines[-1] |= {
                    "Rows a second": f"{timing['rows'] / timing['seconds']:.1f}",
                    "Busy (%)": round(timing["busy"]),
                }
    return pd.DataFrame(lines, dtype=object).fillna("")
