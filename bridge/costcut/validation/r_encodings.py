"""Detectors of a mismatch between the table's labels and an R model's classes or factor levels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, islice, permutations

import numpy as np

from costcut.base.errors import format_list, quote_text
from costcut.base.interface import format_option
from costcut.io.categorical import OutcomeColumn
from costcut.io.column_names import normalize_name
from costcut.stats.arrays import FloatArray, IntArray
from costcut.validation.findings import Rejection
from costcut.validation.probability_columns import compute_ranking_z_score

REFIT_HINT = 'A fit with respect.unordered.factors = "order" stores the labels.'
_CRITICAL_RANKING_Z = 2
_SAMPLE_SIZE = 1000
_MAX_PERMUTED_LEVEL_COUNT = 4
_MAX_SWAP_COUNT = 28
# An order that changes the predictions by this much on average needs less evidence.
_MIN_MATERIAL_CHANGE = 0.03
_MATERIAL_Z = 1
_IMMATERIAL_Z = 3


@dataclass(frozen=True, kw_only=True)
class ClassMatch:
    """The class of an R model that was matched to the event by its label."""

    model_file_name: str
    classes: list[str]
    response_columns: list[str]
    outcome: OutcomeColumn
    probabilities: FloatArray
    """Of the model's second class."""
    is_event_second: bool


@dataclass(frozen=True, kw_only=True)
class AssumedLevels:
    """The factor levels assumed for a forest that stores only their integer codes."""

    model_file_name: str
    levels_by_column: dict[str, list[str]]
    guessed_columns: list[str]
    """The columns whose level order the table does not declare."""
    outcomes: FloatArray
    """1 for the model's second class, and NaN where unknown."""
    predict_probabilities: Callable[[IntArray, dict[str, list[str]]], FloatArray]
    """Predicts the given rows with the given levels."""


def detect_reversed_class(match: ClassMatch) -> Rejection | None:
    """Detect predictions that rank the outcome backwards, if it is not the model's response."""
    outcome = match.outcome
    if normalize_name(outcome.column_name) in map(normalize_name, match.response_columns):
        return None
    is_usable = outcome.is_labeled & ~np.isnan(match.probabilities)
    is_second = outcome.labels[is_usable] == match.is_event_second
    if (
        not compute_ranking_z_score(is_second, match.probabilities[is_usable])
        < -_CRITICAL_RANKING_Z
    ):
        return None
    event_class = match.classes[1 if match.is_event_second else 0]
    return Rejection(
        f"{match.model_file_name} predicts {format_list(match.classes)}, and its probability of "
        f"{quote_text(event_class)} is lower where {quote_text(outcome.column_name)} is "
        f"{quote_text(outcome.event_label)}. Name the event's class with "
        f"{format_option('r_class')}."
    )


def detect_level_order_mismatch(assumed: AssumedLevels) -> Rejection | None:
    """Detect a level order with which the forest predicts better than with the assumed one."""
    row_indices = np.flatnonzero(~np.isnan(assumed.outcomes))
    row_indices = row_indices[:: len(row_indices) // _SAMPLE_SIZE + 1]
    outcomes = assumed.outcomes[row_indices]
    for name in assumed.guessed_columns:
        reference = assumed.predict_probabilities(row_indices, assumed.levels_by_column)
        for order in _list_alternative_orders(assumed.levels_by_column[name]):
            levels_by_column = assumed.levels_by_column | {name: order}
            candidate = assumed.predict_probabilities(row_indices, levels_by_column)
            if _has_lower_brier_score(candidate, reference, outcomes):
                return Rejection(
                    f"{assumed.model_file_name} stores only the integer codes of "
                    f"{quote_text(name)}, and its levels appear not to be in alphabetical order. "
                    f"Give the rows as an .rds file. {REFIT_HINT}"
                )
    return None


def _list_alternative_orders(levels: list[str]) -> list[list[str]]:
    """Return every other permutation of a few levels, or some transpositions of many."""
    if len(levels) <= _MAX_PERMUTED_LEVEL_COUNT:
        return [list(order) for order in permutations(levels)][1:]
    pairs = islice(combinations(levels, 2), _MAX_SWAP_COUNT)
    swaps = ({left: right, right: left} for left, right in pairs)
    return [[swap.get(level, level) for level in levels] for swap in swaps]


def _has_lower_brier_score(
    candidate: FloatArray, reference: FloatArray, outcomes: FloatArray
) -> bool:
    gains = np.nan_to_num((reference - outcomes) ** 2) - np.nan_to_num((candidate - outcomes) ** 2)
    is_material = np.nanmean(abs(candidate - reference)) > _MIN_MATERIAL_CHANGE
    min_z = _MATERIAL_Z if is_material else _IMMATERIAL_Z
    return bool(gains.mean() > min_z * gains.std() / len(gains) ** 0.5)
