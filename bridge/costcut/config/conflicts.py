"""Validation of combinations of options."""

import math
from collections.abc import Mapping

from costcut.base.errors import InputError, format_list
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.config.parsers import CostColumn, format_percentage_hint
from costcut.config.settings import Settings

_MAX_COST_RATIO = 1e9


def check_analysis_options(settings: Settings, *, requires_costs: bool = True) -> None:
    """Raise an InputError unless `settings` describe a complete and consistent analysis."""
    _check_model_options(settings)
    _check_exclusive_options(settings, "cluster", "distinct_rows", "Give one, not both.")
    _check_current_cutoff(settings)
    _check_time_options(settings)
    _check_no_scoring_options(settings)
    if not settings.design.coords:
        hint = "Name the columns of each row's x and y coordinates."
        _reject_dependent_options(settings, ("raster", "crs", "block_size"), "coords", hint)
    _check_time_to_event_design(settings)
    _check_model_costs(settings)
    _check_baseline_options(settings)
    _check_subgroups(settings)
    check_cost_options(settings, requires_costs=requires_costs)
    check_currency_option(settings)
    check_capacity_options(settings)


def check_cost_options(settings: Settings, *, requires_costs: bool = True) -> None:
    """Raise an InputError unless the misclassification costs are stated in exactly one way."""
    cost = settings.cost
    if requires_costs and not cost.has_costs:
        raise InputError(
            f"A cost ratio is required: {format_option('cost_ratio', 4)} means that one false "
            "negative (a missed event) costs as much as 4 false positives (wasted actions). "
            "There is no default. If you cannot state one yet, run the shell command "
            "`costcut rules`."
        )
    if cost.cost_ratio and (cost.cost_fp or cost.cost_fn):
        raise InputError(
            f"Give {format_option('cost_ratio')}, or {format_option('cost_fp')} with "
            f"{format_option('cost_fn')}, but not both; "
            f"got {_format_values(settings, 'cost_ratio', 'cost_fp', 'cost_fn')}."
        )
    if (cost.cost_fp is None) != (cost.cost_fn is None):
        raise InputError(
            f"{format_option('cost_fp')} and {format_option('cost_fn')} go together; "
            f"got only {_format_values(settings, 'cost_fp', 'cost_fn')}. "
            f"Give both, or use {format_option('cost_ratio')}."
        )
    _check_group_ratios(settings)
    _check_ratio_bounds(settings)


def check_currency_option(settings: Settings) -> None:
    """Raise an InputError if a currency is set although the costs are only a ratio."""
    if settings.report.currency and settings.cost.cost_fp is None:
        raise InputError(
            f"{format_option('currency')} needs amounts, but a cost ratio has no unit; "
            f"got {_format_values(settings, 'currency', 'cost_ratio', 'cost_ratio_range')}. "
            f"Give {format_option('cost_fp')} and {format_option('cost_fn')}, "
            f"or remove {format_option('currency')}."
        )


def check_capacity_options(settings: Settings) -> None:
    """Raise an InputError if the resource limits or the audit options conflict."""
    _check_exclusive_options(settings, "capacity", "budget", "Give one, not both.")
    _check_exclusive_options(settings, "audit", "holdout", "Give one, not both.")
    if (settings.cost.budget is None) != (settings.cost.action_cost is None):
        hint = "Give both the total to spend and the cost of acting on each row."
        raise _build_incomplete_pair_error(settings, "budget", "action_cost", hint)


def override_report_options(settings: Settings, options: Mapping[str, object]) -> Settings:
    """Return `settings` updated with `options`, which may only affect the report and R."""
    overrides = Settings.from_allowed_options(("report", "r"), options)
    settings = settings.replace_options(**{name: overrides.get_option(name) for name in options})
    if overrides.report.currency:
        check_currency_option(settings)
    return settings


def _check_model_options(settings: Settings) -> None:
    """Require an outcome, uniquely named models, and the option that each modifier applies to."""
    inputs = settings.input
    models = inputs.models
    check_limit("models", len(models), "The analysis", "Compare them in batches.")
    if not models:
        raise InputError(
            f"No model is given. Name a column of probabilities with {format_option('prob')}, or "
            f"use {format_option('score')}, {format_option('formula')} or "
            f"{format_option('r_model')}."
        )
    if not (inputs.outcome or inputs.formula or inputs.r_model):
        raise InputError(f"No outcome is given. Name its column with {format_option('outcome')}.")
    if not inputs.r_model:
        _reject_dependent_options(settings, ("r_class",), "r_model", "Add an R model.")
    duplicate_names = sorted({name for name in models if models.count(name) > 1})
    if duplicate_names:
        raise InputError(
            f"Model names must be unique; got {format_list(duplicate_names)} more than once in "
            f"{_format_values(settings, 'prob', 'score', 'r_model', 'formula')}. "
            "Name each model once."
        )
    if not inputs.formula:
        _reject_dependent_options(settings, ("train",), "formula", "Add the formula to fit.")
    if bool(inputs.outcomes) != bool(inputs.id):
        hint = "Give both the table of outcomes and the column to join on."
        raise _build_incomplete_pair_error(settings, "outcomes", "id", hint)
    if not inputs.score:
        hint = "Remove it, or give the column as a score."
        _reject_dependent_options(settings, ("lower_is_riskier",), "score", hint)
    if not inputs.prob and inputs.scale != 1:
        hint = "Remove it: only probabilities are rescaled."
        _reject_dependent_options(settings, ("scale",), "prob", hint)


