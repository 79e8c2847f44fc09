"""Records of model costs, per-row costs and resource limits."""

from dataclasses import dataclass
from typing import Literal

from costcut.schema.common_records import Interval, ValueRange


@dataclass(frozen=True)
class ModelCostSummary:
    """The cost of obtaining a model's prediction, and its break-even value."""

    amount: float
    """Stated cost per row of obtaining the prediction."""
    highest: Interval
    """Model cost per row at which the best alternative costs the same, with its interval."""
    over: str | None
    """Name of that alternative if it is another model or the baseline, and otherwise None."""


@dataclass(frozen=True)
class RowCostSummary:
    """Misclassification costs that vary by row."""

    mean_fp: float
    """Mean cost of a false positive."""
    mean_fn: float
    """Mean cost of a false negative."""
    thresholds: ValueRange
    """Range of the rows' probability thresholds."""
    common_threshold: float
    """Probability threshold that the mean costs imply."""
    gain: Interval
    """Saving per row of per-row thresholds over the common one, with its confidence interval."""
    largest_rows: int
    """Number of rows with the largest misclassification costs that `largest_share` covers."""
    largest_share: float
    """Proportion of the total misclassification cost that those rows carry."""


@dataclass(frozen=True)
class ResourceLimitResult:
    """The best allocation of a capacity or budget to the evaluated rows. Gains are totals."""

    kind: Literal["capacity", "budget"]
    """Whether the limit is on the number of actions or on their total cost."""
    amount: float
    """Size of the limit: a number of actions, or an amount in the unit of the action cost."""
    binds: bool
    """Whether the limit excludes rows that are otherwise worth acting on."""
    actions: int
    """Number of rows acted on."""
    spent: float
    """Amount of the limit that is used, in its unit."""
    events_found: int
    """Number of events among the rows acted on."""
    expected_gain: float
    """Total expected saving over acting on no rows, in the unit of the costs."""
    realised_gain: float
    """Total saving over acting on no rows given the observed outcomes, in the unit of the costs."""
    gap: float
    """Optimality gap: upper bound on the relative shortfall of the expected gain."""
    implied_ratio: float | None
    """Cost ratio whose threshold equals the marginal row's probability; None if undefined."""
    next_unit: float
    """Shadow price: the expected gain from one more unit of the limit."""
    curve_spent: list[float]
    """Amounts used, in the unit of the limit, at which the gain curves are evaluated."""
    curve_expected: list[float]
    """Total expected gain at each amount in `curve_spent`."""
    curve_realised: list[float]
    """Total realised gain at each amount in `curve_spent`."""
