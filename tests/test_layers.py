"""A folder uses only those below it."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "clarelib"
LAYERS = [
    {"text", "language", "settings", "requests", "results", "errors", "prompts"},
    *({name} for name in ("files", "models", "search", "engine", "quality", "report")),
    {"api", "cli", "commands", "__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            yield from (
                f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                for alias in node.names
            )


def test_imports_point_down_but_for_the_methods_of_results():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {(*parts, "__init__")[1] for parts in imported(path) if parts[0] == "clarelib"}
        upward |= {(own, other) for other in used if HEIGHT[other] > HEIGHT[own]}
    assert upward == {("results", "quality"), ("results", "api")}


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


def test_the_notebooks_go_through_the_front_door():
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        assert not re.search(r"clarelib\.(engine|models|files|report)", path.read_text()), path.name


def test_searches_know_no_model():
    used = {
        ".".join(parts[:2])
        for path in (PACKAGE / "search").glob("*.py")
        for parts in imported(path)
    }
    assert "clarelib.requests" in used and not any(
        name.startswith(("torch", "clarelib.models")) for name in used
    )
