"""Weighted observations, and their confusion counts at any cutoff."""
