"""The quantities about several models or groups that the overview's parts share."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from costcut.base.output import make_directory_names
from costcut.report.formatter import ReportFormatter
from costcut.report.model_view import ModelReportView
from costcut.schema.analysis import Analysis
from costcut.schema.common_records import Interval
from costcut.schema.evaluation_records import PairedModelComparison
from costcut.schema.monitoring_records import MonitoringDecision
from costcut.stats.policies.decision_rule import Policy
lazy from costcut.report.net_benefit import NetBenefitCurve
lazy from costcut.report.policy_effect import PolicyEffect, PooledEffect, RateDifference
lazy from costcut.report.trend import SavingTrend

_MAX_CURVE_COUNT = 6
_MIN_CURVE_POINT_COUNT = 6


def get_report_directories(analysis: Analysis) -> list[str]:
    """Return each result's report directory: GROUP/MODEL, less the level that does not apply."""
    results = analysis.results
    group_names = make_directory_names({item.group for item in results if item.group is not None})
    model_names = make_directory_names({item.model for item in results})
    has_model_level = len(model_names) > 1 or not group_names
    directories = []
    for result in results:
        levels = [] if result.group is None else [group_names[result.group]]
        if has_model_level:
            levels.append(model_names[result.model])
        directories.append("/".join(levels))
    return directories


class OverviewEntry(NamedTuple):
    """One result, and the directory of its report."""

    view: ModelReportView
    directory: str


class OverviewGroup(NamedTuple):
    """One group's results, in the order in which the models were given."""

    recommended: OverviewEntry
    entries: list[OverviewEntry]


