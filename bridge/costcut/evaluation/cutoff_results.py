"""The records of the tuned cutoffs and of the cost curve, in the direction of the user's scores."""

from dataclasses import dataclass

import numpy as np

from costcut.dataset.group_data import GroupData
from costcut.schema.analysis import ThresholdMethodComparison
from costcut.schema.common_records import ConfusionCounts
from costcut.schema.metric_records import CutoffCurve, CutoffResult
from costcut.stats.arrays import FloatArray, to_finite_or_none
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.metrics.roc import find_convex_hull, select_curve_cutoffs
from costcut.stats.samples.cutoff_rounding import round_between_scores, round_cutoffs
from costcut.stats.thresholds.tuner import TunedCutoff

_NO_INTERVAL = (np.inf, np.inf)


def to_reported_cutoff(risk_cutoff: float, direction: int) -> float | None:
    """Convert a cutoff on the risk scores to the user's scores, or to None if it is infinite."""
    # Adding 0.0 converts -0.0 to 0.0.
    return to_finite_or_none(risk_cutoff * direction + 0.0)


@dataclass(frozen=True)
class CutoffResultBuilder:
    """A builder of one model's records of performance by cutoff."""

    evaluator: ModelEvaluator
    direction: int

    def build_results(self, tuned_cutoffs: dict[str, TunedCutoff]) -> dict[str, CutoffResult]:
        """Evaluate all `tuned_cutoffs` in one batch, which takes no longer than a single cutoff."""
        evaluator = self.evaluator
        cutoffs = np.array([tuned.cutoff for tuned in tuned_cutoffs.values()])
        printed_cutoffs, lower_limits, upper_limits = self._round_tuned_cutoffs(
            cutoffs, list(tuned_cutoffs.values())
        )
        if self.direction == -1:
            lower_limits, upper_limits = upper_limits, lower_limits
        implied_ratios = self._compute_implied_ratios(cutoffs)
        confusion_rows = np.transpose(evaluator.sample.cumulative_counts.compute_confusion(cutoffs))
        costs = self._compute_costs(cutoffs)
        raw_rule_cost = float(evaluator.raw_comparison.cost[evaluator.ratio_grid.stated_index])

        results = {}
        for index, (name, tuned) in enumerate(tuned_cutoffs.items()):
            interval = None
            if tuned.bootstrap_interval:
                interval = (
                    self._orient_cutoff(lower_limits[index]),
                    self._orient_cutoff(upper_limits[index]),
                )
            held_out_cost = tuned.held_out_cost
            if held_out_cost is not None:
                held_out_cost += evaluator.options.model_cost
            results[name] = CutoffResult(
                threshold=self._orient_cutoff(tuned.cutoff),
                printed=self._orient_cutoff(printed_cutoffs[index]),
                implied_ratio=to_finite_or_none(implied_ratios[index]),
                counts=ConfusionCounts.from_values(*confusion_rows[index]),
                cost=float(costs[index]),
                excess=float(costs[index]) - raw_rule_cost,
                ties=[self._orient_cutoff(cutoff) for cutoff in tuned.tied_cutoffs],
                spread=interval,
                held_out_cost=held_out_cost,
            )
        return results

    def build_curve(self, reported_cutoffs: list[float | None]) -> CutoffCurve:
        """Evaluate a subsample of all cutoffs that includes `reported_cutoffs`."""
        counts = self.evaluator.sample.cumulative_counts
        required_cutoffs = [
            cutoff * self.direction for cutoff in reported_cutoffs if cutoff is not None
        ]
        cutoffs = select_curve_cutoffs(counts, required_cutoffs)
        rounded_cutoffs = round_between_scores(cutoffs, counts)
        confusion = counts.compute_confusion(cutoffs)
        # The last cutoff is infinite.
        probabilities = self.evaluator.raw_calibrator.predict_probabilities(rounded_cutoffs[:-1])
        return CutoffCurve(
            cut=[self._orient_cutoff(cutoff) for cutoff in rounded_cutoffs.tolist()],
            tp=confusion.tp.tolist(),
            fp=confusion.fp.tolist(),
            cost=self._compute_costs(cutoffs).tolist(),
            hull=find_convex_hull(confusion.tp, confusion.fp).tolist(),
            probability=probabilities.tolist(),
        )

    def _orient_cutoff(self, risk_cutoff: float) -> float | None:
        return to_reported_cutoff(risk_cutoff, self.direction)

    def _round_tuned_cutoffs(
        self, cutoffs: FloatArray, tuned_cutoffs: list[TunedCutoff]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Round `cutoffs`, and the lower and upper limits of their bootstrap intervals."""
        counts = self.evaluator.sample.cumulative_counts
        intervals = np.array([tuned.bootstrap_interval or _NO_INTERVAL for tuned in tuned_cutoffs])
        rounded_values = round_between_scores(np.append(cutoffs, intervals.T), counts)
        rounded_cutoffs, lower_limits, upper_limits = np.split(rounded_values, 3)

        # Only a cutoff that was taken from a row's score has to move off that score.
        _, next_scores = counts.find_adjacent_scores(cutoffs)
        is_data_driven = np.array([bool(tuned.bootstrap_interval) for tuned in tuned_cutoffs])
        is_row_score = (cutoffs == next_scores) & is_data_driven
        rounded_cutoffs[~is_row_score] = round_cutoffs(cutoffs[~is_row_score], counts)
        return rounded_cutoffs, lower_limits, upper_limits

    def _compute_implied_ratios(self, cutoffs: FloatArray) -> FloatArray:
        """Return the cost ratio at which each cutoff is optimal, or NaN for an infinite cutoff."""
        is_finite = np.isfinite(cutoffs)
        calibrator = self.evaluator.raw_calibrator
        probabilities = np.full(len(cutoffs), np.nan)
        probabilities[is_finite] = calibrator.predict_probabilities(cutoffs[is_finite])
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray((1 - probabilities) / probabilities)

    def _compute_costs(self, cutoffs: FloatArray) -> FloatArray:
        """Return the cost per unit of weight at each cutoff, including the model cost."""
        sample = self.evaluator.sample
        error_costs = sample.compute_total_cost(cutoffs) / sample.cumulative_counts.total_weight
        return error_costs + self.evaluator.options.model_cost


def compare_threshold_methods(group_data: GroupData) -> list[ThresholdMethodComparison]:
    """Tune every threshold method for each model of a group."""
    comparisons = []
    for model_name, predictions in group_data.predictions.items():
        evaluator = ModelEvaluator(predictions.sample, predictions.options)
        builder = CutoffResultBuilder(evaluator, predictions.direction)
        comparison = ThresholdMethodComparison(
            group=group_data.group,
            model=model_name,
            n=predictions.evaluation_sample.row_count,
            events=predictions.sample.event_count,
            dropped=group_data.exclusions.incomplete_row_count,
            rules=builder.build_results(evaluator.tuner.tune_all_methods()),
        )
        comparisons.append(comparison)
    return comparisons
