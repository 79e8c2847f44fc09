"""Selection of a group's evaluation rows, and of each model's predictions for them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import get_display_name
from costcut.config.input_settings import InputSettings
from costcut.dataset.columns import Dataset, ScoreEncoding
from costcut.dataset.exclusions import (
    Exclusions,
    RowSelector,
    filter_row_selector,
    select_row_indices,
)
from costcut.dataset.group_checks import check_sufficient_data
from costcut.dataset.group_data import GroupData, ModelPredictions, SplitDecisions, UnweightedGroup
from costcut.dataset.grouping import GroupRows
from costcut.dataset.training_split import find_training_overlap, select_training_rows
from costcut.inference.deployed_result import DeployedResult
from costcut.schema.stored_rule import FittedFormula
from costcut.stats.adjustment.censoring_weights import CensoringWeights
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.stats.comparison.model_evaluator import EvaluationOptions
from costcut.stats.policies.decision_rule import DecisionRule
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import ScoredSample
lazy from costcut.formula.formula_model import (
    FormulaModel,
    ModelData,
    fit_formula_model,
    predict_probabilities,
)
lazy from costcut.inference.rule_selection import SelectedRule

# The quantiles that bound a score's range over the whole table, robustly to outliers.
_SCORE_RANGE_QUANTILES = (0.01, 0.99)


@dataclass(frozen=True, kw_only=True)
class _RowSplit:
    """A group's usable rows, split by whether their outcome is known."""

    labeled_rows: RowSelector
    unlabeled_rows: IntArray
    """With survival times, the censored rows."""
    evaluation_rows: RowSelector
    """The labeled rows, followed by any censored rows."""
    labeled: Observations
    unlabeled: Observations
    censoring_estimator: CensoringWeights | None


