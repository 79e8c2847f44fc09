"""One monitored model's periods: everything about them that does not depend on a verdict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from costcut.dataset.group_data import GroupData
from costcut.formula.formula_model import predict_probabilities
from costcut.monitoring.decision_log import DecisionLog
from costcut.monitoring.timeline import GroupTimeline
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import PeriodResult, RuleSource
from costcut.schema.stored_rule import StoredRule
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.change_points import ChangePoint, PeriodEventRate
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.monitoring.drift import detect_drift
lazy from costcut.monitoring.log_builder import build_decision_log
lazy from costcut.stats.comparison.pilot import fit_pilot_calibrator


class PeriodVolume(NamedTuple):
    """One group's row counts in one period of the calendar."""

    start: str
    row_count: int
    unscored_count: int
    is_overdue: bool
    """Whether the period's outcomes were due, and are not in."""


@dataclass(frozen=True, kw_only=True)
class MonitoringData:
    """The rule that a model's periods follow, and what the log shows about it."""

    model_name: str
    """The model whose scores the log holds."""
    decision_log: DecisionLog
    direction: int
    rule_source: RuleSource
    deployed_rule: StoredRule | None
    stored_result: ModelResult | None
    """The deployed result of that model."""
    period_rates: list[list[PeriodEventRate]]
    previous_periods: list[PeriodResult]
    """A job's earlier periods that the log no longer holds."""
    change_point: tuple[str, ChangePoint] | None
    """The current change point, after the start date of its first period."""
    window_start_index: int
    logged_actions: FloatArray | None
    """1 where the log records that a row was acted on."""
    is_first_period_replaced: bool
    """Whether a rolling export cut the log's first period, which `previous_periods` has whole."""
    period_volumes: list[PeriodVolume]
    previous_decision: str | None
    is_monitored: bool
    """Whether a rule is in production, and so is tested repeatedly."""
    model_cost: float


class _MonitoredScores(NamedTuple):
    """A model's scores for a timeline's ordered rows, and how to read them."""

    values: FloatArray
    rule: DecisionRule
    """Has the scores' calibrator and direction, and no cutoff."""
    stored_result: ModelResult | None


def build_monitoring_data(
    timeline: GroupTimeline, model_name: str, pilot: GroupData | None
) -> MonitoringData:
    """Log the decisions of `model_name` by period, and test them for a change point.

    `pilot` is the group on all its mature rows, if `timeline.requires_pilot` the model.
    """
    context = timeline.context
    dataset = context.dataset
    scores = _select_scores(timeline, model_name, pilot)
    observations = dataset.get_observations(timeline.ordered_rows, timeline.rows.costs)
    decisions = _compute_monitored_decisions(timeline, model_name, scores, observations)
    decision_log = build_decision_log(
        timeline,
        ScoredSample.from_observations(observations, scores.rule.to_risk_scores(scores.values)),
        decisions,
        scores.rule.calibrator.predict_probabilities(scores.values),
        pilot,
    )

    # A rule that does not use these scores would not show them failing.
    if not _is_decided_by_scores(timeline, model_name):
        decisions = _apply_cutoff(timeline, model_name, scores, observations, None)
    period_rates = [
        decision_log.compute_event_rates(index, decisions) for index in range(len(decision_log))
    ]
    previous_periods = _select_previous_periods(timeline, model_name, decision_log)
    is_first_period_replaced = bool(
        timeline.calendar
        and previous_periods
        and previous_periods[-1].last >= str(decision_log.dates.min())
    )
    drift = detect_drift(
        timeline,
        decision_log,
        period_rates,
        previous_periods,
        scores.stored_result,
        is_first_period_replaced=is_first_period_replaced,
    )

    has_dates = bool(context.monitoring_settings.date)
    previous_decision = None
    if context.job_state and drift.change_point and not has_dates:
        previous_decision = context.job_state.previous_decisions.get(
            (timeline.rows.group, model_name)
        )
    has_history = bool(has_dates or scores.stored_result or previous_periods)
    logged_actions = dataset.logged_decisions
    return MonitoringData(
        model_name=model_name,
        decision_log=decision_log,
        direction=scores.rule.direction,
        rule_source=timeline.rule_source,
        deployed_rule=timeline.deployed_rule,
        stored_result=scores.stored_result,
        period_rates=period_rates,
        previous_periods=previous_periods,
        change_point=drift.change_point,
        window_start_index=max(drift.segment_start_index, decision_log.stable_coverage_start),
        logged_actions=None if logged_actions is None else logged_actions[timeline.ordered_rows],
        is_first_period_replaced=is_first_period_replaced,
        period_volumes=_count_period_volumes(timeline, decision_log),
        previous_decision=previous_decision,
        is_monitored=timeline.rule_source != "advice" and has_history,
        model_cost=_get_monitored_model_cost(timeline, model_name),
    )


