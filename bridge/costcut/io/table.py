"""The table that every reader returns: Arrow columns with their names and row locations."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa
lazy import pyarrow.compute as pc

from costcut.base.errors import InputError, format_list, format_suggestion, pluralize, quote_text
from costcut.base.interface import format_option
from costcut.io.arrow_arrays import ArrowArray, ChunkedArray, from_numpy, get_categories, to_numpy
from costcut.io.column_metadata import ColumnMetadata
from costcut.io.column_names import (
    find_column_indices,
    strip_text,
)
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, count_rows

MISSING_TOKENS = ("", "na", "n/a", "#n/a", "#nv", "nan", "null", "<na>", ".")
"""Normalized spellings of a missing value. Labels such as "none" and "unknown" are values."""
MISSING_TOKEN_PATTERN = f"(?i)^({'|'.join(map(re.escape, MISSING_TOKENS))})$"
DECODE_ERROR_MARKER = "\N{REPLACEMENT CHARACTER}"
"""The text that replaces bytes that are invalid in the file's encoding."""
UNCALCULATED_MARKER = "#NOT CALCULATED"
"""The text that replaces a spreadsheet formula that has no cached result."""

_MAX_LISTED_COLUMN_COUNT = 25
# A value that has an accented Latin letter or a Cyrillic letter, and no decoding error.
_DECODED_NON_ASCII_PATTERN = f"^[^{DECODE_ERROR_MARKER}]*[À-ſА-я][^{DECODE_ERROR_MARKER}]*$"
_PLAIN_TYPE_BY_VIEW_TYPE = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}

type RowLocator = Callable[[int], str]
"""A function from a row index to the row's location in its source, such as "line 7"."""


def format_row_location(row_index: int) -> str:
    """Format the location of a row in a source that has no line numbers."""
    return f"row {row_index + 1:,}"


