"""The searches that are ours, and not the paper's."""
