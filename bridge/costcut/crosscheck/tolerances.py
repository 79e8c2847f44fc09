"""The relative tolerances of comparisons with R, and the groups that they are reported in."""

EXACT_TOLERANCE = 0.0
ROUNDING_TOLERANCE = 1e-12
"""For sums, which differ only in the order of operations."""
QUANTILE_TOLERANCE = 1e-8
"""For values that depend on a quantile function."""
FIT_TOLERANCE = 1e-6
"""For the results of iterative fits."""
BINNED_FIT_TOLERANCE = 1e-3
"""For a fit's confidence limits, since Python estimates a large fit's covariance from bins."""

# These names are stored in result.json.
EXACT_GROUP = "Counts, cuts and verdict"
METRIC_GROUP = "Costs, net benefit, AUC and Brier score"
WEIGHTED_COUNT_GROUP = "Weighted counts"
INTERVAL_GROUP = "Intervals"
LOGISTIC_FIT_GROUP = "Logistic fits"
CENSORING_GROUP = "Censoring, by survfit"
DECISION_CURVE_GROUP = "Decision curve"
ROUNDED_GROUP = "Rounded"
PERIOD_GROUP = "Periods"
AGGREGATION_GROUP = "Sampled rows, counted again"
R_ONLY_GROUP = "Undefined in Python"
