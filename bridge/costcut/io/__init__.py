"""Data sources, file formats, joins and writers. No module here drops a data row."""
