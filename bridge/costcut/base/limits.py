"""Size limits, above which costcut rejects the input or switches to another algorithm."""

from costcut.base.errors import InputError

# Each key is the noun phrase that `check_limit` puts in its message.
LIMITS = {
    "rows": 200_000_000,
    "rows read whole": 5_000_000,
    "rows checked in R": 5_000_000,
    "cases": 10**12,
    "columns": 20_000,
    "unpacked bytes": 4_000_000_000,
    "groups": 10_000,
    "subgroups": 60,
    "periods": 4_000,
    "models": 200,
    "reports": 20_000,
    "coefficients": 500,
    "pixels to rank": 20_000_000,
    "design cells": 500_000_000,
}


def check_limit(limit_name: str, count: int, subject: str, hint: str) -> None:
    """Raise an InputError about `subject`, ending in `hint`, if `count` exceeds the limit."""
    limit = LIMITS[limit_name]
    if count > limit:
        raise InputError(f"{subject} has more than {limit:,} {limit_name}, the limit. {hint}")
