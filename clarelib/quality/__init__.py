"""The five metrics, their intervals, and verdicts on claims: for any run."""
