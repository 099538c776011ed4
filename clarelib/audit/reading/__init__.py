"""Rows from whatever people have: files, tables in Python, and the hub."""

from clarelib.audit.reading.examples import Columns, read_examples
from clarelib.audit.reading.files import read_records
from clarelib.audit.reading.tables import Layout

__all__ = [
    "Columns", "Layout", "read_examples", "read_records",
]  # fmt: skip
