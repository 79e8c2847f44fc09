"""The study's experiments. This module never reads the published values."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import SupportsFloat

import numpy as np

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.r_random.generator import R_MAX_INTEGER, RRandomGenerator
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, compute_exact_threshold
from costcut.stats.calibration.logistic import LogisticFit, expit, fit_logistic, logit
from costcut.stats.comparison.cost_ratio_grid import NEAR_OPTIMAL_TOLERANCE
from costcut.stats.thresholds.criteria import (
    compute_error_rate_balance,
    compute_tss,
    make_cost_criterion,
)
from costcut.tutorial.sites import CUTOFF_GRID, SitePredictions, simulate_sites

type _NamedMetrics = Iterator[tuple[str, SupportsFloat]]

BASE_SEED = 20260815
NET_BENEFIT_THRESHOLDS = np.arange(20, 601, 5) / 1000
THRESHOLD_RANGE = (0.05, 0.25)
STUDY_COST_RATIOS = (1, 4, 19)
TRUE_COST_RATIOS = (4, 19)
ASSUMED_COST_RATIOS = np.geomspace(1, 60, 121)
REPORTED_ASSUMED_RATIOS = (1, 2, 4, 8, 19, 40)

_SEED_COUNT = 6
_MAIN_INTERCEPT = -1.15
_RARE_INTERCEPT = -3.30
_TRANSFER_INTERCEPT = 0.30
_TRAINING_SITE_COUNT = 4000
_TEST_SITE_COUNT = 200_000
_CALIBRATION_SITE_COUNT = 100_000
_SURVEY_SITE_COUNT = 500
_BOOTSTRAP_RESAMPLE_COUNT = 1000
_REPEATED_SURVEY_COUNT = 400
_EXAMPLE_CUTOFF = 0.37
# The calibration and survey experiments use one cost ratio, and its threshold 1 / (1 + ratio).
_REFERENCE_COST_RATIO = 4
_REFERENCE_THRESHOLD = 0.2
# The overconfident model multiplies every logit by this factor.
_DISTORTION_FACTOR = 2


class PublishedStudy:
    """The study's simulated data and metrics, drawn from R's random streams.

    The samples are the published ones when `seed_offset` is 0.
    """

    def __init__(self, seed_offset: int = 0) -> None:
        _check_seed_offset(seed_offset)
        (
            main_generator,
            rare_generator,
            transfer_generator,
            split_generator,
            self._bootstrap_generator,
            self._survey_generator,
        ) = (RRandomGenerator(BASE_SEED + seed_offset + index) for index in range(_SEED_COUNT))

        self._training_sites = simulate_sites(main_generator, _TRAINING_SITE_COUNT, _MAIN_INTERCEPT)
        main_model = self._training_sites.fit_model()
        rare_model = simulate_sites(
            rare_generator, _TRAINING_SITE_COUNT, _RARE_INTERCEPT
        ).fit_model()
        self.main_sites = _predict_test_sites(main_generator, _MAIN_INTERCEPT, main_model)
        self.rare_sites = _predict_test_sites(rare_generator, _RARE_INTERCEPT, rare_model)
        self.transfer_sites = _predict_test_sites(
            transfer_generator, _TRANSFER_INTERCEPT, main_model
        )

        is_calibration = _draw_calibration_mask(split_generator)
        self.evaluation_sites = self.main_sites.take_rows(~is_calibration)
        self.calibration_variants = self._build_calibration_variants(is_calibration)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Every metric of the study, by the name that it has in published.json."""
        metrics = chain(
            self._iter_main_metrics(),
            self._iter_cost_metrics(),
            self._iter_threshold_method_metrics(),
            self._iter_net_benefit_metrics(),
            self._iter_transfer_metrics(),
            self._iter_calibration_metrics(),
            self._iter_bootstrap_metrics(),
            self._iter_repeated_survey_metrics(),
            self._iter_misspecification_metrics(),
        )
        return {name: float(value) for name, value in metrics}

    def compute_excess_cost(self, true_ratio: float) -> FloatArray:
        """Return the cost of assuming each of `ASSUMED_COST_RATIOS`, as a relative excess.

        The excess is over the minimum cost on the cutoff grid, and both are at `true_ratio`.
        """
        min_cost = self.evaluation_sites.compute_cost(true_ratio).min()
        costs = self.evaluation_sites.compute_cost(true_ratio, 1 / (1 + ASSUMED_COST_RATIOS))
        return np.asarray(costs / min_cost - 1)

    def _build_calibration_variants(self, is_calibration: BoolArray) -> dict[str, SitePredictions]:
        """Return the original, overconfident and recalibrated evaluation predictions."""
        distorted_logits = _DISTORTION_FACTOR * logit(self.main_sites.probabilities)
        design = np.stack([np.ones(_TEST_SITE_COUNT), distorted_logits])
        calibrator = fit_logistic(design[:, is_calibration], self.main_sites.labels[is_calibration])
        labels = self.evaluation_sites.labels
        return {
            "calibrated": self.evaluation_sites,
            "distorted": SitePredictions(labels, expit(distorted_logits[~is_calibration])),
            "recalibrated": SitePredictions(
                labels, calibrator.predict_probabilities(design[:, ~is_calibration])
            ),
        }

    def _iter_main_metrics(self) -> _NamedMetrics:
        yield "main.prevalence_train", self._training_sites.labels.mean()
        yield from _iter_summary_metrics("main", self.main_sites)
        confusion = self.main_sites.counts.compute_confusion(_EXAMPLE_CUTOFF)
        yield f"main.tp_at_{_EXAMPLE_CUTOFF}", confusion.tp
        yield f"main.fp_at_{_EXAMPLE_CUTOFF}", confusion.fp

    def _iter_cost_metrics(self) -> _NamedMetrics:
        """Compare the closed-form threshold with the cheapest cutoff of the grid."""
        for cost_ratio in STUDY_COST_RATIOS:
            threshold = compute_exact_threshold(1, cost_ratio)
            threshold_cost = float(self.main_sites.compute_cost(cost_ratio, threshold))
            grid_costs = self.main_sites.compute_cost(cost_ratio)
            prefix = f"ratio_{cost_ratio}"
            yield f"{prefix}.formula_cut", threshold
            yield f"{prefix}.best_cut", CUTOFF_GRID[grid_costs.argmin()]
            yield f"{prefix}.formula_cost", threshold_cost
            yield f"{prefix}.best_cost", grid_costs.min()
            yield f"{prefix}.excess", threshold_cost - grid_costs.min()

    def _iter_threshold_method_metrics(self) -> _NamedMetrics:
        """Yield the cost ratios that cost-blind threshold methods imply, at two prevalences."""
        yield "rare.prevalence", self.rare_sites.counts.prevalence
        yield "rare.auc", self.rare_sites.compute_auc()
        main_cutoffs = _find_method_cutoffs(self.main_sites)
        rare_cutoffs = _find_method_cutoffs(self.rare_sites)
        for method in main_cutoffs:
            yield f"rules.{method}.main_cut", main_cutoffs[method]
            yield f"rules.{method}.rare_cut", rare_cutoffs[method]
            yield f"rules.{method}.main_ratio", _compute_implied_ratio(main_cutoffs[method])
            yield f"rules.{method}.rare_ratio", _compute_implied_ratio(rare_cutoffs[method])
        main_ratio = _compute_implied_ratio(main_cutoffs["max_tss"])
        rare_ratio = _compute_implied_ratio(rare_cutoffs["max_tss"])
        yield "rules.max_tss.ratio_shift", rare_ratio / main_ratio

    def _iter_net_benefit_metrics(self) -> _NamedMetrics:
        """Compare the model's decision curve with treating all sites and treating none."""
        counts = self.main_sites.counts
        model_benefit = counts.compute_net_benefit(NET_BENEFIT_THRESHOLDS)
        treat_all_benefit = counts.compute_treat_all_net_benefit(NET_BENEFIT_THRESHOLDS)
        is_model_best = model_benefit > np.maximum(treat_all_benefit, 0)
        useful_thresholds = NET_BENEFIT_THRESHOLDS[is_model_best]
        yield "benefit.wins", len(useful_thresholds)
        yield "benefit.first_win", useful_thresholds[0]
        yield "benefit.last_win", useful_thresholds[-1]
        yield from _iter_net_benefit_values("benefit", self.main_sites, threshold=0.2)

    def _iter_transfer_metrics(self) -> _NamedMetrics:
        """Evaluate the main model in a region with a higher prevalence."""
        yield from _iter_net_benefit_values("transfer", self.transfer_sites, threshold=0.1)
        yield from _iter_summary_metrics("transfer", self.transfer_sites)
        thresholds = NET_BENEFIT_THRESHOLDS
        counts = self.transfer_sites.counts
        model_benefit = counts.compute_net_benefit(thresholds)
        advantage = model_benefit - counts.compute_treat_all_net_benefit(thresholds)
        min_threshold, max_threshold = THRESHOLD_RANGE
        is_in_range = (thresholds >= min_threshold) & (thresholds <= max_threshold)
        yield "transfer.wins_in_band", (advantage[is_in_range] > 0).sum()
        yield "transfer.cuts_in_band", is_in_range.sum()
        yield "transfer.shortfall_at_0.10", -advantage[thresholds == 0.1][0]
        yield "transfer.first_win", thresholds[advantage > 0][0]

    def _iter_calibration_metrics(self) -> _NamedMetrics:
        """Yield the cost of overconfidence, and how much of it recalibration recovers."""
        costs = {}
        for name, sites in self.calibration_variants.items():
            costs[name] = float(sites.compute_cost(_REFERENCE_COST_RATIO, _REFERENCE_THRESHOLD))
            yield f"{name}.auc", sites.compute_auc()
            yield f"{name}.mean_predicted", sites.probabilities.mean()
            yield f"{name}.cost", costs[name]
        yield "evaluation.prevalence", self.evaluation_sites.counts.prevalence
        yield "recalibrated.recovered", costs["distorted"] - costs["recalibrated"]

        excess_cost = costs["distorted"] - costs["calibrated"]
        grid_costs = self.calibration_variants["distorted"].compute_cost(_REFERENCE_COST_RATIO)
        threshold_logit = logit(_REFERENCE_THRESHOLD)
        yield "distorted.excess", excess_cost
        yield "distorted.excess_percent", 100 * excess_cost / costs["calibrated"]
        yield "distorted.best_cut", CUTOFF_GRID[grid_costs.argmin()]
        yield "distorted.best_cost", grid_costs.min()
        yield "distorted.image_of_cut", expit(_DISTORTION_FACTOR * threshold_logit)
        yield "distorted.effective_cut", expit(threshold_logit / _DISTORTION_FACTOR)

    def _iter_bootstrap_metrics(self) -> _NamedMetrics:
        """Bootstrap the cutoff that maximizes the true skill statistic (TSS) in one survey."""
        generator = self._bootstrap_generator
        survey = self.evaluation_sites.take_rows(self._draw_survey_indices(generator))
        yield "survey.events", survey.labels.sum()
        yield "survey.max_tss_cut", survey.find_best_cutoff(compute_tss)

        site_indices = generator.sample_with_replacement(
            _SURVEY_SITE_COUNT, _BOOTSTRAP_RESAMPLE_COUNT * _SURVEY_SITE_COUNT
        ).reshape(_BOOTSTRAP_RESAMPLE_COUNT, _SURVEY_SITE_COUNT)
        cutoffs = survey.find_resampled_cutoffs(site_indices, compute_tss)
        lower, upper = np.quantile(cutoffs, [0.025, 0.975])
        yield "bootstrap.mean", cutoffs.mean()
        yield "bootstrap.sd", cutoffs.std(ddof=1)
        yield "bootstrap.low", lower
        yield "bootstrap.high", upper
        yield "bootstrap.width", upper - lower
        yield "bootstrap.ratio_at_low", _compute_implied_ratio(lower)
        yield "bootstrap.ratio_at_high", _compute_implied_ratio(upper)

    def _iter_repeated_survey_metrics(self) -> _NamedMetrics:
        """Compare cutoffs tuned on small surveys with the closed-form threshold."""
        sites = self.evaluation_sites
        generator = self._survey_generator
        site_indices = np.array(
            [self._draw_survey_indices(generator) for _ in range(_REPEATED_SURVEY_COUNT)]
        )
        criterion = make_cost_criterion(1, _REFERENCE_COST_RATIO)
        cutoffs = sites.find_resampled_cutoffs(site_indices, criterion)
        tuned_cost = sites.compute_cost(_REFERENCE_COST_RATIO, cutoffs).mean()
        threshold_cost = float(sites.compute_cost(_REFERENCE_COST_RATIO, _REFERENCE_THRESHOLD))
        yield "estimated.mean_cut", cutoffs.mean()
        yield "estimated.sd_cut", cutoffs.std(ddof=1)
        yield "estimated.cost", tuned_cost
        yield "estimated.penalty", tuned_cost - threshold_cost
        yield "estimated.penalty_percent", 100 * (tuned_cost / threshold_cost - 1)

    def _iter_misspecification_metrics(self) -> _NamedMetrics:
        """Yield the excess cost of assuming a cost ratio other than the true one."""
        for true_ratio in TRUE_COST_RATIOS:
            prefix = f"truth_{true_ratio}"
            excess_costs = self.compute_excess_cost(true_ratio)
            for assumed_ratio in REPORTED_ASSUMED_RATIOS:
                nearest_index = np.abs(ASSUMED_COST_RATIOS - assumed_ratio).argmin()
                yield f"{prefix}.excess_at_{assumed_ratio}", excess_costs[nearest_index]
            near_optimal_ratios = ASSUMED_COST_RATIOS[excess_costs < NEAR_OPTIMAL_TOLERANCE]
            yield f"{prefix}.window_low", near_optimal_ratios[0]
            yield f"{prefix}.window_high", near_optimal_ratios[-1]

    def _draw_survey_indices(self, generator: RRandomGenerator) -> IntArray:
        site_count = len(self.evaluation_sites.labels)
        return generator.sample_without_replacement(site_count, _SURVEY_SITE_COUNT)


