"""Header detection for tables with title rows, blank rows or a column of row names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from costcut.base.errors import pluralize
from costcut.io.read_options import ReadOptions

HEADER_SCAN_ROW_COUNT = 200
ROW_LIMIT_HINT = "Use a random sample, or split the file."
# A Markdown code fence, and the DOS end-of-file character.
_IGNORED_LINE_PREFIXES = ("```", "\x1a")
_MIN_ROW_NAME_COUNT = 3

type RawRow = Sequence[Any]


@dataclass(frozen=True)
class Header:
    """The header row of a text file or worksheet."""

    row_index: int
    column_names: list[str]
    match_score: tuple[int, ...]
    """A sort key for candidate headers, higher for a more plausible one.

    It holds the number of required columns found, whether the header is about as wide as the
    data, and the number of data rows that have the modal width.
    """

    def matches_row_width(self, row: RawRow) -> bool:
        """Return whether `row` has a cell for each named column, and no value beyond them."""
        width = len(self.column_names)
        if len(row) >= width:
            return is_blank_row(row[width:])
        return not "".join(self.column_names[len(row) :]).strip()

    def format_width_error(self, location: str, row: RawRow) -> str:
        """Format the error for `row`, at `location`, whose width differs from the header's."""
        return (
            f"{location}, has {pluralize(len(row), 'cell')}; expected "
            f"{len(self.column_names):,}, as in the header. The file may be truncated, have a "
            "footnote below the table, or have an unquoted value that contains the delimiter. "
            "Correct that line."
        )


def is_blank_row(row: RawRow) -> bool:
    """Return whether `row` has only empty cells, or is a code fence or end-of-file marker."""
    text = "".join(map(str, row)).strip()
    return not text or (len(row) == 1 and text.startswith(_IGNORED_LINE_PREFIXES))


def format_cell(cell: object) -> str:
    """Format `cell` as text, with no decimal part for an integral float."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def find_header(rows: Sequence[RawRow], options: ReadOptions) -> Header | None:
    """Find the row with the most required column names, or else the first full-width row.

    Return None if all `rows` are blank.
    """
    candidates = {index: row for index, row in enumerate(rows) if not is_blank_row(row)}
    if not candidates:
        return None
    # Titles are at the top, so the lower half shows the width of the data.
    lower_half = list(candidates.values())[len(candidates) // 2 :]
    modal_width, modal_row_count = Counter(map(len, lower_half)).most_common(1)[0]
    full_width = min(max(map(_count_filled_cells, candidates.values())), modal_width)

    def score_candidate(index: int) -> tuple[int, bool]:
        row = candidates[index]
        filled_count = _count_filled_cells(row)
        if index == 0 and len(row) == 2 and not str(row[0]).strip():
            filled_count += 1  # R leaves the column of row names unnamed.
        is_full_width = abs(len(row) - modal_width) <= 1 and 2 * filled_count > full_width
        return options.count_required_columns([str(cell) for cell in row]), is_full_width

    header_index = max(candidates, key=score_candidate)  # The first row wins a tie.
    data_rows = [row for index, row in candidates.items() if index > header_index]
    column_names = _build_column_names(candidates[header_index], data_rows)
    aligned_row_count = modal_row_count if modal_width > 1 else 0
    return Header(header_index, column_names, (*score_candidate(header_index), aligned_row_count))


def _build_column_names(header_row: RawRow, data_rows: list[RawRow]) -> list[str]:
    """Format `header_row`, adding an empty name for a column that only `data_rows` have."""
    names = [format_cell(cell) for cell in header_row]
    if not data_rows or any(len(row) != len(names) + 1 for row in data_rows):
        return names
    has_trailing_delimiter = not any(str(row[-1]).strip() for row in data_rows)
    if has_trailing_delimiter:
        return [*names, ""]
    # R's write.table omits the column of row names from the header.
    return ["", *names] if _has_row_names(data_rows) else names


def _has_row_names(rows: list[RawRow]) -> bool:
    """Return whether the first cells of `rows` are distinct.

    Unquoted decimal commas also add a cell to every row, but then the first cells repeat.
    """
    return len({row[0] for row in rows}) == len(rows) >= _MIN_ROW_NAME_COUNT


def _count_filled_cells(row: RawRow) -> int:
    return sum(bool(str(cell).strip()) for cell in row)
