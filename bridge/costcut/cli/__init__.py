"""The command line.

Modules that need numpy are imported lazily. That keeps the help fast, and lets R and the worker
processes start first.
"""
