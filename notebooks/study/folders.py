"""Where a job writes, and where it looks for what has been exported."""

import json
import os
import re
from pathlib import Path

from clarelib import ClareError
from clarelib.errors import one_line
from clarelib.files import digest, write_whole
from clarelib.results import Json

from .paths import default_root, home, is_checkout
from .profiles import Profile, load_profile

# These keys say where or what to compute now, and change no result.
PLUMBING = {"only", "device", "workers", "ray_address", "textattack_python"}
# A smaller sample is the beginning of a larger one, so these only say how far a job goes.
SAMPLE_SIZES = {"n_examples", "n_variants", "n_other", "n_exact", "n_speed"}
# `clare reproduce` sets this. Without it, no committed file is written.
BATCH_JOB = "CLARE_BATCH_JOB"


class Folders:
    def __init__(self, path: Path, profile: Profile, output_dir: object, replay: bool) -> None:
        """`path` is the profile's file, and `profile` has the job's changes."""
        root = Path(str(output_dir or default_root())).expanduser().resolve()
        self.name = path.stem
        is_committed = is_checkout(root) and self.name != "demo"
        # Where the profile's results are committed, even another sample size is another job.
        ignored = PLUMBING if is_committed else PLUMBING | SAMPLE_SIZES
        changes = {key: new for key, new in _changes(path, profile).items() if key not in ignored}
        self.job = named(self.name, changes) if changes else self.name
        self.work = root / "runs" / self.name  # shared by all the profile's jobs
        self.own_work = self.work / self.job if changes else self.work
        if is_committed and not changes and not os.environ.get(BATCH_JOB):
            self.job += "-by-hand"

        self.figures = root / "figures" / self.job
        self.exported = root / "data" / "results" / self.job
        unchanged = [top / "data" / "results" / self.name for top in (root, home())]
        self.shelves = list(dict.fromkeys([self.exported, *unchanged]))
        if replay and not any(any(shelf.glob("*/**/*.json")) for shelf in self.shelves):
            raise ClareError(
                f"there are no records to replay in {self.exported}; run without replay first"
            )
        if not replay and not (is_committed and self.job == self.name):
            values = {"profile": profile.model_dump(mode="json")}
            write_whole(self.exported / "job.json", json.dumps(values, indent=1))


def _changes(path: Path, profile: Profile) -> Json:
    before = load_profile(str(path)).model_dump(mode="json")
    after = profile.model_dump(mode="json")
    changes = {key: value for key, value in after.items() if value != before[key]}
    # A user's own cpu.yml must not take the folder of ours.
    namesake = home() / "data" / "profiles" / f"{path.stem}.yml"
    if namesake.is_file() and not namesake.samefile(path):
        changes["profile"] = digest(before)
    return changes


def flat(values: Json, prefix: str = "") -> Json:
    """From {"a": {"b": 1}} to {"a.b": 1}."""
    found: Json = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            found |= flat(value, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = value
    return found


def named(stem: str, changes: Json | None = None, with_hash: bool = True) -> str:
    """A name that is fit for a file, and that says what was changed."""

    def plain(words: str) -> str:
        return re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")

    if not changes:
        return plain(stem)
    in_words = " ".join(f"{key} {value}" for key, value in flat(changes).items())
    in_words = re.sub(r"<function (\S+) at \w+>", r"\1", in_words)  # a user's action, by its name
    name = f"{stem}-{plain(in_words)[:40].strip('-')}"
    return f"{name}-{digest(changes)[:6]}" if with_hash else name


def read_measurement(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise ClareError(
            f"{path} is damaged ({one_line(error)}); delete it, and it is measured again"
        ) from error
