"""CLARE: tests a text classifier by replacing, inserting and merging words until it errs."""

from clarelib.api import Attacker, Results, attack, augment, read_results
from clarelib.audit.victims.prompts import Prompted
from clarelib.errors import ClareError
from clarelib.results import Result, Stop
from clarelib.text import Edit

__version__ = "0.1.0"
__all__ = [
    "Attacker",
    "ClareError",
    "Edit",
    "Prompted",
    "Result",
    "Results",
    "Stop",
    "attack",
    "augment",
    "read_results",
]
