"""Where a study finds the project's files, and what it calls the folder of a job's results."""

from pathlib import Path

from clarelib.files.digest import digest
from clarelib.results import Json

from .plans import file_name

# These keys say where or what to compute now, and change no result.
PLUMBING = {"only", "device", "workers", "ray_address", "textattack_python"}
# A smaller sample is the beginning of a larger one, so these only say how far a job goes.
SAMPLE_SIZES = {"n_examples", "n_other", "n_exact", "n_speed"}


def is_checkout(folder: Path) -> bool:
    return (folder / "data" / "profiles" / "demo.yml").is_file()


def default_root() -> Path:
    """The checkout that holds the working directory, or else the working directory."""
    here = Path.cwd()
    return next(filter(is_checkout, [here, *here.parents]), here)


def home() -> Path:
    """What holds `notebooks/` and `data/`: a checkout, or an installed package's copy."""
    this_package = Path(__file__).parent
    checkouts = filter(is_checkout, [default_root(), this_package.parents[1]])
    return next(checkouts, this_package / "project")


def flat(values: Json, prefix: str = "") -> Json:
    """From {"a": {"b": 1}} to {"a.b": 1}."""
    found: Json = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            found |= flat(value, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = value
    return found


def job_name(profile: str, changes: Json, is_committed: bool) -> str:
    """The profile's own name or, for a job that changes the profile, a name that says how.

    Where the profile's results are committed, even another sample size is such a change.
    """
    ignored = PLUMBING if is_committed else PLUMBING | SAMPLE_SIZES
    changes = {key: value for key, value in changes.items() if key not in ignored}
    if not changes:
        return profile
    in_words = " ".join(f"{key} {value}" for key, value in flat(changes).items())
    return f"{profile}-{file_name(in_words)[:40].strip('-')}-{digest(changes)[:6]}"
