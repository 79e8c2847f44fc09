"""Options of the R subprocess."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import parse_boolean, parse_positive_number


@dataclass(frozen=True, kw_only=True)
class RSettings:
    """The cross-check against R, and the timeout of the R subprocess."""

    no_r_check: bool = declare_option(
        "r",
        None,
        parse_boolean,
        "Skip the cross-check of the results against R.",
    )
    r_timeout: float = declare_option(
        "r",
        "SECONDS",
        parse_positive_number,
        "Timeout for R, in seconds.",
        default=120.0,
    )
