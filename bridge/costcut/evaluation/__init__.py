"""Evaluation of each model on each group, as the records of result.json."""
