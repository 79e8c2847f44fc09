"""A monitored rule's results: its periods, the decision on it and its active alerts."""

from dataclasses import replace

import numpy as np

from costcut.monitoring.alerts import detect_alerts
from costcut.monitoring.decision_log import DecisionLog
from costcut.monitoring.monitoring_data import MonitoringData
from costcut.monitoring.period_savings import add_period_saving
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import MonitoringDecision, MonitoringResult, PeriodResult
from costcut.stats.arrays import FloatArray, sample_systematically

# If labels are selective, those of a side with at most this fraction are no random sample of it.
_SELECTIVE_SIDE_TOLERANCE = 0.5
_SCORE_QUANTILE_COUNT = 20
_MAX_QUANTILE_SAMPLE_SIZE = 100_000


def resolve_decision_log(monitoring_data: MonitoringData, result: ModelResult) -> DecisionLog:
    """Update the log with the calibration of `result` and, if no rule is in use, with its rule."""
    decision_log = monitoring_data.decision_log
    if monitoring_data.model_name == result.model and not decision_log.is_pending.all():
        sample = decision_log.sample
        scores = sample.scores * sample.scores.dtype.type(monitoring_data.direction)
        if result.rule.kind != "formula":
            probabilities = result.link.to_calibrator().predict_probabilities(scores)
            decision_log = replace(decision_log, probabilities=probabilities)
        if monitoring_data.rule_source == "advice":
            rule = result.rule.model_rule
            decisions = rule.compute_decisions(scores, sample.cost_fp, sample.cost_fn)
            decision_log = replace(decision_log, decisions=decisions)
    if result.at_stated_ratio.doubt in ("two_readings", "some_scores"):
        return replace(decision_log, unlabeled_side_tolerance=_SELECTIVE_SIDE_TOLERANCE)
    return decision_log


def get_costs_only_cutoff(result: ModelResult) -> float | None:
    """Return the cost-only policy's cutoff, if that is the cheapest reference policy."""
    costs_only_result = result.at_stated_ratio.by_costs
    return costs_only_result.cut if costs_only_result else None


def get_window_indices(monitoring_data: MonitoringData) -> list[int]:
    """Return the indices of the periods on which the recommendation is based."""
    decision_log = monitoring_data.decision_log
    return [
        index
        for index in range(monitoring_data.window_start_index, len(decision_log))
        if not decision_log.is_pending[index]
    ]


def copy_stored_result(
    group: str | None, model_name: str, monitoring_data: MonitoringData
) -> ModelResult:
    """Copy the result that recommended the rule, which is the only evidence before any outcome."""
    stored_result = monitoring_data.stored_result
    assert stored_result is not None
    rule = monitoring_data.deployed_rule or stored_result.rule
    return replace(stored_result, group=group, model=model_name, rule=rule, notes=[], r_check=None)


def add_monitoring_results(
    result: ModelResult,
    monitoring_data: MonitoringData,
    period_unit: str | None,
    min_saving: float | None,
    deployment_date: str | None,
) -> ModelResult:
    """Add the periods, the monitoring decision and the alerts to `result`."""
    decision_log = resolve_decision_log(monitoring_data, result)
    costs_only_cutoff = get_costs_only_cutoff(result)
    window = None
    unlabeled_side = None
    if window_indices := get_window_indices(monitoring_data):
        window_sample = decision_log.build_period_sample(window_indices, costs_only_cutoff)
        window = decision_log.summarize_periods(window_indices)
        window = add_period_saving(window, window_sample, monitoring_data.model_cost)
        unlabeled_side = window_sample.unlabeled_side
    periods = [
        *monitoring_data.previous_periods,
        *_evaluate_periods(monitoring_data, decision_log, unlabeled_side, costs_only_cutoff),
    ]

    decision = _determine_decision(result, monitoring_data, window)
    alerts = detect_alerts(result, monitoring_data, periods, window, decision, min_saving)
    if monitoring_data.stored_result is None:
        # These shares are at this run's quantiles, so a later run could not compare them.
        periods = [replace(period, score_shares=[]) for period in periods]
    monitoring = MonitoringResult(
        period=period_unit,
        source=monitoring_data.rule_source,
        advised_on=deployment_date if monitoring_data.deployed_rule else None,
        rule=monitoring_data.deployed_rule,
        decision=decision,
        judged=window,
        alerts=alerts,
        acted_otherwise=_compute_override_rate(monitoring_data),
    )
    return replace(result, periods=periods, monitoring=monitoring)


