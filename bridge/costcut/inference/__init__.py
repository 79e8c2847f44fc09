"""Scores and decisions from previously fitted models: saved R models and stored rules."""
