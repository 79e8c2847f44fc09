"""Application of a stored rule to new rows."""
