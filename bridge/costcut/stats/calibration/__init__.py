"""Calibration: the map from a score to a probability, and its diagnostics."""
