"""Detector of risks and survival times that are in different units."""

from dataclasses import dataclass

import numpy as np

from costcut.base.errors import quote_text
from costcut.base.interface import format_option
from costcut.stats.arrays import FloatArray
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.validation.findings import Rejection

# A horizon in too large a unit leaves most events after it, and far fewer than predicted before.
_MIN_LATE_EVENT_RATIO = 4
_MIN_OVERPREDICTION_RATIO = 5
_MIN_EXPECTED_EVENT_COUNT = 20
# A Cox model that was fitted in too small a unit predicts far too few events.
_MIN_UNDERPREDICTION_RATIO = 8
_MIN_EVENT_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class HorizonRisks:
    """One model's predicted risks at the horizon, and the outcomes observed by then."""

    model_name: str
    risks: FloatArray
    """The predicted risk of every row, censored rows included."""
    labeled: ScoredSample
    """The rows with a known outcome, with their censoring weights."""
    horizon: float
    post_horizon_event_count: int
    is_cox: bool


def detect_time_unit_mismatch(data: HorizonRisks) -> Rejection | None:
    """Detect a mean risk that differs from the observed one by a factor that a unit explains."""
    event_count = int(np.count_nonzero(data.labeled.labels))
    predicted_rate = float(np.mean(data.risks))
    observed_rate = float(np.average(data.labeled.labels, weights=data.labeled.weights))
    if (
        data.post_horizon_event_count > _MIN_LATE_EVENT_RATIO * event_count
        and predicted_rate > _MIN_OVERPREDICTION_RATIO * observed_rate
        and predicted_rate * len(data.risks) > _MIN_EXPECTED_EVENT_COUNT
    ):
        hint = f"Give {format_option('horizon')}"
    elif (
        data.is_cox
        and event_count >= _MIN_EVENT_COUNT
        and observed_rate > _MIN_UNDERPREDICTION_RATIO * predicted_rate
    ):
        hint = "The model must have been fitted on times"
    else:
        return None
    return Rejection(
        f"The risks of {quote_text(data.model_name)} average {predicted_rate:.2%}, but "
        f"{observed_rate:.2%} had the event by {data.horizon:g}. {hint} in the same unit as "
        f"{format_option('time')}."
    )