@dataclass(frozen=True)
class Table:
    """The columns that were read from a data source, or from one batch of its rows."""

    source_name: str
    """The name of the source in messages."""
    column_names: list[str]
    """The names of all columns of the source, whether or not they were read."""
    columns: dict[int, ChunkedArray]
    """The columns that were read, by index in `column_names`."""
    locate_row: RowLocator = format_row_location
    decimal_separator: str | None = None
    """The decimal separator, if the user specified one."""
    delimiter: str | None = None
    """The field delimiter, if the source is delimited text."""
    error_markers: frozenset[str] = frozenset()
    """The markers of unreadable values. A marker is an error only in a column that is used."""
    column_metadata: dict[int, ColumnMetadata] = field(default_factory=dict)
    totals_row_count: int = 0
    """The number of totals rows that were removed."""
    duplicate_row_count: int = 0
    """The number of rows that were removed because another file also contains them."""
    column_locators: dict[int, RowLocator] = field(default_factory=dict)
    """Overrides of `locate_row` for the columns that were joined from another table."""
    is_last_batch: bool = False
    """Whether this is the last batch of its file."""
    decimal_separators: dict[int, str | None] = field(default_factory=dict)
    """For a batch of text, each column's decimal separator, if the first rows determine it."""
    frequencies: IntArray | None = None
    """For an aggregated table, the number of original rows in each row."""
    effective_size: FloatArray | None = None
    """For an aggregated table, the Kish effective sample size of each row."""

    def __post_init__(self) -> None:
        for index, stored_column in self.columns.items():
            column = _convert_view_types(stored_column)
            self.columns[index] = column
            is_ordinal = pa.types.is_dictionary(column.type) and column.type.ordered
            if is_ordinal and index not in self.column_metadata and column.num_chunks:
                levels = get_categories(column).to_pylist()
                self.column_metadata[index] = ColumnMetadata.from_levels(levels, is_ordered=True)

    def __len__(self) -> int:
        first_column = next(iter(self.columns.values()), None)
        return 0 if first_column is None else len(first_column)

    def has_column(self, name: str) -> bool:
        """Return whether the source has a column that matches `name`."""
        return bool(find_column_indices(self.column_names, name))

    def get_column_index(self, name: str) -> int:
        """Return the index of column `name`. Raise an InputError unless exactly one matches."""
        indices = find_column_indices(self.column_names, name)
        if not indices:
            if not name.isascii():
                self.check_header_encoding()
            valid_names = [strip_text(header) for header in self.column_names if header.strip()]
            raise InputError(
                f"{self.source_name} has no column {quote_text(name)}."
                f"{format_suggestion(name, valid_names)} "
                f"Its columns are {format_list(valid_names, _MAX_LISTED_COLUMN_COUNT)}."
            )
        if len(indices) > 1:
            raise InputError(
                f"{self.source_name} has {len(indices)} columns named {quote_text(name)}. "
                "Rename all but one."
            )
        return indices[0]

    def get_column(self, name: str) -> ChunkedArray:
        """Return column `name`, with nulls for the codes that the file declares as missing."""
        index = self.get_column_index(name)
        self.check_error_markers(index)
        if index in self.column_metadata:
            return self.column_metadata[index].mask_missing_codes(self.columns[index])
        return self.columns[index]

    def check_header_encoding(self) -> None:
        """Raise an InputError if a column name could not be decoded."""
        if DECODE_ERROR_MARKER not in self.error_markers:
            return
        if any(DECODE_ERROR_MARKER in name for name in self.column_names):
            raise _build_encoding_error(f"The header of {self.source_name}")

    def check_error_markers(self, column_index: int) -> None:
        """Raise an InputError if a value of the column at `column_index` could not be read."""
        if not self.error_markers or not is_text_column(self.columns[column_index]):
            return
        text = self.columns[column_index].cast(pa.large_string())
        for marker in self.error_markers:
            has_marker = to_numpy(pc.match_substring(text, marker), False)
            if not has_marker.any():
                continue
            row_location = self._get_row_locator(column_index)(int(has_marker.argmax()))
            column_name = quote_text(self.column_names[column_index])
            subject = f"{self.source_name}, {row_location}, column {column_name},"
            if marker == UNCALCULATED_MARKER:
                raise InputError(
                    f"{subject} contains a formula that was never calculated. "
                    "Open the workbook and save it again."
                )
            is_decoded = pc.match_substring_regex(text, _DECODED_NON_ASCII_PATTERN)
            raise _build_encoding_error(subject, may_be_mixed=bool(pc.any(is_decoded).as_py()))

    def _get_row_locator(self, column_index: int) -> RowLocator:
        return self.column_locators.get(column_index, self.locate_row)

    def locate_cell(self, name: str, row_index: int) -> str:
        """Return the location of a row in the source that column `name` came from."""
        return self._get_row_locator(self.get_column_index(name))(row_index)

    def select_column(self, column_index: int, name: str = "x") -> Table:
        """Return one column, renamed to `name`, as a table that ignores error markers."""
        metadata = self.column_metadata.get(column_index)
        return Table(
            source_name=self.source_name,
            column_names=[name],
            columns={0: self.columns[column_index]},
            locate_row=self.locate_row,
            decimal_separator=self.decimal_separator,
            delimiter=self.delimiter,
            column_metadata={} if metadata is None else {0: metadata},
        )

    def take_first_rows(self, row_count: int) -> Table:
        """Return a table whose columns are views of the first `row_count` rows."""
        columns = {index: column[:row_count] for index, column in self.columns.items()}
        return replace(self, columns=columns)

    def take_rows(self, row_indices: IntArray) -> Table:
        """Return a copy of the rows at `row_indices`, which keep their locations in the source."""
        arrow_indices = from_numpy(row_indices)

        def reindex_locator(locator: RowLocator) -> RowLocator:
            return lambda row_index: locator(int(row_indices[row_index]))

        effective_size = self.effective_size
        return replace(
            self,
            columns={index: column.take(arrow_indices) for index, column in self.columns.items()},
            locate_row=reindex_locator(self.locate_row),
            frequencies=None if self.frequencies is None else self.frequencies[row_indices],
            effective_size=None if effective_size is None else effective_size[row_indices],
            column_locators={
                index: reindex_locator(locator) for index, locator in self.column_locators.items()
            },
        )

    def encode_text_columns(self) -> Table:
        """Dictionary-encode the text columns, so that repeating a row does not copy its text."""
        columns = {
            index: column.dictionary_encode() if is_text_column(column) else column
            for index, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def with_column(
        self,
        name: str,
        values: ChunkedArray | ArrowArray,
        metadata: ColumnMetadata | None = None,
        locator: RowLocator | None = None,
    ) -> Table:
        """Return a table in which `values` replace column `name`, or are appended as it."""
        column_names = list(self.column_names)
        if self.has_column(name):
            index = self.get_column_index(name)
        else:
            index = len(column_names)
            column_names.append(name)

        column_metadata = dict(self.column_metadata)
        column_metadata.pop(index, None)
        if metadata is not None:
            column_metadata[index] = metadata
        column_locators = dict(self.column_locators)
        if locator is not None:
            column_locators[index] = locator

        column = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        return replace(
            self,
            column_names=column_names,
            columns=self.columns | {index: column},
            column_metadata=column_metadata,
            column_locators=column_locators,
        )

    def reject_invalid_values(
        self, name: str, is_invalid: BoolArray, description: str, hint: str
    ) -> None:
        """Raise an InputError if any value of column `name` is invalid.

        The message reads: Column "w" has 3 values <description> (first -1, on line 7). <hint>
        """
        invalid_count = count_rows(is_invalid, self.frequencies)
        if not invalid_count:
            return
        first_index = int(is_invalid.argmax())
        value = self.get_column(name)[first_index].as_py()
        if isinstance(value, str | None):
            formatted_value = quote_text(value or "")
        else:
            formatted_value = f"{float(value):.10g}"
        raise InputError(
            f"Column {quote_text(name)} has {pluralize(invalid_count, 'value')} {description} "
            f"(first {formatted_value}, on {self.locate_cell(name, first_index)}). {hint}"
        )


def is_text_column(column: ChunkedArray) -> bool:
    """Return whether `column` holds strings, dictionary-encoded or not."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return value_type in (pa.string(), pa.large_string())


def _convert_view_types(column: ChunkedArray) -> ChunkedArray:
    """Cast string and binary views, which Polars writes and many Arrow functions reject."""
    column_type = column.type
    if pa.types.is_dictionary(column_type) and column_type.value_type in _PLAIN_TYPE_BY_VIEW_TYPE:
        value_type = _PLAIN_TYPE_BY_VIEW_TYPE[column_type.value_type]
        return column.cast(pa.dictionary(column_type.index_type, value_type, column_type.ordered))
    if column_type in _PLAIN_TYPE_BY_VIEW_TYPE:
        return column.cast(_PLAIN_TYPE_BY_VIEW_TYPE[column_type])
    return column


def _build_encoding_error(subject: str, *, may_be_mixed: bool = False) -> InputError:
    """Build the error for undecodable text in `subject`, which is a header or a cell."""
    message = (
        f"{subject} has text that is not UTF-8, or not in the specified encoding. "
        f"Specify the file's encoding: {format_option('encoding', 'cp1252')} for Western European "
        "Windows, cp1250 for Central European, or cp1251 for Cyrillic."
    )
    if may_be_mixed:
        message += (
            " Other non-ASCII values are valid, so the file may mix two encodings. "
            "In that case, save it again as UTF-8."
        )
    return InputError(message)
