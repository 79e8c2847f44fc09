"""The values of a model's result that are compared with R's.

A quantity that ends in "_error" is a discrepancy that R measures itself, so it must be 0.
"""

from dataclasses import asdict

from costcut.crosscheck.comparison_builder import ComparisonBuilder, encode_literal
from costcut.crosscheck.ratio_selection import (
    find_stability_boundaries,
    select_extra_ratio_indices,
)
from costcut.crosscheck.tolerances import (
    BINNED_FIT_TOLERANCE,
    CENSORING_GROUP,
    DECISION_CURVE_GROUP,
    LOGISTIC_FIT_GROUP,
    QUANTILE_TOLERANCE,
    ROUNDED_GROUP,
    ROUNDING_TOLERANCE,
)
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.dataset.exclusions import EXCLUSION_REASONS
from costcut.dataset.group_data import ModelPredictions
from costcut.schema.analysis import ModelResult
from costcut.schema.design_records import DisparityFlag
from costcut.schema.evaluation_records import PairedModelComparison
from costcut.stats.comparison.baseline_comparison import SwitchDecision
from costcut.stats.comparison.verdict import Verdict
from costcut.stats.policies.decision_rule import Policy
from costcut.stats.thresholds.threshold_methods import THRESHOLD_METHODS

_R_THRESHOLD_METHODS = frozenset(
    {
        "closest_top_left",
        "fixed_half",
        "least_regret",
        "max_accuracy",
        "max_f1",
        "max_f_beta",
        "max_kappa",
        "max_mcc",
        "max_mutual_information",
        "max_tss",
        "mean_probability",
        "predicted_equals_observed",
        "prevalence",
        "required_precision",
        "required_sensitivity",
        "required_specificity",
        "sens_equals_spec",
    }
)
# Python rounds the audit size to a whole number. These allow a difference of at least 0.6 rows.
_AUDIT_SIZE_TOLERANCE = 1e-3
_AUDIT_SIZE_SCALE = 600


def build_result_comparisons(
    result: ModelResult,
    predictions: ModelPredictions,
    paired_comparison: PairedModelComparison | None,
) -> list[ValueComparison]:
    """Return Python's side of every comparison of `result`, in the order of the printed table."""
    builder = ComparisonBuilder(result, predictions)
    _add_sample_summary(builder, result)
    _add_exclusions(builder, result, predictions)
    _add_advice(builder, result)
    _add_cost_only_policy(builder, result)
    _add_missing_label_scenarios(builder, result)
    _add_thresholds(builder, result, predictions)
    _add_stability(builder, result)
    _add_performance(builder, result)
    _add_calibration(builder, result, predictions)
    _add_decision_curve(builder, result, predictions)
    _add_threshold_methods(builder, result, predictions)
    _add_row_costs(builder, result)
    _add_resource_limit(builder, result)
    _add_paired_comparison(builder, paired_comparison)
    _add_accuracy(builder, result)
    _add_calibration_intervals(builder, result)
    _add_baseline(builder, result)
    _add_model_cost(builder, result)
    _add_subgroups(builder, result)
    return builder.comparisons


def _add_sample_summary(builder: ComparisonBuilder, result: ModelResult) -> None:
    builder.add_exact("n", result.n)
    builder.add_exact("events", result.events)
    builder.add_exact("clusters", result.clusters)
    builder.add_exact("dropped", result.dropped)
    builder.add_metric("prevalence", result.prevalence)
    builder.add_metric("threshold_error", 0.0)
    if result.row_costs is None:
        builder.add_metric("ratio", result.ratio, min_scale=0)
    if isinstance(result.rule.cost_fp, float):
        builder.add_exact("rule.cost_fp", result.rule.cost_fp)
    if isinstance(result.rule.cost_fn, float):
        builder.add_exact("rule.cost_fn", result.rule.cost_fn)
    if follow_up := result.time_to_event:
        builder.add_value("censoring_error", 0.0, CENSORING_GROUP, QUANTILE_TOLERANCE)
        builder.add_exact("time_to_event.censored", follow_up.censored)
        builder.add_exact("time_to_event.followed", follow_up.followed)
        builder.add_exact("time_to_event.competing", follow_up.competing)
        builder.add_exact("time_to_event.by_score", follow_up.by_score)


