"""The correctness sweep: one module a kind of check."""
