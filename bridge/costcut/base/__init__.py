"""Utilities shared by all packages: errors, limits, data locations, file output and workers."""
