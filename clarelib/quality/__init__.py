"""The paper's five metrics and their intervals, for any run."""
