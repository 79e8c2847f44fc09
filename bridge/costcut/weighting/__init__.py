"""Observation weights for missing outcomes, prevalence and censoring."""
