"""Application of a stored rule to rasters."""
