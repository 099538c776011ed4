"""Where the project's own files are."""

from pathlib import Path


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
