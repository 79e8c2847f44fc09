"""A group's rows in period order, and the rule that each of its models is monitored against."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.config.input_settings import InputSettings
from costcut.config.monitoring_settings import MonitoringSettings
from costcut.dataset.columns import Dataset
from costcut.dataset.exclusions import select_row_indices
from costcut.dataset.grouping import GroupRows
from costcut.dataset.period_calendar import PeriodCalendar
from costcut.inference.deployed_result import DeployedResult
from costcut.monitoring.job_state import JobState
from costcut.schema.analysis import ModelResult
from costcut.schema.monitoring_records import RuleSource
from costcut.schema.stored_rule import StoredRule
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
lazy from costcut.inference.rule_selection import SelectedRule


@dataclass(frozen=True, kw_only=True)
class MonitoringContext:
    """The inputs of the monitoring-window stage that all groups share."""

    dataset: Dataset
    input_settings: InputSettings
    monitoring_settings: MonitoringSettings
    model_costs: Mapping[str, float]
    has_stated_prevalence: bool
    deployed_result: DeployedResult | None
    job_state: JobState | None


@dataclass(frozen=True)
class GroupTimeline:
    """One group over time. Without a date column, all its rows form one period."""

    context: MonitoringContext
    rows: GroupRows

    @property
    def calendar(self) -> PeriodCalendar | None:
        """The dataset's periods, if it has a date column."""
        return self.context.dataset.calendar

    @cached_property
    def is_usable(self) -> BoolArray:
        """Whether each of the group's rows is complete and has a nonzero weight."""
        return self.rows.is_usable

    @cached_property
    def is_immature(self) -> BoolArray:
        """Whether each of the group's rows is usable, but its outcome is not yet due."""
        if self.calendar is None:
            return np.zeros_like(self.is_usable)
        return self.is_usable & self.calendar.is_immature[self.rows.selector]

    @cached_property
    def period_indices(self) -> IntArray:
        """Each of the group's rows' period, counting only periods that have a usable row."""
        if self.calendar is None:
            return np.zeros(len(self.is_usable), np.int16)
        calendar_indices = self.calendar.period_indices[self.rows.selector]
        row_counts = np.bincount(
            calendar_indices[self.is_usable], minlength=len(self.calendar.start_dates)
        )
        renumbered = np.cumsum(row_counts > 0) - 1
        return renumbered.clip(0).astype(np.int16)[calendar_indices]

    @cached_property
    def ordered_rows(self) -> IntArray:
        """The dataset indices of the usable rows, in period order."""
        order = np.argsort(self.period_indices[self.is_usable], kind="stable")
        return select_row_indices(self.rows.selector, self.is_usable)[order]

    @cached_property
    def selected_rule(self) -> SelectedRule | None:
        """What the deployed result recommended for this group."""
        deployed = self.context.deployed_result
        return deployed.get_selected_rule(self.rows.group) if deployed else None

    @cached_property
    def deployed_rule(self) -> StoredRule | None:
        """That recommendation, if it is taken to be the rule in production."""
        deployed = self.context.deployed_result
        return deployed.get_stored_rule(self.rows.group) if deployed else None

    @property
    def rule_source(self) -> RuleSource:
        """Where the monitored rule comes from."""
        if self.deployed_rule:
            return "deployed" if self.context.monitoring_settings.deployed else "first_run"
        return "baseline" if self.context.input_settings.has_baseline else "advice"

    @cached_property
    def followed_models(self) -> dict[str, str]:
        """For each of the group's models, the model whose scores its periods follow."""
        names = [*self.rows.model_names, *self.context.dataset.predictors]
        return {name: self.get_followed_model(name) for name in names}

    @property
    def challenger_names(self) -> list[str]:
        """The models that no periods follow, but that are tested for a change point."""
        if not self.context.monitoring_settings.date:
            return []
        followed_names = set(self.followed_models.values())
        return [name for name in self.followed_models if name not in followed_names]

    def get_followed_model(self, model_name: str) -> str:
        """Return the deployed model, else the champion, else `model_name` itself."""
        if self.selected_rule and self.deployed_rule:
            return self.selected_rule.result.model
        return self.context.input_settings.champion or model_name

    def find_stored_model(self, model_name: str) -> tuple[ModelResult, FloatArray] | None:
        """Return the deployed result of `model_name` and the dataset's scores, if both exist."""
        dataset = self.context.dataset
        deployed = self.context.deployed_result
        result = deployed.get_model_result(self.rows.group, model_name) if deployed else None
        if result is None:
            return None
        is_selected = self.selected_rule and self.selected_rule.result.model == model_name
        if is_selected and dataset.deployed_predictions:
            return result, dataset.deployed_predictions.scores
        return (result, dataset.scores[model_name]) if model_name in dataset.scores else None

    def requires_pilot(self, model_names: Iterable[str]) -> bool:
        """Return whether monitoring these models needs a pilot fit on all mature rows.

        The pilot gives the calibration of a model without a stored result, and the class weights
        of a stated prevalence.
        """
        return any(
            self.context.has_stated_prevalence or self.find_stored_model(name) is None
            for name in model_names
        )


def build_no_outcomes_error() -> InputError:
    """Return the error for a log in which every period is pending and no rule is deployed."""
    return InputError(
        f"No period's outcomes are in yet. Use a shorter {format_option('period')}, or give "
        f"{format_option('deployed', 'result.json')} to see what is known so far. If the outcomes "
        f"were recorded after the last row, give their date as {format_option('as_of')}."
    )
