"""View models of sections/50-exactness.html."""

from typing import Literal, NamedTuple

import numpy as np

from costcut.report.model_view import ModelReportView
from costcut.report.views.base import ResultView
from costcut.report.views.costs import RatioRangeView

type ResamplingMessage = Literal["cutoffs", "act_on_none", "omitted"]


class WrongRatio(NamedTuple):
    """An assumed ratio, and the fraction by which assuming it raises the expected cost."""

    ratio: float
    extra_cost: float


class RatioSensitivitySection(ResultView):
    """The cost of deciding by another ratio than the true one."""

    def __init__(self, report: ModelReportView) -> None:
        super().__init__(report)
        # A result of schema 1 has cross-fitted costs instead.
        self.is_expected_cost = not report.result.fold_links
        self.half = self._find_wrong_ratio(0.5)
        self.double = self._find_wrong_ratio(2)
        self.has_wrong_ratios = self.half is not None and self.double is not None
        self.resampling_interval = report.format_resampling_interval(report.result.best_cut)

    @property
    def tolerated_ratios(self) -> RatioRangeView | None:
        """The assumed ratios within 5% of the least cost, if the data determine them."""
        window = self._result.window
        calibrator = self._result.link
        if not (window and calibrator.slope and calibrator.determined) or window.low == window.high:
            return None
        return RatioRangeView(self._report, window.low, window.high)

    @property
    def resampling(self) -> ResamplingMessage:
        """The cheapest choice on resamples."""
        limits = self._result.best_cut.spread
        if not limits:
            return "omitted"
        return "act_on_none" if limits == (None, None) else "cutoffs"

    def _find_wrong_ratio(self, multiplier: float) -> WrongRatio | None:
        """Return the grid ratio nearest to `multiplier` times the stated one."""
        nearest = min(
            self._result.by_ratio,
            key=lambda candidate: abs(np.log(candidate.ratio / self._result.ratio / multiplier)),
        )
        if nearest.excess is None:
            return None
        return WrongRatio(nearest.ratio, round(nearest.excess, 3))
