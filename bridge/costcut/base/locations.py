"""Data locations: files, directories, glob patterns and database URLs.

This module imports only the standard library, so that option parsing can use it.
"""

import glob
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
lazy import hashlib

from costcut.base.errors import InputError, quote_path

_TABLE_FILE_PATTERN = re.compile(
    r".*\.(csv2?|tsv|txt|tab|psv|dat|parquet|parq|pq|feather|arrow|ipc|xls[xmb]?|ods|rds|rda|rdata"
    r"|dta|z?sav|sas7bdat|xpt|jsonl?|ndjson|zip)(\.(gz|bz2|xz|zst))?|[^.]*",
    re.IGNORECASE,
)
# Documentation and metadata, which can have the extension of a table.
_METADATA_FILE_PATTERN = re.compile(
    r"(readme|licen[cs]e|notes?|result|history)(\..*)?|_.*", re.IGNORECASE
)
# Files and subdirectories that a directory listing always skips.
_IGNORED_NAME_PATTERN = re.compile(
    r"\..*|~\$.*|_[^.]*|__MACOSX|.*\.(png|jpe?g|svg|pdf|html?|md|docx?|pptx?|py|r|ipynb|sql|crc)",
    re.IGNORECASE,
)
_RASTER_FILE_PATTERN = re.compile(
    r".*\.(tiff?|vrt|asc|grd|img|nc|bil|rst|sdat|jp2|hgt|adf|envi)", re.IGNORECASE
)
# Excel keeps a lock file with this prefix next to an open workbook.
_EXCEL_LOCK_FILE_PREFIX = "~$"
_SQLITE_HEADER = b"SQLite format 3\0"


def is_raster(location: object) -> bool:
    """Return whether `location` is a path with a raster file extension."""
    if not isinstance(location, str | PurePath):
        return False
    return bool(_RASTER_FILE_PATTERN.fullmatch(str(location)))


def list_raster_files(location: Path) -> list[Path]:
    """List the rasters in a directory, the matches of a glob pattern, or a single file."""
    if location.is_dir():
        paths = sorted(filter(is_raster, location.iterdir()))
    elif location.is_file():
        paths = [location]
    else:
        paths = expand_glob(location.expanduser())
    if not paths:
        raise InputError(f"There is no raster at {quote_path(location)}. Check the path.")
    return paths


def is_url(location: object) -> bool:
    """Return whether `location` is a string that starts with a URL scheme."""
    return isinstance(location, str) and bool(re.match(r"\w[\w+]+://", location))


def get_display_name(location: str | PurePath) -> str:
    """Return the file name of a path, or only the dialect and database name of a URL."""
    if not is_url(location):
        return PurePath(location).name
    scheme, _, remainder = str(location).partition("://")
    dialect = scheme.partition("+")[0]
    # A password may contain any character, and may precede the host or be a query parameter.
    without_parameters = re.split(r"[?&;]\w+=", remainder)[0]
    host_and_path = without_parameters.rpartition("@")[2]
    is_unambiguous = remainder.count("@") <= host_and_path.count("@") + 1
    name_match = re.search(r"/([\w.-]+)$", host_and_path)
    if name_match and is_unambiguous:
        return f"{dialect} database {name_match[1]}"
    return f"{dialect} database"


def expand_glob(pattern: str | Path, directory: Path = Path()) -> list[Path]:
    """Return the sorted matches of `pattern` in `directory`, without Excel lock files."""
    # Path.glob does not accept absolute patterns.
    names = glob.glob(str(pattern), root_dir=directory, recursive=True)  # noqa: PTH207
    paths = (directory / name for name in names)
    return sorted(path for path in paths if not path.name.startswith(_EXCEL_LOCK_FILE_PREFIX))


def is_table_file(path: Path) -> bool:
    """Return whether the name of `path` indicates a table.

    Any other file in a directory is read only if it has the requested columns.
    """
    if _METADATA_FILE_PATTERN.fullmatch(path.name):
        return False
    return bool(_TABLE_FILE_PATTERN.fullmatch(path.name))


def list_table_files(location: Path) -> list[Path]:
    """List the files under a directory, the matches of a glob pattern, or a single file.

    An existing path is never treated as a pattern.
    """
    if location.is_dir():
        return _list_directory_files(location)
    if location.exists() or not glob.has_magic(str(location)):
        return [location]
    matches = expand_glob(location.expanduser())
    if not matches:
        raise InputError(f"No file matches {quote_path(location)}. Check the pattern.")
    return list(dict.fromkeys(path for match in matches for path in list_table_files(match)))


def _list_directory_files(directory: Path) -> list[Path]:
    """List the files under `directory` that may hold data, of which one must be a table."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.is_file()
        and not any(map(_IGNORED_NAME_PATTERN.fullmatch, path.relative_to(directory).parts))
    ]
    if not any(map(is_table_file, paths)):
        raise InputError(
            f"The directory {quote_path(directory)} contains no file in a table format. "
            "Check the path."
        )
    return sorted(paths)


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def combine_digests(digests: Iterable[str]) -> str:
    """Combine the digests of several files into one. A single digest is returned unchanged."""
    first_digest, *other_digests = digests
    if not other_digests:
        return first_digest
    return hashlib.sha256("".join([first_digest, *other_digests]).encode()).hexdigest()


def is_sqlite(location: str | Path) -> bool:
    """Return whether `location` is a readable file with an SQLite header."""
    path = Path(location)
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def select_query(
    location: str | Path, all_locations: Iterable[str | Path | None], query: str | None
) -> str | None:
    """Return `query` if it applies to `location`, and otherwise None.

    It applies to the first database in `all_locations` or, if there is none, to the first location.
    """
    if query is None:
        return None
    candidates = [candidate for candidate in all_locations if candidate is not None]
    databases = (candidate for candidate in candidates if is_url(candidate) or is_sqlite(candidate))
    return query if location is next(databases, candidates[0]) else None
