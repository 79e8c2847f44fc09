"""The binary outcome at a horizon, from a status column and a time column."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from costcut.base.errors import InputError, format_list, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.config.input_settings import InputSettings
from costcut.io.categorical import CategoricalColumn, OutcomeColumn, read_categorical, read_outcome
from costcut.io.label_normalization import normalize_outcome_label, parse_boolean_label
from costcut.io.number_parsing import read_numbers
from costcut.io.table import Table
from costcut.stats.adjustment.censoring_weights import CensoringWeights
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.follow_up import FollowUpColumns

# A column with more labels is not a status at all, which `read_outcome` reports.
_MAX_STATUS_COUNT = 12


@dataclass(frozen=True)
class SurvivalTimes:
    """Each row's follow-up, up to the horizon."""

    durations: FloatArray
    """At most the horizon."""
    is_censored: BoolArray
    """Whether follow-up ended before the horizon, without the event or a competing one."""
    horizon: float
    post_horizon_event_count: int

    def build_censoring_weights(
        self, labeled_rows: IntArray, censored_rows: IntArray, weights: FloatArray | None
    ) -> CensoringWeights:
        """Return the estimator of inverse probability of censoring weights for the given rows."""
        row_indices = np.append(labeled_rows, censored_rows)
        durations = self.durations[row_indices]
        if len(row_indices) and durations.max() < self.horizon:
            raise InputError(
                f"No row was followed to the horizon, {self.horizon:g}: the longest time is "
                f"{durations.max():.6g}. Give a shorter {format_option('horizon')}, in the unit "
                f"of {format_option('time')}."
            )
        row_weights = np.ones(len(row_indices)) if weights is None else weights[row_indices]
        return CensoringWeights(durations, row_weights, len(labeled_rows), self.horizon)


class _Status(NamedTuple):
    """How each row's follow-up ended, at whatever time."""

    event: OutcomeColumn
    is_competing: BoolArray


def read_survival_outcome(
    table: Table, status_column: str, input_settings: InputSettings
) -> tuple[OutcomeColumn, SurvivalTimes]:
    """Read the outcome at the horizon. It is known after any event, or after full follow-up."""
    time_column = input_settings.time
    horizon = input_settings.horizon
    assert time_column and horizon
    times = read_numbers(table, time_column).values
    hint = "Measure each time from the prediction."
    table.reject_invalid_values(time_column, times < 0, "below 0", hint)
    status, is_competing = _read_status(table, status_column, input_settings)
    follow_up = FollowUpColumns(
        table=table,
        time_column=time_column,
        times=times,
        status=status,
        is_missing_status_explained=input_settings.blank_outcome is not None,
    )
    run_detectors(registry.FOLLOW_UP, follow_up)

    is_recorded = status.is_labeled & ~np.isnan(times)
    has_event = is_recorded & status.labels
    # Compare at the precision in which the times were stored.
    stored_horizon = times.dtype.type(horizon)
    is_before_horizon = times < stored_horizon
    is_after_horizon = times > stored_horizon
    labels = has_event & ~is_after_horizon
    if not labels.any():
        raise _build_no_event_error(status.event_label, horizon, times[has_event])
    is_censored = is_recorded & is_before_horizon & ~status.labels & ~is_competing
    survival_times = SurvivalTimes(
        durations=np.where(is_before_horizon, times, horizon).astype(np.float64),
        is_censored=is_censored,
        horizon=horizon,
        post_horizon_event_count=int(np.count_nonzero(has_event & is_after_horizon)),
    )
    return replace(status, labels=labels, is_labeled=is_recorded & ~is_censored), survival_times


def _build_no_event_error(event_label: str, horizon: float, event_times: FloatArray) -> InputError:
    detail = f": the first is at {event_times.min():.6g}" if len(event_times) else ""
    return InputError(
        f"No row has {quote_text(event_label)} by the horizon, {horizon:g}{detail}. Give a longer "
        f"{format_option('horizon')}, in the unit of {format_option('time')}."
    )


def _read_status(table: Table, name: str, input_settings: InputSettings) -> _Status:
    """Read the event and the competing events. Any other label means censored."""
    column = read_categorical(table, name, normalize_outcome_label)
    named_codes = _find_named_codes(column, name, input_settings)
    competing_codes = [named_codes[label] for label in input_settings.competing]
    is_competing = np.isin(column.codes, competing_codes)
    is_named = np.isin(column.codes, list(named_codes.values()))
    other_labels = [
        level for code, level in enumerate(column.levels) if code not in named_codes.values()
    ]
    _check_other_labels(name, other_labels, input_settings)

    blank_outcome = input_settings.blank_outcome
    is_labeled = column.codes >= 0
    if len(other_labels) == 1 and _is_event_label(other_labels[0], column, input_settings):
        labels = np.where(is_labeled, ~is_named, blank_outcome == "event")
        is_labeled |= blank_outcome in ("event", "non-event")
        return _Status(OutcomeColumn(name, labels, is_labeled, other_labels[0], ""), is_competing)
    other_rows = np.flatnonzero(~is_named)
    other_table = table.take_rows(other_rows) if is_named.any() else table
    outcome = read_outcome(other_table, name, input_settings.event, blank_outcome)
    labels = np.zeros(len(table), np.bool_)
    labels[other_rows] = outcome.labels
    is_labeled[other_rows] = outcome.is_labeled
    return _Status(replace(outcome, labels=labels, is_labeled=is_labeled), is_competing)


def _find_named_codes(
    column: CategoricalColumn, name: str, input_settings: InputSettings
) -> dict[str, int]:
    """Return the code of each label that the `competing` and `censored` options name."""
    named_labels = (*input_settings.competing, *input_settings.censored)
    codes = {}
    for label in named_labels:
        code = column.find_code(label)
        if code is None:
            raise InputError(
                f"The status {quote_text(label)} is not in column {quote_text(name)}, which holds "
                f"{format_list(column.levels)}.{format_suggestion(label, column.levels)}"
            )
        codes[label] = code
    event_code = None if input_settings.event is None else column.find_code(input_settings.event)
    if len({event_code, *codes.values()}) <= len(named_labels):
        raise InputError(
            f"A status is named twice among {format_option('event')}, "
            f"{format_option('competing')} and {format_option('censored')}. Name each only once."
        )
    return codes


def _check_other_labels(name: str, other_labels: list[str], input_settings: InputSettings) -> None:
    """Raise unless the unnamed labels can be only the event and censoring."""
    max_label_count = 1 if input_settings.censored else 2
    if not max_label_count < len(other_labels) <= _MAX_STATUS_COUNT:
        return
    if any(_parse_boolean_status(label) is None for label in other_labels):
        raise InputError(
            f"Column {quote_text(name)} holds {format_list(other_labels)}. Apart from the event, "
            "name each label that means the end of follow-up with "
            f"{format_option('censored', 'LABEL')}, and each that precludes the event, such as "
            f"death from another cause, with {format_option('competing', 'LABEL')}."
        )


def _is_event_label(label: str, column: CategoricalColumn, input_settings: InputSettings) -> bool:
    """Return whether `label`, the only unnamed one, is the event and not censoring."""
    if input_settings.event is not None and column.find_code(input_settings.event) is not None:
        return True
    return bool(input_settings.censored or _parse_boolean_status(label))


def _parse_boolean_status(label: str) -> bool | None:
    return parse_boolean_label(normalize_outcome_label(label))
