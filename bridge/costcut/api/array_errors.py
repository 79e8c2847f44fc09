"""Error messages that refer to a call's arrays as the caller passed them.

The pipeline knows an array only by a generated column name, which result.json also stores.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import TypePlaceholder, format_option


@contextmanager
def restore_arrays_in_errors(
    passed_options: Mapping[str, object], converted_options: Mapping[str, object]
) -> Iterator[None]:
    """Reword any InputError of the block in terms of `passed_options`.

    `converted_options` has the same keys, with the generated names instead of the arrays.
    """
    try:
        yield
    except InputError as error:
        message = str(error)
        for option_name, passed_value in passed_options.items():
            converted_value = converted_options[option_name]
            if converted_value is not passed_value:
                message = _restore_array(message, option_name, passed_value, converted_value)
        error.args = (message,)
        raise


def _restore_array(message: str, option_name: str, array: object, converted_value: object) -> str:
    """Replace the generated names of one option's `array` in `message`."""
    column_names = converted_value if isinstance(converted_value, list) else [converted_value]
    shown_value = column_names[0] if len(column_names) == 1 else column_names
    assignment = re.escape(format_option(option_name, shown_value))
    placeholder = format_option(option_name, TypePlaceholder.from_value(array))
    message = re.sub(rf"\b{assignment}", placeholder, message)

    # Advice such as subgroup='age:50,65' works only with the name of a column in `data`.
    for column_name in column_names:
        advice_pattern = rf"""\b({option_name}=['"]){re.escape(str(column_name))}(?=[:=])"""
        message, advice_count = re.subn(advice_pattern, r"\1COLUMN", message)
        if advice_count:
            message += " That form needs a column name, so add the array to `data` as COLUMN."

    # The caller chose the column names of a mapping or a data frame.
    has_column_names = isinstance(array, Mapping) or hasattr(array, "columns")
    if has_column_names or shown_value == getattr(array, "name", None):
        return message
    column_label = quote_text(shown_value)
    array_label = f"{format_option(option_name)} array"
    message = message.replace(f"Column {column_label}", f"The {array_label}")
    return message.replace(f"column {column_label}", f"the {array_label}")
