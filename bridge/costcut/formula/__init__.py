"""Logistic regression from R formulas. A formula is parsed and interpreted, never executed."""
