"""Represent the result of calling the original or the port on one test case."""

from dataclasses import dataclass

from costcut.rbridge.r_values import RValue

# Both random number generators are reset to this seed before each call.
CALL_SEED = 1
_MAX_MESSAGE_LENGTH = 200


@dataclass(frozen=True, eq=False)
class CallResult:
    """The return value or the error of one call. Snapshots store its fields by name."""

    value: RValue | None = None
    error: str | None = None
    warning: str | None = None
    is_random: bool = False
    """Whether the call drew from R's random number generator or from `costcut.r_random`."""


def shorten_message(message: str, max_length: int = _MAX_MESSAGE_LENGTH) -> str:
    """Collapse the whitespace in `message` and truncate it."""
    return " ".join(message.split())[:max_length]
