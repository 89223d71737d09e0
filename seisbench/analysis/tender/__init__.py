"""A tender's terms, and the checking and ranking of what vendors submit to it."""
