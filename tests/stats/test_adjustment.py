"""Detection of missing labels, truncation and change points, on data with a known cause."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

from costcut.stats.adjustment.imputation import compute_calibration_z_score
from costcut.stats.adjustment.missingness import MissingnessDiagnostics
from costcut.stats.adjustment.truncation import detect_truncation
from costcut.stats.calibration.logistic import expit
from costcut.stats.change_points import ChangePointDetector, PeriodEventRate
from costcut.stats.samples.scored_sample import ScoredSample
from samples import simulate_predictions


def build_diagnostics(data, is_missing):
    sample = ScoredSample(data.y.to_numpy() == 1, data.p.to_numpy(), cost_fn=4.0)
    labeled = sample.take_rows(np.flatnonzero(~is_missing))
    unlabeled = sample.take_rows(np.flatnonzero(is_missing))
    return MissingnessDiagnostics(labeled, unlabeled, is_probability=True)


@pytest.mark.parametrize("is_calibrated", [False, True])
@pytest.mark.parametrize(("label", "missing_rate"), [(True, 0.3), (False, 0.12)])
def test_infer_unlabeled_class_from_score_distribution(label, missing_rate, is_calibrated):
    data = simulate_predictions(20_000)
    is_missing = (data.y == label) & (np.random.default_rng(1).random(len(data)) < missing_rate)
    diagnostics = build_diagnostics(data, is_missing)
    assert diagnostics.infer_unlabeled_class(is_calibrated=is_calibrated) is label


def test_infer_events_from_miscalibration_under_score_dependent_missingness():
    data = simulate_predictions(20_000)
    is_missing = (data.y == 1) & (np.random.default_rng(1).random(len(data)) < 0.6 * data.p**2)
    assert build_diagnostics(data, is_missing).infer_unlabeled_class(is_calibrated=True) is True


def test_infer_no_class_under_random_missingness():
    is_missing = np.random.default_rng(1).random(20_000) < 0.1
    diagnostics = build_diagnostics(simulate_predictions(20_000), is_missing)
    assert diagnostics.infer_unlabeled_class(is_calibrated=False) is None


@pytest.mark.parametrize(("run_length", "is_detected"), [(3, False), (4, True)])
def test_unlabeled_tail_requires_significant_run(run_length, is_detected):
    # In 40 rows, p is 1/494 for a run of 3 of 6 unlabeled rows, and 1/2611 for 4 of 7.
    data = simulate_predictions(40).sort_values("p")
    is_missing = np.isin(np.arange(40), [*range(run_length), 15, 22, 30])
    assert (build_diagnostics(data, is_missing).unlabeled_tail is not None) == is_detected


@pytest.mark.parametrize(("low_event_count", "expected"), [(44, True), (39, None)])
def test_rate_reversal_at_change_point_must_be_significant(low_event_count, expected):
    # There are 50 labeled rows on each side of the change point, with 33 events above it.
    labels = np.concatenate([np.arange(50) < low_event_count, np.arange(50) < 33])
    labeled = ScoredSample(labels, np.repeat([0.3, 0.6], 50))
    unlabeled = ScoredSample(np.zeros(400, bool), np.full(400, 0.6))
    diagnostics = MissingnessDiagnostics(labeled, unlabeled, is_probability=True)
    assert diagnostics._infer_class_from_reported_errors(is_calibrated=False) is expected


def test_calibration_z_score_uses_binomial_standard_error():
    sample = ScoredSample(np.arange(100) < 60, np.full(100, 0.5))
    assert compute_calibration_z_score(sample) == approx(10 / 26**0.5)


def build_periods(*event_rates, row_count=1000, expected_rate=0.1):
    return [
        [PeriodEventRate(row_count, event_rate, expected_rate), PeriodEventRate(0, 0, 0)]
        for event_rate in event_rates
    ]


def test_change_point_reports_rate_expected_from_new_scores():
    periods = build_periods(0.1, 0.1, 0.1) + build_periods(0.5, 0.5, expected_rate=0.2)
    assert ChangePointDetector(periods).current_change_point == (3, 0, approx(0.5), approx(0.2))


def test_more_frequent_tests_raise_change_point_threshold():
    periods = build_periods(0.1, 0.1, 0.1, 0.167)
    assert ChangePointDetector(periods).segment_starts == [0, 3]
    assert ChangePointDetector(periods, tests_per_week=4).segment_starts == [0]


def build_logit_normal_quantiles(row_count, mean=-1.0):
    return expit(norm.ppf((np.arange(row_count) + 0.5) / row_count, mean, 1.2))


def detect_truncated_side(scores, fitted_cutoff=0.2):
    sample = ScoredSample(np.arange(len(scores)) % 3 == 0, scores, cost_fn=4.0).sort_rows()
    tail = detect_truncation(sample, fitted_cutoff, None, is_probability=True)
    return None if tail is None else tail.side


@pytest.mark.parametrize("row_count", [120, 4000])
def test_detect_truncation_at_threshold(row_count):
    scores = build_logit_normal_quantiles(row_count)
    assert detect_truncated_side(scores[scores >= 0.2]) == "low"
    assert detect_truncated_side(scores[scores < 0.2]) == "high"


def test_detect_truncation_one_rounding_step_below_threshold():
    scores = build_logit_normal_quantiles(20_000).round(2)
    assert detect_truncated_side(scores[scores < 0.2], fitted_cutoff=0.1) == "high"


def test_natural_tail_near_threshold_is_not_truncation():
    assert detect_truncated_side(build_logit_normal_quantiles(4000, mean=3.05)) is None


def test_abrupt_end_far_from_threshold_requires_fitted_cutoff_beyond_it():
    scores = build_logit_normal_quantiles(8000)
    scores = scores[scores >= 0.35]
    assert detect_truncated_side(scores) == "low"
    assert detect_truncated_side(scores, fitted_cutoff=0.5) is None


def test_point_mass_at_limit_is_not_truncation():
    scores = build_logit_normal_quantiles(8000)
    scores = np.append(np.full(20, 0.35), scores[scores > 0.35])
    assert detect_truncated_side(scores) is None
