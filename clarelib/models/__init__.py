"""The models behind the searches' requests."""

# Not the judge that `keep_label` searches with, so that a search is never graded by what it was steered by.
SCORING_JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"
# A model never judges attacks on itself: this one stands in for a judge that is the victim.
SPARE_JUDGE = "facebook/bart-large-mnli"
INVALID_FROM = 0.5  # its doubt
