"""What the notebooks import. It is theirs, and no part of the public interface."""

from clarelib.study.plans import Plan, Victim
from clarelib.study.study import Study

__all__ = ["Plan", "Study", "Victim"]
