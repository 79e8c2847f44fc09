"""Detectors of a baseline policy that is miscoded, or that determined which data exists."""

from dataclasses import dataclass

import numpy as np

from costcut.base.errors import format_list, quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import CategoricalColumn, OutcomeColumn
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, count_rows, sample_row_values
from costcut.stats.samples.observations import Observations
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.validation.findings import Rejection
lazy from costcut.stats.metrics.auc import compute_mann_whitney_z

_CRITICAL_Z = 3
_CHAMPION_TAIL_QUANTILES = (0.1, 0.9)
_MIN_SIDE_ROW_COUNT = 30
_MIN_EXPECTED_EVENT_COUNT = 10
# Expected over observed events from which acting seems to rule the event out.
_MIN_PREVENTION_RATIO = 50


@dataclass(frozen=True, kw_only=True)
class BaselineColumn:
    """A parsed column of the baseline's decisions."""

    name: str
    column: CategoricalColumn
    decisions: FloatArray
    """1 where the baseline acts, and NaN where that is not recorded."""
    acting_labels: list[str]
    """The labels that the user named as acting. Empty for a yes/no column."""
    other_labels: list[str]
    """The remaining labels, if the user named any."""
    outcome: OutcomeColumn
    frequencies: IntArray | None


@dataclass(frozen=True, kw_only=True)
class BaselineGroup:
    """A group's baseline, and which of its rows lack each model's inputs."""

    baseline_values: FloatArray
    """The scores of a champion model, or else decisions as in `BaselineColumn`."""
    is_champion: bool
    missing_masks: list[tuple[str, BoolArray]]
    frequencies: IntArray | None


def detect_reversed_baseline(baseline: BaselineColumn) -> Rejection | None:
    """Detect a yes/no column whose "yes" rows have fewer events, as approvals do."""
    if baseline.acting_labels:
        return None
    decisions = baseline.decisions
    is_usable = baseline.outcome.is_labeled & ~np.isnan(decisions)
    sample = ScoredSample.from_unweighted(baseline.outcome.labels, decisions, baseline.frequencies)
    sample = sample.take_rows(np.flatnonzero(is_usable))
    if not 0 < sample.event_count < sample.row_count:
        return None
    action_rate = sample.count_rows(sample.scores == 1) / sample.row_count
    # The rank test's tie correction for a variable with two values.
    tie_correction = np.sqrt(3 * action_rate * (1 - action_rate)) or 1
    z_score = compute_mann_whitney_z(sample.sort_rows().cumulative_counts) / tie_correction
    if not z_score < -_CRITICAL_Z:
        return None
    name = baseline.name
    column = baseline.column
    yes_label = column.levels[column.codes[np.argmax(decisions == 1)]]
    no_label = column.levels[column.codes[np.argmax(decisions == 0)]]
    return Rejection(
        f"The event is rarer where {quote_text(name)} is {quote_text(yes_label)}, so that label "
        "may mean not acting, as an approval does. Name the label that means acting: "
        f"{format_option('baseline', f'{name}={no_label}')} or "
        f"{format_option('baseline', f'{name}={yes_label}')}."
    )


def detect_similar_labels(baseline: BaselineColumn) -> Rejection | None:
    """Detect a label that extends the one for acting, such as "Declined - policy"."""
    if len(baseline.other_labels) <= 1:
        return None
    prefix = baseline.acting_labels[0].casefold()
    similar_labels = [
        label for label in baseline.other_labels if label.casefold().startswith(prefix)
    ]
    if not similar_labels:
        return None
    all_labels = "|".join([*baseline.acting_labels, *similar_labels])
    return Rejection(
        f"Column {quote_text(baseline.name)} also holds {format_list(similar_labels)}. If that "
        f"means acting too, give {format_option('baseline', f'{baseline.name}={all_labels}')}. "
        "If not, rename it."
    )


def detect_one_sided_coverage(group: BaselineGroup) -> Rejection | None:
    """Detect a model that mostly lacks inputs on one side of the baseline.

    Without those rows, it would be evaluated in addition to the baseline, and not instead of it.
    """
    sides = _split_by_baseline(group)
    side_sizes = [count_rows(side, group.frequencies) for side in sides]
    for name, is_missing in group.missing_masks:
        (low_fraction, _), (high_fraction, row_count) = sorted(
            (count_rows(is_missing & side, group.frequencies) / max(size, 1), size)
            for side, size in zip(sides, side_sizes, strict=True)
        )
        if row_count >= _MIN_SIDE_ROW_COUNT and high_fraction > 0.5 + low_fraction / 2:
            return Rejection(
                f"Column {quote_text(name)} is empty for {high_fraction:.0%} of the rows on one "
                f"side of the baseline policy, against {low_fraction:.0%} on the other, so the "
                "model cannot be evaluated as its replacement. Score every row, or omit "
                f"{format_option('baseline')} to evaluate the model as an additional check."
            )
    return None


def _split_by_baseline(group: BaselineGroup) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the two decisions, or of a champion's lowest and highest scores."""
    values = group.baseline_values
    if not group.is_champion:
        return values == 0, values == 1
    scores = sample_row_values(values, group.frequencies)
    scores = scores[~np.isnan(scores)]
    low, high = np.quantile(scores, _CHAMPION_TAIL_QUANTILES) if len(scores) else (0, 0)
    return values <= low, values >= high


def detect_prevented_outcomes(observations: Observations, decisions: BoolArray) -> Rejection | None:
    """Detect a near absence of events where the baseline acts: a refused loan cannot default."""
    acted_count = observations.count_rows(decisions)
    event_count = observations.count_rows(decisions & observations.labels)
    other_count = max(observations.row_count - acted_count, 1)
    other_rate = (observations.event_count - event_count) / other_count
    expected_count = acted_count * other_rate
    if expected_count < _MIN_EXPECTED_EVENT_COUNT:
        return None
    if event_count > expected_count / _MIN_PREVENTION_RATIO:
        return None
    return Rejection(
        f"Of the {acted_count:,} rows that the baseline policy acts on, {event_count:,} had the "
        f"event, against {other_rate:.1%} of the others. If acting rules the event out, as "
        "refusing a loan does, those outcomes are unknown: leave them empty. Otherwise, check "
        "the direction of the baseline."
    )
