"""Selection of a group's rows, and the record of the rows that are excluded from evaluation."""

from dataclasses import dataclass

import numpy as np

from costcut.io.categorical import OutcomeColumn
from costcut.stats.arrays import BoolArray, FloatArray, IntArray, count_rows

type RowSelector = IntArray | slice
"""Row indices, or `slice(None)` for all rows, which selects without copying."""

EXCLUSION_REASONS = (
    "pending",
    "earlier",
    "unaudited",
    "zero_weight",
    "training",
    "no_value",
    "no_outcome",
)
"""The reasons to exclude a row, in order of precedence."""


def filter_row_selector(row_selector: RowSelector, mask: BoolArray) -> RowSelector:
    """Restrict `row_selector` to the rows in `mask`. Return it unchanged if that is all rows."""
    if mask.all():
        return row_selector
    return select_row_indices(row_selector, mask)


def select_row_indices(row_selector: RowSelector, mask: BoolArray) -> IntArray:
    """Return the table indices of the rows in `mask`, which has one entry per selected row."""
    return np.flatnonzero(mask) if isinstance(row_selector, slice) else row_selector[mask]


@dataclass(frozen=True)
class Exclusions:
    """The excluded rows of one group."""

    reason_codes: IntArray
    """The index in `EXCLUSION_REASONS` of each row's reason."""
    labels: FloatArray
    """The label of each row: 1, 0, or NaN if it is missing."""
    frequencies: IntArray | None = None
    """The frequency of each row, if the table is aggregated."""

    @classmethod
    def from_masks(
        cls,
        row_selector: RowSelector,
        masks_by_reason: dict[str, BoolArray],
        outcome: OutcomeColumn,
        frequencies: IntArray | None,
    ) -> Exclusions:
        """Collect the rows that are in any mask, each under the first reason that applies.

        The masks cover the selected rows. `outcome` and `frequencies` cover the whole table.
        """
        is_excluded = np.logical_or.reduce(list(masks_by_reason.values()))
        masks_by_code = {
            code: masks_by_reason[reason][is_excluded]
            for code, reason in enumerate(EXCLUSION_REASONS)
            if reason in masks_by_reason
        }
        reason_codes = np.select(list(masks_by_code.values()), list(masks_by_code))
        row_indices = select_row_indices(row_selector, is_excluded)
        labels = np.where(outcome.is_labeled[row_indices], outcome.labels[row_indices], np.nan)
        return cls(reason_codes, labels, None if frequencies is None else frequencies[row_indices])

    @property
    def counts_by_reason(self) -> dict[str, int]:
        """The number of excluded rows for each of `EXCLUSION_REASONS`."""
        counts = np.bincount(self.reason_codes, self.frequencies, len(EXCLUSION_REASONS)).astype(
            np.int64
        )
        return dict(zip(EXCLUSION_REASONS, counts.tolist(), strict=True))

    @property
    def incomplete_row_count(self) -> int:
        """The number of rows that are excluded for a missing outcome or another missing value."""
        counts = self.counts_by_reason
        return counts["no_value"] + counts["no_outcome"]

    @property
    def event_and_labeled_counts(self) -> tuple[int, int]:
        """The numbers of events and of rows among the labeled rows that lack another value."""
        is_labeled = (self.reason_codes == EXCLUSION_REASONS.index("no_value")) & ~np.isnan(
            self.labels
        )
        event_count = count_rows(is_labeled & (self.labels == 1), self.frequencies)
        return event_count, count_rows(is_labeled, self.frequencies)

    @property
    def event_rate(self) -> float | None:
        """The event rate of the labeled rows that lack another value, or None if there are none."""
        event_count, labeled_count = self.event_and_labeled_counts
        return event_count / labeled_count if labeled_count else None
