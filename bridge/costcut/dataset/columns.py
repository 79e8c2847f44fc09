"""The typed arrays of one table."""

from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, cast

import numpy as np

from costcut.config.cost_settings import Cost
from costcut.dataset.categorical_columns import SubgroupColumn
from costcut.dataset.period_calendar import PeriodCalendar
from costcut.dataset.spatial_blocks import SpatialBlocks
from costcut.dataset.survival_times import SurvivalTimes
from costcut.inference.deployed_result import DeployedPredictions
from costcut.io.categorical import CategoricalColumn, OutcomeColumn
from costcut.io.recoding import CodesByLabel
from costcut.schema.notes import Note
from costcut.schema.stored_rule import ReferenceRange, SavedRModel
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, sample_row_values
from costcut.stats.calibration.logistic import expit, logit
from costcut.stats.samples.bin_edges import BinEdges
from costcut.stats.samples.observations import Observations
lazy from costcut.dataset.predictors import FormulaPredictors

type PredictorsByModel = dict[str, FormulaPredictors]


@dataclass(frozen=True)
class ScoreEncoding:
    """How a model's input values were converted to scores."""

    levels: list[str] = field(default_factory=list)
    """The levels of an ordered factor, which are scored 1, 2, 3 and so on."""
    missing_codes: list[float] = field(default_factory=list)
    value_labels: dict[str, CodesByLabel] = field(default_factory=dict)
    r_model: SavedRModel | None = None
    reference_ranges: list[ReferenceRange] = field(default_factory=list)
    """The ranges of an R model's numeric predictors."""


class InSampleRows(NamedTuple):
    """Rows that some prefitted models were trained on."""

    row_mask: BoolArray
    model_names: tuple[str, ...]
    note: Note
    """The caveat to report if too few other rows remain."""


@dataclass(frozen=True)
class Dataset:
    """Aligned columns. A missing number is NaN, and a missing code is -1."""

    outcome: OutcomeColumn
    scores: dict[str, FloatArray]
    score_encodings: dict[str, ScoreEncoding]
    groups: CategoricalColumn | None
    weights: FloatArray | None
    cluster_column: str | None
    """The column that the `cluster` option names, if it is set."""
    cluster_ids: IntArray | None
    costs: tuple[FloatArray | float, FloatArray | float] | None
    """The costs of a false positive and of a false negative."""
    action_cost: FloatArray | float | None
    survival_times: SurvivalTimes | None
    baseline_decisions: FloatArray | None
    """1 where a baseline column says to act."""
    baseline_labels: list[str]
    subgroups: list[SubgroupColumn]
    spatial_blocks: SpatialBlocks | None
    calendar: PeriodCalendar | None
    deployed_predictions: DeployedPredictions | None
    audit_weights: FloatArray | None
    """Inverse inclusion probabilities, which `weights` includes; 0 if an audit skipped the row."""
    logged_decisions: FloatArray | None
    """1 where an action list said to act."""
    predictors: PredictorsByModel
    """By model name."""
    notes: list[Note]
    filtered_row_count: int
    """The rows that the `where` option excluded."""
    in_sample_rows: list[InSampleRows]
    missing_masks: dict[str, BoolArray]
    """For each column in use that has missing values, except the outcome and the predictors."""
    predictor_missing_masks: dict[str, BoolArray]
    """The same for the formulas' columns, whose names may equal a model's."""
    frequencies: IntArray | None
    """For an aggregated table, the number of source rows in each row."""
    effective_size: FloatArray | None
    """For a weighted aggregated table, each row's Kish effective sample size."""
    bin_edges: dict[str, BinEdges] = field(default_factory=dict)

    def count_rows(self, selector: IntArray | slice = slice(None)) -> int:
        """Return the number of source rows in the selected rows."""
        if self.frequencies is None:
            return len(self.outcome.is_labeled[selector])
        return int(self.frequencies[selector].sum())

    def get_observations(
        self, selector: IntArray | slice, group_costs: tuple[Cost, Cost] = (1.0, 1.0)
    ) -> Observations:
        """Return the selected rows, with `group_costs` unless the whole table has costs."""
        cost_fp, cost_fn = self.costs or cast("tuple[float, float]", group_costs)
        observations = Observations(
            self.outcome.labels,
            cost_fp=cost_fp,
            cost_fn=cost_fn,
            weights=self.weights,
            cluster_ids=self.cluster_ids,
            frequencies=self.frequencies,
            effective_sizes=self.effective_size,
        )
        return observations.take_rows(selector)

    def compute_group_prevalence(
        self, observations: Observations, overall_prevalence: float | None
    ) -> float | None:
        """Return a group's true event rate, by shifting all groups' log odds equally."""
        if overall_prevalence is None or self.groups is None:
            return overall_prevalence
        group_rate = np.average(observations.labels, weights=observations.weights)
        return float(expit(logit(overall_prevalence) + logit(group_rate) - logit(self.event_rate)))

    def get_non_missing_values(self, values: FloatArray) -> FloatArray:
        """Return a column without its NaNs. An aggregated one is sampled by its frequencies."""
        values = sample_row_values(values, self.frequencies)
        return values[~np.isnan(values)]

    def list_missing_masks(self) -> list[tuple[str, BoolArray]]:
        """Return the name and mask of each column with missing values, including predictors."""
        return [*self.missing_masks.items(), *self.predictor_missing_masks.items()]

    @cached_property
    def event_rate(self) -> float:
        """The weighted event rate of the labeled rows."""
        input_weights = 1 if self.weights is None else np.nan_to_num(self.weights)
        weights = self.outcome.is_labeled * input_weights
        return float(np.average(self.outcome.labels, weights=weights))

    @property
    def is_complete(self) -> BoolArray:
        """Whether each row has every value, ignoring the outcome and the scores."""
        masks = [mask for name, mask in self.missing_masks.items() if name not in self.scores]
        masks += self.predictor_missing_masks.values()
        return ~reduce(np.logical_or, masks, np.zeros(len(self.outcome.is_labeled), np.bool_))
