"""Measure the error rates of the verdict and the coverage of its confidence interval.

    python benchmarks/verdicts.py [--runs 200] [--quick] [DESIGN ...]

The data are simulated from populations with a known saving. Exit with 1 if a target is missed.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import costcut
from costcut.api.arguments import prepare_call_data
from costcut.evaluation.baseline_policy import build_baseline_policy
from costcut.stats.comparison.baseline_comparison import compare_with_baseline
from costcut.stats.comparison.cost_ratio_grid import CostRatioGrid
from costcut.stats.comparison.model_evaluator import ModelEvaluator
from costcut.stats.comparison.verdict import MATERIAL_SAVING_FRACTION, REFERENCE_POLICY_VERDICTS
from simulation_designs import (
    BASELINE_OPTIONS,
    CENSORING_HAZARDS,
    SPATIAL_FEATURES,
    GroundTruth,
    SimulationSetting,
)

MAX_ERROR_RATE = 0.05
MIN_COVERAGE = 0.93
MIN_POWER = 0.90
MAX_SEED_DISAGREEMENT = 0.02

# A setting that misses a target, or is within this margin of one, is rerun with more replicates.
RERUN_MARGIN = 0.015
RERUN_FACTOR = 6
MAX_DRAWS_PER_REPLICATE = 3
COVERAGE_TOLERANCE = 1e-9
SAVING_TOLERANCE = 1e-12
# A verdict is borderline if the lower confidence limit is within this many interval widths of 0.
BORDERLINE_WIDTH_FRACTION = 0.2
SUBGROUP_COUNT = 10
POWER_PREVALENCES = (0.1, 0.2, 0.3)
POWER_TARGET_PREVALENCE = 0.2
SEED_SENSITIVITY_DESIGNS = ("plain", "score", "formula")

DESIGNS = (
    "plain", "weights", "clusters", "prevalence", "row costs 1", "row costs 2",
    "amounts", "risky amounts", "resamples", "join", "join on events",
    "missing by score", "audit", "known where acted", "known where skipped",
    "only rows acted on", "non-events late", "events late",
    "score", "skewed score", "points", "formula", "10 coefficients", "factor",
    "score + weights", "score + clusters", "score + amounts", "score + risky amounts",
    "formula + weights", "formula + clusters", "formula + amounts",
    "score + missing by score", "score + known where acted", "score + non-events late",
    *CENSORING_HAZARDS, "score + censored", "formula + censored", "model cost",
    *BASELINE_OPTIONS, "today's rule + censored",
    *SPATIAL_FEATURES, "formula + clumped plots",
)  # fmt: skip
# A few clusters hold most of the events. This is a known limitation, exempt from the targets.
EXEMPT_DESIGN = "extreme clusters"


class SingleRatioEvaluator(ModelEvaluator):
    """A `ModelEvaluator` that evaluates only the stated cost ratio, which has index 0."""

    @cached_property
    def ratio_grid(self):
        """The grid of one ratio."""
        return CostRatioGrid(np.ones(1), np.array([np.mean(self.sample.threshold)]), 0)


class Rates(NamedTuple):
    """The fraction of replicates with each outcome; 0 or 1 for a single replicate."""

    false_wins: float
    """Verdicts in favor of a rule whose true saving is at most 0."""
    false_losses: float
    """Verdicts against a model whose true saving is material."""
    coverage: float
    wins: float

    def meets_targets(self, margin=0.0):
        """Return whether the error rates and the coverage meet their targets by `margin`."""
        error_rate = max(self.false_wins, self.false_losses)
        return error_rate <= MAX_ERROR_RATE - margin and self.coverage >= MIN_COVERAGE + margin


def run_replicate(setting, truth, rng):
    """Draw and evaluate one table. Return None if it is rejected, as one with a single class is."""
    try:
        prepared = prepare_call_data(setting.draw_table(rng), dict(setting.options))
    except costcut.InputError:
        return None
    (group_data,) = prepared.groups.evaluable
    model_name, predictions = next(iter(group_data.predictions.items()))
    evaluator = SingleRatioEvaluator(predictions.sample, predictions.options)
    baseline = build_baseline_policy(group_data, model_name, evaluator)
    if baseline is None:
        return score_verdict(setting, truth, predictions, evaluator)
    return score_baseline_decision(truth, predictions, evaluator, baseline)


def score_baseline_decision(truth, predictions, evaluator, baseline):
    """Compare the advice on `baseline` with `truth`. "switch" is a win, and "keep" a loss."""
    decisions = truth.compute_decisions(evaluator.model_rule, truth.compute_scores(predictions))
    true_saving = truth.compute_saving(decisions) - truth.compute_saving(truth.population["today"])
    comparison = compare_with_baseline(evaluator, baseline)
    is_win = comparison.decision[0] == "switch"
    is_loss = comparison.decision[0] == "keep" and comparison.saving.high[0] < 0
    has_interval = baseline.is_evaluable and not evaluator.verdict_table.inconclusive_reason[0]
    return Rates(
        false_wins=is_win and true_saving <= 0,
        false_losses=is_loss and true_saving >= 0,
        coverage=not has_interval or contains_value(comparison.saving, true_saving),
        wins=is_win,
    )


def score_verdict(setting, truth, predictions, evaluator):
    """Compare the verdict and its confidence interval with `truth`."""
    scores = truth.compute_scores(predictions)
    decisions = truth.compute_decisions(evaluator.model_rule, scores)
    raw_saving = compute_true_raw_saving(truth, evaluator, scores)

    # Under a plateau, per-row costs still leave some rows above their own threshold.
    is_null = setting.calibration_slope == 0 or (setting.has_plateau and not truth.has_row_costs)
    attainable_saving = raw_saving if predictions.formula else truth.saving_upper_bound
    is_material = attainable_saving > MATERIAL_SAVING_FRACTION * truth.reference_cost

    is_win = evaluator.verdict_table.is_passing[0]
    is_loss = evaluator.verdict_table.verdict[0] in REFERENCE_POLICY_VERDICTS.values()
    return Rates(
        false_wins=is_win and (is_null or truth.compute_saving(decisions) <= SAVING_TOLERANCE),
        false_losses=is_loss and is_material and not setting.has_plateau,
        coverage=is_saving_covered(truth, evaluator, scores, decisions, raw_saving),
        wins=is_win,
    )


def is_saving_covered(truth, evaluator, scores, decisions, true_raw_saving):
    """Return whether the reported confidence interval contains the saving that it estimates."""
    verdict_table = evaluator.verdict_table
    reason = verdict_table.inconclusive_reason[0]
    if reason == "short_follow_up":  # no interval is reported
        return True
    if reason == "two_readings":  # the report claims only that one of the scenarios holds
        imputed = evaluator.imputed_scenario
        true_imputed_saving = compute_true_raw_saving(truth, imputed, scores)
        if contains_value(imputed.raw_comparison.saving, true_imputed_saving):
            return True

    tail = evaluator.unlabeled_tail
    if tail is None or tail.boundary is None:
        return contains_value(evaluator.raw_saving, true_raw_saving)
    # The estimand is the saving outside the unlabeled tail.
    is_labeled_range = scores >= tail.boundary if tail.side == "low" else scores < tail.boundary
    reference_policy = verdict_table.reference_policy[0] if reason == "one_side" else None
    true_saving = truth.compute_subset_saving(is_labeled_range, decisions, reference_policy)
    return contains_value(verdict_table.saving, true_saving)


def compute_true_raw_saving(truth, evaluator, scores):
    """Return the population saving of the raw rule of `evaluator`."""
    raw_rule = evaluator.raw_comparison.cutoff_path.get_rule(0)
    return truth.compute_saving(truth.compute_decisions(raw_rule, scores))


def contains_value(interval, value):
    """Return whether `interval` contains `value` at the stated ratio."""
    return interval.low[0] - COVERAGE_TOLERANCE <= value <= interval.high[0] + COVERAGE_TOLERANCE


def estimate_rates(setting, replicate_count):
    """Average `replicate_count` replicates. Return None if most tables are rejected."""
    rng = np.random.default_rng([replicate_count, *setting.identifier.encode()])
    truth = GroundTruth(setting)
    outcomes = []
    for _ in range(MAX_DRAWS_PER_REPLICATE * replicate_count):
        outcome = run_replicate(setting, truth, rng)
        if outcome is not None:
            outcomes.append(outcome)
        if len(outcomes) == replicate_count:
            return Rates(*np.mean(outcomes, axis=0))
    return None


def estimate_rates_adaptively(setting, replicate_count):
    """Estimate the rates, and again from more, new replicates unless they clear the targets."""
    rates = estimate_rates(setting, replicate_count)
    if rates is None or rates.meets_targets(RERUN_MARGIN):
        return rates
    return estimate_rates(setting, RERUN_FACTOR * replicate_count)


def build_settings(designs, *, is_quick):
    """Cross `designs` with sample sizes, (cost ratio, prevalence) pairs and models."""
    uninformative = {"calibration_slope": 0}
    calibrated = {"calibration_slope": 1}
    plateau = {"calibration_slope": 1, "has_plateau": True}
    if is_quick:
        row_counts = [300]
        ratio_prevalence_pairs = [(4, 0.2)]
        models = [calibrated, plateau]
    else:
        row_counts = [100, 750, 5000]
        ratio_prevalence_pairs = [(1, 0.5), (4, 0.05), (19, 0.05), (99, 0.01), (99, 0.14)]
        models = [uninformative, calibrated, plateau]
    grid = product(designs, row_counts, ratio_prevalence_pairs, models)
    return [
        SimulationSetting(design, row_count, cost_ratio, prevalence, **model)
        for design, row_count, (cost_ratio, prevalence), model in grid
    ]


def estimate_power(prevalence, replicate_count):
    """Return the fraction of verdicts in favor of a calibrated model."""
    setting = SimulationSetting(
        "plain", row_count=500, cost_ratio=4, prevalence=prevalence, calibration_slope=1
    )
    return estimate_rates(setting, replicate_count).wins


def estimate_seed_disagreement(design, sample_count):
    """Return the fraction of borderline samples whose verdict differs between two seeds."""
    setting = SimulationSetting(
        design, row_count=250, cost_ratio=4, prevalence=0.2, calibration_slope=0.6
    )
    rng = np.random.default_rng(0)
    disagreements = []
    while len(disagreements) < sample_count:
        analyse_table = partial(costcut.analyse, data=setting.draw_table(rng), **setting.options)
        result = analyse_table(seed=0)
        interval_width = result.saving.high - result.saving.low
        if abs(result.saving.low) < BORDERLINE_WIDTH_FRACTION * interval_width:
            disagreements.append(result.verdict != analyse_table(seed=1).verdict)
    return np.mean(disagreements)


def estimate_subgroup_flag_rate(replicate_count, has_disparity):
    """Return how often any of several identically distributed subgroups is flagged.

    With `has_disparity`, halve the sensitivity in the first subgroup, and count only its flags.
    """
    setting = SimulationSetting(
        "plain", row_count=10_000, cost_ratio=4, prevalence=0.1, calibration_slope=1
    )
    rng = np.random.default_rng(replicate_count)
    subgroup_ids = np.arange(setting.row_count) % SUBGROUP_COUNT
    degraded_fraction = 0.5 if has_disparity else 0
    flagged_count = 0
    for _ in range(replicate_count):
        table = setting.draw_table(rng)
        is_degraded = (subgroup_ids == 0) & (rng.random(setting.row_count) < degraded_fraction)
        table["p"][is_degraded] = 0.1  # below the threshold
        result = costcut.analyse(data=table | {"g": subgroup_ids}, subgroup="g", **setting.options)
        subgroups = result.subgroups[: 1 if has_disparity else SUBGROUP_COUNT]
        if any(subgroup.standing not in ("not_worse", "too_few") for subgroup in subgroups):
            flagged_count += 1
    return flagged_count / replicate_count


def print_design_table(rates_by_setting):
    """Print each design's worst rates over its settings, and its mean coverage."""
    rates_by_design = {}
    for setting, rates in rates_by_setting.items():
        rates_by_design.setdefault(setting.design, []).append(rates)
    print("| Design | Most false wins | Most false losses | Least coverage | Mean coverage |")
    print("|---|--:|--:|--:|--:|")
    for design, design_rates in rates_by_design.items():
        false_wins, false_losses, coverage, _ = np.array(design_rates).T
        summary = (false_wins.max(), false_losses.max(), coverage.min(), coverage.mean())
        print(f"| {design} | " + " | ".join(f"{rate:.1%}" for rate in summary) + " |")


