"""What several notebooks share. It is imported as `clare_study`.

study = Study("demo")
victim = study.victim("demo_topics")
rows = study.rows("demo_topics", 12)
runs = {
    "all actions": study.attack(victim, rows, "clare"),
    "replace only": study.attack(victim, rows, "clare", actions=["replace"]),
}
tables.compare(runs, against="all actions")
"""

from .study import Study

__all__ = ["Study"]
