"""What an owner makes of a run: a page, training rows, a comparison, a retest."""
