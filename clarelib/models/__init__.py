"""The models that answer a search's requests: the victim, and the helper models."""
