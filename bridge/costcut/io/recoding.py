"""Reconciliation of value labels across tables.

One file may store the label "mild" as code 2, another as code 1, and a third as text.
"""

import numpy as np
import pyarrow as pa

from costcut.io.arrow_arrays import from_numpy, try_cast_to_integer
from costcut.io.categorical import read_categorical
from costcut.io.column_metadata import ColumnMetadata
from costcut.io.label_normalization import normalize_label_loose
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table, is_text_column

type CodesByLabel = dict[str, float]


def get_label_codes(table: Table, names: list[str]) -> dict[str, CodesByLabel]:
    """Return the codes of those columns in `names` that are numeric with textual value labels."""
    codes_by_column = {name: _get_column_codes(table, name) for name in names}
    return {name: codes for name, codes in codes_by_column.items() if codes}


def _get_column_codes(table: Table, name: str) -> CodesByLabel:
    metadata = table.column_metadata.get(table.get_column_index(name))
    data_type = table.get_column(name).type
    is_numeric = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    if metadata is None or metadata.numeric_labels or not is_numeric:
        return {}
    return {
        label: float(code)
        for code, label in metadata.value_labels.items()
        if not isinstance(code, str)
    }


def recode_columns(table: Table, codes_by_column: dict[str, CodesByLabel]) -> Table:
    """Convert each column to its codes in `codes_by_column`. Unlabeled numbers are unchanged."""
    for name, target_codes in codes_by_column.items():
        codes_by_key = {normalize_label_loose(label): code for label, code in target_codes.items()}
        current_codes = _get_column_codes(table, name)
        column = table.get_column(name)
        has_conflict = any(
            codes_by_key.get(normalize_label_loose(label), code) != code
            for label, code in current_codes.items()
        )
        if has_conflict or is_text_column(column):
            categorical = read_categorical(table, name)
            numbers = parse_numbers(table, name).values
            level_codes = [
                codes_by_key.get(normalize_label_loose(level), np.nan)
                for level in categorical.levels
            ]
            values = np.array([*level_codes, np.nan])[categorical.codes]
            if np.isnan(values).all() and np.isnan(numbers).all():
                continue  # No label is recognised, so let the column's reader raise the error.
            is_unlabeled = np.isnan(values) & ~np.isin(numbers, list(current_codes.values()))
            values = np.where(is_unlabeled, numbers, values)
            column = try_cast_to_integer(from_numpy(values, ~np.isnan(values)))
        metadata = ColumnMetadata({code: label for label, code in target_codes.items()})
        table = table.with_column(name, column, metadata)
    return table
