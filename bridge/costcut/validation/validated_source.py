"""Data sources whose files are validated as they are read."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from costcut.io.data_source import DataSource, open_data_source
from costcut.io.multi_file import READER_THREAD_COUNT, FileTable, MultiFileSource
from costcut.io.read_options import ColumnRoles, ReadOptions
from costcut.io.table import Table
lazy from costcut.validation.row_removal import deduplicate_files, drop_totals_rows


class ValidatedMultiFileSource(MultiFileSource):
    """Several files as one table, with the checks that need to know where each file ends."""

    def read_table(self, options: ReadOptions) -> Table:
        """Read the files, drop each one's totals rows, and check them against each other."""
        files = self.read_files(options)
        if not options.roles.is_for_scoring:
            with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
                files = list(executor.map(partial(_drop_file_totals, roles=options.roles), files))
        return deduplicate_files(self.combine_files(files, options), options)


def _drop_file_totals(file: FileTable, roles: ColumnRoles) -> FileTable:
    return file._replace(table=drop_totals_rows(file.table, roles))


def open_validated_source(location: str | Path, query: str | None = None) -> DataSource:
    """Open a file, directory, pattern or database, checking several files against each other."""
    source = open_data_source(location, query)
    if isinstance(source, MultiFileSource):
        return ValidatedMultiFileSource(source.name, source.paths)
    return source
