"""The models behind the searches' requests."""

INVALID_FROM = 0.5  # the doubt at which the scoring judge rejects a success
