"""The monitoring-window and weights stages: from typed arrays to evaluable groups."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from costcut.base.errors import InputError, quote_text
from costcut.config.settings import Settings
from costcut.dataset.group_builder import GroupBuilder
from costcut.dataset.group_checks import (
    check_baseline_score_coverage,
    check_group_outcome_prevention,
)
from costcut.dataset.group_data import GroupData, GroupedData
from costcut.dataset.grouping import GroupRows, iter_group_rows
from costcut.dataset.sources import DataInput, DataSources
from costcut.evaluation.prepared_data import PreparedData
from costcut.monitoring.job_state import JobState
from costcut.pipeline.loading import LoadedData, load_data
from costcut.schema.analysis import SkippedEvaluation
from costcut.stats.arrays import BoolArray, count_rows
from costcut.stats.comparison.model_evaluator import EvaluationOptions
from costcut.stats.thresholds.threshold_methods import ThresholdOptions
from costcut.weighting.group_weights import apply_group_weights
lazy from costcut.monitoring.monitoring_data import MonitoringData, build_monitoring_data
lazy from costcut.monitoring.timeline import (
    GroupTimeline,
    MonitoringContext,
    build_no_outcomes_error,
)
lazy from costcut.monitoring.window import (
    EvaluationWindow,
    find_pending_periods,
    list_candidate_windows,
)

# A dataclass evaluates its annotations, which would resolve the lazy import. An alias stays lazy.
type _OptionalContext = MonitoringContext | None


def prepare_data(
    data: DataInput,
    settings: Settings,
    executor: Executor | None = None,
    source_overrides: Mapping[str, DataInput] | None = None,
) -> PreparedData:
    """Run every stage before evaluation on `data`."""
    sources = DataSources.from_inputs(data, settings.input, source_overrides)
    return prepare_groups(load_data(sources, settings, executor=executor))


def prepare_groups(loaded: LoadedData, job_state: JobState | None = None) -> PreparedData:
    """Split `loaded` into groups, and select and weight each group's evaluation rows.

    A group that cannot be evaluated is skipped with its reason, and does not stop the others.
    """
    dataset = loaded.dataset
    settings = loaded.settings
    preparer = _GroupPreparer.from_loaded_data(loaded, job_state)
    evaluable = []
    pending = []
    skipped = []
    monitoring_data = {}
    for rows in iter_group_rows(dataset, settings.cost):
        for name in rows.unscored_model_names:
            skipped.append(
                SkippedEvaluation(rows.group, name, "It has no prediction in this group.")
            )
        try:
            group_data, monitored_models = preparer.prepare_group(rows)
        except InputError as error:
            if rows.group is None:
                raise
            row_count = dataset.count_rows(rows.selector)
            skipped.append(SkippedEvaluation(rows.group, None, str(error), row_count))
            continue
        if group_data is None:
            pending.append(rows)
        else:
            evaluable.append(group_data)
        if monitored_models:
            monitoring_data[rows.group] = monitored_models

    if evaluable:
        for rows in pending:
            row_count = dataset.count_rows(rows.selector)
            skipped.append(SkippedEvaluation(rows.group, None, "No outcome is in yet.", row_count))
            del monitoring_data[rows.group]
    elif not pending:
        raise _build_no_group_error(settings.design.by, skipped)

    ungrouped_row_count = 0
    if dataset.groups:
        ungrouped_row_count = count_rows(dataset.groups.codes < 0, dataset.frequencies)
    return PreparedData(
        settings=settings,
        sources=loaded.sources,
        groups=GroupedData(evaluable, skipped, ungrouped_row_count),
        monitoring_data=monitoring_data,
        outcome_column=dataset.outcome.column_name,
        event_label=dataset.outcome.event_label,
        sha256=loaded.sha256.result() if loaded.sha256 else None,
        row_count=dataset.count_rows(),
        filtered_row_count=dataset.filtered_row_count,
        deployed_result=loaded.deployed_result,
        job_state=job_state,
        aggregated_table=loaded.aggregated_table,
    )


def _build_no_group_error(column: str | None, skipped: list[SkippedEvaluation]) -> InputError:
    prefix = f"No group of {quote_text(column)} can be evaluated."
    if not skipped:
        return InputError(f"{prefix} No row names one.")
    return InputError(f"{prefix} {quote_text(skipped[0].group)}: {skipped[0].reason}")


def _build_evaluation_options(settings: Settings) -> dict[str, EvaluationOptions]:
    """Return each model's evaluation options, with the baseline cutoff in its risk direction."""
    input_settings = settings.input
    model_costs = settings.model_cost_by_name
    options = {}
    for name in input_settings.models:
        current_cutoff = None
        # With a champion, the baseline cutoff applies to the champion's scores only.
        if input_settings.current_cut is not None and input_settings.champion in (None, name):
            current_cutoff = input_settings.current_cut * input_settings.get_direction(name)
        options[name] = EvaluationOptions(
            is_probability=name not in input_settings.score,
            seed=settings.design.seed,
            model_cost=model_costs.get(name, 0.0),
            threshold_options=ThresholdOptions(
                **vars(settings.thresholds),
                current_cut=current_cutoff,
                cost_ratio_range=settings.cost.cost_ratio_range,
            ),
        )
    return options


