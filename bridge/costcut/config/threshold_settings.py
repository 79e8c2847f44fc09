"""Options of the threshold-selection methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from costcut.config.option_specs import declare_option
from costcut.config.parsers import parse_positive_number, parse_proportion


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings:
    """Parameters of the threshold-selection methods."""

    beta: float | None = declare_option(
        "rules",
        "B",
        parse_positive_number,
        "Beta of the F-beta score. Adds the max_f_beta rule.",
    )
    corner_weight: float = declare_option(
        "rules",
        "W",
        parse_positive_number,
        "Weight of the squared false-negative rate in the closest_top_left rule.",
        default=1.0,
    )
    min_sensitivity: float = declare_option(
        "rules",
        "S",
        parse_proportion,
        "Minimum sensitivity for the required_sensitivity rule.",
        default=0.85,
    )
    min_specificity: float = declare_option(
        "rules",
        "S",
        parse_proportion,
        "Minimum specificity for the required_specificity rule.",
        default=0.85,
    )
    min_precision: float = declare_option(
        "rules",
        "P",
        parse_proportion,
        "Minimum precision for the required_precision rule.",
        default=0.5,
    )
    criteria: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """User-defined threshold-selection criteria by name, available only in Python."""
