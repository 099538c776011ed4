"""Each kind of classifier that can be attacked."""
