"""The evaluation of one model."""

from dataclasses import dataclass, field
from itertools import groupby

from costcut.schema.common_records import ConfusionCounts, Interval, Performance, ValueRange
from costcut.schema.cost_records import RowCostSummary
from costcut.schema.metric_records import (
    AccuracyMetrics,
    CalibrationSummary,
    CutoffCurve,
    CutoffResult,
)
from costcut.schema.policy_records import (
    BaselineResult,
    RatioResult,
    Recommendation,
)
from costcut.schema.stored_rule import StoredCalibrator
from costcut.stats.comparison.verdict import PASSING_VERDICTS, Verdict
from costcut.stats.policies.decision_rule import Policy


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The evaluation of one model in one group.

    The raw rule acts where the predicted probability, without recalibration, reaches the threshold.
    """

    n: int
    """Number of rows evaluated."""
    events: int
    """Number of events among the rows evaluated."""
    clusters: int | None
    """Number of clusters; None if the rows are independent."""
    prevalence: float
    """Event rate, from 0 to 1, weighted if the rows are."""
    threshold: float | None
    """Probability threshold cost_fp / (cost_fp + cost_fn); None if it varies by row."""
    ratio: float
    """Stated cost ratio cost_fn / cost_fp; with per-row costs, the multiplier 1."""
    verdict: Verdict
    """Conclusion on the model, such as "use", "recalibrate" or "inconclusive"."""
    advice: Recommendation
    """Recommended policy with its cutoff, cost and saving, whatever the verdict."""
    counts: ConfusionCounts
    """Confusion counts of the raw rule, weighted if the rows are."""
    cost: float
    """Cost per row of the raw rule, in the unit of the costs."""
    net_benefit: float
    """Net benefit of the raw rule, in true positives per row."""
    auc: float
    """Area under the ROC curve, from 0 to 1."""
    auc_interval: Interval | None
    """AUC with its 95% DeLong confidence interval; None if that is undefined."""
    saving: Interval
    """Saving per row of the raw rule over the best reference policy, with its 95% interval."""
    recalibrated: Performance | None
    """Confusion counts, cost and saving per row of the recalibrated rule; None if there is none."""
    holds: ValueRange
    """Range of cost ratios around the stated one in which the recommendation holds."""
    wins: list[ValueRange]
    """Ranges of cost ratios in which the model significantly beats every reference policy."""
    window: ValueRange | None
    """Range of assumed cost ratios whose expected cost is within 5% of the minimum."""
    best_cut: CutoffResult
    """Cutoff with the lowest cost on the evaluated rows, and its performance."""
    rules: dict[str, CutoffResult]
    """Cutoff and performance of each threshold-selection method, by name."""
    calibration: CalibrationSummary
    """Calibration slope and intercept, Brier score and reliability diagram."""
    link: StoredCalibrator
    """Logistic map from score to probability, fitted on all rows in the score's direction."""
    row_costs: RowCostSummary | None
    """Summary of the per-row costs; None if the costs are constant."""
    by_ratio: list[RatioResult]
    """Sensitivity analysis: the result at each cost ratio of a grid, in increasing order."""
    curve: CutoffCurve
    """True positives, false positives and cost per row by cutoff, subsampled for plotting."""
    accuracy: AccuracyMetrics | None = None
    """Sensitivity, specificity and predictive values of the reported rule, with intervals."""
    versus_baseline: BaselineResult | None = None
    """Comparison with the baseline policy; None without a baseline."""
    fold_links: list[StoredCalibrator] = field(default_factory=list)
    """Calibrator of each cross-validation fold; empty except in a result of schema 1."""

    @property
    def at_stated_ratio(self) -> RatioResult:
        """The element of `by_ratio` at the stated cost ratio."""
        return next(result for result in self.by_ratio if result.ratio == self.ratio)

    @property
    def policy_ranges(self) -> list[tuple[Policy | None, ValueRange]]:
        """The ranges of consecutive cost ratios with the same conclusive policy, or with none."""
        ranges: list[tuple[Policy | None, ValueRange]] = []
        for policy, results in groupby(self.by_ratio, lambda result: result.conclusive_policy):
            ratios = [result.ratio for result in results]
            ranges.append((policy, ValueRange(ratios[0], ratios[-1])))
        return ranges

    def find_nearest_policy_range(self, policy: Policy | None) -> ValueRange | None:
        """Return the range of `policy` that is nearest to the stated ratio on a log scale."""
        if not policy:
            return None

        def compute_distance(ratio_range: ValueRange) -> float:
            return max(ratio_range.low / self.ratio, self.ratio / ratio_range.high)

        ranges = [
            ratio_range
            for range_policy, ratio_range in self.policy_ranges
            if range_policy == policy
        ]
        return min(ranges, key=compute_distance, default=None)

    @property
    def default_cutoff(self) -> CutoffResult:
        """The result at the current cutoff or, without one, at a probability of 0.5."""
        return self.rules.get("current") or self.rules["fixed_half"]

    @property
    def sort_key(self) -> tuple[bool, float]:
        """A key that sorts models with a passing verdict first, then by optimism-corrected cost."""
        result = self.at_stated_ratio
        return self.verdict not in PASSING_VERDICTS, result.cost + result.optimism


@dataclass(frozen=True)
class PairedModelComparison:
    """A paired comparison of a model with the best model, on the same rows."""

    model: str
    """Name of the compared model."""
    extra_cost: Interval
    """Cost per row minus that of the best model, with its confidence interval."""
    tied: bool
    """Whether the model is not significantly more costly than the best model."""
    auc_z: float | None
    """z-score of DeLong's paired test of the best model's AUC minus this model's."""
    auc_p: float | None
    """p-value of DeLong's paired test."""
    comparable: bool = True
    """False if either model has a `doubt`, in which case the two count as tied."""
