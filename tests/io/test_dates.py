"""Parsing of date columns."""

import numpy as np
import pandas as pd
import pytest

import costcut
from samples import BASE_ARGUMENTS, save_csv, simulate_predictions

DAY_OFFSETS = pd.to_timedelta(np.arange(600) // 10, "D")
TIMESTAMPS = pd.Series(pd.Timestamp("2026-11-28 23:30") + DAY_OFFSETS)
DATE_FORMATS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S-05:00",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%y",
    "%y-%m-%d",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%a, %d %b %Y",
    "%Y%m%d",
    "%d%b%Y:%H:%M:%S",
    "%Y年%m月%d日",
    " %Y-%m-%d ",
    "%b %Y",
    "%Y-%m",
]


def count_rows_by_period(dates, **options):
    data = simulate_predictions().assign(d=dates)
    result = costcut.analyse("y", "p", data=data, cost_ratio=4, date="d", **options)
    return [(period.start, period.n) for period in result.periods]


@pytest.mark.parametrize(
    "dates",
    [
        *(TIMESTAMPS.dt.strftime(date_format) for date_format in DATE_FORMATS),
        TIMESTAMPS,
        TIMESTAMPS.dt.date,
        TIMESTAMPS.dt.tz_localize("America/Chicago"),
        (TIMESTAMPS - pd.Timestamp("1899-12-30")).dt.total_seconds() / 86_400,
        (TIMESTAMPS - pd.Timestamp("1970-01-01")).dt.total_seconds().astype(int),
    ],
    ids=lambda dates: str(dates[0]),
)
def test_all_date_formats_give_same_months(dates):
    expected = [("2026-11-01", 30), ("2026-12-01", 310), ("2027-01-01", 260)]
    assert count_rows_by_period(dates, period="month") == expected


@pytest.mark.parametrize(
    ("path", "write_frame"),
    [
        ("log.csv", pd.DataFrame.to_csv),
        ("log.xlsx", pd.DataFrame.to_excel),
        ("log.parquet", pd.DataFrame.to_parquet),
        ("log.dta", pd.DataFrame.to_stata),
    ],
)
def test_native_dates_give_weeks_starting_on_monday(cli, path, write_frame):
    write_frame(simulate_predictions().assign(d=TIMESTAMPS), path)
    run = cli("analyse", path, *BASE_ARGUMENTS, "--date", "d", "--period", "week", "--json")
    first_weeks = [(period["start"], period["n"]) for period in run.result["periods"][:2]]
    assert first_weeks == [("2026-11-23", 20), ("2026-11-30", 70)]


def test_ambiguous_dates_require_date_order():
    dates = np.resize(["01/02/2026", "01/03/2026", "01/04/2026"], 600)
    with pytest.raises(costcut.InputError, match="2026-02-01 or 2026-01-02"):
        count_rows_by_period(dates)
    assert len(count_rows_by_period(dates, period="month", date_order="dmy")) == 3
    assert count_rows_by_period(dates, period="month", date_order="mdy") == [("2026-01-01", 600)]


@pytest.mark.parametrize(
    ("invalid_date", "message"),
    [
        ("12/25/2026", "cannot be read as a date"),
        ("31/11/2026", "cannot be read as a date"),
        ("soon", "cannot be read as a date"),
        ("01/01/1900", "years away"),
        ("28/11/2062", "years away"),
    ],
)
def test_reject_invalid_date_with_line_number(cli, invalid_date, message):
    dates = TIMESTAMPS.dt.strftime("%d/%m/%Y").mask(TIMESTAMPS.index == 40, invalid_date)
    path = save_csv(simulate_predictions().assign(d=dates))
    run = cli("analyse", path, *BASE_ARGUMENTS, "--date", "d")
    assert run.is_rejected_with(message, invalid_date, "line 42")


def test_period_cannot_be_finer_than_date_resolution():
    years = TIMESTAMPS.dt.year
    assert count_rows_by_period(years) == [("2026-01-01", 340), ("2027-01-01", 260)]
    with pytest.raises(costcut.InputError, match="gives only the year"):
        count_rows_by_period(years, period="month")
