"""The registry of threshold-selection methods.

To add a method, add one entry to `THRESHOLD_METHODS`. Its key is the name in the JSON output, in
`Result.rules` and in the `rule` option of `apply`. The tuner computes the cutoff, its bootstrap
interval and its cross-validated cost, and the report lists the methods in registry order.

An entry takes one of three forms::

    # Maximise a function of (TP, FP, FN, TN). These functions are in criteria.py.
    "max_f2": ThresholdMethod.from_criterion("Highest F2", criteria.make_f_beta_criterion(2)),

    # Maximise a criterion that depends on the options or on the sample.
    "max_f_beta": ThresholdMethod(
        "Highest F{beta:g}", make_criterion=_make_f_beta_criterion, required_option="beta"
    ),

    # Use a probability threshold, which the tuner converts to a cutoff on the scores.
    "half_prevalence": ThresholdMethod(
        "Half the prevalence", get_threshold=lambda context: context.prevalence / 2
    ),

A registered criterion is maximised by branch and bound. It must therefore never decrease as TP
rises or FP falls, or else be unimodal in the cutoff; tests/stats/test_counts.py compares each one
with an exhaustive search. It returns −inf or NaN at an infeasible cutoff.

Then do the following. The tests fail until each is done.

1. Document the key in docs/cost-ratio.md.
2. Implement the method in `compute_threshold_criteria` in bridge/R/counts.R, and add its key to
   `_R_THRESHOLD_METHODS` in crosscheck/result_comparisons.py, so that R checks it.
3. If it has a new parameter, add a field with the same name and default to `ThresholdOptions` and
   to `ThresholdSettings` in config/threshold_settings.py, and document it. Then run
   `.venv/bin/python scripts/write-keywords`. R receives the parameter under that name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from costcut.stats.arrays import FloatArray
from costcut.stats.samples.cumulative_counts import Criterion
from costcut.stats.thresholds import criteria


@dataclass(frozen=True)
class ThresholdOptions:
    """The options that parameterise the methods. Each field has the name of a public option."""

    beta: float | None = None
    corner_weight: float = 1.0
    min_sensitivity: float = 0.85
    min_specificity: float = 0.85
    min_precision: float = 0.5
    current_cut: float | None = None
    cost_ratio_range: tuple[float, float] | None = None
    criteria: Mapping[str, Criterion] = field(default_factory=dict)
    """User-defined criteria, by method name."""


@dataclass(frozen=True)
class TuningContext:
    """Statistics of the data that a method is tuned on.

    A method is called once for the full sample, and once for all folds and resamples together. In
    the second call, each statistic is an array with one value per fold or resample.
    """

    prevalence: FloatArray | float
    mean_probability: FloatArray | float
    compute_maximum: Callable[[Criterion], FloatArray]
    """The maximum of a criterion over all cutoffs, which broadcasts against its values."""


@dataclass(frozen=True)
class ThresholdMethod:
    """A way to select a cutoff. Set either `make_criterion` or `get_threshold`.

    A method with neither uses the option `current_cut` as its cutoff.
    """

    label: str
    """The name in the report: a format string over the fields of `ThresholdSettings`."""
    make_criterion: Callable[[ThresholdOptions, TuningContext], Criterion] | None = None
    """A factory for the criterion that the cutoff maximises."""
    get_threshold: Callable[[TuningContext], FloatArray | float] | None = None
    """A function that returns the threshold on the probability scale."""
    required_option: str | None = None
    """A field of `ThresholdOptions`. The method is skipped if that field is None."""
    is_tuned: bool = True
    """False for a fixed threshold, which has no bootstrap interval or cross-validated cost."""

    @classmethod
    def from_criterion(cls, label: str, criterion: Criterion) -> Self:
        """Make a method that maximises `criterion`, whatever the options and the sample."""
        return cls(label, make_criterion=lambda options, context: criterion)


def _make_f_beta_criterion(options: ThresholdOptions, context: TuningContext) -> Criterion:
    return criteria.make_f_beta_criterion(options.beta or 1)


def _make_minimax_regret_criterion(options: ThresholdOptions, context: TuningContext) -> Criterion:
    """Make the criterion that is the negated maximum regret over `cost_ratio_range`.

    Regret is convex in the cost ratio, so its maximum is at one end of the range.
    """
    assert options.cost_ratio_range is not None
    low_ratio, high_ratio = options.cost_ratio_range
    low_criterion = criteria.make_cost_criterion(1, low_ratio)
    high_criterion = criteria.make_cost_criterion(1, high_ratio)
    low_maximum = context.compute_maximum(low_criterion)
    high_maximum = context.compute_maximum(high_criterion)

    def compute_negated_regret(*confusion: FloatArray) -> FloatArray:
        at_low_ratio = low_criterion(*confusion) - low_maximum
        at_high_ratio = high_criterion(*confusion) - high_maximum
        negated_regret: FloatArray = np.minimum(at_low_ratio, at_high_ratio)
        return negated_regret

    return compute_negated_regret


THRESHOLD_METHODS = {
    "current": ThresholdMethod("Today's cut", required_option="current_cut", is_tuned=False),
    "fixed_half": ThresholdMethod(
        "The 50% habit", get_threshold=lambda context: 0.5, is_tuned=False
    ),
    "max_tss": ThresholdMethod.from_criterion("Highest TSS (Youden)", criteria.compute_tss),
    "sens_equals_spec": ThresholdMethod.from_criterion(
        "Sensitivity = specificity", criteria.compute_error_rate_balance
    ),
    "prevalence": ThresholdMethod(
        "Cut at the prevalence", get_threshold=lambda context: context.prevalence
    ),
    "mean_probability": ThresholdMethod(
        "Cut at the mean chance", get_threshold=lambda context: context.mean_probability
    ),
    "predicted_equals_observed": ThresholdMethod.from_criterion(
        "Predicted = observed", criteria.compute_prevalence_match
    ),
    "max_kappa": ThresholdMethod.from_criterion("Highest kappa", criteria.compute_kappa),
    "max_accuracy": ThresholdMethod.from_criterion("Highest accuracy", criteria.compute_accuracy),
    "max_mcc": ThresholdMethod.from_criterion("Highest MCC", criteria.compute_mcc),
    "max_f1": ThresholdMethod.from_criterion("Highest F1", criteria.make_f_beta_criterion(1)),
    "max_f_beta": ThresholdMethod(
        "Highest F{beta:g}", make_criterion=_make_f_beta_criterion, required_option="beta"
    ),
    "closest_top_left": ThresholdMethod(
        "Closest to the corner",
        make_criterion=lambda options, context: criteria.make_top_left_criterion(
            options.corner_weight
        ),
    ),
    "max_mutual_information": ThresholdMethod.from_criterion(
        "Most information", criteria.compute_mutual_information
    ),
    "required_sensitivity": ThresholdMethod(
        "Sensitivity ≥ {min_sensitivity:g}",
        make_criterion=lambda options, context: criteria.make_constrained_criterion(
            objective=criteria.compute_specificity,
            constraint=criteria.compute_sensitivity,
            min_value=options.min_sensitivity,
        ),
    ),
    "required_specificity": ThresholdMethod(
        "Specificity ≥ {min_specificity:g}",
        make_criterion=lambda options, context: criteria.make_constrained_criterion(
            objective=criteria.compute_sensitivity,
            constraint=criteria.compute_specificity,
            min_value=options.min_specificity,
        ),
    ),
    "required_precision": ThresholdMethod(
        "Precision ≥ {min_precision:g}",
        make_criterion=lambda options, context: criteria.make_constrained_criterion(
            objective=criteria.compute_sensitivity,
            constraint=criteria.compute_precision,
            min_value=options.min_precision,
        ),
    ),
    "least_regret": ThresholdMethod(
        "Least worst-case regret",
        make_criterion=_make_minimax_regret_criterion,
        required_option="cost_ratio_range",
    ),
}


def select_threshold_methods(options: ThresholdOptions) -> dict[str, ThresholdMethod]:
    """Select the registered methods that `options` enable, then the user-defined criteria."""
    methods = {
        name: method
        for name, method in THRESHOLD_METHODS.items()
        if method.required_option is None or getattr(options, method.required_option) is not None
    }
    for name, criterion in options.criteria.items():
        methods[name] = ThresholdMethod.from_criterion(name, criterion)
    return methods