def _add_exclusions(
    builder: ComparisonBuilder, result: ModelResult, predictions: ModelPredictions
) -> None:
    exclusions = result.left_out
    assert exclusions is not None
    for reason in EXCLUSION_REASONS:
        builder.add_exact(f"left_out.{reason}", getattr(exclusions, reason))
    builder.add_exact("left_out.reweighted", exclusions.reweighted)
    builder.add_metric("left_out.event_rate", exclusions.event_rate)
    builder.add_metric("left_out.picked_with_outcome", exclusions.picked_with_outcome)
    builder.add_metric("left_out.picked_without_outcome", exclusions.picked_without_outcome)
    tail = exclusions.unseen
    if tail is None:
        return
    if tail.audit:
        builder.add_value(
            "left_out.unseen.audit",
            tail.audit,
            ROUNDED_GROUP,
            _AUDIT_SIZE_TOLERANCE,
            _AUDIT_SIZE_SCALE,
        )
    if tail.edge is not None:
        builder.add_cutoff("left_out.unseen.edge", tail.edge)
        if predictions.unlabeled:
            builder.add_exact("left_out.unseen.rows", tail.rows)


def _add_advice(builder: ComparisonBuilder, result: ModelResult) -> None:
    """Add the verdict, policy, cutoff and saving, in each of the records that repeat them."""
    stated = result.at_stated_ratio
    advice = result.advice
    builder.add_category("verdict", result.verdict, Verdict)
    builder.add_category("stop.verdict", stated.verdict, Verdict, r_key="verdict")
    builder.add_category("stop.rival", stated.rival, Policy)
    builder.add_category("advice.follows", advice.follows, Policy)
    builder.add_category("stop.follows", stated.cheapest, Policy, r_key="advice.follows")
    builder.add_category("rule.follows", result.rule.follows, Policy, r_key="advice.follows")
    builder.add_exact("stop.adjusted", stated.adjusted)
    builder.add_exact("rule.lower_is_riskier", result.rule.lower_is_riskier)
    builder.add_exact("rule.is_yes_no", result.rule.is_yes_no)
    builder.add_cutoff("stop.cut", stated.cut)
    builder.add_cutoff("rule.cut", result.rule.cut, r_key="stop.cut")
    builder.add_counts("stop.counts", stated.counts)
    builder.add_cost("stop.cost", stated.cost)
    builder.add_cost("stop.cost_wasted", stated.cost_wasted)
    builder.add_cost("stop.cost_all", stated.cost_all)
    builder.add_cost("stop.cost_none", stated.cost_none)
    builder.add_saving("stop.saving", stated.saving)
    builder.add_counts("advice.counts", advice.counts)
    builder.add_cost("advice.cost", advice.cost)
    if advice.follows == "model":
        builder.add_cutoff("advice.cut", advice.cut, r_key="stop.cut")
        builder.add_saving("advice.saving", advice.saving, r_key="stop.saving")
    elif advice.follows == "costs":
        builder.add_exact("advice.cut", advice.cut, r_key="stop.by_costs.cut")
        builder.add_exact("rule.costs_cut", result.rule.costs_cut, r_key="stop.by_costs.cut")


def _add_cost_only_policy(builder: ComparisonBuilder, result: ModelResult) -> None:
    builder.add_metric("by_costs_error", 0.0, min_scale=10)
    if policy := result.at_stated_ratio.by_costs:
        builder.add_exact("stop.by_costs.cut", policy.cut)
        builder.add_counts("stop.by_costs.counts", policy.counts)
        builder.add_cost("stop.by_costs.cost", policy.cost)
        builder.add_cost("stop.by_costs.cost_wasted", policy.cost_wasted)


