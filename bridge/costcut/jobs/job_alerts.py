"""Alerts about a job as a whole. `costcut.monitoring.alerts` has those about one report."""

from datetime import datetime

from costcut.jobs.history import JobRun, RunMetrics
lazy from costcut.stats.comparison.verdict import PASSING_VERDICTS

SECONDS_PER_DAY = 86_400


def find_missing_groups(previous_run: JobRun | None, metrics: list[RunMetrics]) -> list[str]:
    """Return the groups that passed when last evaluated, and are absent from `metrics`."""
    current_groups = {model_metrics.group for model_metrics in metrics}
    if previous_run is None or None in current_groups:
        return []
    passing_groups = [
        model_metrics.group
        for model_metrics in previous_run.figures
        if model_metrics.group and model_metrics.verdict in PASSING_VERDICTS
    ]
    expected_groups = dict.fromkeys([*previous_run.vanished, *passing_groups])
    return [group for group in expected_groups if group not in current_groups]


def format_missing_group_alerts(run: JobRun) -> list[str]:
    """Return one alert for each group that is missing from `run`."""
    return [f"{group}: the group can no longer be judged." for group in run.vanished]


def format_stale_data_alert(
    data_time: datetime, current_time: datetime, max_age_days: float | None
) -> str | None:
    """Return an alert if the data is older than `max_age_days`, and otherwise None."""
    age_days = (current_time - data_time).total_seconds() / SECONDS_PER_DAY
    if max_age_days is None or age_days <= max_age_days:
        return None
    return f"The data is {age_days:.3g} days old, past max_age_days = {max_age_days:g}."
