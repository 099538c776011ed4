"""HTML from a template, in which every value is only text."""

from pathlib import Path

import jinja2


def render(folder: Path, template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template(template).render(values)
    # A refused row may hold half of a surrogate pair, which UTF-8 cannot store.
    return page.encode(errors="replace").decode()