def _evaluate_periods(
    monitoring_data: MonitoringData,
    decision_log: DecisionLog,
    unlabeled_side: int | None,
    costs_only_cutoff: float | None,
) -> list[PeriodResult]:
    """Estimate the saving in each period of the log, or forecast it if the period is pending."""
    model_cost = monitoring_data.model_cost
    quantiles = _select_score_quantiles(monitoring_data)
    first_index = 1 if monitoring_data.is_first_period_replaced else 0
    periods = []
    for index in range(first_index, len(decision_log)):
        period = decision_log.summarize_periods([index])
        period = replace(period, score_shares=decision_log.compute_score_shares(index, quantiles))
        if decision_log.is_pending[index]:
            saving = decision_log.estimate_expected_saving(index, unlabeled_side, costs_only_cutoff)
            period = replace(period, forecast=saving - model_cost)
        else:
            period_sample = decision_log.build_period_sample([index], costs_only_cutoff)
            period = replace(period, rates=monitoring_data.period_rates[index])
            period = add_period_saving(period, period_sample, model_cost)
        periods.append(period)
    return periods


def _determine_decision(
    result: ModelResult, monitoring_data: MonitoringData, window: PeriodResult | None
) -> MonitoringDecision | None:
    """Decide on the rule in use, or return None if there is none."""
    if window is None:
        return "pending"
    if not monitoring_data.is_monitored:
        return None
    if result.versus_baseline and result.advice.follows != "baseline":
        return "change" if result.advice.follows == "model" else "stop"
    if window.saving is None or result.at_stated_ratio.doubt == "two_readings":
        return "unproven"
    # A deployed reference policy that is still the cheapest saves exactly 0 over itself.
    deployed_rule = monitoring_data.deployed_rule
    is_reference_policy = deployed_rule is not None and deployed_rule.follows != "model"
    is_cheapest_reference = is_reference_policy and window.saving.estimate == 0
    return "keep" if window.saving.low > 0 or is_cheapest_reference else "unproven"


def _select_score_quantiles(monitoring_data: MonitoringData) -> FloatArray:
    """Return the risk scores at which periods are compared: stored quantiles, or the log's."""
    sample = monitoring_data.decision_log.sample
    if monitoring_data.stored_result is not None:
        stored_quantiles = monitoring_data.stored_result.rule.score_quantiles
        risk_quantiles = np.multiply(stored_quantiles, monitoring_data.direction)
        return np.asarray(risk_quantiles, sample.scores.dtype)
    row_indices = sample_systematically(len(sample), sample.frequencies, _MAX_QUANTILE_SAMPLE_SIZE)
    levels = np.arange(1, _SCORE_QUANTILE_COUNT) / _SCORE_QUANTILE_COUNT
    quantiles = np.quantile(sample.scores[row_indices], levels, method="higher")
    return np.asarray(np.unique(quantiles))


def _compute_override_rate(monitoring_data: MonitoringData) -> float:
    """Return the fraction of the last period's rows whose logged action contradicts the rule."""
    if monitoring_data.logged_actions is None or monitoring_data.rule_source == "advice":
        return 0.0
    decision_log = monitoring_data.decision_log
    row_slice = slice(decision_log.period_offsets[-2], None)
    sample = decision_log.sample.take_rows(row_slice)
    # Unlike `!=`, this does not count a missing action (NaN) as an override.
    is_override = monitoring_data.logged_actions[row_slice] == 1 - decision_log.decisions[row_slice]
    return sample.count_rows(is_override) / sample.row_count
