"""Diagnostics for rows without an outcome, and the adjustment that they call for.

There are three patterns, whose tests docs/methods.md lists:

- The rate of missing labels depends on the score: reweight by `WeightingClasses`.
- One end of the scores has no labels: restrict the verdict by an `UnlabeledTail`.
- The missing labels are mostly of one class: also evaluate the result of `impute_labels`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy

from costcut.stats.adjustment.unlabeled_tail import (
    MIN_UNLABELED_COUNT,
    UnlabeledRun,
    UnlabeledTail,
    find_unlabeled_runs,
    find_unlabeled_side,
)
from costcut.stats.adjustment.weighting_classes import (
    NO_CLASS,
    WeightingClasses,
    select_class_edges,
)
from costcut.stats.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    divide_or_zero,
    is_at_or_above,
    sample_systematically,
)
from costcut.stats.calibration.calibration_fit import CalibrationFit
from costcut.stats.calibration.logistic import logit
from costcut.stats.metrics.auc import compute_mann_whitney_z
from costcut.stats.samples.cutoff_rounding import round_between_scores
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.stats.adjustment.imputation import (
    MAX_ACCEPTABLE_FIT_Z_SCORE,
    MIN_MISCALIBRATED_Z_SCORE,
    build_missingness_counts,
    compare_score_distributions,
    compute_calibration_z_score,
    infer_class_from_calibration,
)

_MATERIAL_MINORITY_FRACTION = 0.02
_SIGNIFICANCE_LEVEL = 0.01
_HOMOGENEITY_BIN_COUNT = 10
_CHANGE_POINT_CANDIDATES_PER_CLASS = 2000
_MAX_MARGIN = 1e3  # logits
# The test for a reversal of the event rate, in windows of rows on each side of the change point.
_MIN_REVERSAL_Z_SCORE = 2.5
_TARGET_WINDOW_SIZE = 50
_MIN_WINDOW_SIZE = 5
_MAX_EXPANDED_ROW_COUNT = 1_000_000  # rows sampled from an aggregated table


@dataclass(frozen=True)
class MissingnessAdjustment:
    """The consequences of missing data for one model's verdict."""

    unlabeled_tail: UnlabeledTail | None = None
    has_selective_labels: bool = False
    """Whether another model's rule determined which rows are labeled."""
    imputed_sample: ScoredSample | None = None
    """The sample as it would be under `scenario`."""
    scenario: Literal["events", "non-events", "unscored"] | None = None
    """All missing labels are of one class or, for "unscored", scores are missing by outcome."""

    @property
    def is_empty(self) -> bool:
        """Whether the verdict needs no adjustment."""
        return not (self.unlabeled_tail or self.has_selective_labels or self.scenario)


def is_missingness_material(labeled: Observations, unlabeled_count: int) -> bool:
    """Return whether `unlabeled_count` missing labels are enough to affect a result."""
    event_count = labeled.event_count
    minority_count = min(event_count, labeled.row_count - event_count)
    return unlabeled_count >= max(MIN_UNLABELED_COUNT, _MATERIAL_MINORITY_FRACTION * minority_count)


class _ChangePoint(NamedTuple):
    """The cutoff across which the rate of missing labels differs most significantly."""

    cutoff: float
    chi_square: float


