"""Threshold-selection methods, and their resampling and cross-validation."""