def _add_missing_label_scenarios(builder: ComparisonBuilder, result: ModelResult) -> None:
    for number, scenario in enumerate(result.at_stated_ratio.readings, start=1):
        prefix = f"stop.readings.{number}"
        builder.add_category(f"{prefix}.verdict", scenario.verdict, Verdict)
        builder.add_category(f"{prefix}.follows", scenario.follows, Policy)
        builder.add_cutoff(f"{prefix}.cut", scenario.cut)
        builder.add_saving(f"{prefix}.saving", scenario.saving)
        builder.add_metric(f"{prefix}.prevalence", scenario.prevalence)


def _add_thresholds(
    builder: ComparisonBuilder, result: ModelResult, predictions: ModelPredictions
) -> None:
    threshold = result.at_stated_ratio.threshold
    if predictions.options.is_probability and threshold is not None:
        builder.add_exact("printed_threshold_error", 0)
    builder.add_metric("stop.threshold", threshold)


def _add_stability(builder: ComparisonBuilder, result: ModelResult) -> None:
    """Add the range of cost ratios over which the advice holds, and the policies at its ends."""
    builder.add_exact("holds.low", result.holds.low)
    builder.add_exact("holds.high", result.holds.high)
    for number, boundary in enumerate(find_stability_boundaries(result), start=1):
        ratio = result.by_ratio[boundary.grid_index].ratio
        builder.add_exact(f"holds at {ratio:g}", boundary.is_inside, r_key=f"holds.{number}")
    for number, grid_index in enumerate(select_extra_ratio_indices(result), start=1):
        ratio_result = result.by_ratio[grid_index]
        policy = ratio_result.conclusive_policy
        builder.add_exact(
            f"best course at {ratio_result.ratio:g}",
            encode_literal(policy, Policy) if policy else 0,
            r_key=f"settled.{number}",
        )


def _add_performance(builder: ComparisonBuilder, result: ModelResult) -> None:
    """Add the performance of the raw and recalibrated rules, the net benefit and the AUC."""
    for prefix, performance in (("", result), ("recalibrated.", result.recalibrated)):
        if performance is not None:
            builder.add_counts(f"{prefix}counts", performance.counts)
            builder.add_cost(f"{prefix}cost", performance.cost)
            builder.add_saving(f"{prefix}saving", performance.saving)
    net_benefit_scale = max(abs(result.at_stated_ratio.net_benefit_all), 1)
    builder.add_metric("net_benefit", result.net_benefit, net_benefit_scale)
    builder.add_metric("auc", result.auc)
    if result.auc_interval is not None:
        builder.add_quantile("auc_interval.low", result.auc_interval.low)
        builder.add_quantile("auc_interval.high", result.auc_interval.high)


def _add_calibration(
    builder: ComparisonBuilder, result: ModelResult, predictions: ModelPredictions
) -> None:
    calibration = result.calibration
    builder.add_metric("calibration.brier", calibration.brier)
    builder.add_metric("calibration.mean_probability", calibration.mean_probability)
    builder.add_saving("calibration.price", calibration.price)
    builder.add_fitted("calibration.slope", calibration.slope)
    builder.add_fitted("calibration.intercept", calibration.intercept)
    builder.add_fitted("calibration.in_the_large", calibration.in_the_large)
    if result.link.determined:
        builder.add_fitted("link.intercept", result.link.intercept)
        builder.add_fitted("link.slope", result.link.slope * predictions.direction)
    has_imputed_scenario = bool(result.at_stated_ratio.readings)
    prefixes = ["", "other."] if has_imputed_scenario else [""]
    for prefix in prefixes:
        builder.add_fitted(f"{prefix}fitted_cut_error", 0.0)
        builder.add_fitted(f"{prefix}optimism_error", 0.0)
        builder.add_fitted(f"{prefix}knots_error", 0.0)


