"""Hold the result of checking one pair, and derive its verdict."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from costcut.porting.call_result import CallResult
from costcut.porting.case_comparison import CaseComparison, Reference
from costcut.porting.causes import Cause
from costcut.porting.decision_impact import DecisionImpact
from costcut.porting.output_diff import canonicalize_name
from costcut.porting.pair_config import CASE_KINDS, PortPair
from costcut.porting.value_formatting import format_value
from costcut.porting.vector_diff import ComparisonOptions
from costcut.rbridge.r_values import RList, RValue, iter_vectors

type CheckStatus = Literal["agrees", "agrees_in_part", "differs"]

_MAX_INSPECTED_ELEMENT_COUNT = 50
_MAX_DISPLAYED_COLUMN_COUNT = 12


class CaseCounts(NamedTuple):
    """The numbers of test cases by outcome; mismatches are among the compared cases."""

    compared_count: int
    mismatch_count: int
    excluded_count: int

    @classmethod
    def from_comparisons(cls, comparisons: list[CaseComparison]) -> CaseCounts:
        """Count `comparisons` by outcome."""
        excluded_count = sum(comparison.is_excluded for comparison in comparisons)
        mismatch_count = sum(comparison.is_mismatch for comparison in comparisons)
        return cls(len(comparisons) - excluded_count, mismatch_count, excluded_count)


class Exclusion(NamedTuple):
    """The cases excluded by one R error, or by one R warning together with a discrepancy."""

    message: str
    is_error: bool
    case_count: int
    case_names: list[str]
    port_success_count: int
    """The number of those cases on which the port returned a value."""


@dataclass(frozen=True, kw_only=True)
class PortCheckResult:
    """The result of checking one pair."""

    pair: PortPair
    reference: Reference
    comparisons: list[CaseComparison]
    """One for each case of the reference, starting with the user's."""
    comparison_options: ComparisonOptions
    counterexample: CaseComparison | None
    """The smallest mismatch, or None if there is no mismatch."""
    causes: list[Cause]
    decision_impacts: list[DecisionImpact] | None
    """None if no cost ratio was given."""
    port_hashes: dict[str, str]
    library_versions: dict[str, str]
    numeric_containers: str | None
    """The containers in which the port received numeric columns, in words."""
    renamed_tables: dict[str, str] = field(default_factory=dict)
    """For scripts: the port's name for each of R's tables that it names differently."""
    extra_tables: list[str] = field(default_factory=list)
    """For scripts: the tables that only the port writes."""
    non_table_files: list[str] = field(default_factory=list)
    """For scripts: the output files that were not compared."""

    @property
    def status(self) -> CheckStatus:
        """The verdict."""
        if self.counterexample is not None:
            return "differs"
        if (
            self.uncovered_branches
            or self.is_user_case_excluded
            or self.is_uninformative
            or self.extra_tables
        ):
            return "agrees_in_part"
        return "agrees"

    @property
    def is_passing(self) -> bool:
        """Whether the port agrees, or agrees in part outside strict mode."""
        if self.status == "agrees_in_part":
            return not self.pair.strict
        return self.status == "agrees"

    @property
    def is_user_case_excluded(self) -> bool:
        """Whether an R error or warning excluded the user's case."""
        return self.comparisons[0].is_excluded

    @property
    def is_random(self) -> bool:
        """Whether the original drew random numbers on any case."""
        return any(result.is_random for result in self.reference.answers)

    @cached_property
    def uncovered_branches(self) -> list[str]:
        """The descriptions of the original's branches that no compared case reached."""
        covered_indices: set[int] = set()
        for comparison, indices in zip(self.comparisons, self.reference.reached, strict=True):
            if not comparison.is_excluded:
                covered_indices.update(indices)
        branches = self.reference.source.branches
        return [branch for index, branch in enumerate(branches) if index not in covered_indices]

    @cached_property
    def is_uninformative(self) -> bool:
        """Whether R's results are empty or constant, so that almost any port could match them."""
        distinct_values: set[object] = set()
        for comparison in self.comparisons:
            if not comparison.is_excluded and comparison.r_result.value is not None:
                for vector in iter_vectors(comparison.r_result.value):
                    distinct_values.update(vector.non_missing_values[:_MAX_INSPECTED_ELEMENT_COUNT])
        is_constant = len(self.comparisons) > 1 and len(distinct_values) == 1
        return not distinct_values or is_constant

    @property
    def total_counts(self) -> CaseCounts:
        """The counts over all cases."""
        return CaseCounts.from_comparisons(self.comparisons)

    @property
    def counts_by_kind(self) -> dict[str, CaseCounts]:
        """The counts for each kind of case that was run."""
        return {
            kind: CaseCounts.from_comparisons(group)
            for kind in CASE_KINDS
            if (group := [item for item in self.comparisons if item.case.kind == kind])
        }

    @property
    def failing_counts_by_name(self) -> dict[str, CaseCounts]:
        """The counts for each case name with a mismatch, from the most typical kind."""
        cases = [comparison.case for comparison in self.comparisons if comparison.is_mismatch]
        cases.sort(key=lambda case: CASE_KINDS.index(case.kind))
        counts = {}
        for name in dict.fromkeys(case.name for case in cases):
            group = [comparison for comparison in self.comparisons if comparison.case.name == name]
            counts[name] = CaseCounts.from_comparisons(group)
        return counts

    @property
    def exclusions(self) -> list[Exclusion]:
        """The excluded cases, grouped by R's message."""
        groups: defaultdict[str, list[CaseComparison]] = defaultdict(list)
        for comparison in self.comparisons:
            if comparison.exclusion_reason is not None:
                groups[comparison.exclusion_reason].append(comparison)
        return [
            Exclusion(
                message=message,
                is_error=bool(group[0].r_result.error),
                case_count=len(group),
                case_names=list(dict.fromkeys(comparison.case.name for comparison in group)),
                port_success_count=sum(item.python_result.error is None for item in group),
            )
            for message, group in groups.items()
        ]

    def format_comparison(self, comparison: CaseComparison) -> list[tuple[str, str]]:
        """Return the arguments and both results of `comparison` as (label, text) rows."""
        rows = []
        for name, value in comparison.case.arguments.items():
            rows += _format_argument(name, value, self.reference.source.words)
        rows.append(("R gives", _format_result(comparison.r_result)))
        rows.append(("Python gives", _format_result(comparison.python_result)))
        return rows


def _format_argument(name: str, value: RValue, code_tokens: list[str]) -> list[tuple[str, str]]:
    if not isinstance(value, RList) or value.kind != "frame":
        return [(name, format_value(value))]
    # Show only the columns that the code names, since the others may hold personal data.
    used_names = {canonicalize_name(token) for token in code_tokens}
    columns = list(zip(value.names or (), value.items, strict=True))
    used_columns = [column for column in columns if canonicalize_name(column[0]) in used_names]
    return [
        (f"{name}${column_name}", format_value(column))
        for column_name, column in (used_columns or columns)[:_MAX_DISPLAYED_COLUMN_COUNT]
    ]


def _format_result(result: CallResult) -> str:
    if result.value is None:
        return result.error or ""
    return format_value(result.value)
