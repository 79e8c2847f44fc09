"""Format R values as short text, in R's notation."""

from dataclasses import replace

import numpy as np

from costcut.base.errors import format_list
from costcut.rbridge.r_values import SECONDS_PER_DAY, TEXT_TYPES, RList, RValue, RVector

_MAX_ELEMENT_COUNT = 8
_MAX_TEXT_LENGTH = 60


def format_element(vector: RVector, index: int) -> str:
    """Format the element of `vector` at `index`."""
    value = vector.values[index]
    if vector.kind in TEXT_TYPES:
        return _format_text(value)
    if np.isnan(value):
        return "NA"
    if np.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    match vector.kind:
        case "logical":
            return "TRUE" if value else "FALSE"
        case "date" | "time":
            seconds = value * SECONDS_PER_DAY if vector.kind == "date" else value
            timestamp = _format_timestamp(seconds)
            return f"{timestamp} UTC" if vector.zone else timestamp
        case "duration" if value % SECONDS_PER_DAY == 0:
            return f"{value / SECONDS_PER_DAY:g} days"
        case "duration":
            return f"{value:g} seconds"
    return repr(float(value)).removesuffix(".0")


def _format_text(text: str | None) -> str:
    if text is None:
        return "NA"
    suffix = "…" if len(text) > _MAX_TEXT_LENGTH else ""
    return repr(text[:_MAX_TEXT_LENGTH] + suffix)


def _format_timestamp(epoch_seconds: float) -> str:
    """Format a time to the millisecond, omitting a zero fraction and a midnight."""
    iso_text = str(np.datetime64(round(epoch_seconds * 1e3), "ms"))
    return iso_text.removesuffix(".000").removesuffix("T00:00:00").replace("T", " ")


def format_value(value: RValue) -> str:
    """Format the first elements of a vector, list or table on one line."""
    if isinstance(value, RList):
        if value.row_names and value.names is not None:
            columns_text = format_value(replace(value, row_names=None))
            return f"{columns_text} in the rows {format_list(value.row_names, _MAX_ELEMENT_COUNT)}"
        length = len(value.items)
        parts = [format_value(item) for item in value.items[:_MAX_ELEMENT_COUNT]]
    elif value.kind == "null":
        # Python's None is converted to a null of length 1; R's NULL has length 0.
        return "None" if len(value) else "NULL"
    else:
        length = len(value)
        parts = [format_element(value, index) for index in range(min(length, _MAX_ELEMENT_COUNT))]

    if value.names is not None:
        parts = [f"{name}: {part}" for name, part in zip(value.names, parts, strict=False)]
    elif length == 1:
        return parts[0]
    if length > _MAX_ELEMENT_COUNT:
        parts.append(f"… {length:,} in all")
    text = ", ".join(parts)
    return f"[{text}]" if value.names is None else f"{{{text}}}"
