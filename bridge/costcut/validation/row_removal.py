"""Removal of the rows that detectors mark. The table records how many were removed."""

from dataclasses import replace

import numpy as np

from costcut.io.multi_file import ConcatenatedFiles
from costcut.io.read_options import ColumnRoles, ReadOptions
from costcut.io.table import Table
from costcut.stats.arrays import BoolArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.file_consistency import FileSet


def find_totals_rows(table: Table, roles: ColumnRoles) -> BoolArray:
    """Return the mask of the rows that total other rows."""
    totals = run_detectors(registry.TOTALS, table, roles)
    return np.zeros(len(table), np.bool_) if totals is None else totals.row_mask


def drop_totals_rows(table: Table, roles: ColumnRoles) -> Table:
    """Return `table` without the rows that total other rows."""
    if table.frequencies is not None:  # They were removed before aggregation.
        return table
    is_total = find_totals_rows(table, roles)
    if not is_total.any():
        return table
    return replace(
        table.take_rows(np.flatnonzero(~is_total)),
        totals_row_count=table.totals_row_count + int(is_total.sum()),
    )


def deduplicate_files(files: ConcatenatedFiles, options: ReadOptions) -> Table:
    """Check `files` against each other, and return their table without re-exported rows."""
    duplicates = run_detectors(registry.FILES, FileSet(files, options))
    if duplicates is None:
        return files.table
    return replace(
        files.table.take_rows(np.flatnonzero(~duplicates.row_mask)),
        duplicate_row_count=int(duplicates.row_mask.sum()),
    )
