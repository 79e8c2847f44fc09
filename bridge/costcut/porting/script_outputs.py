"""Read the tables that two scripts wrote, verbatim, and match them up."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from costcut.base.errors import InputError
from costcut.io.column_names import ROW_NAMES_PATTERN, normalize_name
from costcut.io.file_source import FileSource
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.porting.output_diff import canonicalize_name
from costcut.porting.pair_config import PortPair
from costcut.rbridge.r_values import RList, RValue, RVector
from costcut.rbridge.table_conversion import to_r_data_frame

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_DELIMITERS = ",;\t|"
# A language tag, the extension and punctuation: without them, out_r.csv and out-py.csv are equal.
_NAME_DECORATION_PATTERN = re.compile(r"(?i)(?<![a-z])(r|py|python)(?![a-z])|\.\w+$|[\W_]")
# The keys on which tables are matched, in order. The last one matches a sole remaining pair.
_MATCH_KEYS: tuple[Callable[[str, RValue], Hashable], ...] = (
    lambda name, table: name,
    lambda name, table: Path(name).stem,
    lambda name, table: _NAME_DECORATION_PATTERN.sub("", name),
    lambda name, table: frozenset(map(canonicalize_name, table.names or ())),
    lambda name, table: None,
)


def read_output_table(path: Path, pair: PortPair) -> RList | None:
    """Read an output file as a data frame, or return None if it holds no table."""
    column_types = {normalize_name(column): type_name for column, type_name in pair.type}
    try:
        if path.suffix.lower() in _TEXT_SUFFIXES:
            table = _read_text_verbatim(path, pair)
        else:
            options = ReadOptions(read_all_columns=True, allow_empty=True)
            table = FileSource.open_path(path).read_table(options)
        frame = to_r_data_frame(table, column_types)
    except InputError, csv.Error:
        return None
    if len(frame.items) > 1 and ROW_NAMES_PATTERN.fullmatch(normalize_name(table.column_names[0])):
        return _drop_row_name_column(frame)
    return frame


def _drop_row_name_column(frame: RList) -> RList:
    """Remove the first column, and keep it as row names unless it only numbers the rows."""
    first_column = frame.items[0]
    row_names = None
    if isinstance(first_column, RVector) and first_column.kind == "text":
        row_names = first_column.values.tolist()
    return replace(frame, items=frame.items[1:], names=(frame.names or [])[1:], row_names=row_names)


def _read_text_verbatim(path: Path, pair: PortPair) -> Table:
    """Read delimited text; unlike the reader for input data, skip no title, blank row or note."""
    encoding = pair.settings.input.encoding or "utf-8-sig"
    with path.open(encoding=encoding, errors="backslashreplace", newline="") as stream:
        delimiter = max(_DELIMITERS, key=stream.readline().count)
        stream.seek(0)
        reader = csv.reader(stream, delimiter=delimiter)
        header = next(reader, [])
        rows = list(reader)
    if rows and all(len(row) == len(header) + 1 for row in rows):
        header = ["", *header]  # write.table gives the row names no header field.

    names = []
    columns = {}
    for index, (name, *values) in enumerate(zip_longest(header, *rows, fillvalue="")):
        has_unique_name = index < len(header) and name not in header[:index]
        names.append(name if has_unique_name else f"V{index + 1}")
        columns[index] = pa.chunked_array([values], pa.string())
    decimal_separator = pair.settings.input.decimal
    return Table(
        path.name, names, columns, decimal_separator=decimal_separator, delimiter=delimiter
    )


def get_tables_by_name(outputs: RList) -> dict[str, RValue]:
    """Return the output tables of a script by file name."""
    return dict(zip(outputs.names or (), outputs.items, strict=True))


def match_table_names(
    r_tables: Mapping[str, RValue], python_tables: Mapping[str, RValue]
) -> dict[str, str]:
    """Map R's table names to the port's: by name, else by columns, else by elimination."""
    name_mapping: dict[str, str] = {}
    unmatched_tables = dict(python_tables)
    for get_key in _MATCH_KEYS:
        r_keys = {
            name: get_key(name, table)
            for name, table in r_tables.items()
            if name not in name_mapping
        }
        key_counts = Counter(r_keys.values())
        for r_name, key in r_keys.items():
            candidates = [
                name for name, table in unmatched_tables.items() if get_key(name, table) == key
            ]
            if len(candidates) == 1 and key_counts[key] == 1:
                name_mapping[r_name] = candidates[0]
                del unmatched_tables[candidates[0]]
    return name_mapping
