"""The decision to stream a table in batches, to read it whole, or to reject it as too large."""

from collections.abc import Callable

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.base.limits import LIMITS
from costcut.base.workers import progress_logger
from costcut.io.partitions import PartitionedSource


class StreamingUnsupportedError(Exception):
    """A task that cannot be done in batches.

    `stream_if_large` embeds the message in a sentence. It consists of a lowercase clause that
    gives the cause, and then a sentence without a full stop that gives the remedy.
    """


def check_streaming_options(**unsupported_options: object) -> None:
    """Raise a StreamingUnsupportedError if any of `unsupported_options` is set."""
    for name, value in unsupported_options.items():
        if value not in (None, ()):
            raise StreamingUnsupportedError(
                f"{format_option(name)} needs every row in memory. Remove that option"
            )


def stream_if_large[T](
    source_name: str,
    source: PartitionedSource | None,
    process_source: Callable[[PartitionedSource], T],
) -> T | None:
    """Return `process_source(source)`, or None if the caller should read the table whole.

    A table is read whole if it is small, or if streaming is unsupported and it fits in memory.
    """
    if source is None or source.estimated_row_count <= LIMITS["rows read whole"]:
        return None
    try:
        return process_source(source)
    except StreamingUnsupportedError as error:
        if source.estimated_row_count > LIMITS["rows"]:
            rounded_row_count = float(f"{source.estimated_row_count:.2g}")
            raise InputError(
                f"{source_name} has about {rounded_row_count:,.0f} rows. Above the in-memory limit "
                f"of {LIMITS['rows']:,} rows, a table is processed in batches, but {error}, "
                "or use a random sample."
            ) from None
        progress_logger.info("Reading all the rows at once")
        return None