def _select_scores(
    timeline: GroupTimeline, model_name: str, pilot: GroupData | None
) -> _MonitoredScores:
    """Return the scores with their stored calibration, or else with the pilot's."""
    dataset = timeline.context.dataset
    row_indices = timeline.ordered_rows
    if stored_model := timeline.find_stored_model(model_name):
        result, scores = stored_model
        rule = DecisionRule(
            calibrator=result.link.to_calibrator(), direction=result.rule.model_rule.direction
        )
        return _MonitoredScores(scores[row_indices], rule, result)

    assert pilot is not None
    predictions = pilot.predictions[model_name]
    if predictions.formula is None:
        calibrator = fit_pilot_calibrator(predictions.sample, predictions.options)
        direction = predictions.direction
        rule = DecisionRule(calibrator=calibrator.with_direction(direction), direction=direction)
        return _MonitoredScores(dataset.scores[model_name][row_indices], rule, None)

    predictors = dataset.predictors[model_name]
    frame = predictors.frame.take_rows(row_indices)
    probabilities = predict_probabilities(predictions.formula, predictors.formula, frame)
    # A level that the pilot has not seen gets the median prediction.
    median = float(np.median(predictions.sample.scores))
    return _MonitoredScores(np.nan_to_num(probabilities, nan=median), DecisionRule(), None)


def _compute_monitored_decisions(
    timeline: GroupTimeline, model_name: str, scores: _MonitoredScores, observations: Observations
) -> BoolArray:
    """Return the baseline's decisions or, without one, those at the cost threshold."""
    dataset = timeline.context.dataset
    if timeline.deployed_rule and dataset.deployed_predictions:
        return dataset.deployed_predictions.decisions[timeline.ordered_rows]
    if dataset.baseline_decisions is not None:
        return np.asarray(dataset.baseline_decisions[timeline.ordered_rows] == 1)
    is_followed = model_name == timeline.get_followed_model(model_name)
    cutoff = timeline.context.input_settings.current_cut if is_followed else None
    return _apply_cutoff(timeline, model_name, scores, observations, cutoff)


def _apply_cutoff(
    timeline: GroupTimeline,
    model_name: str,
    scores: _MonitoredScores,
    observations: Observations,
    cutoff: float | None,
) -> BoolArray:
    """Decide at `cutoff`, or at the cost threshold if None. Probabilities are not recalibrated."""
    rule = replace(scores.rule, cutoff=cutoff)
    if model_name not in timeline.context.input_settings.score:
        rule = replace(rule, calibrator=Calibrator())
    return rule.compute_decisions(scores.values, observations.cost_fp, observations.cost_fn)


def _is_decided_by_scores(timeline: GroupTimeline, model_name: str) -> bool:
    """Return whether the monitored rule is a cutoff on the scores of `model_name`."""
    if model_name != timeline.get_followed_model(model_name):
        return False
    if timeline.deployed_rule:
        return timeline.deployed_rule.follows == "model"
    return timeline.context.dataset.baseline_decisions is None


def _get_monitored_model_cost(timeline: GroupTimeline, model_name: str) -> float:
    """Return the model's cost per row, or 0 if the monitored rule uses no model."""
    if timeline.deployed_rule:
        uses_model = timeline.deployed_rule.follows == "model"
    else:
        uses_model = timeline.context.input_settings.baseline_column is None
    return timeline.context.model_costs.get(model_name, 0.0) if uses_model else 0.0


def _select_previous_periods(
    timeline: GroupTimeline, model_name: str, decision_log: DecisionLog
) -> list[PeriodResult]:
    """Return a job's recorded periods that `decision_log` no longer holds in full."""
    job_state = timeline.context.job_state
    if job_state is None or timeline.rule_source == "advice":
        return []
    recorded = job_state.periods.get((timeline.rows.group, model_name), [])
    if timeline.calendar is None:
        return recorded
    first = decision_log.summarize_periods([0])
    periods = [period for period in recorded if period.last < first.first]
    if len(decision_log) > 1:
        # A rolling export may have cut the start off the log's first period.
        periods += [
            period
            for period in recorded
            if period.start == first.start
            and period.saving
            and period.first < first.first <= first.last <= period.last
        ]
    return periods


def _count_period_volumes(timeline: GroupTimeline, decision_log: DecisionLog) -> list[PeriodVolume]:
    """Count the group's rows in every period of the calendar, empty periods included."""
    rows = timeline.rows
    frequencies = timeline.context.dataset.frequencies
    counts = np.ones(len(rows.is_complete)) if frequencies is None else frequencies[rows.selector]
    unscored_counts = counts * ~rows.is_complete
    calendar = timeline.calendar
    if calendar is None:
        start = str(decision_log.period_starts[0])
        return [PeriodVolume(start, int(counts.sum()), int(unscored_counts.sum()), False)]

    is_dated = calendar.days[rows.selector] <= calendar.as_of_date
    period_indices = calendar.period_indices[rows.selector][is_dated]
    period_count = calendar.current_period_index + 1
    row_totals = np.bincount(period_indices, counts[is_dated], period_count)
    unscored_totals = np.bincount(period_indices, unscored_counts[is_dated], period_count)
    first_rows = timeline.ordered_rows[decision_log.period_offsets[:-1]]
    is_overdue = decision_log.is_pending & ~calendar.is_immature[first_rows]
    overdue_starts = decision_log.period_starts[is_overdue]
    return [
        PeriodVolume(
            start=str(start),
            row_count=int(row_totals[index]),
            unscored_count=int(unscored_totals[index]),
            is_overdue=calendar.outcome_lag is not None and start in overdue_starts,
        )
        for index, start in enumerate(calendar.start_dates[:period_count])
    ]
