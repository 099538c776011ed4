"""What several notebooks share. It is theirs, and no part of the public interface."""

from clarelib.study.plans import Plan, VictimPlan
from clarelib.study.study import Study

__all__ = ["Plan", "Study", "VictimPlan"]