def check_power(executor, replicate_count):
    """Print the power at each prevalence, and return whether it meets its target."""
    powers = executor.map(
        partial(estimate_power, replicate_count=replicate_count), POWER_PREVALENCES
    )
    power_by_prevalence = dict(zip(POWER_PREVALENCES, powers, strict=True))
    print("\nA useful model (500 rows, AUC 0.8, ratio 4) is recognised:")
    for prevalence, power in power_by_prevalence.items():
        print(f"- {power:.1%} of the time at prevalence {prevalence:.0%}")
    return power_by_prevalence[POWER_TARGET_PREVALENCE] >= MIN_POWER


def check_seed_sensitivity(executor, sample_count):
    """Print how often the seed changes a verdict, and return whether that meets its target."""
    estimate_rate = partial(estimate_seed_disagreement, sample_count=sample_count)
    max_rate = max(executor.map(estimate_rate, SEED_SENSITIVITY_DESIGNS))
    print(f"\nThe seed changes at most {max_rate:.1%} of borderline verdicts.")
    return not max_rate > MAX_SEED_DISAGREEMENT  # NaN, from no samples, is not a failure


def check_subgroup_flags(executor, replicate_count):
    """Print the size and power of the subgroup test, and return whether they meet their targets."""
    estimate_rate = partial(estimate_subgroup_flag_rate, replicate_count)
    error_rate, power = executor.map(estimate_rate, (False, True))
    print(
        f"One of ten like subgroups is flagged {error_rate:.1%} of the time, and one of 1,000 rows"
    )
    print(f"whose events are found half as often {power:.1%}.")
    return error_rate <= MAX_ERROR_RATE and power >= MIN_POWER


