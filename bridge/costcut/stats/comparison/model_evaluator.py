"""The evaluation of one model on one sample, from its scores to its verdict.

Each step is a cached property of `ModelEvaluator`, computed when it is first read. Arrays have one
entry per cost ratio. The module `verdict` defines the terms and holds the decision table.

1. `ratio_grid`: choose about 50 cost ratios around the stated one. Each implies a probability
   threshold, cost_fp / (cost_fp + cost_fn).
2. `calibration_fit`: regress the labels on the scores. From that fit, `expected_cost_model`
   estimates the optimism of a fitted rule, and an upper bound on its saving.
3. `unlabeled_tail`: find an end of the scores at which the labels or the rows are missing.
4. `fitted_path`: turn the fit into a cutoff at each ratio, outside any unlabeled tail. This is the
   *fitted rule*. For probabilities there is also the *raw rule*, whose cutoffs are the thresholds.
5. `comparisons`: estimate each rule's saving over the cheapest policy that needs no model, with a
   95% confidence interval. `recalibration_saving` compares the fitted rule with the raw rule.
6. `labeled_verdict_table`: apply the decision table to those savings. Then adjust for short
   follow-up, and for an unlabeled tail or selective labels.
7. `verdict_table`: if the missing data may be of one class, repeat all steps on the imputed sample
   (`imputed_scenario`) and combine the two tables. Then adjust for training rows. This is the
   final verdict.
8. `model_rule`: take the rule that the verdict describes at the stated ratio.

`reliability_bins` and `tuner` provide diagnostics, on which no verdict depends.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from costcut.stats.adjustment.missingness import MissingnessAdjustment
from costcut.stats.adjustment.truncation import detect_truncation
from costcut.stats.adjustment.unlabeled_tail import UnlabeledTail
from costcut.stats.arrays import FloatArray, IntArray
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.calibration.expected_cost import ExpectedCostModel
from costcut.stats.calibration.logistic import logit
from costcut.stats.calibration.reliability import ReliabilityBins, compute_reliability_bins
from costcut.stats.comparison.cost_ratio_grid import CostRatioGrid, build_cost_ratio_grid
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.comparison.cutoff_path import (
    CutoffPath,
    PolicyPerformance,
    build_cost_weighted_sample,
)
from costcut.stats.comparison.reference_policies import PolicyComparison, ReferencePolicies
from costcut.stats.comparison.verdict import (
    FITTED_RULE_INDEX,
    RAW_RULE_INDEX,
    VerdictTable,
    adjust_for_imputed_scenario,
    adjust_for_selective_labels,
    adjust_for_short_follow_up,
    adjust_for_training_rows,
    adjust_for_unlabeled_tail,
    determine_verdicts,
)
from costcut.stats.intervals import IntervalArray
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample, SortedScoredSample
from costcut.stats.thresholds.threshold_methods import ThresholdOptions
from costcut.stats.thresholds.tuner import ThresholdTuner

# In logits. Prevalences this close give fitted cutoffs whose costs differ by less than about 5%.
_PREVALENCE_SHIFT_TOLERANCE = 0.5
# Reliability bins have the target size, but a small sample gets up to 3 bins of the minimum size.
_TARGET_BIN_SIZE = 30
_MIN_BIN_SIZE = 5
_SMALL_SAMPLE_BIN_COUNT = 3
_MAX_BIN_COUNT = 10


@dataclass(frozen=True)
class EvaluationOptions:
    """The interpretation of a model's scores, and the context of its evaluation."""

    is_probability: bool = True
    seed: int = 0
    """The seed of the folds and resamples of threshold tuning. No verdict depends on it."""
    threshold_options: ThresholdOptions = field(default_factory=ThresholdOptions)
    in_sample_predictions: ScoredSample | None = None
    """If the scores are cross-fitted, the in-sample predictions of the fit on all rows."""
    is_in_sample: bool = False
    """Whether the model was trained on the evaluation rows."""
    is_imputed_scenario: bool = False
    """Whether the sample is already imputed, and so needs no further missing-data checks."""
    table_score_range: tuple[float, float] | None = None
    """If the sample is one group of a table, the minimum and maximum score of the whole table."""
    missingness: MissingnessAdjustment = field(default_factory=MissingnessAdjustment)
    model_cost: float = 0.0
    """The cost per row of obtaining the model's inputs."""
    follow_up_samples: tuple[ScoredSample, ScoredSample] | None = None
    """The rows followed to the horizon, and the rows censored before it."""

    @property
    def is_cross_fitted(self) -> bool:
        """Whether each row's probability comes from a fit that excluded the row."""
        return self.in_sample_predictions is not None


