"""The columns that an analysis reads, and their roles."""

from collections.abc import Sequence

from costcut.base.errors import InputError, format_list
from costcut.base.limits import LIMITS
from costcut.config.cost_settings import CostSettings
from costcut.config.input_settings import InputSettings
from costcut.dataset.audit_columns import DECISION_LOG_COLUMNS
from costcut.dataset.dataset_settings import DatasetSettings, drop_none
from costcut.formula.cost_columns import list_cost_columns
from costcut.io.column_names import normalize_name
from costcut.io.read_options import ColumnRoles, ReadOptions
from costcut.validation.stacked_models import TUNING_CONFIG_COLUMN
lazy from costcut.formula.expressions import list_column_names
lazy from costcut.formula.terms import parse_formula

# Columns that no option names are read for the detectors.
_MAX_EXTRA_COLUMN_COUNT = 60


def list_outcome_names(input_settings: InputSettings) -> tuple[str, ...]:
    """Return the outcome option, then the formulas' response, whichever of them are given."""
    responses = [parse_formula(text).outcome for text in input_settings.formulas_by_name.values()]
    distinct_responses = {normalize_name(name): name for name in responses}.values()
    if len(distinct_responses) > 1:
        raise InputError(
            f"The formulas must share one outcome; got {format_list(distinct_responses)}. "
            "Analyse each outcome separately."
        )
    return drop_none(input_settings.outcome, *distinct_responses)


def list_optional_cost_columns(cost: CostSettings) -> Sequence[str]:
    """Return the columns that a cost expression may refer to, depending on how it parses."""
    return list_cost_columns(cost.cost_fp, cost.cost_fn, cost.action_cost)[1]


def build_read_options(
    settings: DatasetSettings,
    outcome_names: Sequence[str] = (),
    *,
    r_model_columns: Sequence[str] = (),
    deployed_columns: Sequence[str] = (),
) -> ReadOptions:
    """Return the options that read every column of the analysis from one table.

    `r_model_columns` are the R models' predictors, in R's spelling, which the table may not share.
    `deployed_columns` are the inputs of the deployed rule.
    """
    design = settings.design
    cost = settings.cost
    cost_columns, optional_cost_columns = list_cost_columns(
        cost.cost_fp, cost.cost_fn, cost.action_cost
    )
    formulas = [parse_formula(text) for text in settings.input.formulas_by_name.values()]
    formula_columns = [
        name
        for formula in formulas
        for variable in formula.all_variables
        for name in list_column_names(variable)
    ]
    predictors = [name for name in formula_columns if name not in outcome_names]
    has_dot = any(formula.has_dot for formula in formulas)
    # "." omits constant columns and identifiers, so a table may be wider than the model's limit.
    max_column_count = 2 * LIMITS["coefficients"] + len(formula_columns) if has_dot else None
    roles = ColumnRoles(
        score_columns=(*settings.prediction_columns, *predictors, *r_model_columns),
        cost_columns=(*cost_columns, *optional_cost_columns),
        outcome_columns=tuple(outcome_names),
        id_columns=settings.id_columns,
        frequency_column=design.count,
        is_missing_outcome_labeled=settings.input.blank_outcome in ("event", "non-event"),
        keep_duplicates=bool(design.distinct_rows or design.cluster),
    )
    filter_columns = (name for name, _ in design.where)
    return ReadOptions(
        categorical_columns=drop_none(*outcome_names, design.by, design.cluster, *filter_columns),
        numeric_columns=drop_none(
            *settings.prediction_columns, design.weight, design.count, *cost_columns
        ),
        untyped_columns=(
            *formula_columns,
            *settings.time_and_baseline_columns,
            *design.coords,
            *dict(design.subgroup),
            *settings.id_columns,
        ),
        optional_columns=(
            TUNING_CONFIG_COLUMN,
            *optional_cost_columns,
            *deployed_columns,
            *DECISION_LOG_COLUMNS,
        ),
        extra_column_limit=_MAX_EXTRA_COLUMN_COUNT,
        read_all_columns=has_dot or bool(r_model_columns),
        max_column_count=max_column_count,
        roles=roles,
        **settings.input.file_options,
    )
