"""Selection of one table from a file that has several: worksheets or R data frames."""

from collections.abc import Mapping

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.io.column_names import find_column_indices
from costcut.io.read_options import ReadOptions


class SheetError(InputError):
    """The `sheet` option matches no table in the file, or is required to select one."""


def matches_sheet_option(name: str, sheet_names: list[str], options: ReadOptions) -> bool:
    """Return whether `options.sheet`, a name, a 1-based number or None, allows sheet `name`."""
    if options.sheet is None:
        return True
    matching_indices = find_column_indices(sheet_names, options.sheet)
    if not matching_indices and options.sheet.isdecimal():
        matching_indices = [int(options.sheet) - 1]
    return sheet_names.index(name) in matching_indices


def select_sheet(
    candidates: Mapping[str, list[str]],
    sheet_names: list[str],
    source_name: str,
    options: ReadOptions,
) -> str:
    """Return the name of the sheet that has the most required columns.

    `candidates` holds the column names of each eligible sheet. `sheet_names` lists all sheets.
    """
    if not candidates and options.sheet is not None:
        raise SheetError(
            f"{source_name} has no table in sheet {quote_text(options.sheet)}."
            f"{format_suggestion(options.sheet, sheet_names)} Set {format_option('sheet')} to one "
            f"of {format_list(sheet_names)}."
        )
    if not candidates:
        raise InputError(
            f"{source_name} contains no table. Save one with a header row, or a data frame."
        )
    match_counts = {
        name: options.count_required_columns(column_names)
        for name, column_names in candidates.items()
    }
    max_count = max(match_counts.values())
    best_names = [name for name, count in match_counts.items() if count == max_count]
    if len(best_names) > 1:
        combined_columns = [column for name in best_names for column in candidates[name]]
        if max_count < options.count_required_columns(combined_columns):
            raise InputError(
                f"{source_name} has the required columns in separate tables: "
                f"{format_list(best_names)}. Save them as one table, or as two files to join with "
                f"{format_option('outcomes')}."
            )
        if max_count:
            raise SheetError(
                f"{source_name} has the required columns in several tables: "
                f"{format_list(best_names)}. Select one with {format_option('sheet')}."
            )
    return best_names[0]