def _add_decision_curve(
    builder: ComparisonBuilder, result: ModelResult, predictions: ModelPredictions
) -> None:
    if not predictions.options.is_probability or result.row_costs is not None:
        return
    tolerance = QUANTILE_TOLERANCE if result.time_to_event else ROUNDING_TOLERANCE
    for number, ratio_result in enumerate(result.by_ratio, start=1):
        # R computes the odds t / (1 - t) from the threshold, which loses precision as t nears 1.
        min_scale = max(1 / ratio_result.ratio, 1) ** 2
        net_benefit = ratio_result.net_benefit.estimate
        builder.add_value(
            f"curve.{number}", net_benefit, DECISION_CURVE_GROUP, tolerance, min_scale
        )


def _add_threshold_methods(
    builder: ComparisonBuilder, result: ModelResult, predictions: ModelPredictions
) -> None:
    stated = result.at_stated_ratio
    options = predictions.options
    builder.add_cost("best_cut.cost", result.best_cut.cost)
    builder.add_counts("habit.counts", result.default_cutoff.counts)
    builder.add_cost("stop.cost_habit", stated.cost_habit, r_key="habit.cost")
    builder.add_cost("stop.cost_habit_wasted", stated.cost_habit_wasted, r_key="habit.cost_wasted")
    if options.threshold_options.current_cut is not None:
        current_cutoff = result.default_cutoff.threshold
        builder.add_cutoff("rules.current.threshold", current_cutoff, r_key="habit.cut")
    # A user's criterion may replace the built-in method of the same name.
    method_names = _R_THRESHOLD_METHODS - set(options.threshold_options.criteria)
    for name, method_result in result.rules.items():
        if name not in method_names:
            continue
        method = THRESHOLD_METHODS[name]
        if method.get_threshold and not options.is_probability:
            continue
        if not (method.get_threshold and method.is_tuned):
            builder.add_positive_counts(f"rules.{name}.counts", method_result.counts)
            builder.add_cost(f"rules.{name}.cost", method_result.cost)
        elif predictions.sample.bin_edges is None:
            # Rounding error in an estimated threshold can change the counts, so it is compared.
            builder.add_metric(f"rules.{name}.threshold", method_result.threshold or 0.0)
    if least_regret := result.rules.get("least_regret"):
        builder.add_positive_counts("least_regret_printed.counts", least_regret.counts)


def _add_row_costs(builder: ComparisonBuilder, result: ModelResult) -> None:
    costs = result.row_costs
    if costs is None:
        return
    builder.add_metric("row_costs.mean_fp", costs.mean_fp, min_scale=0)
    builder.add_metric("row_costs.mean_fn", costs.mean_fn, min_scale=0)
    builder.add_metric("row_costs.common_threshold", costs.common_threshold, min_scale=0)
    builder.add_metric("row_costs.largest_rows", costs.largest_rows, min_scale=0)
    builder.add_metric("row_costs.largest_share", costs.largest_share, min_scale=0)
    builder.add_metric("row_costs.thresholds.low", costs.thresholds.low)
    builder.add_metric("row_costs.thresholds.high", costs.thresholds.high)
    builder.add_saving("row_costs.gain", costs.gain)


def _add_resource_limit(builder: ComparisonBuilder, result: ModelResult) -> None:
    limit = result.limit
    if limit is None:
        return
    builder.add_exact("limit.amount", limit.amount)
    builder.add_exact("limit.binds", limit.binds)
    builder.add_exact("limit.actions", limit.actions)
    builder.add_metric("limit.expected_gain", limit.expected_gain, builder.cost_scale * result.n)
    builder.add_fitted("limit.next_unit", limit.next_unit, builder.cost_scale)


def _add_paired_comparison(
    builder: ComparisonBuilder, comparison: PairedModelComparison | None
) -> None:
    if comparison is not None:
        builder.add_saving("extra_cost", comparison.extra_cost)
        builder.add_exact("tied", comparison.tied)
        builder.add_quantile("auc_z", comparison.auc_z)


