"""The cross-check stage: R recomputes an analysis. The report is written whatever R does."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from costcut.base.errors import CostcutError
from costcut.base.limits import LIMITS
from costcut.config.r_settings import RSettings
from costcut.rbridge.process import RError, RProcess, RUnavailableError
lazy from costcut.crosscheck.cross_check import (
    build_agreeing_comparisons,
    compare_with_r,
    record_comparisons,
)
lazy from costcut.crosscheck.value_comparison import ValueComparison
lazy from costcut.evaluation.prepared_data import PreparedData
lazy from costcut.pipeline.analysis import run_analysis
lazy from costcut.pipeline.loading import load_subsample
lazy from costcut.pipeline.preparation import prepare_groups
lazy from costcut.schema.analysis import Analysis
lazy from costcut.schema.cross_check_records import CrossCheckResult

# A subsample has this fraction of the rows that R would be given at most.
_SUBSAMPLE_DIVISOR = 10

# A dataclass evaluates its annotations, which would resolve the lazy imports. An alias stays lazy.
type _LazyPreparedData = PreparedData
type _LazyAnalysis = Analysis


@dataclass(frozen=True)
class SkippedCrossCheck:
    """A cross-check that cannot run. It leaves its reason on the analysis."""

    reason: str

    def apply_to(self, analysis: Analysis) -> Analysis:
        """Return `analysis` with the reason that it was not checked."""
        return replace(analysis, r_check=CrossCheckResult(reason=self.reason))


@dataclass(frozen=True)
class CrossCheck:
    """A cross-check that is ready to run, on all the rows or on a subsample of them."""

    r_process: RProcess
    r_version: str
    checked_data: _LazyPreparedData
    checked_analysis: _LazyAnalysis
    is_subsample: bool

    def apply_to(self, analysis: Analysis) -> Analysis:
        """Run R, and return `analysis` with the outcome."""
        try:
            comparisons = compare_with_r(self.checked_data, self.checked_analysis, self.r_process)
        except CostcutError as error:
            return self._transfer_result(_skip_for_error(error).apply_to(analysis), analysis)
        return self._record_comparisons(comparisons, analysis)

    def assume_agreement(self, analysis: Analysis) -> Analysis:
        """Return what `apply_to` will if R agrees, so that rendering need not wait for R."""
        comparisons = build_agreeing_comparisons(self.checked_data, self.checked_analysis)
        return self._record_comparisons(comparisons, analysis)

    def _record_comparisons(
        self, comparisons: list[list[ValueComparison]], analysis: Analysis
    ) -> Analysis:
        checked = record_comparisons(self.checked_analysis, comparisons, self.r_version)
        return self._transfer_result(checked, analysis)

    def _transfer_result(self, checked: Analysis, analysis: Analysis) -> Analysis:
        """Copy a subsample's overall result to the full `analysis`."""
        if not self.is_subsample:
            return checked
        r_check = replace(checked.r_check, sample=self.checked_data.row_count)
        return replace(analysis, r_check=r_check)


@contextmanager
def start_optional_r_process(r_settings: RSettings) -> Iterator[RProcess | SkippedCrossCheck]:
    """Start R in the background, or yield the reason that there will be no cross-check."""
    if r_settings.no_r_check:
        yield SkippedCrossCheck("the check was turned off with --no-r-check")
        return
    with ExitStack() as stack:
        r_process: RProcess | SkippedCrossCheck
        try:
            r_process = stack.enter_context(RProcess(r_settings.r_timeout))
        except RUnavailableError as error:
            r_process = SkippedCrossCheck(str(error))
        yield r_process


def plan_cross_check(
    prepared: PreparedData, analysis: Analysis, r_process: RProcess | SkippedCrossCheck
) -> CrossCheck | SkippedCrossCheck:
    """Select what R will check: `analysis`, or that of a subsample if a group is too large."""
    if not prepared.groups.evaluable:
        return SkippedCrossCheck("no outcome is in yet")
    if isinstance(r_process, SkippedCrossCheck):
        return r_process
    max_row_count = LIMITS["rows checked in R"]
    try:
        r_version = r_process.version
        if prepared.aggregated_table or prepared.groups.max_sample_length <= max_row_count:
            return CrossCheck(r_process, r_version, prepared, analysis, is_subsample=False)
        loaded = load_subsample(
            prepared.sources,
            prepared.settings,
            prepared.deployed_result,
            max_row_count // _SUBSAMPLE_DIVISOR,
        )
        subsample = prepare_groups(loaded, prepared.job_state)
        return CrossCheck(
            r_process, r_version, subsample, run_analysis(subsample), is_subsample=True
        )
    except CostcutError as error:
        return _skip_for_error(error)


def cross_check_analysis(
    prepared: PreparedData, analysis: Analysis, r_process: RProcess | SkippedCrossCheck
) -> Analysis:
    """Return `analysis` with the result of its cross-check, overall and for each model."""
    return plan_cross_check(prepared, analysis, r_process).apply_to(analysis)


def _skip_for_error(error: CostcutError) -> SkippedCrossCheck:
    return SkippedCrossCheck(f"R failed ({error})" if isinstance(error, RError) else str(error))
