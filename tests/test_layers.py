"""A folder uses only those below it."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "clarelib"
LAYERS = [
    {"text", "english", "settings", "requests", "results", "errors"},
    *({name} for name in ("files", "models", "search", "engine", "quality", "report", "study")),
    {"api", "cli", "commands", "__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".") for alias in node.names)


def test_imports_point_down_but_for_the_quality_of_results():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {(*parts, "__init__")[1] for parts in imported(path) if parts[0] == "clarelib"}
        upward |= {(own, other) for other in used if HEIGHT[other] > HEIGHT[own]}
    assert upward == {("results", "quality")}


def test_searches_know_no_model():
    used = {".".join(parts[:2]) for path in (PACKAGE / "search").glob("*.py") for parts in imported(path)}
    assert "clarelib.requests" in used and not any(name.startswith(("torch", "clarelib.models")) for name in used)
