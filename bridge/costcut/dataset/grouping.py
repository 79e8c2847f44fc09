"""The split of a dataset into the groups of the `by` option."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.base.limits import check_limit
from costcut.config.cost_settings import Cost, CostSettings
from costcut.dataset.columns import Dataset
from costcut.dataset.exclusions import RowSelector
from costcut.io.categorical import CategoricalColumn
from costcut.stats.arrays import BoolArray

# For the commands that need no costs.
_UNIT_COSTS = (1.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class GroupRows:
    """One group's rows in a dataset. Each mask has an element for each selected row."""

    group: str | None
    """None if the dataset is not grouped."""
    selector: RowSelector
    costs: tuple[Cost, Cost]
    """The costs of a false positive and a false negative."""
    model_names: list[str]
    """The models, other than formulas, that have predictions in this group."""
    unscored_model_names: list[str]
    is_complete: BoolArray
    """Whether a row has every value, the outcome aside."""
    has_zero_weight: BoolArray

    @property
    def is_usable(self) -> BoolArray:
        """Whether a row is complete and has a nonzero weight."""
        return self.is_complete & ~self.has_zero_weight


def iter_group_rows(dataset: Dataset, cost_settings: CostSettings) -> Iterator[GroupRows]:
    """Yield the rows of each group of `dataset`, or all its rows if it has no groups."""
    selectors: dict[str | None, RowSelector] = {None: slice(None)}
    cost_ratios: dict[str | None, float] = {}
    if dataset.groups is not None:
        cost_ratios = _resolve_group_cost_ratios(dataset.groups, cost_settings)
        selectors = dict(
            zip(dataset.groups.levels, dataset.groups.group_row_indices(), strict=True)
        )
    report_count = len(selectors) * (len(dataset.scores) + len(dataset.predictors))
    check_limit("reports", report_count, "The analysis", "Use fewer groups or models at a time.")

    is_complete = dataset.is_complete
    for group, selector in selectors.items():
        costs = cost_settings.resolve_costs(cost_ratios.get(group)) or _UNIT_COSTS
        yield _build_group_rows(dataset, group, selector, is_complete[selector], costs)


def _resolve_group_cost_ratios(
    groups: CategoricalColumn, cost_settings: CostSettings
) -> dict[str | None, float]:
    """Return the ratios that were given for single groups, by the groups' own spelling."""
    ratios: dict[str | None, float] = {}
    for name, ratio in cost_settings.cost_ratio:
        if name is None:
            continue
        code = groups.find_code(name)
        if code is None:
            raise InputError(
                f"{format_option('cost_ratio')} names {quote_text(name)}, which is not a group."
                f"{format_suggestion(name, groups.levels)} "
                f"The groups are {format_list(groups.levels)}."
            )
        ratios[groups.levels[code]] = ratio
    has_default_ratio = cost_settings.resolve_costs() is not None
    groups_without_ratio = [name for name in groups.levels if name not in ratios]
    if cost_settings.has_costs and not has_default_ratio and groups_without_ratio:
        group_entries = [f"{name}={ratio:.10g}" for name, ratio in ratios.items()]
        example = format_option("cost_ratio", [*list(ratios.values())[:1], *group_entries])
        raise InputError(
            f"There is no cost ratio for {format_list(groups_without_ratio, 5)}. Add a "
            f"{format_option('cost_ratio')} without a group name, as the default for all groups: "
            f"for example, {example}."
        )
    return ratios


def _build_group_rows(
    dataset: Dataset,
    group: str | None,
    selector: RowSelector,
    is_complete: BoolArray,
    costs: tuple[Cost, Cost],
) -> GroupRows:
    """Keep the models that score the group. A complete row has a score from each of them."""
    model_names = []
    unscored_model_names = []
    for name, scores in dataset.scores.items():
        has_score = ~np.isnan(scores[selector])
        if has_score.any() or len(dataset.scores) == 1 or group is None:
            is_complete = is_complete & has_score
            model_names.append(name)
        else:
            unscored_model_names.append(name)
    if not model_names and not dataset.predictors:
        is_complete = np.zeros_like(is_complete)
    if dataset.weights is None:
        has_zero_weight = np.zeros_like(is_complete)
    else:
        has_zero_weight = dataset.weights[selector] == 0
    return GroupRows(
        group=group,
        selector=selector,
        costs=costs,
        model_names=model_names,
        unscored_model_names=unscored_model_names,
        is_complete=is_complete,
        has_zero_weight=has_zero_weight,
    )
