"""From a classifier to a victim that a search can ask.

`loading.py` makes a `Classifier` of a name. `answers.py` turns its outputs into probabilities.
`victim.py` tries it on a few texts, and keeps the fastest path that answers as it does alone.
"""
