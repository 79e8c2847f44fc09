"""Typed arrays from a validated table: columns, groups and exclusions."""
