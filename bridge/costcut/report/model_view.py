"""The quantities about one model that its view models, figures and tables share."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from functools import cached_property
from typing import Self

import numpy as np

from costcut.config.cost_settings import Cost
from costcut.config.parsers import CostColumn
from costcut.dataset.exclusions import EXCLUSION_REASONS
from costcut.report.formatter import ReportFormatter
from costcut.report.number_formats import format_exact, format_percent, format_significant
from costcut.schema.analysis import ModelResult, PreviousRunMetrics
from costcut.schema.design_records import SubgroupResult
from costcut.schema.metric_records import CutoffResult
from costcut.schema.monitoring_records import MonitoringResult
from costcut.schema.policy_records import RatioResult
from costcut.stats.comparison.verdict import PASSING_VERDICTS
lazy from costcut.report.policy_effect import PolicyEffect, PolicyRow, build_policy_rows
lazy from costcut.report.summary_charts import PolicyBand, ScoreDistribution, ScoreHistogram
lazy from costcut.report.trend import SavingTrend

_MAX_CALIBRATED_RATIO = 1.5
_MAX_CALIBRATED_Z_SCORE = 3
_MAX_EXACT_CUTOFF_LENGTH = 15
_TINY_CUTOFF = 1e-8
_THRESHOLD_TOLERANCE = 1e-9


def has_disparity(subgroup: SubgroupResult) -> bool:
    """Return whether the rule performs significantly worse in `subgroup`."""
    return subgroup.standing not in ("not_worse", "too_few")


@dataclass(frozen=True)
class ModelReportView(ReportFormatter):
    """One model's result in one group, with the quantities derived from it."""

    result: ModelResult

    @cached_property
    def at_stated_ratio(self) -> RatioResult:
        """The result at the user's cost ratio."""
        return self.result.at_stated_ratio

    @property
    def is_score(self) -> bool:
        """Whether the model outputs scores rather than probabilities."""
        return self.result.rule.kind == "score"

    @property
    def is_passing(self) -> bool:
        """Whether the verdict is to use the model."""
        return self.result.verdict in PASSING_VERDICTS

    @property
    def is_miscalibrated(self) -> bool:
        """Whether expected and observed events differ by a factor of 1.5 and 3 standard errors."""
        result = self.result
        ratio = result.calibration.mean_probability / result.prevalence
        if self.is_score or result.rule.is_yes_no:
            return False
        if 1 / _MAX_CALIBRATED_RATIO < ratio < _MAX_CALIBRATED_RATIO:
            return False
        return bool(abs(ratio - 1) * result.events**0.5 > _MAX_CALIBRATED_Z_SCORE * ratio**0.5)

    @cached_property
    def has_subgroup_disparity(self) -> bool:
        """Whether the rule performs significantly worse in any subgroup."""
        return any(map(has_disparity, self.result.subgroups))

    @cached_property
    def is_near_policy_boundary(self) -> bool:
        """Whether the conclusive policy differs at an adjacent ratio of the grid."""
        index = self.result.by_ratio.index(self.at_stated_ratio)
        neighbors = self.result.by_ratio[max(index - 1, 0) : index + 2]
        policies = {neighbor.conclusive_policy for neighbor in neighbors}
        return self.at_stated_ratio.conclusive_policy is not None and len(policies) > 1

    def has_note(self, code: str) -> bool:
        """Return whether the result has a note with `code`."""
        return any(note.code == code for note in self.result.notes)

    @property
    def yearly_row_count(self) -> float | None:
        """The group's share of the `volume` option."""
        volume = self.settings.report.volume
        return volume and volume * self.analysis.get_group_share(self.result)

    @property
    def previous_run(self) -> PreviousRunMetrics | None:
        """The metrics of this model and group in a scheduled job's previous run."""
        key = self.result.group, self.result.model
        return next((run for run in self.analysis.earlier if (run.group, run.model) == key), None)

    @property
    def row_flow(self) -> dict[str, int]:
        """The count of rows read, removed by each step that removed any, and evaluated."""
        result = self.result
        removed = {"no_value": result.dropped}
        if result.left_out is not None:
            removed = {reason: getattr(result.left_out, reason) for reason in EXCLUSION_REASONS}
        if result.group is None and not self.settings.design.count:
            noted = {note.code: note.values.get("rows", 0) for note in result.notes if note.values}
            on_reading = {code: noted.get(code, 0) for code in ("re_exported", "totals_rows")}
            removed = on_reading | {"filtered": self.analysis.provenance.filtered} | removed
        removed = {step: row_count for step, row_count in removed.items() if row_count}
        return {"read": result.n + sum(removed.values()), **removed, "judged": result.n}

    def format_distance(self, distance: float) -> str:
        """Format a distance in km, or in the unit of the coordinates."""
        is_in_km = self.result.space and self.result.space.in_km
        return format_significant(distance, 2) + (" km" if is_in_km else " units")

    # Cutoffs

    def compute_shared_threshold(self, ratio_result: RatioResult) -> float | None:
        """Return the threshold of all rows, if their per-row costs have one common ratio."""
        costs = self.result.row_costs
        if costs is None or costs.thresholds.high - costs.thresholds.low > _THRESHOLD_TOLERANCE:
            return None
        return costs.mean_fp / (costs.mean_fp + ratio_result.ratio * costs.mean_fn)

    def has_per_row_thresholds(self, ratio_result: RatioResult) -> bool:
        """Return whether per-row costs give the rows different thresholds."""
        return bool(self.result.row_costs and not self.compute_shared_threshold(ratio_result))

    def find_common_cutoff(self, ratio_result: RatioResult) -> float | None:
        """Return the cutoff on the raw scores, if one applies to every row."""
        threshold = self.compute_shared_threshold(ratio_result)
        if threshold is None:
            return ratio_result.cut
        return self.convert_to_cutoff(threshold, ratio_result)

    def convert_to_cutoff(self, threshold: float, ratio_result: RatioResult) -> float | None:
        """Return the score at which the rule reaches `threshold`, rounded towards higher risk."""
        if not (self.is_score or ratio_result.adjusted):
            return threshold
        sign = -1 if self.result.rule.lower_is_riskier else 1
        calibrator = self.result.link.to_calibrator().with_direction(sign)
        cutoff = float(calibrator.compute_cutoff(threshold))
        if not (math.isfinite(cutoff) and self.result.link.slope):
            return None
        return sign * float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(repr(cutoff)))

    def format_cutoff(self, cutoff: float | None) -> str:
        """Format a tuned or fitted cutoff with every digit, or as the last level acted on."""
        if cutoff is None:
            return "none"
        if levels := self.result.rule.levels:
            round_towards_risk = math.floor if self.result.rule.lower_is_riskier else math.ceil
            level_number = min(max(round_towards_risk(cutoff), 1), len(levels))
            return f"“{levels[level_number - 1]}”"
        # An aggregated table cannot verify that rounding moves no row, so its cutoffs are long.
        if self.analysis.provenance.cells and len(repr(cutoff)) > _MAX_EXACT_CUTOFF_LENGTH:
            cutoff = float(f"{cutoff:.6g}")
        return format_exact(cutoff) if self.is_score else format_exact(cutoff, 2) + "%"

    def format_approximate_cutoff(self, cutoff: float | None) -> str:
        """Format a cutoff with few digits."""
        if cutoff is None or self.result.rule.levels:
            return self.format_cutoff(cutoff)
        if 0 < abs(cutoff) < _TINY_CUTOFF:  # `format_significant` could print it as 0
            return self.format_cutoff(float(f"{cutoff:.1g}"))
        return format_significant(cutoff) if self.is_score else format_percent(cutoff)

    def format_resampling_interval(self, cutoff_result: CutoffResult) -> str:
        """Format the middle 90% of a method's cutoffs on resamples."""
        limits = map(self.format_approximate_cutoff, cutoff_result.spread or ())
        return " to ".join(dict.fromkeys(limits))

    def format_rule_cutoff(self, ratio_result: RatioResult) -> str:
        """Format the cutoff of the model's rule."""
        if self.is_score or ratio_result.adjusted:
            return self.format_cutoff(self.find_common_cutoff(ratio_result))
        if threshold := self.compute_shared_threshold(ratio_result):
            return format_percent(threshold, 4)
        return self.format_cutoff(ratio_result.printed_threshold)

    # Costs and effects

    def format_cost(self, cost: Cost, multiplier: float = 1.0) -> str:
        """Format a misclassification cost as the user gave it: an amount or a column."""
        if not isinstance(cost, CostColumn):
            return self.format_amount(cost * multiplier, 6)
        factor = cost.factor * multiplier
        if factor == 1:
            return f"“{cost.column}”"
        return f"{format_significant(factor, 6)} × “{cost.column}”"

    @property
    def has_common_cost_ratio(self) -> bool:
        """Whether all results of the analysis have the same cost ratio."""
        return len({result.ratio for result in self.analysis.results}) == 1

    @property
    def fn_cost_unit(self) -> float:
        """The false-negative cost at a cost ratio of 1."""
        fp_cost = self.result.rule.cost_fp
        return fp_cost if isinstance(fp_cost, float) and not self.result.row_costs else 1.0

    @property
    def break_even_slope(self) -> float:
        """The true positives per false positive at which acting breaks even."""
        costs = self.result.row_costs
        return costs.mean_fp / costs.mean_fn if costs else 1 / self.result.ratio

    def compute_effect(self, ratio_result: RatioResult) -> PolicyEffect:
        """Return the effect of the policy recommended over the baseline, or else of the model."""
        replaces_baseline = ratio_result.versus_baseline and ratio_result.cheapest != "baseline"
        policy = ratio_result.cheapest if replaces_baseline else "model"
        return PolicyEffect.from_ratio_result(ratio_result, policy)

    @property
    def model_effect(self) -> PolicyEffect:
        """The effect of the model's rule at the stated ratio."""
        return PolicyEffect.from_ratio_result(self.at_stated_ratio, "model")

    @property
    def sensitivity(self) -> float:
        """The sensitivity of the model's rule at the stated ratio."""
        counts = self.at_stated_ratio.counts
        return counts.tp / (counts.tp + counts.fn)

    @property
    def policy_rows(self) -> list[PolicyRow]:
        """The counts and cost of each policy at the stated ratio."""
        default_counts = None if self.result.rule.is_yes_no else self.result.default_cutoff.counts
        return build_policy_rows(self.at_stated_ratio, default_counts)

    # Charts

    @cached_property
    def policy_band(self) -> PolicyBand:
        """The conclusive policy along the false-negative cost."""
        return PolicyBand(self.result, self.fn_cost_unit)

    @cached_property
    def _score_distribution(self) -> ScoreDistribution:
        return ScoreDistribution(self.result, self.find_common_cutoff(self.at_stated_ratio))

    def build_histogram(self, ratio_result: RatioResult) -> ScoreHistogram:
        """Bin the scores around the cutoff, unless the cutoff depends on the missing data."""
        is_ambiguous = ratio_result.readings and ratio_result.doubt
        cutoff = None if is_ambiguous else self.find_common_cutoff(ratio_result)
        return self._score_distribution.build_histogram(cutoff)

    @cached_property
    def hull_segment_counts(self) -> list[tuple[float, float]]:
        """The events and non-events in each segment of the ROC convex hull, lowest scores first."""
        curve = self.result.curve
        event_counts = -np.diff(np.array(curve.tp)[curve.hull])
        non_event_counts = -np.diff(np.array(curve.fp)[curve.hull])
        return list(zip(event_counts.tolist(), non_event_counts.tolist(), strict=True))

    # Monitoring

    @property
    def monitoring(self) -> MonitoringResult | None:
        """The monitoring result, if the rows have periods."""
        return self.result.monitoring

    @property
    def has_rule_in_use(self) -> bool:
        """Whether the summary page is about a rule in use."""
        return bool(self.monitoring and self.monitoring.decision)

    @property
    def is_pending(self) -> bool:
        """Whether the rule in use has no outcomes yet."""
        return bool(self.monitoring and self.monitoring.decision == "pending")

    @property
    def has_trend(self) -> bool:
        """Whether the report shows the saving by period."""
        return self.has_rule_in_use or bool(self.settings.monitoring.date)

    @cached_property
    def trend(self) -> SavingTrend:
        """The saving in each period."""
        return SavingTrend.from_periods([self.result.periods], self.settings.monitoring.period)

    @cached_property
    def deployed_view(self) -> Self | None:
        """A copy whose result has the deployed rule instead of the model's."""
        rule = self.monitoring.rule if self.monitoring else None
        return replace(self, result=replace(self.result, rule=rule)) if rule else None

    @property
    def baseline_differs_only_in_cutoff(self) -> bool:
        """Whether the baseline policy and the model's rule use the same scores."""
        baseline = self.at_stated_ratio.versus_baseline
        if baseline is None:
            return False
        is_deployed_model = self.deployed_view is not None and baseline.name == self.result.model
        return baseline.kind == "cut" or (is_deployed_model and self.result.rule.formula is None)