@dataclass(frozen=True, kw_only=True)
class GroupBuilder:
    """Builds each group's samples from one dataset."""

    dataset: Dataset
    training_dataset: Dataset | None
    deployed_result: DeployedResult | None
    input_settings: InputSettings
    prevalence: float | None
    """The true event rate over all groups, if it was stated."""
    options_by_model: dict[str, EvaluationOptions]

    def build_group(
        self, rows: GroupRows, exclusion_masks: dict[str, BoolArray]
    ) -> UnweightedGroup:
        """Build the group of `rows`, without those that `exclusion_masks` marks by reason."""
        dataset = self.dataset
        masks = exclusion_masks | {"zero_weight": rows.has_zero_weight}
        if dataset.audit_weights is not None:
            masks["unaudited"] = dataset.audit_weights[rows.selector] == 0
        is_usable = rows.is_complete & ~reduce(np.logical_or, masks.values())

        training_data = {
            name: select_training_rows(self.training_dataset, self.prevalence, rows.group, name)
            for name in dataset.predictors
        }
        masks["training"], in_sample_notes = find_training_overlap(
            dataset, rows.selector, is_usable, training_data
        )
        is_usable &= ~masks["training"]
        split = self._split_rows(rows, is_usable)
        check_sufficient_data(split.labeled, dataset, rows.selector)
        prevalence = dataset.compute_group_prevalence(split.labeled, self.prevalence)

        action_cost = None
        if dataset.action_cost is not None:
            table_length = len(dataset.outcome.is_labeled)
            action_cost = np.broadcast_to(dataset.action_cost, table_length)[split.labeled_rows]
        predictions = {name: self._select_predictions(name, split) for name in rows.model_names}
        # These make a fit independent of the order of rows that tie on its own columns.
        tie_breakers = [] if action_cost is None else [action_cost]
        tie_breakers += [model.sample.scores for model in predictions.values()]
        fitted_models = {}
        for name in dataset.predictors:
            fitted_models[name] = self._fit_formula(name, split, training_data[name], tie_breakers)
            predictions[name] = self._build_formula_predictions(name, fitted_models[name], split)

        spatial_blocks = dataset.spatial_blocks
        group_data = GroupData(
            group=rows.group,
            exclusions=self._build_exclusions(rows, masks),
            costs=rows.costs,
            action_cost=action_cost,
            predictions=predictions,
            input_weights=split.labeled.weights,
            prevalence=prevalence,
            subgroups=[
                column._replace(codes=column.codes[split.evaluation_rows])
                for column in dataset.subgroups
            ],
            spatial_blocks=spatial_blocks and spatial_blocks.take_rows(split.labeled_rows),
            fitted_models=fitted_models,
        )
        return UnweightedGroup(
            group_data=self._add_baseline(group_data, split.evaluation_rows),
            in_sample_notes=in_sample_notes,
            survival_times=dataset.survival_times,
            censoring_estimator=split.censoring_estimator,
            baseline_decisions=self._split_baseline_decisions(rows.group, split),
        )

    @cached_property
    def _table_score_ranges(self) -> dict[str, FloatArray]:
        """Each score's range over all groups, which tells a narrow group from a truncated one."""
        if self.dataset.groups is None:
            return {}
        ranges = {}
        for name, scores in self.dataset.scores.items():
            values = self.dataset.get_non_missing_values(scores)
            if len(values):
                ranges[name] = np.quantile(values, _SCORE_RANGE_QUANTILES)
        return ranges

    def _split_rows(self, rows: GroupRows, is_usable: BoolArray) -> _RowSplit:
        dataset = self.dataset
        times = dataset.survival_times
        is_labeled = dataset.outcome.is_labeled[rows.selector]
        is_unlabeled = ~is_labeled if times is None else times.is_censored[rows.selector]
        labeled_rows = filter_row_selector(rows.selector, is_usable & is_labeled)
        unlabeled_rows = select_row_indices(rows.selector, is_usable & is_unlabeled)
        evaluation_rows = labeled_rows
        censoring_estimator = None
        if times is not None:
            labeled_indices = select_row_indices(rows.selector, is_usable & is_labeled)
            evaluation_rows = np.append(labeled_indices, unlabeled_rows)
            censoring_estimator = times.build_censoring_weights(
                labeled_indices, unlabeled_rows, dataset.weights
            )
        return _RowSplit(
            labeled_rows=labeled_rows,
            unlabeled_rows=unlabeled_rows,
            evaluation_rows=evaluation_rows,
            labeled=dataset.get_observations(labeled_rows, rows.costs),
            unlabeled=dataset.get_observations(unlabeled_rows, rows.costs),
            censoring_estimator=censoring_estimator,
        )

    def _build_exclusions(self, rows: GroupRows, masks: dict[str, BoolArray]) -> Exclusions:
        dataset = self.dataset
        has_no_outcome = ~dataset.outcome.is_labeled[rows.selector]
        if dataset.survival_times is not None:
            has_no_outcome &= ~dataset.survival_times.is_censored[rows.selector]
        masks = masks | {"no_value": ~rows.is_complete, "no_outcome": has_no_outcome}
        return Exclusions.from_masks(rows.selector, masks, dataset.outcome, dataset.frequencies)

    def _select_predictions(self, name: str, split: _RowSplit) -> ModelPredictions:
        """Return the group's predictions from a column of scores or a saved R model."""
        options = self.options_by_model[name]
        direction = self.input_settings.get_direction(name)
        to_risk_scores = DecisionRule(direction=direction).to_risk_scores
        if name in self._table_score_ranges:
            low, high = to_risk_scores(self._table_score_ranges[name])[::direction].tolist()
            options = replace(options, table_score_range=(low, high))
        scores = self.dataset.scores[name]
        bin_edges = self.dataset.bin_edges.get(name)
        unlabeled = None
        if len(split.unlabeled):
            unlabeled = ScoredSample.from_observations(
                split.unlabeled, to_risk_scores(scores[split.unlabeled_rows]), bin_edges
            )
        return ModelPredictions(
            kind="prob" if options.is_probability else "score",
            sample=ScoredSample.from_observations(
                split.labeled, to_risk_scores(scores[split.labeled_rows]), bin_edges
            ),
            options=options,
            notes=self.dataset.notes,
            unlabeled=unlabeled,
            direction=direction,
            score_coding=self.dataset.score_encodings.get(name, ScoreEncoding()),
        )

    def _fit_formula(
        self,
        name: str,
        split: _RowSplit,
        training_data: ModelData | None,
        tie_breakers: list[FloatArray],
    ) -> FormulaModel:
        observations = split.labeled
        if split.censoring_estimator is not None:
            censoring_weights = split.censoring_estimator.compute_weights()
            observations = replace(observations, weights=censoring_weights)
        prevalence = self.dataset.compute_group_prevalence(observations, self.prevalence)
        observations = observations.reset_cluster_ids().reweight_to_prevalence(prevalence)
        predictors = self.dataset.predictors[name]
        row_indices = np.arange(len(self.dataset.outcome.is_labeled))[split.labeled_rows]
        evaluation_data = ModelData(predictors.frame.take_rows(row_indices), observations)
        return fit_formula_model(
            predictors.formula, predictors.dot_columns, evaluation_data, training_data, tie_breakers
        )

    def _build_formula_predictions(
        self, name: str, model: FormulaModel, split: _RowSplit
    ) -> ModelPredictions:
        predictors = self.dataset.predictors[name]
        training_path = self.input_settings.train
        fitted_formula = FittedFormula(
            predictors.formula_text,
            predictors.dot_columns,
            predictors.formula.columns,
            model.design_info.levels,
            model.design_info.transform_state,
            model.coefficients,
            None if training_path is None else get_display_name(training_path),
        )
        numeric_predictors = model.evaluation_frame.numeric_columns
        unlabeled = None
        if len(split.unlabeled):
            frame = predictors.frame.take_rows(split.unlabeled_rows)
            numeric_predictors = {
                column: np.append(values, frame.numeric_columns[column])
                for column, values in numeric_predictors.items()
            }
            probabilities = predict_probabilities(fitted_formula, predictors.formula, frame)
            # A level that no labeled row has gets the median prediction.
            median = float(np.median(model.predictions))
            probabilities = np.where(np.isnan(probabilities), median, probabilities)
            unlabeled = ScoredSample.from_observations(split.unlabeled, probabilities)
        options = self.options_by_model[name]
        if model.in_sample_predictions is not None:
            in_sample = ScoredSample.from_observations(split.labeled, model.in_sample_predictions)
            options = replace(options, in_sample_predictions=in_sample)
        return ModelPredictions(
            kind="formula",
            sample=ScoredSample.from_observations(split.labeled, model.predictions),
            options=options,
            notes=self.dataset.notes + predictors.notes + model.notes,
            unlabeled=unlabeled,
            formula=fitted_formula,
            numeric_predictors=numeric_predictors,
            score_coding=ScoreEncoding(value_labels=predictors.value_labels),
        )

    def _get_deployed_baseline(self, group: str | None) -> SelectedRule | None:
        """Return the deployed rule of `group` if it is the group's baseline."""
        deployed = self.deployed_result
        if deployed and deployed.get_stored_rule(group):
            return deployed.get_selected_rule(group)
        return None

    def _add_baseline(self, group_data: GroupData, evaluation_rows: RowSelector) -> GroupData:
        """Name the baseline: a deployed rule, else a yes/no column, else a champion model."""
        dataset = self.dataset
        deployed_rule = self._get_deployed_baseline(group_data.group)
        if deployed_rule and dataset.deployed_predictions:
            return replace(
                group_data,
                baseline_name=deployed_rule.result.model,
                baseline_decisions=dataset.deployed_predictions.decisions[evaluation_rows],
            )
        column = self.input_settings.baseline_column
        if column and dataset.baseline_decisions is not None:
            return replace(
                group_data,
                baseline_name=column[0],
                baseline_decisions=dataset.baseline_decisions[evaluation_rows] == 1,
                baseline_labels=dataset.baseline_labels,
            )
        champion = self.input_settings.champion
        if not champion:
            return group_data
        if champion not in group_data.predictions:
            raise InputError(
                f"The {format_option('baseline')} model, {quote_text(champion)}, has no "
                "prediction in this group."
            )
        return replace(
            group_data, baseline_name=champion, champion=group_data.predictions[champion]
        )

    def _split_baseline_decisions(
        self, group: str | None, split: _RowSplit
    ) -> SplitDecisions | None:
        """Return the baseline's decisions, which may explain which outcomes are missing."""
        decisions: FloatArray | BoolArray | None = self.dataset.baseline_decisions
        deployed_rule = self._get_deployed_baseline(group)
        if deployed_rule and self.deployed_result and self.dataset.deployed_predictions:
            # An evaluated model's cutoff already shows in the pattern of missing outcomes.
            if self.deployed_result.is_model_evaluated(deployed_rule):
                return None
            decisions = self.dataset.deployed_predictions.decisions
        if decisions is None:
            return None
        return SplitDecisions(
            decisions[split.labeled_rows] == 1, decisions[split.unlabeled_rows] == 1
        )
