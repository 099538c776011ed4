"""The reproduction's own machinery, which the notebooks share. It is imported as `clare_study`.

A notebook lists its attacks as `Plan`s. A `Study` runs them under a profile, through the same
`clarelib.Attacker` that any user has, and exports the runs. Every table is drawn from exports.
"""

from .plans import Plan, VictimPlan
from .study import Study

__all__ = ["Plan", "Study", "VictimPlan"]
