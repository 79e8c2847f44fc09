"""Records of the cross-check of a result against R."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ToleranceGroup:
    """Values of one kind that were compared with R's at one tolerance."""

    name: str
    """Kind of value."""
    numbers: int
    """Number of values compared."""
    tolerance: float
    """Largest accepted relative difference from R's value."""


@dataclass(frozen=True)
class CrossCheckMismatch:
    """A quantity on which Python and R disagree."""

    quantity: str
    """Name of the quantity."""
    python: float | None
    """Value computed in Python; None if it is undefined."""
    r: float | None
    """Value computed in R; None if it is undefined."""


@dataclass(frozen=True)
class CrossCheckResult:
    """The outcome of recomputing a result in R."""

    status: Literal["agrees", "disagrees", "not_converged", "not_checked"] = "not_checked"
    """Outcome of the cross-check."""
    reason: str | None = "the check was not run"
    """Explanation of the status; None if it needs none."""
    r_version: str | None = None
    """Version of R; None if R did not run."""
    families: list[ToleranceGroup] = field(default_factory=list)
    """Number of compared values and tolerance, for each kind of value."""
    mismatches: list[CrossCheckMismatch] = field(default_factory=list)
    """Quantities that differ by more than their tolerance."""
    sample: int | None = None
    """Number of randomly sampled rows checked instead, if the table was too large for R."""

    @property
    def compared_value_count(self) -> int:
        """The total number of values compared."""
        return sum(tolerance_group.numbers for tolerance_group in self.families)
