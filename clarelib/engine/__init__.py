"""Joins the searches to the models, in one process or under Ray."""

from clarelib.engine.engine import Engine

__all__ = ["Engine"]
