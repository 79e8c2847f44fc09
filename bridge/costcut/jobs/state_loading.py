"""Loading of the state that a job's stored runs pass to its next run."""

from dataclasses import replace

from costcut.config.monitoring_settings import MonitoringSettings
from costcut.config.settings import Settings
from costcut.jobs.active_rule import has_same_rule_options, update_active_rule
from costcut.jobs.history import HistoryStore
from costcut.jobs.run_results import read_run_analysis
from costcut.monitoring.job_state import JobState


def load_job_state(
    store: HistoryStore, settings: Settings, rule_sha256: str, default_date: str, *, is_rerun: bool
) -> JobState:
    """Load the active rule, and the periods and monitoring decisions of the latest run.

    `rule_sha256` is the hash of the deployed result. If `is_rerun`, the next run replaces the
    latest one.
    """
    latest_run = store.history.latest
    latest_analysis = read_run_analysis(store, latest_run)
    active_rule = None
    if not settings.monitoring.deployed:
        active_rule = update_active_rule(store, settings, latest_analysis)
    if latest_run is None:
        return JobState(default_date, active_rule)
    # A rerun also replaces a recommendation that was derived from the replaced data.
    if is_rerun and active_rule and active_rule.provenance.sha256 == latest_run.data_sha256:
        active_rule = None

    if latest_analysis is None or not has_same_rule_options(latest_analysis, settings):
        return JobState(default_date, active_rule)
    previous_settings = latest_analysis.parsed_settings
    if not _has_same_periods(previous_settings.monitoring, settings.monitoring):
        return JobState(default_date, active_rule)

    is_same_rule = (
        latest_run.rule_sha256 == rule_sha256
        and previous_settings.input.baseline == settings.input.baseline
        and previous_settings.input.current_cut == settings.input.current_cut
    )
    periods_by_model = {}
    decisions_by_model = {}
    for result in latest_analysis.results:
        key = (result.group, result.model)
        periods = result.periods
        if is_rerun and not settings.monitoring.date:  # Without dates, each run is one period.
            periods = periods[:-1]
        if not is_same_rule:
            # Periods under another rule stay in the trend, but are not evidence about this rule.
            periods = [replace(period, rates=[], score_shares=[]) for period in periods]
        periods_by_model[key] = periods
        if result.monitoring and is_same_rule and not is_rerun:
            decisions_by_model[key] = result.monitoring.decision
    return JobState(default_date, active_rule, periods_by_model, decisions_by_model)


def mark_last_period_superseded(job_state: JobState) -> JobState:
    """Discard the last period's evidence, so that rows that the new data repeats count once."""
    periods_by_model = {
        key: [*periods[:-1], replace(periods[-1], rates=[])] if periods else []
        for key, periods in job_state.periods.items()
    }
    return replace(job_state, periods=periods_by_model, previous_decisions={})


def _has_same_periods(previous: MonitoringSettings, current: MonitoringSettings) -> bool:
    """Return whether `current` can continue the periods that `previous` defined."""
    return previous.date == current.date and current.period in (None, previous.period)
