"""Count the decisions that a port changes, where its outputs are predicted probabilities."""

from dataclasses import dataclass

import numpy as np

from costcut.porting.case_comparison import CaseComparison
from costcut.porting.output_diff import align_outputs
from costcut.porting.vector_diff import AlignedVectors, ComparisonOptions
from costcut.rbridge.r_values import NUMERIC_TYPES
from costcut.stats.policies.decision_rule import DecisionRule


@dataclass(frozen=True, kw_only=True)
class DecisionImpact:
    """The effect of the port on the decisions that one vector of probabilities implies."""

    path: str
    """The R expression for the location of the vector in the output."""
    threshold: float
    row_count: int
    r_only_positive_count: int
    port_only_positive_count: int
    unpaired_count: int
    """The number of rows that have a probability on one side only."""
    expected_cost: float
    """In units of the false-positive cost, assuming that R's probabilities are correct."""

    @property
    def changed_count(self) -> int:
        """The number of decisions that differ."""
        return self.r_only_positive_count + self.port_only_positive_count

    @property
    def threshold_percent(self) -> float:
        """The threshold as a percentage."""
        return 100 * self.threshold


def compute_decision_impacts(
    comparison: CaseComparison, options: ComparisonOptions, cost_ratio: float
) -> list[DecisionImpact]:
    """Return the impact for each vector of probabilities in the outputs of `comparison`."""
    r_value = comparison.r_result.value
    python_value = comparison.python_result.value
    if r_value is None or python_value is None:
        return []
    return [
        _compute_impact(aligned, cost_ratio)
        for aligned in align_outputs(r_value, python_value, options)
        if isinstance(aligned, AlignedVectors) and _has_probabilities(aligned)
    ]


def _has_probabilities(aligned: AlignedVectors) -> bool:
    """Return whether R's values lie in [0, 1], are not all 0 or 1, and pair with numbers."""
    if aligned.r_vector.kind != "double" or aligned.python_vector.kind not in NUMERIC_TYPES:
        return False
    values = aligned.r_vector.non_missing_values
    return bool(((values >= 0) & (values <= 1)).all() and (values % 1).any())


def _compute_impact(aligned: AlignedVectors, cost_ratio: float) -> DecisionImpact:
    is_missing_in_r = aligned.r_vector.missing_mask
    is_missing_in_port = aligned.python_vector.missing_mask
    is_paired = ~is_missing_in_r & ~is_missing_in_port
    r_probabilities = aligned.r_vector.values[is_paired]
    port_probabilities = aligned.python_vector.values[is_paired]
    rule = DecisionRule()
    r_decisions = rule.compute_decisions(r_probabilities, 1, cost_ratio)
    port_decisions = rule.compute_decisions(port_probabilities, 1, cost_ratio)
    regrets = np.abs(r_probabilities * cost_ratio - (1 - r_probabilities))
    return DecisionImpact(
        path=aligned.path,
        threshold=1 / (1 + cost_ratio),
        row_count=len(is_paired),
        r_only_positive_count=int(np.count_nonzero(r_decisions & ~port_decisions)),
        port_only_positive_count=int(np.count_nonzero(port_decisions & ~r_decisions)),
        unpaired_count=int(np.count_nonzero(is_missing_in_r != is_missing_in_port)),
        expected_cost=float(regrets[r_decisions != port_decisions].sum()),
    )
