"""Selection of the newest file, by the dates and numbers in its name or by modification time."""

import re
from collections import defaultdict
from datetime import date
from pathlib import Path

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.terms import MONTH_ABBREVIATIONS

_MONTH_COUNT = 12
# "9 mar 2027", "march 9, 2027", or either without the day or the year.
_MONTH_NAME_DATE_PATTERN = re.compile(
    r"(?:(?<!\d)(?P<day_before>\d\d?)[-_. ]?)?"
    rf"(?<![a-z])(?P<month>{'|'.join(MONTH_ABBREVIATIONS)})"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
    r"([-_. ]?(?P<day_after>\d\d?)(?!\d))?"
    r"([-_., ]*(?P<year>20\d\d))?"
)
# "2027-01-31" or "20270131".
_YEAR_FIRST_DATE_PATTERN = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<separator>[-_./]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)(?!\d)"
)
# "31-01-2027", "01-31-2027", or a single month or week number as in "52_2026".
_YEAR_LAST_DATE_PATTERN = re.compile(
    r"(?<!\d)(?:(?P<first>\d\d?)[-_. ])?(?P<second>\d\d?)[-_. ](?P<year>20\d\d)"
    r"(?![-_.]?\d\d[-_.]\d|\d)"
)
# "31012027" or "01312027".
_COMPACT_YEAR_LAST_DATE_PATTERN = re.compile(r"(?<!\d)([0-3]\d)([0-3]\d)(20[2-9]\d)(?!\d)")
# The groups of _YEAR_LAST_DATE_PATTERN that hold the month and the day, in each convention.
_MONTH_AND_DAY_GROUPS = (("first", "second"), ("second", "first"))


def parse_filename_date(path: str | Path) -> date | None:
    """Return the year-first date in the file name of `path`, or None if it has no valid one."""
    match = _YEAR_FIRST_DATE_PATTERN.search(Path(path).name)
    if match is None:
        return None
    try:
        return date(int(match["year"]), int(match["month"]), int(match["day"]))
    except ValueError:
        return None


def find_newest_by_name(paths: list[Path]) -> Path:
    """Return the newest of `paths`, by the dates and numbers in their names.

    Only names that share a template, differing in nothing but dates and numbers, are comparable.
    Between templates, the modification time decides.

    >>> find_newest_by_name([Path("week 10.csv"), Path("week 9.csv")]).name
    'week 10.csv'
    """
    paths_by_template = defaultdict(list)
    for path in paths:
        template = re.sub(r"\d+", "#", _normalize_dates(path))
        paths_by_template[template].append(path)
    candidates = [_find_newest_in_template(group) for group in paths_by_template.values()]
    return candidates[0] if len(candidates) == 1 else find_last_modified(candidates)


def find_last_modified(paths: list[Path]) -> Path:
    """Return the most recently modified of `paths`, breaking ties by name."""
    return max(paths, key=lambda path: (path.stat().st_mtime, path.name))


def _normalize_dates(path: Path) -> str:
    """Return `path` in lower case, with compact dates separated and month names as numbers."""
    name = _COMPACT_YEAR_LAST_DATE_PATTERN.sub(r"\1-\2-\3", path.as_posix())
    return _MONTH_NAME_DATE_PATTERN.sub(_format_numeric_date, name.lower())


def _format_numeric_date(match: re.Match[str]) -> str:
    """Format a date that has a month name as numbers, year first, with 0 for an absent field."""
    month = MONTH_ABBREVIATIONS.index(match["month"]) + 1
    return f"{match['year'] or 0}:{month}:{match['day_before'] or 0}:{match['day_after'] or 0}"


def _find_newest_in_template(paths: list[Path]) -> Path:
    """Return the path that is newest under every valid order of month and day."""
    names = [_normalize_dates(path) for path in paths]
    newest_paths = set()
    for month_group, day_group in _MONTH_AND_DAY_GROUPS:
        if len(paths) > 1 and any(_has_invalid_month(name, month_group) for name in names):
            continue
        sort_keys = [_compute_sort_key(name, month_group, day_group) for name in names]
        newest_paths.add(paths[sort_keys.index(max(sort_keys))])
    if len(newest_paths) != 1:
        raise InputError(
            f"Cannot determine the newest of files such as {quote_text(paths[0].name)} and "
            f"{quote_text(paths[-1].name)}: the order of day and month is ambiguous. "
            f"Write dates as 2027-01-31, or set {format_option('newest', 'modified')}."
        )
    return newest_paths.pop()


def _has_invalid_month(name: str, month_group: str) -> bool:
    """Return whether `name` has a full year-last date whose `month_group` cannot be a month."""
    match = _YEAR_LAST_DATE_PATTERN.search(name)
    return bool(match and match["first"] and int(match[month_group]) > _MONTH_COUNT)


def _compute_sort_key(name: str, month_group: str, day_group: str) -> list[int]:
    """Return the numbers in `name`, with year-last dates reordered as year, month, day."""
    reordered_name = _YEAR_LAST_DATE_PATTERN.sub(
        rf"\g<year> \g<{month_group}> \g<{day_group}>", name
    )
    return [int(digits) for digits in re.findall(r"\d+", reordered_name)]
