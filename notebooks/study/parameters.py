"""The parameters that a notebook was given, in its own cell or by papermill."""

import ast
import json
import os
from collections.abc import Sequence

from clarelib.errors import check_names
from clarelib.results import Json


def notebook_parameters(namespace: Json, allowed: Sequence[str]) -> Json:
    """`namespace` is the notebook's globals. A misspelt name is refused; papermill lets it pass."""
    # IPython keeps the source of each cell that has run. Papermill's cell begins as ours does.
    cells = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters")]
    assigned = [_assigned_names(cell) for cell in cells]
    if assigned:
        # Only the latest is checked, so that a mistake that was mended in JupyterLab stays mended.
        check_names(assigned[-1], allowed, "parameter")
    names = {name for own in assigned for name in own if name in allowed}
    given = {name: namespace[name] for name in sorted(names) if namespace[name] is not ...}
    # nbval cannot pass parameters, so they may also come from the environment.
    return given | dict(json.loads(os.environ.get("CLARE_PARAMETERS", "{}")))


def _assigned_names(cell: str) -> list[str]:
    names = [node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
