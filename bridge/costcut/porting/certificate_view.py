"""Choose the messages and compute the values that port.txt and port.html display."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from costcut.porting.case_comparison import CaseComparison, find_iterative_solver
from costcut.porting.causes import Cause
from costcut.porting.pair_config import USER_CASE_KIND
from costcut.porting.pair_result import CaseCounts, Exclusion, PortCheckResult

type Headline = Literal[
    "script_agrees",
    "script_differs",
    "script_has_extra_tables",
    "script_has_empty_tables",
    "function_agrees",
    "function_differs",
    "function_has_uncovered_branches",
    "function_excludes_user_case",
    "function_is_uninformative",
]
type CoverageNote = Literal["none", "both_branches", "all_branches"]

_SAMPLE_KINDS = (USER_CASE_KIND, "other-rows", "constants", "missing-values")
_MAX_LOCATION_COUNT = 3
_MAX_EXCLUDED_NAME_COUNT = 3
# The terminal report truncates these lists; the certificate does not.
_MAX_FAILING_NAME_COUNT = 8
_MAX_EXCLUSION_COUNT = 6


@dataclass(frozen=True)
class TruncatedList[T]:
    """The leading items of a list, and the number of the others."""

    visible: Sequence[T]
    omitted_count: int


def _truncate_list[T](items: Sequence[T], max_count: int) -> TruncatedList[T]:
    return TruncatedList(items[:max_count], len(items[max_count:]))


@dataclass(frozen=True)
class CaseView:
    """One compared case, as text."""

    name: str
    rows: list[tuple[str, str]]
    """A (label, text) row for each argument and for both results."""
    first_discrepancy: str | None
    """None if the results agree."""


@dataclass(frozen=True)
class CauseView:
    """A cause, with the evidence for it."""

    cause: Cause
    locations: TruncatedList[str]
    mismatch_count: int
    explains_all: bool


@dataclass(frozen=True)
class ExclusionView:
    """A group of excluded cases."""

    exclusion: Exclusion
    case_names: TruncatedList[str]
    port_accepts_invalid_input: bool
    """Whether the port returns a value on a case where R raises an error."""


class CheckView:
    """The view model of one pair. The values that need formatting are computed on demand."""

    def __init__(self, result: PortCheckResult, run_versions: Mapping[str, str]) -> None:
        self.result = result
        self.pair = result.pair
        self.reference = result.reference
        self.source = result.reference.source
        self.status = result.status
        self.counts = result.total_counts
        self.branch_count = len(self.source.branches)
        self.uncovered_branch_count = len(result.uncovered_branches)
        self.tolerance = result.comparison_options.tolerance
        self._run_versions = run_versions

    @property
    def headline(self) -> Headline:
        """The sentence that states the verdict."""
        result = self.result
        if self.pair.is_script:
            if self.status == "agrees_in_part":
                has_extra_tables = bool(result.extra_tables)
                return "script_has_extra_tables" if has_extra_tables else "script_has_empty_tables"
            return "script_agrees" if self.status == "agrees" else "script_differs"
        if self.status != "agrees_in_part":
            return "function_agrees" if self.status == "agrees" else "function_differs"
        if result.uncovered_branches:
            return "function_has_uncovered_branches"
        if result.is_user_case_excluded:
            return "function_excludes_user_case"
        return "function_is_uninformative"

    @property
    def needs_attention(self) -> bool:
        """Whether the port differs or agrees only in part."""
        return self.status != "agrees"

    @property
    def coverage_note(self) -> CoverageNote:
        """The statement of full branch coverage, if there are branches and all were reached."""
        if not self.branch_count or self.uncovered_branch_count:
            return "none"
        return "both_branches" if self.branch_count == 2 else "all_branches"

    @property
    def main_cause_name(self) -> str | None:
        """The title of the first cause."""
        return self.result.causes[0].name if self.result.causes else None

    @cached_property
    def counterexample(self) -> CaseView | None:
        """The smallest mismatch."""
        comparison = self.result.counterexample
        return None if comparison is None else self._build_case_view(comparison)

    @cached_property
    def sample_cases(self) -> list[CaseView]:
        """The user's case, and the smallest compared case of a few other kinds."""
        candidates = [
            comparison
            for comparison in self.result.comparisons
            if not comparison.is_excluded and comparison is not self.result.counterexample
        ]
        views = []
        for kind in _SAMPLE_KINDS:
            if group := [comparison for comparison in candidates if comparison.case.kind == kind]:
                smallest = min(group, key=lambda comparison: comparison.case.element_count)
                views.append(self._build_case_view(smallest))
        return views

    @property
    def causes(self) -> list[CauseView]:
        """The identified causes."""
        return [
            CauseView(
                cause=cause,
                locations=_truncate_list(cause.locations, _MAX_LOCATION_COUNT),
                mismatch_count=self.counts.mismatch_count,
                explains_all=cause.explained_count == self.counts.mismatch_count,
            )
            for cause in self.result.causes
        ]

    @cached_property
    def failing_case_names(self) -> TruncatedList[tuple[str, CaseCounts]]:
        """The first case names that have a mismatch, with their counts."""
        counts = list(self.result.failing_counts_by_name.items())
        return _truncate_list(counts, _MAX_FAILING_NAME_COUNT)

    @cached_property
    def exclusions(self) -> list[ExclusionView]:
        """The excluded cases, grouped by R's message."""
        return [
            ExclusionView(
                exclusion=exclusion,
                case_names=_truncate_list(exclusion.case_names, _MAX_EXCLUDED_NAME_COUNT),
                port_accepts_invalid_input=exclusion.is_error and exclusion.port_success_count > 0,
            )
            for exclusion in self.result.exclusions
        ]

    @property
    def leading_exclusions(self) -> TruncatedList[ExclusionView]:
        """The first groups of excluded cases."""
        return _truncate_list(self.exclusions, _MAX_EXCLUSION_COUNT)

    @property
    def has_cost_ratio(self) -> bool:
        """Whether the impact on decisions was requested."""
        return self.result.decision_impacts is not None

    @property
    def has_file_notes(self) -> bool:
        """Whether a script's outputs were matched under another name, or left uncompared."""
        return bool(self.result.renamed_tables or self.result.non_table_files)

    @property
    def needs_randomness_note(self) -> bool:
        """Whether the original is random, and no cause already gives the advice on that."""
        cause_codes = [cause.code for cause in self.result.causes]
        return self.result.is_random and "random-stream" not in cause_codes

    @property
    def allows_rounding_noise(self) -> bool:
        """Whether numbers near zero may also differ by rounding noise."""
        return self.tolerance > 0

    @property
    def allows_code_point_order(self) -> bool:
        """Whether dplyr's groups may also come in code-point order."""
        return self.result.comparison_options.has_dplyr_groups and not self.pair.key

    @property
    def solver_name(self) -> str | None:
        """The iterative R function for which the default tolerance was widened."""
        solver = find_iterative_solver(self.source)
        return solver.name if solver and self.pair.tolerance is None else None

    @property
    def arguments(self) -> list[str]:
        """The arguments as NAME=VALUE."""
        values = self.pair.argument_values
        return [f"{name}={values.get(name, text)}" for name, text in self.pair.arg]

    @property
    def versions(self) -> list[str]:
        """The name and version of R, its packages, costcut, Python and its libraries."""
        groups = (self.source.packages, self._run_versions, self.result.library_versions)
        versions = [f"{name} {version}" for group in groups for name, version in group.items()]
        return [f"R {self.source.r_version}", *versions]

    def _build_case_view(self, comparison: CaseComparison) -> CaseView:
        message = comparison.discrepancies[0].message if comparison.is_mismatch else None
        return CaseView(comparison.case.name, self.result.format_comparison(comparison), message)


class RunView:
    """The view model of a run."""

    def __init__(
        self, results: list[PortCheckResult], failure_count: int, versions: Mapping[str, str]
    ) -> None:
        self.checks = [CheckView(result, versions) for result in results]
        self.failure_count = failure_count
        self.pair_count = len(results) + failure_count
        self.has_multiple_pairs = self.pair_count > 1
        status_counts = Counter(check.status for check in self.checks)
        self.agreement_count = status_counts["agrees"]
        self.partial_agreement_count = status_counts["agrees_in_part"]
        self.difference_count = status_counts["differs"]

    @property
    def detailed_checks(self) -> list[CheckView]:
        """The checks that the terminal report details: among several, those needing attention."""
        if self.has_multiple_pairs:
            return [check for check in self.checks if check.needs_attention]
        return self.checks
