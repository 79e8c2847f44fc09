"""Rendering of a result as figures, HTML, PDF, Word and a text summary.

The view models in `views` choose each message. The templates word it and lay it out.
"""
