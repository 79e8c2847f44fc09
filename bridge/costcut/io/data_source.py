"""The common interface of a file, a set of files and a database query."""

from pathlib import Path
from typing import Protocol

from costcut.base.errors import InputError, pluralize, quote_path
from costcut.base.interface import format_option
from costcut.base.locations import get_display_name, is_raster, is_sqlite, is_url, list_table_files
from costcut.io.file_source import FileSource
from costcut.io.partitions import PartitionedSource, WholeFilePartition, partition_file
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
lazy from costcut.io.database import DatabaseSource
lazy from costcut.io.multi_file import MultiFileSource


class DataSource(Protocol):
    """A source of one table."""

    @property
    def name(self) -> str:
        """The name of the source in messages and reports."""

    @property
    def sha256(self) -> str:
        """The SHA-256 digest of the content, in hexadecimal."""

    def read_table(self, options: ReadOptions) -> Table:
        """Read all rows of the columns that `options` select."""


def open_data_source(location: str | Path, query: str | None = None) -> DataSource:
    """Open the file, directory, glob pattern or database URL `location`."""
    if query is not None or is_url(location):
        return _open_database(location, query)
    if is_raster(location):
        name = get_display_name(location)
        raise InputError(
            f"{name} is a raster, not a table. To evaluate it, pass a table of points with "
            f"{format_option('coords', ('X', 'Y'))} and {format_option('prob', name)}. "
            "To apply a rule to it, use `costcut apply`."
        )
    path = Path(location)
    file_paths = list_table_files(path)
    if file_paths == [path]:
        return FileSource.open_path(location)
    name = f"{path.absolute().name} ({pluralize(len(file_paths), 'file')})"
    return MultiFileSource(name, file_paths)


def _open_database(location: str | Path, query: str | None) -> DataSource:
    """Open `query` on the database URL or SQLite file `location`."""
    if query is None:
        raise InputError(
            f"The {get_display_name(location)} requires a query. "
            f"Add {format_option('query', 'SELECT …')}."
        )
    if is_url(location):
        return DatabaseSource(str(location), query)
    if not is_sqlite(location):
        raise InputError(
            f"{format_option('query')} requires a database URL or an existing SQLite file; "
            f"got {quote_path(location)}. Correct the location, or remove {format_option('query')}."
        )
    return DatabaseSource(f"sqlite:///{location}", query)


def partition_source(source: DataSource, options: ReadOptions) -> PartitionedSource | None:
    """Partition `source`, or return None if it must be read whole, like a query or a workbook."""
    if isinstance(source, MultiFileSource):
        return source.partition_files(options)
    if not isinstance(source, FileSource):
        return None
    partitioned_source = partition_file(source, options)
    return None if isinstance(partitioned_source, WholeFilePartition) else partitioned_source
