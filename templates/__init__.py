"""Templates, styles and the wording of the reports."""
