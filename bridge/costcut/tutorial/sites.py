"""The study's simulated sites, and a model's predictions for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costcut.r_random.generator import RRandomGenerator
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.calibration.logistic import LogisticFit, expit, fit_logistic
from costcut.stats.metrics.auc import compute_auc_and_influence
from costcut.stats.samples.cumulative_counts import (
    ConfusionArrays,
    Criterion,
    CumulativeCounts,
    compute_tie_floor,
)
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.stats.thresholds.criteria import make_cost_criterion
from costcut.stats.thresholds.resampling import ConfusionBatch

CUTOFF_GRID = np.arange(1, 1000) / 1000

_X1_COEFFICIENT = 1.2
_X2_COEFFICIENT = -0.75


@dataclass(frozen=True)
class SitePredictions:
    """The observed occupancy and the predicted probability of each site."""

    labels: BoolArray
    probabilities: FloatArray

    @cached_property
    def counts(self) -> CumulativeCounts:
        """The cumulative counts of each class, ordered by probability."""
        return ScoredSample(self.labels, self.probabilities).sort_rows().cumulative_counts

    def take_rows(self, selection: IntArray | BoolArray) -> SitePredictions:
        """Return the sites in `selection`, an array of indices or a mask."""
        return SitePredictions(self.labels[selection], self.probabilities[selection])

    def compute_auc(self) -> float:
        """Return the area under the ROC curve."""
        return compute_auc_and_influence(self.counts)[0]

    def compute_cost(
        self, cost_ratio: float, cutoffs: FloatArray | float = CUTOFF_GRID
    ) -> FloatArray:
        """Return the mean cost per site at `cutoffs`, in units of one false positive."""
        confusion = self.counts.compute_confusion(cutoffs)
        # A criterion is maximized, so it is the negated cost.
        return -confusion.evaluate_criterion(make_cost_criterion(1, cost_ratio))

    def find_best_cutoff(self, criterion: Criterion) -> float:
        """Return the lowest cutoff of the grid that maximizes `criterion`."""
        return float(_select_grid_cutoffs(self.counts.compute_confusion(CUTOFF_GRID), criterion))

    def find_resampled_cutoffs(self, site_indices: IntArray, criterion: Criterion) -> FloatArray:
        """Return the best cutoff of each resample. `site_indices` has shape (resamples, sites)."""
        return _select_grid_cutoffs(self._compute_resampled_confusion(site_indices), criterion)

    def _compute_resampled_confusion(self, site_indices: IntArray) -> ConfusionArrays:
        """Return confusion counts of shape (resamples, cutoffs)."""
        resample_count = len(site_indices)
        bin_count = len(CUTOFF_GRID) + 1
        bin_indices = np.searchsorted(CUTOFF_GRID, self.probabilities, side="right")
        # Flatten (resample, class, bin), so that one `bincount` builds every histogram.
        class_bin_indices = self.labels * bin_count + bin_indices
        resample_offsets = 2 * bin_count * np.arange(resample_count)
        flat_indices = class_bin_indices[site_indices] + resample_offsets[:, None]
        histograms = np.bincount(
            flat_indices.ravel(), minlength=resample_count * 2 * bin_count
        ).astype(np.float64)
        bin_edges = np.concatenate([[0.0], CUTOFF_GRID])
        batch = ConfusionBatch.from_bin_weights(bin_edges, histograms.reshape(-1, 2, bin_count))
        # Drop the edge at 0, which is not on the grid.
        return ConfusionArrays(*(counts[:, 1:] for counts in batch.confusion))


def _select_grid_cutoffs(confusion: ConfusionArrays, criterion: Criterion) -> FloatArray:
    """Return the first cutoff along the last axis that maximizes `criterion`, up to rounding."""
    values = confusion.evaluate_criterion(criterion)
    best_indices = (values >= compute_tie_floor(values)).argmax(axis=-1)
    return np.asarray(CUTOFF_GRID[best_indices])


class SimulatedSites(NamedTuple):
    """The predictors and the observed occupancy of simulated sites."""

    design: FloatArray
    """The intercept and two predictors, of shape (3, sites)."""
    labels: BoolArray

    def fit_model(self) -> LogisticFit:
        """Fit a logistic regression of occupancy on the predictors."""
        return fit_logistic(self.design, self.labels)

    def predict_occupancy(self, model: LogisticFit) -> SitePredictions:
        """Return the predictions of `model` for these sites."""
        return SitePredictions(self.labels, model.predict_probabilities(self.design))


def simulate_sites(
    generator: RRandomGenerator, site_count: int, intercept: float
) -> SimulatedSites:
    """Simulate sites whose occupancy is logistic in two standard normal predictors."""
    x1 = generator.draw_normal(site_count)
    x2 = generator.draw_normal(site_count)
    probabilities = expit(intercept + _X1_COEFFICIENT * x1 + _X2_COEFFICIENT * x2)
    design = np.stack([np.ones(site_count), x1, x2])
    return SimulatedSites(design, generator.draw_bernoulli(probabilities))