def _check_current_cutoff(settings: Settings) -> None:
    """Require `current_cut` to be on the scale of every model that it applies to."""
    inputs = settings.input
    if inputs.current_cut is None:
        return
    champion = inputs.champion
    applies_to_score = champion in inputs.score if champion else bool(inputs.score)
    if not applies_to_score and not 0 <= inputs.current_cut <= 1:
        hint = format_percentage_hint(inputs.current_cut) or "Give it on the model's scale."
        raise InputError(
            f"{format_option('current_cut')} must be a probability in [0, 1]; "
            f"got {_format_values(settings, 'current_cut')}. {hint}"
        )
    if inputs.score and not champion and (inputs.prob or inputs.formula or inputs.r_model):
        raise InputError(
            f"{format_option('current_cut')} cannot apply to both a score and a probability; got "
            f"{_format_values(settings, 'current_cut', 'score', 'prob', 'formula', 'r_model')}. "
            "Analyse the models separately."
        )


def _check_time_options(settings: Settings) -> None:
    """Require complete time-to-event or monitoring options, and not both kinds."""
    if bool(settings.input.time) != bool(settings.input.horizon):
        hint = "Give both, in the same time unit."
        raise _build_incomplete_pair_error(settings, "time", "horizon", hint)
    if not settings.input.time:
        hint = "Give the column of follow-up times and a horizon."
        _reject_dependent_options(settings, ("competing", "censored"), "time", hint)
    if not settings.monitoring.date:
        dependent_names = ("period", "outcome_lag", "as_of", "date_order")
        _reject_dependent_options(settings, dependent_names, "date", "Name the column of dates.")
    if settings.monitoring.date and settings.input.time:
        hint = f"Use {format_option('by')} with a column of periods instead."
        raise _build_exclusive_error(settings, "date", "time", hint)


def _check_no_scoring_options(settings: Settings) -> None:
    names = [name for name in ("audit", "holdout", "gain", "group") if settings.get_option(name)]
    if names:
        raise InputError(
            f"Only apply accepts {_format_values(settings, *names)}. "
            "Run the analysis first, then apply its result."
        )


def _check_time_to_event_design(settings: Settings) -> None:
    """Reject the options that a time-to-event analysis does not support."""
    if not settings.input.time:
        return
    if settings.design.prevalence:
        hint = f"For a case-cohort sample, give its sampling weights as {format_option('weight')}."
        raise _build_exclusive_error(settings, "prevalence", "time", hint)
    hint = "A report cannot evaluate a limit on censored outcomes. Give the limit to apply."
    _check_exclusive_options(settings, "capacity", "time", hint)
    _check_exclusive_options(settings, "budget", "time", hint)


def _check_model_costs(settings: Settings) -> None:
    """Require each `model_cost` to name a distinct, existing model."""
    models = settings.input.models
    names = [settings.input.find_model_name(name) or name for name, _ in settings.cost.model_cost]
    unknown_names = [name for name in names if name is not None and name not in models]
    if unknown_names:
        raise InputError(
            f"{format_option('model_cost')} names the unknown model {format_list(unknown_names)}; "
            f"got {_format_values(settings, 'model_cost')}. Use one of {format_list(models)}."
        )
    if len(set(names)) < len(names):
        raise InputError(
            f"{format_option('model_cost')} is given twice for one model; "
            f"got {_format_values(settings, 'model_cost')}. Give one amount per model."
        )


def _check_baseline_options(settings: Settings) -> None:
    """Require a single baseline policy that differs from the evaluated rule."""
    inputs = settings.input
    if inputs.baseline_column and inputs.current_cut is not None:
        raise InputError(
            f"The baseline policy is either the column in {format_option('baseline')} or the "
            f"cutoff in {format_option('current_cut')}; "
            f"got {_format_values(settings, 'baseline', 'current_cut')}. Give one, not both."
        )
    if inputs.champion and len(inputs.models) == 1 and inputs.current_cut is None:
        raise InputError(
            f"{_format_values(settings, 'baseline')} names the only model. "
            "Add another model to compare with it."
        )


