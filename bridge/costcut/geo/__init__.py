"""Rasters, coordinates and vector files. Reading and writing them requires the `geo` extra."""
