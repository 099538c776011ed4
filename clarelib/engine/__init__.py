"""Joins the searches to the models, in one process or under Ray."""
