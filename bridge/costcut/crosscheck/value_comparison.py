"""The comparison of one value with R's, and summaries of many comparisons."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from costcut.schema.cross_check_records import CrossCheckMismatch, CrossCheckResult, ToleranceGroup

_TABLE_HEADER = ("Quantity", "Python", "R", "Difference", "Tolerance", "")
_STATUS_LABELS = {"agrees": "ok", "disagrees": "DISAGREES", "not_converged": "R did not converge"}


@dataclass(frozen=True)
class ValueComparison:
    """One quantity as Python and R computed it. `r_value` is NaN until R has replied."""

    quantity: str
    tolerance_group: str
    python_value: float
    relative_tolerance: float
    """Relative to the larger of `min_scale` and the magnitude of `r_value`."""
    min_scale: float = 1.0
    r_value: float = math.nan
    has_converged: bool = True
    r_key: str | None = None
    """The key in R's reply, if it differs from `quantity`."""

    @property
    def difference(self) -> float:
        """The absolute difference between the two values."""
        return abs(self.python_value - self.r_value)

    @property
    def absolute_tolerance(self) -> float:
        """The largest difference that counts as agreement."""
        magnitude = abs(self.r_value) if math.isfinite(self.r_value) else 0
        return self.relative_tolerance * max(self.min_scale, magnitude)

    @property
    def status(self) -> Literal["agrees", "disagrees", "not_converged"]:
        """The outcome of the comparison. A NaN on either side never agrees."""
        if not self.has_converged:
            return "not_converged"
        return "agrees" if self.difference <= self.absolute_tolerance else "disagrees"


def build_tolerance_groups(comparisons: Iterable[ValueComparison]) -> list[ToleranceGroup]:
    """Count the comparisons by group and tolerance, in order of first appearance."""
    counts = Counter(
        (comparison.tolerance_group, comparison.relative_tolerance) for comparison in comparisons
    )
    return [ToleranceGroup(name, count, tolerance) for (name, tolerance), count in counts.items()]


def summarize_comparisons(comparisons: list[ValueComparison], r_version: str) -> CrossCheckResult:
    """Return the overall result, in which a mismatch takes precedence over non-convergence."""
    agreements = []
    mismatches = []
    unconverged_quantities = []
    for comparison in comparisons:
        match comparison.status:
            case "agrees":
                agreements.append(comparison)
            case "disagrees":
                mismatches.append(_build_mismatch(comparison))
            case "not_converged":
                unconverged_quantities.append(comparison.quantity)
    groups = build_tolerance_groups(agreements)
    if mismatches:
        return CrossCheckResult("disagrees", None, r_version, groups, mismatches)
    if unconverged_quantities:
        reason = f"R did not converge on {unconverged_quantities[0]}"
        return CrossCheckResult("not_converged", reason, r_version, groups)
    return CrossCheckResult("agrees", None, r_version, groups)


def _build_mismatch(comparison: ValueComparison) -> CrossCheckMismatch:
    return CrossCheckMismatch(
        comparison.quantity,
        _to_json_number(comparison.python_value),
        _to_json_number(comparison.r_value),
    )


def _to_json_number(value: float) -> float | None:
    """Replace NaN and infinities, which JSON cannot represent, with None."""
    return float(value) if math.isfinite(value) else None


def format_comparison_rows(comparisons: list[ValueComparison]) -> Sequence[Sequence[str]]:
    """Return the text table that `costcut verify` prints, with its header as the first row."""
    table_rows = [
        (
            comparison.quantity,
            f"{comparison.python_value:.15g}",
            f"{comparison.r_value:.15g}",
            f"{comparison.difference:.2g}",
            f"{comparison.absolute_tolerance:.2g}",
            _STATUS_LABELS[comparison.status],
        )
        for comparison in comparisons
    ]
    return [_TABLE_HEADER, *table_rows]


def build_comparisons_json(
    comparisons: list[ValueComparison], summary: CrossCheckResult
) -> dict[str, object]:
    """Return the JSON output of `costcut verify`."""
    records = [
        {
            "quantity": comparison.quantity,
            "python": comparison.python_value,
            "r": comparison.r_value,
            "difference": comparison.difference,
            "tolerance": comparison.absolute_tolerance,
            "status": comparison.status,
        }
        for comparison in comparisons
    ]
    return {"status": summary.status, "r_version": summary.r_version, "checks": records}