def _check_subgroups(settings: Settings) -> None:
    """Require the subgroup columns to be distinct, ignoring case."""
    subgroups = settings.design.subgroup
    if len({column.casefold() for column, _ in subgroups}) < len(subgroups):
        raise InputError(
            f"{format_option('subgroup')} names a column twice; "
            f"got {_format_values(settings, 'subgroup')}. Name each column once."
        )


def _check_group_ratios(settings: Settings) -> None:
    """Require at most one cost ratio per group, and a grouping column if a group is named."""
    groups = [group for group, _ in settings.cost.cost_ratio]
    if len(set(groups)) < len(groups):
        raise InputError(
            f"{format_option('cost_ratio')} is given twice for the same rows; "
            f"got {_format_values(settings, 'cost_ratio')}. "
            "Give at most one default ratio, and one per group."
        )
    if any(groups) and not settings.design.by:
        raise InputError(
            f"A cost ratio per group needs {format_option('by')}; "
            f"got {_format_values(settings, 'cost_ratio')}. Name the column of groups."
        )


def _check_ratio_bounds(settings: Settings) -> None:
    """Require every cost ratio to lie within the supported range and `cost_ratio_range`."""
    cost = settings.cost
    cost_names = ("cost_ratio", "cost_fp", "cost_fn", "cost_ratio_range")
    ratios = [ratio for _, ratio in cost.cost_ratio]
    ratios.extend(cost.cost_ratio_range or ())
    if isinstance(cost.cost_fp, float) and isinstance(cost.cost_fn, float):
        ratios.append(cost.cost_fn / cost.cost_fp)
    if not all(1 / _MAX_COST_RATIO <= ratio <= _MAX_COST_RATIO for ratio in ratios):
        raise InputError(
            "The cost ratio must be between 1e-9 and 1e9; "
            f"got {_format_values(settings, *cost_names)}. Give both costs in the same unit."
        )
    has_row_costs = isinstance(cost.cost_fp, CostColumn) or isinstance(cost.cost_fn, CostColumn)
    if has_row_costs and cost.cost_ratio_range:
        raise InputError(
            f"{format_option('cost_ratio_range')} does not apply to per-row costs; "
            f"got {_format_values(settings, *cost_names)}. Remove the range."
        )
    low, high = cost.cost_ratio_range or (0, math.inf)
    if not all(low <= ratio <= high for ratio in ratios):
        raise InputError(
            f"The cost ratio lies outside {format_option('cost_ratio_range')}; "
            f"got {_format_values(settings, *cost_names)}. Widen the range."
        )


def _check_exclusive_options(
    settings: Settings, first_name: str, second_name: str, hint: str
) -> None:
    """Raise an InputError if both options are set."""
    if _is_set(settings, first_name) and _is_set(settings, second_name):
        raise _build_exclusive_error(settings, first_name, second_name, hint)


def _reject_dependent_options(
    settings: Settings, dependent_names: tuple[str, ...], missing_name: str, hint: str
) -> None:
    """Raise an InputError if an option that requires the unset option `missing_name` is set."""
    for name in dependent_names:
        if settings.get_option(name):
            raise InputError(
                f"{format_option(name)} requires {format_option(missing_name)}; "
                f"got only {_format_values(settings, name)}. {hint}"
            )


def _is_set(settings: Settings, name: str) -> bool:
    """Return whether option `name` has a non-empty value. The number 0 counts as set."""
    value = settings.get_option(name)
    return value is not False and value not in (None, "", ())


def _build_exclusive_error(
    settings: Settings, first_name: str, second_name: str, hint: str
) -> InputError:
    """Build the error for two options that cannot both be set."""
    return InputError(
        f"{format_option(first_name)} and {format_option(second_name)} are mutually exclusive; "
        f"got {_format_values(settings, first_name, second_name)}. {hint}"
    )


def _build_incomplete_pair_error(
    settings: Settings, first_name: str, second_name: str, hint: str
) -> InputError:
    """Build the error for two options that require each other, of which only one is set."""
    return InputError(
        f"{format_option(first_name)} goes with {format_option(second_name)}; "
        f"got only {_format_values(settings, first_name, second_name)}. {hint}"
    )


def _format_values(settings: Settings, *names: str) -> str:
    """Spell those of the named options that are set, with their values as they were passed."""
    options = settings.to_options()
    formatted_options = []
    for name in names:
        if name in options:
            value = settings.raw_options.get(name, options[name])
            is_single_item = isinstance(value, list | tuple) and len(value) == 1
            formatted_options.append(format_option(name, value[0] if is_single_item else value))
    return ", ".join(formatted_options)
