"""Comparison of a result's numbers with the R reference implementation."""
