"""A builder of comparisons, which assigns each kind of value its tolerance."""

from dataclasses import asdict
from typing import get_args

from costcut.crosscheck.tolerances import (
    EXACT_GROUP,
    EXACT_TOLERANCE,
    FIT_TOLERANCE,
    INTERVAL_GROUP,
    LOGISTIC_FIT_GROUP,
    METRIC_GROUP,
    QUANTILE_TOLERANCE,
    ROUNDING_TOLERANCE,
    WEIGHTED_COUNT_GROUP,
)
from costcut.crosscheck.value_comparison import ValueComparison
from costcut.dataset.group_data import ModelPredictions
from costcut.schema.analysis import ModelResult
from costcut.schema.common_records import ConfusionCounts, Interval


def encode_literal(value: str, literal_type: object) -> int:
    """Return the 1-based position of `value` in a Literal type, as R's match() would."""
    # A `type` statement wraps the Literal.
    choices = get_args(getattr(literal_type, "__value__", literal_type))
    return choices.index(value) + 1


def _join_key(r_key: str | None, suffix: str) -> str | None:
    return None if r_key is None else f"{r_key}.{suffix}"


class ComparisonBuilder:
    """Python's side of one result's comparisons, in the order in which they were added.

    `name` is a value's path in result.json, and `r_key` is its key in R's reply if that differs.
    A value of None is skipped.
    """

    def __init__(self, result: ModelResult, predictions: ModelPredictions) -> None:
        self.comparisons: list[ValueComparison] = []
        stated = result.at_stated_ratio
        self.cost_scale = max(stated.cost_all, stated.cost_none, stated.model_cost)
        """The magnitude that errors in costs and savings are relative to."""
        self._direction = predictions.direction
        self._total_weight = result.counts.total
        sample = predictions.sample
        self._has_integer_counts = sample.weights is None and sample.class_weights == (1, 1)

    def add_value(
        self,
        name: str,
        value: float | None,
        group: str,
        tolerance: float,
        min_scale: float = 1.0,
        r_key: str | None = None,
    ) -> None:
        """Add a value with an explicit tolerance group and relative tolerance."""
        if value is not None:
            comparison = ValueComparison(name, group, value, tolerance, min_scale, r_key=r_key)
            self.comparisons.append(comparison)

    def add_exact(self, name: str, value: float | None, r_key: str | None = None) -> None:
        """Add a value that must equal R's."""
        self.add_value(name, value, EXACT_GROUP, EXACT_TOLERANCE, r_key=r_key)

    def add_metric(
        self, name: str, value: float | None, min_scale: float = 1, r_key: str | None = None
    ) -> None:
        """Add a value that must equal R's up to rounding error."""
        self.add_value(name, value, METRIC_GROUP, ROUNDING_TOLERANCE, min_scale, r_key)

    def add_fitted(self, name: str, value: float | None, min_scale: float = 1) -> None:
        """Add a value that depends on a logistic fit."""
        self.add_value(name, value, LOGISTIC_FIT_GROUP, FIT_TOLERANCE, min_scale)

    def add_quantile(
        self, name: str, value: float | None, min_scale: float = 1, r_key: str | None = None
    ) -> None:
        """Add a confidence limit or a test statistic."""
        self.add_value(name, value, INTERVAL_GROUP, QUANTILE_TOLERANCE, min_scale, r_key)

    def add_cost(self, name: str, value: float, r_key: str | None = None) -> None:
        """Add a cost or a saving per row."""
        self.add_metric(name, value, self.cost_scale, r_key)

    def add_cutoff(self, name: str, value: float | None, r_key: str | None = None) -> None:
        """Add a cutoff, oriented as in R so that higher scores mean higher risk."""
        if value is not None:
            self.add_exact(name, value * self._direction, r_key)

    def add_category(
        self, name: str, value: str, literal_type: object, r_key: str | None = None
    ) -> None:
        """Add a member of a Literal type, whose order the corresponding R constant must share."""
        self.add_exact(name, encode_literal(value, literal_type), r_key)

    def add_counts(self, name: str, counts: ConfusionCounts, r_key: str | None = None) -> None:
        """Add all four confusion counts."""
        for key, count in asdict(counts).items():
            self._add_count(f"{name}.{key}", count, _join_key(r_key, key))

    def add_positive_counts(self, name: str, counts: ConfusionCounts) -> None:
        """Add the true and false positives, which determine the other two counts."""
        self._add_count(f"{name}.tp", counts.tp)
        self._add_count(f"{name}.fp", counts.fp)

    def _add_count(self, name: str, count: float, r_key: str | None = None) -> None:
        if self._has_integer_counts:
            self.add_exact(name, count, r_key)
        else:
            self.add_value(
                name, count, WEIGHTED_COUNT_GROUP, ROUNDING_TOLERANCE, self._total_weight, r_key
            )

    def add_saving(self, name: str, saving: Interval | None, r_key: str | None = None) -> None:
        """Add a difference in cost, with its confidence interval."""
        if saving is None:
            return
        self.add_cost(f"{name}.estimate", saving.estimate, _join_key(r_key, "estimate"))
        self.add_quantile(f"{name}.low", saving.low, self.cost_scale, _join_key(r_key, "low"))
        self.add_quantile(f"{name}.high", saving.high, self.cost_scale, _join_key(r_key, "high"))

    def add_interval(self, name: str, interval: Interval | None, min_scale: float = 1) -> None:
        """Add a proportion or a ratio, with its confidence interval."""
        if interval is None:
            return
        for key, value in asdict(interval).items():
            self.add_quantile(f"{name}.{key}", value, min_scale)
