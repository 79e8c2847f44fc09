"""Hashes and timestamps of a job's inputs, which detect changed, stale and incomplete data."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, time
from pathlib import Path
from typing import NamedTuple, Self

from costcut.base.errors import InputError, quote_path
from costcut.base.locations import (
    combine_digests,
    hash_file,
    is_url,
    list_raster_files,
    list_table_files,
    select_query,
)
from costcut.base.version import VERSION
from costcut.config.input_settings import InputSettings
from costcut.config.settings import Settings
from costcut.jobs.file_ordering import parse_filename_date
from costcut.schema.codec import encode_json
lazy from costcut.io.data_source import open_data_source


class FileStat(NamedTuple):
    """The size and modification time of a file."""

    path: Path
    size: int
    modified_time_ns: int

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Read the current values from the file system."""
        stat_result = path.stat()
        return cls(path, stat_result.st_size, stat_result.st_mtime_ns)


@dataclass(frozen=True)
class InputSnapshot:
    """The state of a job's data and outcomes before they are analysed."""

    sha256: str
    """The hash that a report on these tables would record."""
    modified_time: datetime
    """Time at which the least recently updated source was written."""
    file_stats: list[FileStat]
    """One entry for each file, to detect a write in progress."""

    @classmethod
    def from_sources(cls, data: str, input_settings: InputSettings) -> Self:
        """Hash the source at `data`, and the outcomes source if there is one."""
        locations = [location for location in (data, input_settings.outcomes) if location]
        digests = []
        modified_times = []
        file_stats: list[FileStat] = []
        for location in locations:
            query = select_query(location, [*locations, input_settings.train], input_settings.query)
            if query or is_url(location):
                digests.append(open_data_source(location, query).sha256)
                modified_times.append(datetime.now(UTC))
            else:
                paths = list_table_files(Path(location))
                file_stats.extend(map(FileStat.from_path, paths))
                digests.append(combine_digests(map(hash_file, paths)))
                modified_times.append(max(map(_estimate_write_time, paths)))
        return cls(combine_digests(digests), min(modified_times), file_stats)

    def check_unchanged(self) -> None:
        """Raise an InputError if a file has been modified or deleted since the snapshot."""
        for file_stat in self.file_stats:
            if not file_stat.path.exists() or FileStat.from_path(file_stat.path) != file_stat:
                raise InputError(
                    f"{quote_path(file_stat.path.name)} changed while it was being read, so it may "
                    "be incomplete. Run the job again after the file has been written."
                )


def hash_settings(settings: Settings, min_saving: float | None) -> str:
    """Return the SHA-256 digest of everything that a report depends on, except its data."""
    file_digests = [(path.name, hash_file(path)) for path in _list_referenced_files(settings)]
    content = encode_json((VERSION, settings.to_options(), min_saving, file_digests))
    return hashlib.sha256(content).hexdigest()


def _list_referenced_files(settings: Settings) -> list[Path]:
    """List the files that `settings` refers to. Their order is part of the stored hash."""
    paths = []
    if settings.input.train and not is_url(settings.input.train):
        paths += list_table_files(Path(settings.input.train))
    file_locations = (settings.report.logo, settings.monitoring.deployed, *settings.input.r_model)
    paths += [Path(location) for location in file_locations if location]
    for location in settings.design.raster:
        paths += list_raster_files(Path(location))
    if settings.report.templates:
        template_paths = Path(settings.report.templates).rglob("*")
        paths += sorted(path for path in template_paths if path.is_file())
    return paths


def _estimate_write_time(path: Path) -> datetime:
    """Return the modification time of `path`, or the end of the date in its name if earlier.

    The name matters because a Git checkout resets modification times.
    """
    modified_time = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    filename_date = parse_filename_date(path)
    if filename_date is None:
        return modified_time
    return min(modified_time, datetime.combine(filename_date, time.max, UTC))
