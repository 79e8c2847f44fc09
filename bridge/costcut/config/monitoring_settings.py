"""Options for monitoring a rule over time."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import (
    make_choice_parser,
    parse_iso_date,
    parse_nonnegative_number,
    parse_path,
    parse_text,
)


@dataclass(frozen=True, kw_only=True)
class MonitoringSettings:
    """The deployed rule, and the periods over which it is monitored."""

    deployed: str | None = declare_option(
        "periods",
        "result.json",
        parse_path,
        "The result.json of the deployed rule to monitor. It also supplies omitted options, such "
        "as the outcome, model and costs.",
        is_path=True,
    )
    date: str | None = declare_option(
        "periods",
        "COL",
        parse_text,
        "Column of the dates on which the rows were decided.",
    )
    period: str | None = declare_option(
        "periods",
        "day|week|month|quarter|year",
        make_choice_parser("day", "week", "month", "quarter", "year"),
        "Length of each monitoring period. By default, it is chosen from the dates.",
    )
    date_order: str | None = declare_option(
        "periods",
        "dmy|mdy|ymd",
        make_choice_parser("dmy", "mdy", "ymd"),
        "Order of day, month and year, where the dates are ambiguous.",
    )
    outcome_lag: float | None = declare_option(
        "periods",
        "DAYS",
        parse_nonnegative_number,
        "Number of days until an outcome is known. More recent periods are pending.",
    )
    as_of: str | None = declare_option(
        "periods",
        "DATE",
        parse_iso_date,
        "Date on which the outcomes were extracted, as YYYY-MM-DD. Defaults to the latest date in "
        "the data.",
    )
