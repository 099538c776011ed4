"""Where a study finds the project's files, and where each job writes, so that no job replaces another's results."""

import json
from pathlib import Path

from filelock import FileLock

from clarelib.files.digest import digest
from clarelib.files.outputs import write_whole
from clarelib.results import Json
from clarelib.study.plans import file_name

# These say where or what to compute now, and change no result.
PLUMBING = {"only", "device", "workers", "ray_address", "textattack_python"}
# A smaller sample begins a larger one, so these only extend or shorten a job.
SAMPLE_SIZES = {"n_examples", "n_further", "n_released", "n_beyond", "n_exact", "n_ablation", "n_costly"}
SAMPLE_SIZES |= {"n_natural", "n_retrained", "n_speed"}


def _is_project(folder: Path) -> bool:
    return (folder / "data" / "profiles" / "demo.yml").is_file()


def default_root() -> Path:
    """The checkout that holds the working directory, or else the working directory."""
    return next(filter(_is_project, [Path.cwd(), *Path.cwd().parents]), Path.cwd())


def home() -> Path:
    """What holds `notebooks/` and `data/`: a checkout, or the copy in an installed wheel."""
    return next(filter(_is_project, [default_root(), Path(__file__).parents[2]]), Path(__file__).parents[1] / "project")


def flat(values: Json, prefix: str = "") -> Json:
    found: Json = {}
    for key, value in values.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return found


def job_name(root: Path, profile: str, changes: Json, values: Json | None) -> str:
    """The profile's own name if that folder is this job's, and else one that says what the job changes.

    In a checkout, that folder is the unchanged profile's, since its results may be committed. Anywhere else it goes to
    the first job that comes. With `values`, the whole profile, the job takes its folder; a replay only looks.
    """
    results, guarded = root / "data" / "results", _is_project(root) and profile != "demo"
    changes = {
        key: value for key, value in changes.items() if key not in PLUMBING | (set() if guarded else SAMPLE_SIZES)
    }
    if guarded and not changes:
        return profile
    said = file_name(" ".join(f"{key} {value}" for key, value in flat(changes).items()))[:40].strip("-")
    own = f"{profile}-{said}-{digest(changes)[:6]}" if changes else f"{profile}-unchanged"
    results.mkdir(parents=True, exist_ok=True)
    with FileLock(results / ".lock"):
        first = results / profile / "job.json"
        name = own if guarded or (first.is_file() and json.loads(first.read_bytes())["changes"] != changes) else profile
        if values:
            write_whole(results / name / "job.json", json.dumps({"changes": changes, "profile": values}, indent=1))
    return name
