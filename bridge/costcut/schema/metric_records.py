"""Records of performance by cutoff, calibration and classification accuracy."""

from dataclasses import dataclass, field

from costcut.schema.common_records import ConfusionCounts, Interval


@dataclass(frozen=True)
class CutoffResult:
    """The cutoff that a threshold-selection method chooses, and its performance."""

    threshold: float | None
    """Cutoff in score units; None if the rule acts on no rows."""
    printed: float | None
    """Rounded cutoff that gives the same confusion counts."""
    implied_ratio: float | None
    """Cost ratio at which this cutoff is optimal: (1 - p) / p for its probability p."""
    counts: ConfusionCounts
    """Confusion counts at the cutoff."""
    cost: float
    """Cost per row at the cutoff."""
    excess: float
    """Cost per row minus that of the raw cost-based rule."""
    ties: list[float | None]
    """Other cutoffs with the same value of the criterion (at most ten), in score units."""
    spread: tuple[float | None, float | None] | None
    """Central 90% bootstrap interval of the cutoff, in score units; None for a fixed cutoff."""
    held_out_cost: float | None
    """Cross-validated cost per row of the method; None if it was not cross-validated."""


@dataclass(frozen=True)
class CutoffCurve:
    """Performance by cutoff, subsampled for plotting. The last point acts on no rows."""

    cut: list[float | None]
    """Cutoffs in score units; None for acting on no rows."""
    tp: list[float]
    """Number of true positives at each cutoff."""
    fp: list[float]
    """Number of false positives at each cutoff."""
    cost: list[float]
    """Cost per row at each cutoff."""
    hull: list[int]
    """Indices of the points on the ROC convex hull, whose segments are the isotonic fit's steps."""
    probability: list[float]
    """Predicted probability of the event at each cutoff except the last."""


@dataclass(frozen=True)
class CalibrationBin:
    """One bin of a reliability diagram."""

    predicted: float
    """Mean predicted probability in the bin."""
    observed: float
    """Observed event rate in the bin, from 0 to 1."""
    share: float
    """Proportion of the rows in the bin."""


@dataclass(frozen=True)
class CalibrationCurvePoint:
    """One point of a smoothed calibration curve."""

    predicted: float
    """Predicted probability."""
    observed: float
    """Smoothed event rate at that probability, from 0 to 1."""
    low: float
    """Lower 95% confidence limit of the event rate."""
    high: float
    """Upper 95% confidence limit of the event rate."""


@dataclass(frozen=True)
class CalibrationSummary:
    """Agreement between the predicted probabilities and the outcomes."""

    slope: float | None
    """Calibration slope of the logistic regression y ~ logit(p); ideally 1."""
    intercept: float | None
    """Intercept of the logistic regression y ~ logit(p), in logits; ideally 0."""
    in_the_large: float | None
    """Calibration-in-the-large: the intercept with the slope fixed at 1, in logits."""
    brier: float
    """Brier score: the mean squared error of the probabilities."""
    mean_probability: float
    """Mean predicted probability."""
    certain: int
    """Number of rows with a probability of exactly 0 or 1, which the logistic fits exclude."""
    bins: list[CalibrationBin]
    """Bins of the reliability diagram."""
    price: Interval | None
    """Saving per row of the recalibrated rule over the raw rule, with its confidence interval."""
    slope_interval: Interval | None = None
    """Calibration slope with its confidence interval."""
    intercept_interval: Interval | None = None
    """Calibration intercept with its confidence interval, in logits."""
    in_the_large_interval: Interval | None = None
    """Calibration-in-the-large with its confidence interval, in logits."""
    brier_interval: Interval | None = None
    """Brier score with its confidence interval."""
    observed_to_expected: Interval | None = None
    """Ratio of observed to expected events, with its confidence interval."""
    smooth: list[CalibrationCurvePoint] = field(default_factory=list)
    """Smoothed calibration curve with its confidence band."""


@dataclass(frozen=True)
class AccuracyMetrics:
    """Accuracy of the reported rule. A proportion with a denominator of 0 is None."""

    sensitivity: Interval | None
    """Proportion of the events that are acted on, with its confidence interval."""
    specificity: Interval | None
    """Proportion of the non-events that are not acted on, with its confidence interval."""
    positive_predictive_value: Interval | None
    """Proportion of events among the rows acted on, with its confidence interval."""
    negative_predictive_value: Interval | None
    """Proportion of non-events among the rows not acted on, with its confidence interval."""
    standardised_net_benefit: Interval
    """Net benefit as a proportion of that of a perfect rule, with its confidence interval."""
    actions_avoided: Interval
    """Net reduction in actions per row against acting on all, allowing for false negatives."""