@dataclass(frozen=True)
class OverviewView(ReportFormatter):
    """All results of an analysis, with the quantities derived from them."""

    @cached_property
    def entries(self) -> list[OverviewEntry]:
        """Every model in every group."""
        directories = get_report_directories(self.analysis)
        return [
            OverviewEntry(ModelReportView(self.analysis, result), directory)
            for result, directory in zip(self.analysis.results, directories, strict=True)
        ]

    @cached_property
    def groups(self) -> list[OverviewGroup]:
        """The groups. An ungrouped analysis has one."""
        entries_by_group: dict[str | None, list[OverviewEntry]] = {}
        for entry in self.entries:
            entries_by_group.setdefault(entry.view.result.group, []).append(entry)
        pairs = zip(entries_by_group.values(), self.analysis.recommended_results, strict=True)
        return [
            OverviewGroup(next(entry for entry in entries if entry.view.result is result), entries)
            for entries, result in pairs
        ]

    @cached_property
    def views_by_model(self) -> dict[str, list[ModelReportView]]:
        """Each model's results in all groups."""
        views: dict[str, list[ModelReportView]] = {}
        for entry in self.entries:
            views.setdefault(entry.view.result.model, []).append(entry.view)
        return views

    @cached_property
    def recommended_views(self) -> list[ModelReportView]:
        """The recommended model of each group."""
        return [group.recommended.view for group in self.groups]

    @cached_property
    def monitored_views(self) -> list[ModelReportView]:
        """The recommended model of each group that has a rule in use."""
        return [view for view in self.recommended_views if view.has_rule_in_use]

    @property
    def is_grouped(self) -> bool:
        """Whether the analysis was split by a column."""
        return self.recommended_views[0].result.group is not None

    @property
    def group_shares(self) -> list[float]:
        """Each group's share of all rows."""
        return [self.analysis.get_group_share(view.result) for view in self.recommended_views]

    def find_groups_by_decision(self, decision: MonitoringDecision | None) -> list[str | None]:
        """Return the groups with this monitoring decision. None selects those without a rule."""
        return [
            view.result.group
            for view in self.recommended_views
            if (view.monitoring.decision if view.monitoring else None) == decision
        ]

    def find_groups_by_policy(self, *policies: Policy | None) -> list[str | None]:
        """Return the groups with one of these conclusive policies. None selects the others."""
        return [
            view.result.group
            for view in self.recommended_views
            if view.at_stated_ratio.conclusive_policy in policies
        ]

    @cached_property
    def _comparisons(self) -> dict[tuple[str | None, str], PairedModelComparison]:
        return {
            (comparison.group, pair.model): pair
            for comparison in self.analysis.comparisons
            for pair in comparison.rivals
        }

    def get_comparison_with_best(self, view: ModelReportView) -> PairedModelComparison | None:
        """Return a model's comparison with the best of its group, or None for the best itself."""
        return self._comparisons.get((view.result.group, view.result.model))

    def compute_effect(self, view: ModelReportView) -> PolicyEffect | None:
        """Return a model's effect, or None for the champion or a saving that is unknown."""
        is_champion = self.settings.input.champion and not view.result.versus_baseline
        if is_champion or view.at_stated_ratio.doubt:
            return None
        return view.compute_effect(view.at_stated_ratio)

    @cached_property
    def pooled_effect(self) -> PooledEffect | None:
        """The effect over all groups, if there are several and each has one."""
        views = self.recommended_views
        effects = [effect for effect in map(self.compute_effect, views) if effect]
        if len(effects) < 2 or len(effects) < len(views):
            return None
        shares = self.group_shares
        weights = np.divide(shares, sum(shares))
        contributions = np.array(list(map(_get_contribution, views, effects, strict=True)))
        estimates, lows, highs, actions, misses = contributions.T * weights
        decimal_places = min(effect.misses.decimal_places for effect in effects)
        return PooledEffect(
            saving=Interval.sum_independent(
                list(map(Interval, estimates, lows, highs, strict=True))
            ),
            reference_cost=float(weights @ [effect.reference_cost for effect in effects]),
            actions=RateDifference.from_rate(actions.sum(), decimal_places),
            misses=RateDifference.from_rate(misses.sum(), decimal_places),
        )

    @cached_property
    def trend(self) -> SavingTrend:
        """The saving by period, over the groups where a rule is in use or else is recommended."""
        model_views = [
            view for view in self.recommended_views if view.at_stated_ratio.cheapest == "model"
        ]
        views = self.monitored_views or model_views or self.recommended_views
        periods_by_group = [view.result.periods for view in views]
        return SavingTrend.from_periods(periods_by_group, self.settings.monitoring.period)

    @cached_property
    def curves(self) -> list[NetBenefitCurve]:
        """The pooled decision curves of the cheapest models that are evaluable in every group."""
        candidates = [
            views
            for views in self.views_by_model.values()
            if len(views) == len(self.groups)
            and not any(view.at_stated_ratio.doubt for view in views)
        ]
        shares = self.group_shares
        costs = [
            np.dot(shares, [view.at_stated_ratio.cost for view in views]) for views in candidates
        ]
        cheapest_indices = sorted(np.argsort(costs)[:_MAX_CURVE_COUNT].tolist())
        curves_by_model = [
            [NetBenefitCurve.from_result(view.result) for view in candidates[index]]
            for index in cheapest_indices
        ]
        if not curves_by_model:
            return []
        ratio_grids = [curve.ratios for curves in curves_by_model for curve in curves]
        common_ratios = reduce(np.intersect1d, ratio_grids)
        if len(common_ratios) < _MIN_CURVE_POINT_COUNT:
            return []
        return [
            NetBenefitCurve.from_group_curves(curves, shares, common_ratios)
            for curves in curves_by_model
        ]


def _get_contribution(view: ModelReportView, effect: PolicyEffect) -> list[float]:
    """Return a group's saving and count differences, or zeros if it is to change nothing."""
    if effect.policy != view.at_stated_ratio.cheapest:
        return [0.0] * 5
    saving = effect.saving
    return [saving.estimate, saving.low, saving.high, effect.actions.per_row, effect.misses.per_row]
