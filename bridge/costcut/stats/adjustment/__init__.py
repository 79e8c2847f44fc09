"""Corrections for missing outcomes, censoring, truncation and spatial dependence."""
