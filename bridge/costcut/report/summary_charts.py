"""The summary page's charts: the score histogram, and the best policy by cost ratio."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from costcut.report.data_uri import encode_data_uri
from costcut.report.number_formats import format_compact
from costcut.report.scales import AxisScale, build_log_scale, build_score_scale
from costcut.schema.analysis import ModelResult
from costcut.stats.arrays import FloatArray
from costcut.stats.policies.decision_rule import Policy

EVENT_COLOR = "#c8600a"
LIGHT_EVENT_COLOR = "#f0c9a2"
NON_EVENT_COLOR = "#0b5cad"
LIGHT_NON_EVENT_COLOR = "#b5cde8"
_BIN_COUNT = 36
_BAR_MARGIN = 0.12  # percent of the chart's width
_MAX_DISCRETE_SCORE_COUNT = 30
_MIN_ROWS_PER_DISCRETE_SCORE = 12


class ScoreDistribution:
    """The scores of each class, as axis positions signed so that risk increases with them."""

    def __init__(self, result: ModelResult, stated_cutoff: float | None) -> None:
        curve = result.curve
        self.scale = build_score_scale(result, [] if stated_cutoff is None else [stated_cutoff])
        if result.rule.lower_is_riskier:
            self._sign = -1
            self._limits = -self.scale.high, -self.scale.low
        else:
            self._sign = 1
            self._limits = self.scale.low, self.scale.high
        self._prevalence = result.prevalence
        self._cutoffs = self._convert_to_positions(np.array(curve.cut[:-1], float))
        self._survival_curves = [np.array(counts) / counts[0] for counts in (curve.tp, curve.fp)]
        max_score_count = min(_MAX_DISCRETE_SCORE_COUNT, result.n / _MIN_ROWS_PER_DISCRETE_SCORE)
        self._is_discrete = len(self._cutoffs) <= max_score_count

    def build_histogram(self, cutoff: float | None) -> ScoreHistogram:
        """Bin the scores with one edge at `cutoff`, so that no bar lies on both sides of it."""
        low, high = self._limits
        anchor = low if cutoff is None else float(self._convert_to_positions(np.array(cutoff)))
        offsets = (high - low) / _BIN_COUNT * np.arange(-_BIN_COUNT, _BIN_COUNT + 2)
        edges = np.unique((anchor + offsets).clip(low, high))
        event_survival, non_event_survival = self._survival_curves
        return ScoreHistogram(
            scale=self.scale,
            edges=self._sign * edges,
            event_fractions=self._compute_bin_fractions(event_survival, edges),
            non_event_fractions=self._compute_bin_fractions(non_event_survival, edges),
            predicted_positive=None if cutoff is None else edges[:-1] >= anchor,
            cutoff=self._sign * anchor,
            prevalence=self._prevalence,
        )

    def _convert_to_positions(self, scores: FloatArray) -> FloatArray:
        low, high = self._limits
        with np.errstate(divide="ignore"):
            positions = self._sign * self.scale.transform(scores)
        return np.asarray(np.clip(positions, low, high))

    def _compute_bin_fractions(self, survival: FloatArray, edges: FloatArray) -> FloatArray:
        if self._is_discrete:
            survival_at_edges = survival[np.searchsorted(self._cutoffs, edges)]
        else:
            positions = np.append(self._cutoffs, self._limits[1])
            survival_at_edges = np.interp(edges, positions, survival)
        return -np.diff([1, *survival_at_edges[1:-1], 0])


@dataclass(frozen=True)
class ScoreHistogram:
    """The fraction of each class in each bin. `edges` and `cutoff` are axis positions."""

    scale: AxisScale
    edges: FloatArray
    event_fractions: FloatArray
    non_event_fractions: FloatArray
    predicted_positive: np.ndarray | None
    """The decision in each bin, or None if no single cutoff decides."""
    cutoff: float
    prevalence: float

    @cached_property
    def _heights(self) -> FloatArray:
        """The bars of both classes on one scale.

        The majority class may exceed 1, since rare events would otherwise be invisible.
        """
        events = self.event_fractions * self.prevalence
        non_events = self.non_event_fractions * (1 - self.prevalence)
        fractions = np.array([events, non_events])
        tallest_error_bar = 0.0
        if self.predicted_positive is not None:
            tallest_error_bar = np.where(self.predicted_positive, non_events, events).max()
        lower_class_peak = fractions.max(axis=1).min()
        axis_limit = min(fractions.max(), max(1.5 * lower_class_peak, 1.2 * tallest_error_bar))
        return np.asarray(fractions / axis_limit)

    @property
    def is_clipped(self) -> bool:
        """Whether any bar exceeds the axis."""
        return bool(self._heights.max() > 1)

    @cached_property
    def bars(self) -> list[tuple[str, FloatArray]]:
        """The heights by color: events up to 1, and non-events down to -1."""
        is_positive = self.predicted_positive
        if is_positive is None:
            is_positive = np.ones(len(self.event_fractions), np.bool_)
        event_heights, non_event_heights = np.minimum(self._heights, 1) * [[1], [-1]]
        return [
            (EVENT_COLOR, event_heights * is_positive),
            (LIGHT_EVENT_COLOR, event_heights * ~is_positive),
            (NON_EVENT_COLOR, non_event_heights * is_positive),
            (LIGHT_NON_EVENT_COLOR, non_event_heights * ~is_positive),
        ]

    @property
    def image_uri(self) -> str:
        """The bars as a stretchable SVG. Their labels are HTML, to stay legible on a phone."""
        edge_percents = map(self.scale.convert_to_percent, self.edges.tolist())
        bin_limits = [sorted(limits) for limits in pairwise(edge_percents)]
        paths = []
        for color, heights in self.bars:
            outline = "".join(
                f"M{left + _BAR_MARGIN:.2f} 0v{-height:.3f}H{right - _BAR_MARGIN:.2f}V0z"
                for (left, right), height in zip(bin_limits, heights.tolist(), strict=True)
                if height
            )
            if outline:
                paths.append(f'<path fill="{color}" d="{outline}"/>')
        return build_scalable_svg_uri("".join(paths), "0 -1 100 2")


def build_scalable_svg_uri(elements: str, view_box: str) -> str:
    """Return the data URI of an SVG that stretches to any aspect ratio."""
    attributes = f'viewBox="{view_box}" preserveAspectRatio="none"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>{elements}</svg>'
    return encode_data_uri(svg.encode(), "svg")


type BandPolicy = Policy | Literal["open"]
"""A conclusive policy, or "open" where there is none."""


class PolicyBandSegment(NamedTuple):
    """A run of cost ratios with one conclusive policy, in percent of the axis."""

    policy: BandPolicy
    left: float
    width: float


class PolicyBand:
    """The conclusive policy along an axis of false-negative costs.

    `fn_cost_unit` is the false-negative cost at a ratio of 1, in the user's units.
    """

    def __init__(self, result: ModelResult, fn_cost_unit: float) -> None:
        suffix = "×" if result.row_costs else ""
        self._fn_cost_unit = fn_cost_unit
        self._scale = build_log_scale(
            fn_cost_unit * result.by_ratio[0].ratio,
            fn_cost_unit * result.by_ratio[-1].ratio,
            lambda cost: format_compact(cost) + suffix,
        )
        self.ticks = self._scale.percent_ticks
        self.segments = self._build_segments(result)
        self.policies = list(dict.fromkeys(segment.policy for segment in self.segments))

    def locate_ratio(self, ratio: float) -> float:
        """Return the position of `ratio`, in percent of the axis."""
        return self._scale.convert_to_percent(self._scale.locate_value(ratio * self._fn_cost_unit))

    def _build_segments(self, result: ModelResult) -> list[PolicyBandSegment]:
        policy_ranges = result.policy_ranges
        boundaries = [
            (self.locate_ratio(lower.high) + self.locate_ratio(upper.low)) / 2
            for (_, lower), (_, upper) in pairwise(policy_ranges)
        ]
        limits = pairwise([0, *boundaries, 100])
        return [
            PolicyBandSegment(policy or "open", round(left, 2), round(right - left, 2))
            for (policy, _), (left, right) in zip(policy_ranges, limits, strict=True)
        ]