class ModelEvaluator:
    """The lazy evaluation of one model, in the steps that the module docstring lists."""

    def __init__(self, sample: ScoredSample, options: EvaluationOptions) -> None:
        self.sample = sample.sort_rows()
        self.options = options

    @cached_property
    def ratio_grid(self) -> CostRatioGrid:
        """The cost ratios to evaluate; with per-row costs, multiples of each row's ratio."""
        if self.sample.has_row_costs:
            return build_cost_ratio_grid(1, 1)
        extra_ratios = tuple(self.options.threshold_options.cost_ratio_range or ())
        return build_cost_ratio_grid(
            float(self.sample.cost_fp), float(self.sample.cost_fn), extra_ratios
        )

    @cached_property
    def calibration_fit(self) -> CalibrationFit:
        """The logistic regression of the labels on the scores."""
        tail = self.options.missingness.unlabeled_tail
        tail_fractions = tail.compute_tail_fractions(self.sample.row_count) if tail else (0.0, 0.0)
        return CalibrationFit(
            self.sample, is_probability=self.options.is_probability, tail_fractions=tail_fractions
        )

    @cached_property
    def expected_cost_model(self) -> ExpectedCostModel:
        """The costs to expect under `calibration_fit`."""
        return ExpectedCostModel(self.calibration_fit, self.ratio_grid.fn_cost_multipliers)

    @cached_property
    def unlabeled_tail(self) -> UnlabeledTail | None:
        """The end of the scores at which the labels, or the rows themselves, are missing."""
        options = self.options
        if not options.missingness.is_empty or options.is_imputed_scenario:
            return options.missingness.unlabeled_tail
        if not options.is_probability and not self.expected_cost_model.has_significant_slope:
            return None
        median_threshold = np.median(self.sample.threshold, keepdims=True).ravel()
        fitted_cutoff = self.calibration_fit.compute_cutoffs(median_threshold)[0]
        tail = detect_truncation(
            options.in_sample_predictions.sort_rows()
            if options.in_sample_predictions
            else self.sample,
            fitted_cutoff,
            options.threshold_options.current_cut,
            is_probability=options.is_probability,
        )
        # If other groups have scores in the tail, the table was not filtered by score.
        if tail is None or tail.is_within_range(options.table_score_range):
            return None
        return tail

    @cached_property
    def fitted_path(self) -> CutoffPath:
        """The fitted rule at each ratio."""
        calibrator = self.calibration_fit.calibrator
        tail = self.unlabeled_tail
        cutoffs = None
        if not self.sample.has_row_costs:
            cutoffs = self.calibration_fit.compute_cutoffs(self.ratio_grid.thresholds)
            if tail:
                cutoffs = tail.clip_cutoffs(cutoffs)
            cutoffs = np.minimum.accumulate(cutoffs)  # rounding may have broken monotonicity
        if tail and tail.boundary is not None:
            calibrator = calibrator.extend_knots(at_low_end=tail.side == "low")
        return CutoffPath(calibrator, cutoffs, self.expected_cost_model.optimism)

    @property
    def raw_calibrator(self) -> Calibrator:
        """The identity for probabilities, and the fitted calibrator for other scores."""
        return Calibrator() if self.options.is_probability else self.fitted_path.calibrator

    @cached_property
    def comparisons(self) -> list[PolicyComparison]:
        """The savings of the raw rule, the fitted rule and any imputed scenario's fitted rule.

        For a score that is not a probability, the first two entries are the same object.
        """
        paths = [self.fitted_path]
        if self.options.is_probability:
            paths.insert(0, _build_threshold_path(self.sample, self.options, self.ratio_grid))
        if self.imputed_scenario:
            paths.append(self.imputed_scenario.fitted_path)

        sample = build_cost_weighted_sample(self.sample, paths, self.ratio_grid)
        references = ReferencePolicies(sample)
        comparisons = []
        for path in paths:
            indices = path.find_first_positive_indices(sample.observations, self.ratio_grid)
            performance = PolicyPerformance(sample, indices)
            comparisons.append(
                PolicyComparison(path, performance, references, self.options.model_cost)
            )
        if not self.options.is_probability:
            comparisons.insert(RAW_RULE_INDEX, comparisons[0])
        return comparisons

    @property
    def raw_comparison(self) -> PolicyComparison:
        """The raw rule's comparison with the reference policies."""
        return self.comparisons[RAW_RULE_INDEX]

    @cached_property
    def raw_saving(self) -> IntervalArray:
        """The raw rule's saving, with an interval that also covers any imputed scenario."""
        saving = self.raw_comparison.saving
        if self.imputed_scenario is None:
            return saving
        return saving.expand_to_cover(self.imputed_scenario.raw_comparison.saving)

    @cached_property
    def recalibration_saving(self) -> IntervalArray | None:
        """The fitted rule's saving over the raw rule; None unless the scores are probabilities."""
        if not self.options.is_probability:
            return None
        fitted = self.comparisons[FITTED_RULE_INDEX]
        return fitted.compute_gross_saving(self.raw_comparison.performance.first_positive_indices)

    @cached_property
    def labeled_verdict_table(self) -> VerdictTable:
        """The verdicts if the labeled rows represent the unlabeled rows with similar scores."""
        options = self.options
        raw = self.raw_comparison
        fitted = self.comparisons[FITTED_RULE_INDEX]
        row_count = self.sample.row_count

        # Only a rule that was learned from these rows could improve with more of them.
        is_learned = options.is_cross_fitted or not options.is_probability
        max_saving = self.expected_cost_model.saving_upper_bound if is_learned else np.zeros(1)
        table = determine_verdicts(
            raw, fitted, self.recalibration_saving, max_saving - options.model_cost
        )

        if options.follow_up_samples:
            unfollowed_counts = [
                self._count_unfollowed_rows(comparison.cutoff_path, *options.follow_up_samples)
                for comparison in (raw, fitted)
            ]
            table = adjust_for_short_follow_up(table, unfollowed_counts, row_count)
        if self.unlabeled_tail:
            return adjust_for_unlabeled_tail(
                table, raw, fitted, self.recalibration_saving, self.unlabeled_tail, row_count
            )
        return adjust_for_selective_labels(
            table, has_selective_labels=options.missingness.has_selective_labels
        )

    @cached_property
    def imputed_scenario(self) -> ModelEvaluator | None:
        """The evaluation of the imputed sample, as a sensitivity analysis, if there is one."""
        imputed_sample = self.options.missingness.imputed_sample
        if imputed_sample is None:
            return None
        options = replace(
            self.options, missingness=MissingnessAdjustment(), is_imputed_scenario=True
        )
        return type(self)(imputed_sample, options)

    @cached_property
    def verdict_table(self) -> VerdictTable:
        """The final verdicts, after all adjustments."""
        table = self.labeled_verdict_table
        imputed = self.imputed_scenario
        if imputed:
            prevalences = [
                self.sample.cumulative_counts.prevalence,
                imputed.sample.cumulative_counts.prevalence,
            ]
            prevalence_shift = np.ptp(logit(np.array(prevalences)))
            table = adjust_for_imputed_scenario(
                table,
                imputed.verdict_table,
                self.comparisons,
                has_prevalence_shift=bool(prevalence_shift > _PREVALENCE_SHIFT_TOLERANCE),
            )
        if self.options.is_in_sample:
            table = adjust_for_training_rows(table)
        return table

    def get_reported_comparison(self, ratio_index: int) -> PolicyComparison:
        """Return the comparison of the rule that the summary page describes at `ratio_index`."""
        return self.comparisons[int(self.verdict_table.reported_rule_index[ratio_index])]

    @cached_property
    def model_rule(self) -> DecisionRule:
        """The reported rule at the stated ratio."""
        stated_index = self.ratio_grid.stated_index
        rule = self.get_reported_comparison(stated_index).cutoff_path.get_rule(stated_index)
        if not rule.calibrator.knots or rule.cutoff is None:
            return rule
        # The interpolated probability must reach the threshold exactly at the rounded cutoff.
        threshold = float(self.ratio_grid.thresholds[stated_index])
        return replace(rule, calibrator=rule.calibrator.insert_knot(rule.cutoff, threshold))

    @cached_property
    def reliability_bins(self) -> ReliabilityBins:
        """The reliability diagram of the raw rule's probabilities."""
        row_count = self.sample.row_count
        min_bin_count = min(_SMALL_SAMPLE_BIN_COUNT, max(row_count // _MIN_BIN_SIZE, 1))
        bin_count = int(np.clip(row_count // _TARGET_BIN_SIZE, min_bin_count, _MAX_BIN_COUNT))
        return compute_reliability_bins(
            self.sample.cumulative_counts, self.raw_calibrator, bin_count
        )

    @cached_property
    def tuner(self) -> ThresholdTuner:
        """The comparison of other methods of selecting a threshold."""
        mean_probability = self.reliability_bins.mean_probability
        return ThresholdTuner(
            self.sample,
            self.sample.split_folds(self.options.seed),
            self.raw_calibrator,
            mean_probability,
            self.options.threshold_options,
            self.options.seed,
        )

    def _count_unfollowed_rows(
        self, path: CutoffPath, followed: ScoredSample, censored: ScoredSample
    ) -> IntArray:
        """Count the `censored` rows whose decision no `followed` row shares, at each ratio."""
        followed_positives = self._count_positives(path, followed)
        censored_positives = self._count_positives(path, censored)
        followed_negatives = len(followed) - followed_positives
        censored_negatives = len(censored) - censored_positives
        unfollowed_positives = np.where(followed_positives == 0, censored_positives, 0)
        unfollowed_negatives = np.where(followed_negatives == 0, censored_negatives, 0)
        return unfollowed_positives + unfollowed_negatives

    def _count_positives(self, path: CutoffPath, sample: ScoredSample) -> IntArray:
        """Count the rows of `sample` that `path` predicts positive, at each ratio."""
        ratio_count = len(self.ratio_grid.values)
        indices = path.find_first_positive_indices(sample, self.ratio_grid)
        return np.cumsum(np.bincount(indices, minlength=ratio_count))[:ratio_count]


def compute_raw_path(
    sample: ScoredSample, options: EvaluationOptions, ratio_grid: CostRatioGrid
) -> CutoffPath:
    """Compute only a model's raw rule on `ratio_grid`, without its savings or its verdict."""
    if options.is_probability:
        return _build_threshold_path(sample, options, ratio_grid)
    # The raw rule of any other score is its fitted rule, which takes steps 2 to 4.
    evaluator = ModelEvaluator(sample, options)
    evaluator.ratio_grid = ratio_grid
    return evaluator.fitted_path


def _build_threshold_path(
    sample: ScoredSample, options: EvaluationOptions, grid: CostRatioGrid
) -> CutoffPath:
    """Build the rule that thresholds the probabilities as supplied, so has no optimism."""
    cutoffs = None if sample.has_row_costs else grid.thresholds
    path = CutoffPath(Calibrator(), cutoffs, optimism=np.zeros(len(grid.values)))
    if options.in_sample_predictions is None or options.is_imputed_scenario:
        return path
    # Sorting fixes the order of summation, so every caller gets exactly the same bias.
    sorted_sample = sample if isinstance(sample, SortedScoredSample) else sample.sort_rows()
    held_out_cost = _compute_cost(path, sorted_sample, grid)
    in_sample_cost = _compute_cost(path, options.in_sample_predictions, grid)
    return replace(path, cross_validation_bias=np.maximum(held_out_cost - in_sample_cost, 0))


def _compute_cost(path: CutoffPath, sample: ScoredSample, grid: CostRatioGrid) -> FloatArray:
    weighted_sample = CostWeightedSample[ScoredSample].from_observations(
        sample, grid.fn_cost_multipliers
    )
    indices = path.find_first_positive_indices(sample, grid)
    return PolicyPerformance(weighted_sample, indices).cost
