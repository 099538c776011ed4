"""A generative model as a victim, here or on a server."""
