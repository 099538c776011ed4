"""A folder uses only those below it."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "clarelib"
LAYERS = [
    {"text", "language", "settings", "requests", "results", "errors"},
    *({name} for name in ("files", "models", "search", "engine", "quality", "audit")),
    {"api", "cli", "commands", "__init__", "__main__"},
]
# What docs/architecture.md gives to an experiment.
PUBLIC = {
    "", "api", "errors", "language", "requests", "results", "settings", "text", "files", "quality",
    "search", "search.baselines", "models.public", "audit", "audit.presets", "audit.reading",
}  # fmt: skip
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            yield from (
                f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                for alias in node.names
            )


def test_imports_point_down():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {(*parts, "__init__")[1] for parts in imported(path) if parts[0] == "clarelib"}
        assert all(HEIGHT[other] <= HEIGHT[own] for other in used), path


def test_no_files_import_each_other_in_a_circle():
    def name(path):
        parts = path.relative_to(ROOT).with_suffix("").parts
        return tuple(part for part in parts if part != "__init__")

    files = {name(path): path for path in PACKAGE.rglob("*.py")}
    uses = {
        own: {
            tuple(parts) if tuple(parts) in files else tuple(parts[:-1])
            for parts in imported(path)
            if parts[0] == "clarelib"
        }
        for own, path in files.items()
    }
    assert len(list(TopologicalSorter(uses).static_order())) == len(files)


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["dependencies"] + sum(project["optional-dependencies"].values(), [])
    declared = {canonicalize_name(Requirement(line).name) for line in listed}
    sources = [*PACKAGE.rglob("*.py"), *(ROOT / "notebooks/study").glob("*.py")]
    # That one runs in TextAttack's own environment.
    used = {
        parts[0] for path in sources if path.stem != "time_textattack" for parts in imported(path)
    }
    owners = packages_distributions()
    for package in used - sys.stdlib_module_names - {"clarelib", "clare_study"}:
        assert declared & set(map(canonicalize_name, owners[package])), package


def test_the_notebooks_and_the_study_use_only_public_names():
    for path in [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("notebooks/study/*.py")]:
        source = path.read_text(encoding="utf-8")
        for module, names in re.findall(r"from clarelib\.?([\w.]*) import (\([^)]*|.*)", source):
            assert module in PUBLIC and not re.search(r"\b_", names), (path.name, module)
        assert not re.search(r"import clarelib\.|(?:attacker|clarelib)\._(?!_)", source), path.name


def test_searches_know_no_model():
    used = {
        ".".join(parts[:2])
        for path in (PACKAGE / "search").glob("*.py")
        for parts in imported(path)
    }
    assert "clarelib.requests" in used and not any(
        name.startswith(("torch", "clarelib.models")) for name in used
    )
