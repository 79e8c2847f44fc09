"""Types of the Python API's keyword arguments, which scripts/write-keywords puts in signatures."""

from collections.abc import Mapping, Sized
from os import PathLike
from typing import Any, Literal

type FilePath = str | PathLike[str]
type Column = str | Sized
"""A column name in `data`, or the values: a list, or a numpy, pandas, polars or Arrow column."""
type ColumnSet = Column | Mapping[str, Sized]
"""One column, several column names, or a mapping or data frame of columns."""
type TableLike = FilePath | Sized
"""A data frame, a file, a directory, a glob pattern or a database URL."""
type RatioByGroup = Mapping[Any, float]
type ReportFormat = Literal["html", "pdf", "docx", "figures"]


def collect_keyword_options(
    arguments: Mapping[str, object], *excluded_names: str
) -> dict[str, object]:
    """Return the options that are set in `arguments`, the `locals()` of an API function.

    The contents of `**unknown` are included, so that option parsing can report them.
    """
    options = dict(arguments)
    unknown_options = arguments.get("unknown")
    if isinstance(unknown_options, dict):
        options |= unknown_options
    skipped_names = ("self", "unknown", *excluded_names)
    return {
        name: value
        for name, value in options.items()
        if value is not None and name not in skipped_names
    }
