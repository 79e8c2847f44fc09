"""The dataset stage: from loaded tables to typed arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError
from costcut.config.cost_settings import CostSettings
from costcut.config.parsers import CostColumn
from costcut.dataset.audit_columns import read_logged_decisions
from costcut.dataset.categorical_columns import (
    BaselineDecisions,
    build_empty_column_error,
    read_group_column,
    read_subgroup_column,
    read_validated_baseline,
)
from costcut.dataset.columns import Dataset
from costcut.dataset.dataset_settings import DatasetSettings
from costcut.dataset.loading import LoadedTable, TableLoaders, load_table, load_training_table
from costcut.dataset.model_scores import check_prediction_column, read_model_scores
from costcut.dataset.period_calendar import PeriodCalendar
from costcut.dataset.sampling_design import build_sampling_design, read_design_columns
from costcut.dataset.spatial_blocks import SpatialBlocks, compute_residuals
from costcut.dataset.survival_times import SurvivalTimes, read_survival_outcome
from costcut.formula.cost_columns import read_cost
from costcut.inference.deployed_result import DeployedResult
from costcut.io.categorical import CategoricalColumn, OutcomeColumn, read_outcome
from costcut.io.dates import read_dates
from costcut.io.numeric_columns import read_probabilities
from costcut.io.table import Table
from costcut.schema.notes import Note
from costcut.stats.arrays import BoolArray, FloatArray
from costcut.validation.value_repetition import RowAttributes
lazy from costcut.dataset.predictors import (
    FormulaPredictors,
    compute_pilot_predictions,
    read_predictors,
    read_trained_predictors,
)
lazy from costcut.geo.points import Points
lazy from costcut.rbridge.saved_model import RModel


class Datasets(NamedTuple):
    """The datasets of one analysis."""

    evaluation: Dataset
    training: Dataset | None


class _Outcomes(NamedTuple):
    """The outcome of each row, and its time."""

    outcome: OutcomeColumn
    survival_times: SurvivalTimes | None
    calendar: PeriodCalendar | None


class _Costs(NamedTuple):
    """The costs, each either a constant or a value per row."""

    misclassification: tuple[FloatArray | float, FloatArray | float] | None
    action: FloatArray | float | None
    values_by_column: dict[str, FloatArray]


def read_datasets(
    loaders: TableLoaders,
    settings: DatasetSettings,
    r_models: Mapping[str, RModel],
    deployed: DeployedResult | None,
) -> Datasets:
    """Load, validate and parse the evaluation table, and the training table if there is one."""
    r_model_columns = [name for model in r_models.values() for name in model.predictor_columns]
    deployed_columns = deployed.input_columns if deployed else []
    loaded = load_table(loaders, settings, r_model_columns, deployed_columns)
    training = None
    if loaders.train is not None:
        loaded_training = load_training_table(loaders.train, settings)
        training_settings = _build_training_settings(settings, loaded_training.table)
        training = _build_dataset(loaded_training, training_settings, {}, None, None)
        _check_columns_not_empty(training)

    dataset = _build_dataset(loaded, settings, r_models, deployed, training)
    if settings.design.coords:
        dataset = _add_spatial_blocks(dataset, loaded.table, settings)
    _check_columns_not_empty(dataset)
    if dataset.frequencies is None:  # Aggregation has checked a sample of the source rows.
        for name in settings.prediction_columns:
            values = dataset.scores[name]
            check_prediction_column(loaded.table, name, values, dataset.outcome, settings.input)
    return Datasets(dataset, training)


def _build_training_settings(settings: DatasetSettings, table: Table) -> DatasetSettings:
    """Keep only the options that a fit uses. Groups and weights apply if `table` has them."""

    def filter_column_name(name: str | None) -> str | None:
        return name if name and table.has_column(name) else None

    # An unnamed formula's name depends on the other models, so fix it before removing them.
    formulas = tuple(f"{name}: {text}" for name, text in settings.input.formulas_by_name.items())
    return DatasetSettings(
        input=replace(settings.input, prob=(), score=(), formula=formulas, baseline=None),
        cost=replace(settings.cost, cost_fp=None, cost_fn=None, action_cost=None),
        design=replace(
            settings.design,
            by=filter_column_name(settings.design.by),
            weight=filter_column_name(settings.design.weight),
            cluster=None,
            subgroup=(),
            distinct_rows=True,
        ),
        monitoring=replace(settings.monitoring, date=None),
    )


def _build_dataset(
    loaded: LoadedTable,
    settings: DatasetSettings,
    r_models: Mapping[str, RModel],
    deployed: DeployedResult | None,
    training: Dataset | None,
) -> Dataset:
    """Parse every column of `loaded` that the options name, except the coordinates."""
    table = loaded.table
    design = settings.design
    match_case = settings.input.match_case
    scale = settings.input.scale or 1
    probabilities = {name: read_probabilities(table, name, scale) for name in settings.input.prob}
    groups = read_group_column(table, design.by, match_case=match_case) if design.by else None
    outcomes = _read_outcomes(loaded, settings)
    outcome, survival_times, calendar = outcomes
    models = read_model_scores(table, probabilities, outcome, r_models, settings.input)
    design_columns = read_design_columns(table, design)
    costs = _read_costs(table, settings.cost)
    baseline = _read_baseline(table, outcomes, settings.input.baseline_column)
    deployed_predictions = deployed.apply_rules(table, groups, models.scores) if deployed else None

    missing_masks = _find_missing_numbers(
        [
            (design.weight, design_columns.weights),
            (settings.baseline_column_name, baseline.decisions),
            *costs.values_by_column.items(),
            *models.scores.items(),
            ("the rule in use", deployed_predictions.scores if deployed_predictions else None),
        ]
    )
    if calendar is not None:
        missing_masks[str(settings.monitoring.date)] = np.isnat(calendar.days)
    if design_columns.cluster_ids is not None:
        missing_masks[str(design.cluster)] = design_columns.cluster_ids < 0

    first_scores = next(iter(models.scores.values()), None)
    attributes = RowAttributes(outcome, first_scores, groups.codes if groups else None)
    sampling = build_sampling_design(table, design_columns, attributes, settings)
    predictors = _read_all_predictors(loaded, settings, training, sampling.subject_column_index)
    predictor_missing_masks = {
        name: mask
        for formula in predictors.values()
        for name, mask in formula.frame.missing_masks.items()
    }
    merge_notes = _list_merged_label_notes(groups, predictors.values())
    return Dataset(
        outcome=outcome,
        scores=models.scores,
        score_encodings=models.encodings,
        groups=groups,
        weights=sampling.weights,
        cluster_column=design.cluster,
        cluster_ids=sampling.cluster_ids,
        costs=costs.misclassification,
        action_cost=costs.action,
        survival_times=survival_times,
        baseline_decisions=baseline.decisions,
        baseline_labels=baseline.labels,
        subgroups=[
            read_subgroup_column(table, name, edges, match_case=match_case)
            for name, edges in design.subgroup
        ],
        spatial_blocks=None,
        calendar=calendar,
        deployed_predictions=deployed_predictions,
        audit_weights=sampling.audit_weights,
        logged_decisions=read_logged_decisions(table) if deployed or calendar else None,
        predictors=predictors,
        notes=[*loaded.notes, *models.notes, *baseline.notes, *sampling.notes, *merge_notes],
        filtered_row_count=loaded.filtered_row_count,
        in_sample_rows=models.in_sample_rows,
        missing_masks=_drop_empty_masks(missing_masks),
        predictor_missing_masks=_drop_empty_masks(predictor_missing_masks),
        frequencies=table.frequencies,
        effective_size=table.effective_size,
    )


def _read_outcomes(loaded: LoadedTable, settings: DatasetSettings) -> _Outcomes:
    table = loaded.table
    name = loaded.outcome_column
    monitoring = settings.monitoring
    calendar = None
    if monitoring.date:
        dates = read_dates(table, monitoring.date, monitoring.date_order)
        calendar = PeriodCalendar.from_dates(dates, monitoring)
    if settings.input.time:
        outcome, survival_times = read_survival_outcome(table, name, settings.input)
        return _Outcomes(outcome, survival_times, calendar)
    try:
        outcome = read_outcome(table, name, settings.input.event, settings.input.blank_outcome)
    except InputError:
        if calendar is None or not calendar.is_immature.all():
            raise
        # No outcome is due yet, so the column need not have both classes.
        all_false = np.zeros(len(table), np.bool_)
        outcome = OutcomeColumn(name, all_false, all_false, settings.input.event or "1", "")
    return _Outcomes(outcome, None, calendar)


def _read_costs(table: Table, cost_settings: CostSettings) -> _Costs:
    values_by_column = {}

    def read_values(cost: float | CostColumn, *, allow_zero: bool = False) -> FloatArray | float:
        values = read_cost(table, cost, allow_zero=allow_zero)
        if isinstance(cost, CostColumn):
            values_by_column[cost.column] = np.asarray(values)
        return values

    misclassification = None
    if cost_settings.cost_fp is not None and cost_settings.cost_fn is not None:
        misclassification = read_values(cost_settings.cost_fp), read_values(cost_settings.cost_fn)
    action = None
    if cost_settings.action_cost is not None:
        action = read_values(cost_settings.action_cost, allow_zero=True)
    return _Costs(misclassification, action, values_by_column)


def _read_baseline(
    table: Table, outcomes: _Outcomes, baseline_column: tuple[str, str | None] | None
) -> BaselineDecisions:
    if baseline_column is None:
        return BaselineDecisions(None, [], [])
    outcome = outcomes.outcome
    if outcomes.survival_times is not None:
        # A censored row had no event for as long as it was observed.
        is_observed = outcome.is_labeled | outcomes.survival_times.is_censored
        outcome = replace(outcome, is_labeled=is_observed)
    name, acting_label = baseline_column
    return read_validated_baseline(table, name, acting_label, outcome)


def _read_all_predictors(
    loaded: LoadedTable,
    settings: DatasetSettings,
    training: Dataset | None,
    subject_column_index: int | None,
) -> dict[str, FormulaPredictors]:
    formulas = settings.input.formulas_by_name
    if training is None:
        return {
            name: read_predictors(loaded, text, settings, subject_column_index)
            for name, text in formulas.items()
        }
    match_case = settings.input.match_case
    return {
        name: read_trained_predictors(
            loaded.table, training.predictors[name], match_case=match_case
        )
        for name in formulas
    }


def _find_missing_numbers(
    columns: Iterable[tuple[str | None, FloatArray | None]],
) -> dict[str, BoolArray]:
    return {str(name): np.isnan(values) for name, values in columns if values is not None}


def _drop_empty_masks(masks: dict[str, BoolArray]) -> dict[str, BoolArray]:
    return {name: mask for name, mask in masks.items() if mask.any()}


def _check_columns_not_empty(dataset: Dataset) -> None:
    for name, is_missing in dataset.list_missing_masks():
        if is_missing.all():
            raise build_empty_column_error(name)


def _list_merged_label_notes(
    groups: CategoricalColumn | None, predictors: Iterable[FormulaPredictors]
) -> list[Note]:
    """Return a note if different spellings were merged into one group or factor level."""
    factors = {
        variable: factor
        for formula in predictors
        for variable, factor in formula.frame.factors.items()
    }
    columns = [column for column in (groups, *factors.values()) if column is not None]
    merged = [spellings for column in columns for spellings in column.merged_spellings]
    if not merged:
        return []
    return [Note.from_code("merged_labels", spellings=merged[0], others=len(merged) > 1)]


def _add_spatial_blocks(dataset: Dataset, table: Table, settings: DatasetSettings) -> Dataset:
    """Cluster the rows in spatial blocks, sized by the first model's residual autocorrelation."""
    outcome = dataset.outcome
    scores = next(iter(dataset.scores.values()), None)
    if scores is None:
        masks = [mask for _, mask in dataset.list_missing_masks()]
        scores = compute_pilot_predictions(next(iter(dataset.predictors.values())), outcome, masks)
    if scores is not None and settings.input.lower_is_riskier and not settings.input.prob:
        scores = -scores
    group_codes = dataset.groups.codes if dataset.groups else None
    residuals = compute_residuals(outcome.labels, outcome.is_labeled, scores, group_codes)
    design = settings.design
    blocks = SpatialBlocks.from_points(
        Points.from_table(table, design), design, residuals, dataset.cluster_ids
    )
    missing_masks = dataset.missing_masks | {design.coords[0]: blocks.block_ids < 0}
    return replace(
        dataset,
        spatial_blocks=blocks,
        cluster_ids=blocks.block_ids,
        missing_masks=_drop_empty_masks(missing_masks),
    )