class MissingnessDiagnostics:
    """Tests of how missing labels depend on a key: one model's score or, `by_margin`, its margin.

    A row's margin is the logit of its probability minus the logit of its threshold.
    """

    def __init__(
        self,
        labeled: ScoredSample,
        unlabeled: ScoredSample,
        *,
        is_probability: bool,
        by_margin: bool = False,
    ) -> None:
        self.labeled = labeled
        self.unlabeled = unlabeled
        self.is_probability = is_probability
        self.by_margin = by_margin
        self._keyed_labeled = replace(labeled, scores=self._compute_keys(labeled))
        self._keyed_unlabeled = replace(unlabeled, scores=self._compute_keys(unlabeled))
        self._counts = build_missingness_counts(self._keyed_labeled, self._keyed_unlabeled)

    @property
    def max_chi_square(self) -> float:
        """The largest chi-square statistic for a change in the missing rate at any cutoff."""
        return self._change_point.chi_square

    @cached_property
    def is_score_dependent(self) -> bool:
        """Whether a trend test, or a homogeneity test on ten bins, rejects random missingness."""
        edges = self._counts.compute_quantile_edges(_HOMOGENEITY_BIN_COUNT)
        confusion = self._counts.compute_confusion(edges)
        unlabeled_counts = -np.diff(confusion.tp, append=0)
        bin_sizes = -np.diff(confusion.tp + confusion.fp, append=0)
        missing_rate = self._counts.prevalence
        expected_counts = bin_sizes * missing_rate
        variances = expected_counts * (1 - missing_rate)
        chi_square = float(np.sum((unlabeled_counts - expected_counts) ** 2 / variances))

        degrees_of_freedom = len(bin_sizes) - 1
        homogeneity_p_value = (
            scipy.special.chdtrc(degrees_of_freedom, chi_square) if degrees_of_freedom > 0 else 1
        )
        trend_p_value = scipy.special.chdtrc(1, compute_mann_whitney_z(self._counts) ** 2)
        return bool(min(homogeneity_p_value, trend_p_value) < _SIGNIFICANCE_LEVEL)

    @property
    def unlabeled_tail(self) -> UnlabeledTail | None:
        """The end of the keys at which almost no row is labeled, if there is one."""
        run = self._unlabeled_run
        if run is None:
            return None
        if self.by_margin:
            return UnlabeledTail(run.side, None, run.row_count)
        boundary = round_between_scores(np.array([run.boundary]), self._counts)[0]
        return UnlabeledTail(run.side, float(boundary), run.row_count)

    def build_weighting_classes(self) -> WeightingClasses | None:
        """Bin the rows outside any unlabeled tail; return None if their missingness is random."""
        labeled_mask = self._is_outside_tail(self._keyed_labeled.scores)
        unlabeled_mask = self._is_outside_tail(self._keyed_unlabeled.scores)
        diagnostics = self
        if self._unlabeled_run is not None:
            if self.unlabeled.count_rows(unlabeled_mask) < MIN_UNLABELED_COUNT:
                return None
            diagnostics = MissingnessDiagnostics(
                self._keyed_labeled.take_rows(np.flatnonzero(labeled_mask)),
                self._keyed_unlabeled.take_rows(np.flatnonzero(unlabeled_mask)),
                is_probability=self.is_probability,
            )
        if not diagnostics.is_score_dependent:
            return None
        edges = select_class_edges(
            diagnostics._counts, self._compute_decision_cutoff(), diagnostics._change_point.cutoff
        )
        return WeightingClasses(
            _assign_classes(self._keyed_labeled.scores, labeled_mask, edges),
            _assign_classes(self._keyed_unlabeled.scores, unlabeled_mask, edges),
        )

    def has_adjusted_weights(self, classes: WeightingClasses) -> bool:
        """Return whether the user's weights already compensate for the missing labels."""
        if self.labeled.weights is None:
            return False
        class_count = int(classes.labeled_ids.max()) + 1

        def sum_by_class(class_ids: IntArray, values: FloatArray | IntArray | None) -> FloatArray:
            """Sum `values`, or count the rows, in each class other than `NO_CLASS`."""
            return np.bincount(class_ids + 1, values, class_count + 1)[1:].astype(np.float64)

        labeled_counts = sum_by_class(classes.labeled_ids, self.labeled.frequencies)
        labeled_weights = sum_by_class(classes.labeled_ids, self.labeled.weights)
        unlabeled_counts = sum_by_class(classes.unlabeled_ids, self.unlabeled.frequencies)
        has_labels = labeled_counts > 0
        total_counts = (labeled_counts + unlabeled_counts)[has_labels]
        # Compensating weights are proportional to the total count in every class.
        unweighted_deviation = np.log(labeled_counts[has_labels] / total_counts).std()
        weighted_deviation = np.log(labeled_weights[has_labels] / total_counts).std()
        return bool(weighted_deviation < unweighted_deviation / 2)

    def infer_unlabeled_class(self, *, is_calibrated: bool) -> bool | None:
        """Return the likely class of the unlabeled rows (True for events), or None if unknown.

        `is_calibrated` states that the scores are meant as probabilities for this population.
        """
        label = self._infer_class_from_reported_errors(is_calibrated=is_calibrated)
        if label is not None:
            return label
        similarity = compare_score_distributions(self.labeled, self.unlabeled)
        if is_calibrated:
            return infer_class_from_calibration(
                self.labeled, self.unlabeled, similarity, is_score_dependent=self.is_score_dependent
            )
        if similarity.matching_class is not None:
            return similarity.matching_class
        return similarity.plausible_class

    @cached_property
    def _calibration_fit(self) -> CalibrationFit:
        return CalibrationFit(self.labeled.sort_rows(), is_probability=False)

    @cached_property
    def _change_point(self) -> _ChangePoint:
        cutoffs = self._counts.list_cutoffs(_CHANGE_POINT_CANDIDATES_PER_CLASS)[:-1]
        tp, fp, fn, tn = self._counts.compute_confusion(cutoffs)
        marginal_product = (tp + fp) * (fn + tn) * (tp + fn) * (fp + tn)
        phi_squared = divide_or_zero((tp * tn - fp * fn) ** 2, marginal_product)
        chi_squares = self._counts.total_weight * phi_squared
        return _ChangePoint(float(cutoffs[chi_squares.argmax()]), float(chi_squares.max()))

    @cached_property
    def _unlabeled_run(self) -> UnlabeledRun | None:
        """The longest run that is significant, or that covers one side of the threshold."""
        runs = [
            run
            for run in find_unlabeled_runs(self._counts)
            if run.is_significant
            or (
                self.is_probability
                and run.side == find_unlabeled_side(self.labeled, self.unlabeled)
            )
        ]
        return max(runs, key=lambda run: run.row_count, default=None)

    def _compute_keys(self, sample: ScoredSample) -> FloatArray:
        if not self.by_margin:
            return sample.scores
        probabilities = sample.scores
        if not self.is_probability:
            probabilities = self._calibration_fit.calibrator.predict_probabilities(sample.scores)
        return np.clip(logit(probabilities) - logit(sample.threshold), -_MAX_MARGIN, _MAX_MARGIN)

    def _is_outside_tail(self, keys: FloatArray) -> BoolArray:
        run = self._unlabeled_run
        if run is None:
            return np.ones(len(keys), np.bool_)
        is_above = is_at_or_above(keys, run.boundary)
        return is_above if run.side == "low" else ~is_above

    def _compute_decision_cutoff(self) -> float:
        """Return the key at which the decision changes, for the median threshold."""
        if self.by_margin:
            return 0.0
        threshold = np.median(self.labeled.threshold, keepdims=True).ravel()
        if self.is_probability:
            return float(threshold[0])
        return float(self._calibration_fit.compute_cutoffs(threshold)[0])

    def _infer_class_from_reported_errors(self, *, is_calibrated: bool) -> bool | None:
        """Detect that, where labels are sparse, mainly the rule's errors were reported.

        The unlabeled rows there are then of the class that the rule predicts. Either the event
        rate reverses across the change point, or the model is miscalibrated only on that side.
        """
        if not self.is_score_dependent:
            return None
        is_high_side_sparse = compute_mann_whitney_z(self._counts) > 0
        is_high = is_at_or_above(self._keyed_labeled.scores, self._change_point.cutoff)
        low_labels, high_labels = self._split_sorted_labels(is_high)
        sparse_count = len(high_labels if is_high_side_sparse else low_labels)
        window_size = max(_TARGET_WINDOW_SIZE, sparse_count // 2)
        low_window = low_labels[-window_size:]
        high_window = high_labels[:window_size]
        if min(len(low_window), len(high_window)) < _MIN_WINDOW_SIZE:
            return None
        if _has_rate_reversal(low_window, high_window):
            return is_high_side_sparse
        if not is_calibrated:
            return None

        sparse_z, dense_z = (
            compute_calibration_z_score(self.labeled.take_rows(np.flatnonzero(is_high == side)))
            for side in (is_high_side_sparse, not is_high_side_sparse)
        )
        excess_error_z = -sparse_z if is_high_side_sparse else sparse_z
        if excess_error_z > MIN_MISCALIBRATED_Z_SCORE and abs(dense_z) < MAX_ACCEPTABLE_FIT_Z_SCORE:
            return is_high_side_sparse
        return None

    def _split_sorted_labels(self, is_high: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Sort the labels by key, and return those outside and inside the mask `is_high`."""
        order = np.lexsort((self.labeled.labels, self._keyed_labeled.scores))
        frequencies = self.labeled.frequencies
        if frequencies is not None:
            sampled = sample_systematically(len(order), frequencies[order], _MAX_EXPANDED_ROW_COUNT)
            order = order[sampled]
        low_count = np.count_nonzero(~is_high[order])
        labels = self.labeled.labels[order]
        return labels[:low_count], labels[low_count:]


def _assign_classes(keys: FloatArray, row_mask: BoolArray, edges: FloatArray) -> IntArray:
    """Return the bin of each key in `row_mask`, and `NO_CLASS` for the other keys."""
    return np.where(row_mask, np.searchsorted(edges.astype(keys.dtype), keys, "right"), NO_CLASS)


def _has_rate_reversal(low_labels: BoolArray, high_labels: BoolArray) -> bool:
    """Test whether the lower-scoring rows have the higher event rate (two-proportion z-test)."""
    pooled_rate = np.append(low_labels, high_labels).mean()
    variance = pooled_rate * (1 - pooled_rate) * (1 / len(low_labels) + 1 / len(high_labels))
    return bool(low_labels.mean() - high_labels.mean() > _MIN_REVERSAL_Z_SCORE * variance**0.5)
