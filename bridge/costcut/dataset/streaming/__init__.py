"""Aggregation of a table that is too large for memory, one batch at a time."""
