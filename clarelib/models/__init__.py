"""The models that answer a search's requests: the victim, and the helper models."""

# The doubt at which the scoring judge rejects a success. It stands here, where no torch is loaded.
INVALID_FROM = 0.5
