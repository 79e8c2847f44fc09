"""Comparison of a model's rule with reference policies, and the verdict."""
