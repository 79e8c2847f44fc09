"""Options that state costs and resource limits."""

from dataclasses import dataclass

from costcut.config.option_specs import declare_option
from costcut.config.parsers import (
    CostColumn,
    parse_cost,
    parse_group_ratio,
    parse_model_cost,
    parse_nonnegative_integer,
    parse_positive_number,
    parse_ratio_range,
)

type Cost = float | CostColumn


@dataclass(frozen=True, kw_only=True)
class CostSettings:
    """Misclassification costs, model costs and resource limits."""

    cost_ratio: tuple[tuple[str | None, float], ...] = declare_option(
        "costs",
        "R",
        parse_group_ratio,
        "Cost of a false negative (a missed event) divided by that of a false positive (a wasted "
        "action). Add GROUP=R for each group with another ratio.",
        many=True,
    )
    cost_fp: Cost | None = declare_option(
        "costs",
        "COST",
        parse_cost,
        "Cost of a false positive (a wasted action): a number, a column, or an expression over "
        "columns such as amount*0.05.",
    )
    cost_fn: Cost | None = declare_option(
        "costs",
        "COST",
        parse_cost,
        "Cost of a false negative (a missed event): a number, a column, or an expression over "
        "columns.",
    )
    cost_ratio_range: tuple[float, float] | None = declare_option(
        "costs",
        "LOW HIGH",
        parse_ratio_range,
        "Lower and upper bounds of an uncertain cost ratio. The ratio defaults to their rounded "
        "geometric mean.",
        values=2,
    )
    model_cost: tuple[tuple[str | None, float], ...] = declare_option(
        "costs",
        "NAME=AMOUNT",
        parse_model_cost,
        "Cost per row of obtaining a model's prediction, as NAME=AMOUNT. An amount without a name "
        "applies to every model.",
        many=True,
    )
    capacity: int | None = declare_option(
        "limit",
        "N",
        parse_nonnegative_integer,
        "Maximum number of rows to act on.",
    )
    budget: float | None = declare_option(
        "limit",
        "B",
        parse_positive_number,
        "Maximum total to spend on actions. Requires an action cost.",
    )
    action_cost: Cost | None = declare_option(
        "limit",
        "COL",
        parse_cost,
        "Amount that acting on a row takes from the budget: a number, a column, or an expression "
        "over columns.",
    )

    @property
    def has_costs(self) -> bool:
        """Whether any misclassification cost or cost ratio is set."""
        return bool(self.cost_ratio or self.cost_fp or self.cost_fn or self.cost_ratio_range)

    def resolve_costs(self, group_ratio: float | None = None) -> tuple[Cost, Cost] | None:
        """Return the false-positive and false-negative costs, or None if they are not set.

        `group_ratio` overrides the default cost ratio.
        """
        if self.cost_fp is not None and self.cost_fn is not None:
            return self.cost_fp, self.cost_fn
        ratio = group_ratio or dict(self.cost_ratio).get(None)
        if ratio is None and self.cost_ratio_range:
            low, high = self.cost_ratio_range
            geometric_mean = (low * high) ** 0.5
            # Rounding to two significant digits can leave a narrow range.
            rounded_mean = float(f"{geometric_mean:.2g}")
            ratio = min(max(rounded_mean, low), high)
        return None if ratio is None else (1.0, ratio)