@dataclass(frozen=True)
class _GroupPreparer:
    """Runs the stages for one group at a time."""

    builder: GroupBuilder
    monitoring_context: _OptionalContext

    @classmethod
    def from_loaded_data(cls, loaded: LoadedData, job_state: JobState | None) -> _GroupPreparer:
        settings = loaded.settings
        builder = GroupBuilder(
            dataset=loaded.dataset,
            training_dataset=loaded.training_dataset,
            deployed_result=loaded.deployed_result,
            input_settings=settings.input,
            prevalence=settings.design.prevalence,
            options_by_model=_build_evaluation_options(settings),
        )
        if not (settings.monitoring.date or loaded.deployed_result or job_state):
            return cls(builder, None)
        context = MonitoringContext(
            dataset=loaded.dataset,
            input_settings=settings.input,
            monitoring_settings=settings.monitoring,
            model_costs=settings.model_cost_by_name,
            has_stated_prevalence=bool(settings.design.prevalence),
            deployed_result=loaded.deployed_result,
            job_state=job_state,
        )
        return cls(builder, context)

    def prepare_group(self, rows: GroupRows) -> tuple[GroupData | None, dict[str, MonitoringData]]:
        """Return the group's weighted data, or None if no outcome is in, and its monitoring."""
        check_baseline_score_coverage(
            self.builder.dataset,
            self.builder.input_settings.champion,
            rows.selector,
            rows.model_names,
        )
        if self.monitoring_context is None or not rows.is_usable.any():
            return self._build_weighted_group(rows, {}), {}
        return self._prepare_monitored_group(GroupTimeline(self.monitoring_context, rows))

    def _prepare_monitored_group(
        self, timeline: GroupTimeline
    ) -> tuple[GroupData | None, dict[str, MonitoringData]]:
        """Restrict the group to the periods since its last change point."""
        followed_names = list(dict.fromkeys(timeline.followed_models.values()))
        pilot = self._fit_pilot(timeline) if timeline.requires_pilot(followed_names) else None
        by_model = {name: build_monitoring_data(timeline, name, pilot) for name in followed_names}
        monitored = {
            name: by_model[followed] for name, followed in timeline.followed_models.items()
        }

        is_pending = find_pending_periods(by_model.values())
        if is_pending.all():
            if timeline.calendar is None:
                return self._build_weighted_group(timeline.rows, {}), {}
            if timeline.selected_rule is None:
                raise build_no_outcomes_error()
            return None, monitored

        # A challenger's change point counts too: it must not win on its earlier record.
        challenger_names = timeline.challenger_names
        if pilot is None and timeline.requires_pilot(challenger_names):
            pilot = self._fit_pilot(timeline)
        by_model |= {
            name: build_monitoring_data(timeline, name, pilot) for name in challenger_names
        }

        windows = list_candidate_windows(timeline, by_model.values(), is_pending)
        window, group_data = self._build_first_evaluable_window(timeline, windows, pilot)
        for name, data in monitored.items():
            decision_log = replace(data.decision_log, is_pending=is_pending)
            monitored[name] = replace(
                data, window_start_index=window.start_index, decision_log=decision_log
            )
        return group_data, monitored

    def _fit_pilot(self, timeline: GroupTimeline) -> GroupData:
        """Build the group on every row whose outcome is due, before a window is chosen."""
        if (timeline.is_immature == timeline.is_usable).all():
            raise build_no_outcomes_error()
        return self._build_weighted_group(timeline.rows, {"pending": timeline.is_immature})

    def _build_first_evaluable_window(
        self, timeline: GroupTimeline, windows: list[EvaluationWindow], pilot: GroupData | None
    ) -> tuple[EvaluationWindow, GroupData]:
        """Return the shortest of `windows` that has enough data, and the group on its rows."""
        *partial_windows, full_window = windows
        for window in partial_windows:
            try:
                return window, self._build_weighted_group(timeline.rows, window.exclusion_masks)
            except InputError:
                continue
        masks = full_window.exclusion_masks
        if pilot is not None and (masks["pending"] == timeline.is_immature).all():
            return full_window, pilot
        return full_window, self._build_weighted_group(timeline.rows, masks)

    def _build_weighted_group(
        self, rows: GroupRows, exclusion_masks: dict[str, BoolArray]
    ) -> GroupData:
        builder = self.builder
        group_data = apply_group_weights(
            builder.build_group(rows, exclusion_masks), builder.input_settings.blank_outcome
        )
        check_group_outcome_prevention(group_data)
        return group_data