def _check_seed_offset(seed_offset: int) -> None:
    max_seed = R_MAX_INTEGER - _SEED_COUNT
    if abs(BASE_SEED + seed_offset) > max_seed:
        raise InputError(
            f"{format_option('seed_offset')} takes the seeds outside R's integer range; got "
            f"{seed_offset}. Pass a value from {-max_seed - BASE_SEED} to {max_seed - BASE_SEED}."
        )


def _predict_test_sites(
    generator: RRandomGenerator, intercept: float, model: LogisticFit
) -> SitePredictions:
    return simulate_sites(generator, _TEST_SITE_COUNT, intercept).predict_occupancy(model)


def _draw_calibration_mask(generator: RRandomGenerator) -> BoolArray:
    indices = generator.sample_without_replacement(_TEST_SITE_COUNT, _CALIBRATION_SITE_COUNT)
    is_calibration = np.zeros(_TEST_SITE_COUNT, np.bool_)
    is_calibration[indices] = True
    return is_calibration


def _find_method_cutoffs(sites: SitePredictions) -> dict[str, float]:
    """Return the cutoff that each cost-blind threshold method selects."""
    return {
        "max_tss": sites.find_best_cutoff(compute_tss),
        "sens_equals_spec": sites.find_best_cutoff(compute_error_rate_balance),
        "prevalence": round(sites.counts.prevalence, 3),
    }


def _compute_implied_ratio(threshold: float) -> float:
    """Return the cost ratio at which `threshold` is optimal."""
    return (1 - threshold) / threshold


def _iter_summary_metrics(prefix: str, sites: SitePredictions) -> _NamedMetrics:
    yield f"{prefix}.prevalence", sites.counts.prevalence
    yield f"{prefix}.auc", sites.compute_auc()
    yield f"{prefix}.mean_predicted", sites.probabilities.mean()


def _iter_net_benefit_values(
    prefix: str, sites: SitePredictions, threshold: float
) -> _NamedMetrics:
    """Yield the net benefit of the model and of treating all sites, at `threshold`."""
    counts = sites.counts
    thresholds = np.array(threshold)
    yield f"{prefix}.model_at_{threshold:.2f}", counts.compute_net_benefit(thresholds)
    yield f"{prefix}.all_at_{threshold:.2f}", counts.compute_treat_all_net_benefit(thresholds)
