"""View models of the sentences on costs, ratio ranges and resource limits (wording.html)."""

from typing import Literal

from costcut.report.model_view import ModelReportView
from costcut.report.number_formats import format_significant
from costcut.report.views.base import ResultView, require_value

type MissCostMessage = Literal["multiplier", "amount", "wasted_actions"]


class CostsView(ResultView):
    """The two misclassification costs."""

    @property
    def has_amounts(self) -> bool:
        """Whether the user gave both costs, rather than only their ratio."""
        return bool(self.has_row_costs or self._settings.cost.cost_fp or self.currency)

    @property
    def fn_cost(self) -> str:
        """The false-negative cost at this ratio."""
        multiplier = self.ratio / self._result.ratio
        return self._report.format_cost(self._result.rule.cost_fn, multiplier)

    @property
    def fp_cost(self) -> str:
        """The false-positive cost."""
        return self._report.format_cost(self._result.rule.cost_fp)

    @property
    def ratio(self) -> float:
        """The false-negative cost over the false-positive cost."""
        return self._ratio_result.ratio

    @property
    def is_ratio_one(self) -> bool:
        """Whether the two costs are equal."""
        return self.ratio == 1


class MissCostRangeView(ResultView):
    """The false-negative costs between two ratios. `limits` has one item if they are equal."""

    def __init__(self, report: ModelReportView, low: float, high: float) -> None:
        super().__init__(report)
        ratios = [low] if low == high else [low, high]
        if self.message == "amount":
            self.limits = [report.format_amount(ratio * report.fn_cost_unit) for ratio in ratios]
        else:
            self.limits = [format_significant(ratio) for ratio in ratios]

    @property
    def message(self) -> MissCostMessage:
        """The unit of `limits`."""
        if self.has_row_costs:
            return "multiplier"
        return "amount" if self._settings.cost.cost_fp else "wasted_actions"


class RatioRangeView(ResultView):
    """A range of cost ratios, or of multipliers of per-row costs."""

    def __init__(self, report: ModelReportView, low: float, high: float) -> None:
        super().__init__(report)
        self.low = low
        self.high = high
        self.is_interval = low != high


class StatedRangeView(ResultView):
    """The verdict across the user's `cost_ratio_range`, and the minimax-regret cutoff."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        cost = self._settings.cost
        self.low, self.high = require_value(cost.cost_ratio_range)
        self.uses_midpoint = not (cost.cost_ratio or cost.cost_fp)
        least_regret = report.result.rules["least_regret"]
        self.least_regret_cutoff = None
        if least_regret.threshold is not None:
            self.least_regret_cutoff = report.format_cutoff(least_regret.printed)

    @property
    def verdict_holds(self) -> bool:
        """Whether the verdict is the same at every grid ratio in the range."""
        grid = (ratio_result.ratio for ratio_result in self._result.by_ratio)
        ratios = [ratio for ratio in grid if self.low <= ratio <= self.high]
        return self._result.holds.low <= ratios[0] and ratios[-1] <= self._result.holds.high


class ResourceLimitView(ResultView):
    """A capacity or a budget, and whether it constrains the model's rule."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        limit = require_value(report.result.limit)
        self.is_capacity = limit.kind == "capacity"
        self.is_binding = limit.binds
        self.amount = (
            format_significant(limit.amount)
            if self.is_capacity
            else report.format_amount(limit.amount)
        )
        self.row_count = report.result.n
        self.action_count = limit.actions
        self.marginal_gain = report.format_amount(limit.next_unit, 2)
