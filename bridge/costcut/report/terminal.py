"""Formatting of tables as plain text."""

from collections.abc import Iterable, Sequence


def format_text_table(rows: Iterable[Sequence[str]], text_column_count: int = 1) -> str:
    """Align the first `text_column_count` columns to the left, and the others to the right."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        cells = [
            cell.ljust(width) if index < text_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
