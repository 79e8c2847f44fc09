"""The evaluation rows of each group, and each model's predictions for them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from costcut.config.cost_settings import Cost
from costcut.dataset.categorical_columns import SubgroupColumn
from costcut.dataset.columns import ScoreEncoding
from costcut.dataset.exclusions import Exclusions
from costcut.dataset.spatial_blocks import SpatialBlocks
from costcut.dataset.survival_times import SurvivalTimes
from costcut.schema.analysis import SkippedEvaluation
from costcut.schema.notes import Note
from costcut.schema.stored_rule import FittedFormula, ModelKind
from costcut.stats.adjustment.censoring_strata import CensoringAdjustment
from costcut.stats.adjustment.censoring_weights import CensoringWeights
from costcut.stats.adjustment.weighting_classes import WeightingClasses
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.comparison.model_evaluator import EvaluationOptions
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.formula.formula_model import FormulaModel

type FormulaModelsByName = dict[str, FormulaModel]


@dataclass(frozen=True)
class ModelPredictions:
    """One model's predictions for a group's rows."""

    kind: ModelKind
    sample: ScoredSample
    """The rows with a known outcome."""
    options: EvaluationOptions
    notes: list[Note]
    unlabeled: ScoredSample | None
    """The rows that lack only their outcome. Until weighting, these are any censored rows."""
    direction: int = 1
    """-1 if the user's scores were negated, so that a higher score is riskier."""
    formula: FittedFormula | None = None
    numeric_predictors: dict[str, FloatArray] = field(default_factory=dict)
    """A formula's numeric columns, for the labeled rows and then the unlabeled ones."""
    score_coding: ScoreEncoding = field(default_factory=ScoreEncoding)
    censoring: CensoringAdjustment | None = None

    @property
    def evaluation_sample(self) -> ScoredSample:
        """The rows with a known outcome, followed by any censored rows."""
        return self.censoring.all_rows if self.censoring else self.sample

    @property
    def all_scored_rows(self) -> ScoredSample:
        """Every row that has a score, unweighted and labeled as a non-event."""
        samples = [self.evaluation_sample]
        if self.unlabeled is not None:
            samples.append(self.unlabeled)
        unweighted_samples = [
            ScoredSample.from_unweighted(
                np.zeros(len(sample), np.bool_), sample.scores, sample.frequencies
            )
            for sample in samples
        ]
        combined = ScoredSample.concatenate_samples(unweighted_samples)
        return replace(combined, bin_edges=self.sample.bin_edges)

    def reweight_within_strata(
        self, stratum_codes: IntArray, stratum_count: int
    ) -> tuple[ScoredSample, IntArray | None, BoolArray]:
        """Re-estimate the censoring weights within strata of `evaluation_sample`.

        Returns the reweighted sample, the strata of its weights (None without censoring), and
        whether each given stratum has no row that was followed to the horizon.
        """
        if self.censoring is None:
            return self.sample, None, np.zeros(stratum_count, np.bool_)
        estimator = self.censoring.estimator
        strata = self.censoring.combine_strata(stratum_codes)
        weights = estimator.compute_weights(strata, fallback_weights=self.censoring.weights)
        is_unfollowed = estimator.find_unfollowed_strata(stratum_codes, stratum_count)
        return replace(self.sample, weights=weights), strata, is_unfollowed


@dataclass(frozen=True)
class GroupData:
    """One group, ready to evaluate. Its models share their rows, so comparisons are paired."""

    group: str | None
    exclusions: Exclusions
    costs: tuple[Cost, Cost]
    """The costs of a false positive and a false negative, as they were stated."""
    action_cost: FloatArray | None
    predictions: dict[str, ModelPredictions]
    input_weights: FloatArray | None
    """The labeled rows' weights before any adjustment."""
    prevalence: float | None
    """This group's true event rate, if one was stated."""
    subgroups: list[SubgroupColumn]
    spatial_blocks: SpatialBlocks | None
    """The blocks of the labeled rows."""
    fitted_models: FormulaModelsByName
    """Each formula's fit, which the cross-check repeats."""
    weighting_classes: WeightingClasses | None = None
    """The classes within which labeled rows were reweighted to represent unlabeled ones."""
    baseline_name: str | None = None
    """The column, champion model or deployed model that makes the current decisions."""
    baseline_decisions: BoolArray | None = None
    """For each evaluation row, if the baseline is a column or a deployed rule."""
    baseline_labels: list[str] = field(default_factory=list)
    """The baseline column's labels, if the one that means acting was named."""
    champion: ModelPredictions | None = None
    """The baseline's predictions, if it is one of the models."""

    def select_model(self, name: str) -> Self:
        """Return only what the evaluation of model `name` needs, which a worker is sent."""
        return replace(self, predictions={name: self.predictions[name]}, fitted_models={})


class SplitDecisions(NamedTuple):
    """A policy's decisions on a group's labeled rows and on its unlabeled rows."""

    labeled: BoolArray
    unlabeled: BoolArray


@dataclass(frozen=True, kw_only=True)
class UnweightedGroup:
    """The input of the weights stage: a group with its input weights, and what adjusts them."""

    group_data: GroupData
    in_sample_notes: dict[str, Note]
    """For each model that can only be evaluated on its training rows."""
    survival_times: SurvivalTimes | None
    censoring_estimator: CensoringWeights | None
    baseline_decisions: SplitDecisions | None
    """Present if the baseline may determine whose outcome is observed."""


@dataclass(frozen=True)
class GroupedData:
    """All the groups of an analysis."""

    evaluable: list[GroupData]
    skipped: list[SkippedEvaluation]
    ungrouped_row_count: int
    """The rows whose group is missing."""

    @property
    def model_predictions(self) -> list[ModelPredictions]:
        """The predictions of every model in every evaluable group."""
        return [
            predictions
            for group_data in self.evaluable
            for predictions in group_data.predictions.values()
        ]

    @property
    def max_sample_length(self) -> int:
        """The length of the longest labeled sample."""
        return max((len(predictions.sample) for predictions in self.model_predictions), default=0)
