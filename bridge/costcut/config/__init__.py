"""Options, declared once for the command, job files and Python."""