def _add_accuracy(builder: ComparisonBuilder, result: ModelResult) -> None:
    assert result.accuracy is not None
    stated = result.at_stated_ratio
    # Two of the metrics are savings divided by a reference cost, which magnifies their error.
    min_scale = builder.cost_scale / min(stated.cost_all, stated.cost_none)
    for name, interval in vars(result.accuracy).items():
        builder.add_interval(f"accuracy.{name}", interval, min_scale)


def _add_calibration_intervals(builder: ComparisonBuilder, result: ModelResult) -> None:
    calibration = result.calibration
    builder.add_interval("calibration.brier_interval", calibration.brier_interval)
    builder.add_interval("calibration.observed_to_expected", calibration.observed_to_expected)
    fitted_intervals = {
        "calibration.slope_interval": calibration.slope_interval,
        "calibration.intercept_interval": calibration.intercept_interval,
        "calibration.in_the_large_interval": calibration.in_the_large_interval,
    }
    for name, interval in fitted_intervals.items():
        if interval is None:
            continue
        builder.add_value(f"{name}.low", interval.low, LOGISTIC_FIT_GROUP, BINNED_FIT_TOLERANCE)
        builder.add_value(f"{name}.high", interval.high, LOGISTIC_FIT_GROUP, BINNED_FIT_TOLERANCE)


def _add_baseline(builder: ComparisonBuilder, result: ModelResult) -> None:
    """Add both stored copies of the baseline comparison, against R's single one."""
    r_prefix = "versus_baseline"
    copies = {
        "versus_baseline": result.versus_baseline,
        "stop.versus_baseline": result.at_stated_ratio.versus_baseline,
    }
    for prefix, baseline in copies.items():
        if baseline is None:
            continue
        builder.add_category(
            f"{prefix}.decision", baseline.decision, SwitchDecision, f"{r_prefix}.decision"
        )
        builder.add_saving(f"{prefix}.saving", baseline.saving, f"{r_prefix}.saving")
        builder.add_counts(f"{prefix}.counts", baseline.counts, f"{r_prefix}.counts")
        for key in ("cost", "cost_wasted", "model_cost"):
            builder.add_cost(f"{prefix}.{key}", getattr(baseline, key), f"{r_prefix}.{key}")
        for key in ("more_actions", "more_misses"):
            builder.add_metric(f"{prefix}.{key}", getattr(baseline, key), r_key=f"{r_prefix}.{key}")
        builder.add_exact(f"{prefix}.is_judged", baseline.is_judged, f"{r_prefix}.is_judged")
        builder.add_exact("practice_error", 0)


def _add_model_cost(builder: ComparisonBuilder, result: ModelResult) -> None:
    builder.add_exact("stop.model_cost", result.at_stated_ratio.model_cost)
    if result.model_cost is not None:
        builder.add_exact("model_cost.amount", result.model_cost.amount)
        builder.add_saving("model_cost.highest", result.model_cost.highest)


def _add_subgroups(builder: ComparisonBuilder, result: ModelResult) -> None:
    subgroups = {
        f"subgroups.{number}": subgroup for number, subgroup in enumerate(result.subgroups, start=1)
    }
    for prefix, subgroup in subgroups.items():
        builder.add_exact(f"{prefix}.n", subgroup.n)
        builder.add_category(f"{prefix}.standing", subgroup.standing, DisparityFlag)
        builder.add_saving(f"{prefix}.saving", subgroup.saving)
    if result.pooled:
        subgroups["pooled"] = result.pooled
    for prefix, subgroup in subgroups.items():
        builder.add_exact(f"{prefix}.events", subgroup.events)
        builder.add_counts(f"{prefix}.counts", subgroup.counts)
        builder.add_fitted(f"{prefix}.expected", subgroup.expected)
        builder.add_interval(f"{prefix}.acted", subgroup.acted)
        builder.add_interval(f"{prefix}.found", subgroup.found)
        builder.add_interval(f"{prefix}.observed", subgroup.observed)
        if subgroup.observed_to_expected:
            for key, value in asdict(subgroup.observed_to_expected).items():
                builder.add_fitted(f"{prefix}.observed_to_expected.{key}", value)
