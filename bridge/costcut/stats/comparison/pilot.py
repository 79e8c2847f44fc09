"""Pilot fits: preliminary estimates that select rows and weights before the evaluation.

They give no verdict, and no number of theirs is reported.
"""

from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.comparison.model_evaluator import EvaluationOptions, ModelEvaluator
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.scored_sample import ScoredSample


def fit_pilot_calibrator(sample: ScoredSample, options: EvaluationOptions) -> Calibrator:
    """Fit the map from scores to probabilities against which monitoring detects drift."""
    return ModelEvaluator(sample, options).calibration_fit.calibrator


def fit_pilot_rule(sample: ScoredSample, options: EvaluationOptions) -> DecisionRule:
    """Fit a score's rule at the stated cost ratio, whose two sides are censoring strata."""
    evaluator = ModelEvaluator(sample, options)
    return evaluator.fitted_path.get_rule(evaluator.ratio_grid.stated_index)