def check_settings(rates_by_setting):
    """Print the settings that miss a target, and return whether all of them are exempt."""
    failures = {
        setting: rates for setting, rates in rates_by_setting.items() if not rates.meets_targets()
    }
    for setting, rates in failures.items():
        summary = ", ".join(f"{name} {rate:.1%}" for name, rate in rates._asdict().items())
        print(f"Off target: {setting.identifier}: {summary}")
    return all(setting.design == EXEMPT_DESIGN for setting in failures)


def main():
    """Run the simulations, and return the exit code."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help="the simulation designs (default: all)")
    parser.add_argument("--runs", type=int, default=200, help="replicates per setting")
    parser.add_argument("--quick", action="store_true", help="run two settings per design")
    arguments = parser.parse_args()
    default_designs = DESIGNS if arguments.quick else (*DESIGNS, EXEMPT_DESIGN)
    settings = build_settings(arguments.designs or default_designs, is_quick=arguments.quick)

    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as executor:
        estimates = executor.map(
            partial(estimate_rates_adaptively, replicate_count=arguments.runs), settings
        )
        rates_by_setting = {
            setting: rates
            for setting, rates in zip(settings, estimates, strict=True)
            if rates is not None
        }
        print_design_table(rates_by_setting)
        check_results = [
            check_power(executor, 2 * arguments.runs),
            check_seed_sensitivity(executor, arguments.runs // 4),
            check_subgroup_flags(executor, arguments.runs),
            check_settings(rates_by_setting),
        ]
    return 0 if all(check_results) else 1


if __name__ == "__main__":
    sys.exit(main())
