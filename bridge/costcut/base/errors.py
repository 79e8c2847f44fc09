"""User-facing exceptions, exit codes, and formatting of user input in messages."""

import re
from collections.abc import Iterable
from enum import IntEnum
lazy from difflib import get_close_matches

MAX_PATH_LENGTH = 200
"""Number of characters of a path that a message shows."""

# Bounds the time that the redaction patterns spend on one value.
_MAX_REDACTED_LENGTH = 1000
_MIN_SUGGESTION_SIMILARITY = 0.6


class ExitCode(IntEnum):
    """Exit status of the command."""

    SUCCESS = 0
    FAILURE = 1
    INVALID_INPUT = 2
    MISMATCH = 3
    ALERT = 4
    INTERRUPTED = 130


class CostcutError(Exception):
    """Failure of a job or a dependency, and the base class of costcut's errors.

    Parameters
    ----------
    message : str
        The cause and the fix. The password of any URL in it is masked.

    Attributes
    ----------
    exit_code : int
        Exit status of the command after this error: 1, unless a subclass overrides it.
    """

    exit_code = ExitCode.FAILURE

    def __init__(self, message: str) -> None:
        super().__init__(redact_passwords(message))


class InputError(CostcutError, ValueError):
    """Invalid data or options. It is also a `ValueError`.

    Parameters
    ----------
    message : str
        The cause and the fix. The password of any URL in it is masked.

    Attributes
    ----------
    exit_code : int
        Exit status of the command after this error: 2.
    """

    exit_code = ExitCode.INVALID_INPUT


class CrossCheckError(CostcutError):
    """Mismatch between the values computed in Python and in R."""

    exit_code = ExitCode.MISMATCH


def redact_passwords(text: str) -> str:
    """Mask the password of every URL in `text`.

    Malformed URLs match too, because errors echo them as file names or unexpected arguments.

    >>> redact_passwords("no file postgresql:/ann:p@ss@db/loans?password=x&ssl=1")
    'no file postgresql:/ann:***@db/loans?password=***&ssl=1'
    """
    text = re.sub(r"(\w\w:/+[^\s:/@]*:)\S*@", r"\1***@", text)
    return re.sub(r"(?i)([?&;](?:password|pwd)=)[^\s&;]+", r"\1***", text)


def escape_unprintable_characters(text: str) -> str:
    """Replace each unprintable character of `text` with its Python escape sequence."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def replace_control_characters(text: str) -> str:
    """Replace control characters except newline with spaces, to disable terminal escapes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` characters, followed by an ellipsis if any were removed."""
    return text[:max_length] + "…" if len(text) > max_length else text


def quote_text(text: object, max_length: int = 60) -> str:
    """Quote user input on one line, redacted and truncated to `max_length` characters."""
    redacted = redact_passwords(str(text)[:_MAX_REDACTED_LENGTH])
    return f'"{escape_unprintable_characters(truncate_text(redacted, max_length))}"'


def quote_path(path: object) -> str:
    """Quote `path` like `quote_text`, with a length limit that suits paths."""
    return quote_text(path, MAX_PATH_LENGTH)


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    """Quote and join the first `max_count` of `names`, and count the rest."""
    quoted_names = [quote_text(name) for name in names]
    text = ", ".join(quoted_names[:max_count])
    omitted_count = len(quoted_names) - max_count
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return ' Did you mean "x"?' for the valid name closest to `name`, or "" if none is close."""
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = get_close_matches(
        name.lower(), names_by_lowercase, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY
    )
    return f" Did you mean {quote_text(names_by_lowercase[matches[0]])}?" if matches else ""


def pluralize(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, with a plural "s" unless `count` is 1."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"
