"""The result of an analysis, as stored in result.json. It holds no row of the user's data."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import msgspec

from costcut.base.errors import InputError, quote_path
from costcut.config.settings import Settings
from costcut.schema.cost_records import ModelCostSummary, ResourceLimitResult
from costcut.schema.cross_check_records import CrossCheckResult
from costcut.schema.design_records import (
    ExclusionSummary,
    SpatialSummary,
    SubgroupResult,
    TimeToEventSummary,
)
from costcut.schema.evaluation_records import Evaluation, PairedModelComparison
from costcut.schema.metric_records import CutoffResult
from costcut.schema.monitoring_records import MonitoringResult, PeriodResult
from costcut.schema.notes import Note
from costcut.schema.stored_rule import StoredRule
from costcut.stats.comparison.verdict import PASSING_VERDICTS, Verdict
lazy from costcut.schema.codec import encode_json, read_versioned_json
lazy from costcut.schema.migrations import RESULT_MIGRATIONS, convert_rows_needed_to_note

SCHEMA_VERSION = 2

# Set on each rendering, so that a stored result never causes a file to be read.
_RENDER_TIME_OPTIONS = ("logo", "templates", "format")


@dataclass(frozen=True, kw_only=True)
class _ResultHeader:
    """The fields that precede those of `Evaluation` in a stored `ModelResult`."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    model: str
    """Name of the model."""
    dropped: int
    """Number of rows excluded because of a missing value."""


@dataclass(frozen=True, kw_only=True)
class ModelResult(Evaluation, _ResultHeader):
    """The complete result of one model in one group."""

    notes: list[Note]
    """Warnings and remarks on the data and the result."""
    rule: StoredRule
    """Decision rule, with everything that `apply` needs."""
    limit: ResourceLimitResult | None
    """Best allocation of the capacity or budget; None without either."""
    left_out: ExclusionSummary | None = None
    """Numbers of excluded rows by reason; None in a result of schema 1."""
    subgroups: list[SubgroupResult] = field(default_factory=list)
    """Performance of the model's rule in each level of the subgroup columns."""
    pooled: SubgroupResult | None = None
    """Subgroup metrics over all rows, for comparison; None without subgroups."""
    model_cost: ModelCostSummary | None = None
    """Cost per row of obtaining the prediction, and its break-even value; None if not stated."""
    time_to_event: TimeToEventSummary | None = None
    """Horizon and censoring counts; None without a time column."""
    space: SpatialSummary | None = None
    """Spatial block size and confusion counts on a coarse grid; None without coordinates."""
    periods: list[PeriodResult] = field(default_factory=list)
    """Performance of the monitored rule in each period, oldest first."""
    monitoring: MonitoringResult | None = None
    """Monitoring decision and active alerts; None without periods."""
    r_check: CrossCheckResult | None = None
    """This result's part of the cross-check against R, if the analysis has several results."""

    @property
    def represented_row_count(self) -> int:
        """The number of rows that the evaluated rows represent."""
        unaudited_count = self.left_out.unaudited if self.left_out else 0
        return self.n + self.dropped + unaudited_count

    @property
    def label(self) -> str:
        """The model's name, prefixed with the group's if there is one."""
        return self.model if self.group is None else f"{self.group}: {self.model}"


@dataclass(frozen=True)
class ModelComparison:
    """The paired comparisons of the models in one group."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    leader: str
    """Name of the cheapest model with a passing verdict or, if none passes, of the cheapest."""
    rivals: list[PairedModelComparison]
    """Comparison of each other model with the leader."""


@dataclass(frozen=True)
class SkippedEvaluation:
    """A group, or a model in a group, that could not be evaluated."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    model: str | None
    """Name of the model; None if the whole group was skipped."""
    reason: str
    """Error message that explains why."""
    rows: int = 0
    """Number of rows in the group if it was skipped as a whole, and otherwise 0."""


@dataclass(frozen=True)
class Provenance:
    """The input and the software that produced a result."""

    source: str
    """Name of the data source, without its directory or credentials."""
    sha256: str | None
    """SHA-256 digest of the input; None if there is none."""
    date: str
    """Date of the analysis, in ISO format."""
    versions: dict[str, str]
    """Versions of costcut and its dependencies, by name."""
    filtered: int = 0
    """Number of rows excluded by the `where` option."""
    cells: int | None = None
    """Number of aggregated rows to which a large table was reduced; None if it was read whole."""


@dataclass(frozen=True)
class PreviousRunMetrics:
    """The metrics of one model in the previous run of a scheduled job."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    model: str
    """Name of the model."""
    date: str
    """Date of the previous run."""
    verdict: Verdict
    """Verdict of the previous run."""
    saving: float
    """Estimated saving per row."""
    prevalence: float
    """Event rate, from 0 to 1."""
    mean_probability: float
    """Mean predicted probability."""
    slope: float | None
    """Calibration slope; None if it was undefined."""
    other_settings: bool
    """Whether the job's options have changed since that run."""


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The results of all models in all groups: the content of result.json."""

    schema: int = SCHEMA_VERSION
    """Version of the result.json format."""
    threshold: float | None
    """Probability threshold cost_fp / (cost_fp + cost_fn); None if it varies by row or group."""
    cost_fp: float | None
    """Cost of a false positive (1 with a cost ratio); None if it varies by row or group."""
    cost_fn: float | None
    """Cost of a false negative, in the unit of `cost_fp`; None if it varies by row or group."""
    outcome: str
    """Name of the outcome column."""
    event: str
    """Outcome label of the event (the positive class)."""
    results: list[ModelResult]
    """Result of each model in each group."""
    comparisons: list[ModelComparison]
    """Paired comparisons of the models, for each group that has several."""
    skipped: list[SkippedEvaluation]
    """Groups and models that could not be evaluated, with the reasons."""
    ungrouped: int
    """Number of rows excluded because their group is missing."""
    settings: dict[str, Any]
    """Options that differ from their defaults, by name."""
    provenance: Provenance
    """Name and digest of the input, date of the analysis and software versions."""
    r_check: CrossCheckResult = field(default_factory=CrossCheckResult)
    """Outcome of the cross-check against R."""
    earlier: list[PreviousRunMetrics] = field(default_factory=list)
    """Metrics of each model in the previous run of a scheduled job; otherwise empty."""

    @property
    def parsed_settings(self) -> Settings:
        """The stored options as `Settings`, without the logo, templates and formats."""
        return Settings.from_options(self.settings | dict.fromkeys(_RENDER_TIME_OPTIONS))

    @property
    def is_single(self) -> bool:
        """Whether there is just one model and one group, so that no overview is needed."""
        return len(self.results) == 1 and not self.skipped and not self.ungrouped

    def select_result(self, result: ModelResult) -> Analysis:
        """Restrict the analysis to `result`, with its group's share of the annual volume."""
        settings = dict(self.settings)
        if volume := settings.get("volume"):
            settings["volume"] = volume * self.get_group_share(result)
        return replace(
            self,
            settings=settings,
            threshold=result.threshold,
            cost_fp=get_common_value([result.rule.cost_fp]),
            cost_fn=get_common_value([result.rule.cost_fn]),
            results=[result],
            comparisons=[
                comparison for comparison in self.comparisons if comparison.group == result.group
            ],
            skipped=[],
            ungrouped=0,
            r_check=result.r_check or self.r_check,
            earlier=[
                metrics
                for metrics in self.earlier
                if metrics.group == result.group and metrics.model == result.model
            ],
        )

    @property
    def results_by_group(self) -> dict[str | None, list[ModelResult]]:
        """The results of each group: passing verdicts first, then in order of increasing cost."""
        groups: dict[str | None, list[ModelResult]] = {}
        for result in self.results:
            groups.setdefault(result.group, []).append(result)
        for results in groups.values():
            results.sort(key=lambda result: result.sort_key)
        return groups

    @property
    def recommended_results(self) -> list[ModelResult]:
        """The result of the recommended model in each group.

        With a baseline, this is the model that saves most over it. Otherwise the candidates are
        the best model and the passing models tied with it. Among those, the lowest model cost
        wins, then the model that is a candidate in most groups, then the lowest total cost.
        """
        tied_models = {
            (comparison.group, paired.model)
            for comparison in self.comparisons
            for paired in comparison.rivals
            if paired.tied and paired.comparable
        }
        candidate_lists = [
            _select_candidates(results, tied_models) for results in self.results_by_group.values()
        ]
        group_counts = Counter(
            result.model
            for candidates in candidate_lists
            for result in candidates
            if result.verdict in PASSING_VERDICTS
        )
        total_costs: dict[str, float] = defaultdict(float)
        for result in self.results:
            total_costs[result.model] += result.at_stated_ratio.cost * result.n

        def get_rank(result: ModelResult) -> tuple[float, int, float]:
            model_cost = result.at_stated_ratio.model_cost
            return model_cost, -group_counts[result.model], total_costs[result.model]

        return [min(candidates, key=get_rank) for candidates in candidate_lists]

    def get_group_share(self, result: ModelResult) -> float:
        """Return the proportion of all rows, or of their weight, in the group of `result`."""
        return self._group_shares[result.group]

    @cached_property
    def _group_shares(self) -> dict[str | None, float]:
        result_by_group = {result.group: result for result in self.results}
        mean_weights = []
        group_sizes = {}
        for group, result in result_by_group.items():
            mean_weight = result.counts.total / result.n if "weight" in self.settings else 1
            if "date" in self.settings:
                row_count = sum(period.n for period in result.periods)
            else:
                row_count = result.represented_row_count
            mean_weights.append(mean_weight)
            group_sizes[group] = row_count * mean_weight
        # Rows outside the evaluated groups are assumed to have the average weight.
        other_row_count = self.ungrouped + sum(skipped.rows for skipped in self.skipped)
        other_size = other_row_count * sum(mean_weights) / len(mean_weights)
        total_size = sum(group_sizes.values()) + other_size
        return {group: size / total_size for group, size in group_sizes.items()}

    @property
    def last_date(self) -> str | None:
        """The date of the latest row, or None unless the rows are dated to the day."""
        final_periods = [result.periods[-1] for result in self.results if result.periods]
        if not final_periods or "date" not in self.settings:
            return None
        period = max(final_periods, key=lambda period: period.last)
        # Rows that state only their period are all dated to its first day.
        return None if period.first == period.last == period.start else period.last

    def to_json(self) -> bytes:
        """Serialize the analysis as result.json."""
        return encode_json(self)

    @classmethod
    def from_file(cls, path: str | Path) -> Analysis:
        """Read a result.json of the current or any earlier schema version."""
        analysis = read_versioned_json(
            Path(path), cls, "schema", RESULT_MIGRATIONS, normalize=convert_rows_needed_to_note
        )
        if not analysis.results:
            raise InputError(f"{quote_path(path)} contains no results. Run the report again.")
        return analysis


def _select_candidates(
    sorted_results: list[ModelResult], tied_models: set[tuple[str | None, str]]
) -> list[ModelResult]:
    """Return those of one group's results, sorted best first, that may be recommended."""
    best_result, *other_results = sorted_results
    results_by_merit = {}
    # The best result is added last, so that it wins a tie.
    for result in (*other_results, best_result):
        if baseline := result.versus_baseline:
            merit = (
                result.at_stated_ratio.conclusive_policy == "model",
                result.advice.follows != "baseline",
                baseline.saving.estimate,
            )
            results_by_merit[merit] = result
    if results_by_merit:
        return [results_by_merit[max(results_by_merit)]]
    tied_results = [
        result
        for result in other_results
        if result.verdict in PASSING_VERDICTS and (result.group, result.model) in tied_models
    ]
    return [best_result, *tied_results]


@dataclass(frozen=True)
class ThresholdMethodComparison:
    """The cutoffs and implied cost ratios of the threshold-selection methods, without costs."""

    group: str | None
    """Label of the group; None if the rows are not grouped."""
    model: str
    """Name of the model."""
    n: int
    """Number of rows evaluated."""
    events: int
    """Number of events among the rows evaluated."""
    dropped: int
    """Number of rows excluded because of a missing value."""
    rules: dict[str, CutoffResult]
    """Cutoff and performance of each threshold-selection method, by name."""


def serialize_method_comparisons(
    comparisons: list[ThresholdMethodComparison], skipped: list[SkippedEvaluation]
) -> dict[str, Any]:
    """Build the JSON document of `comparisons`, omitting costs, which need a cost ratio."""
    results = to_builtins(comparisons)
    for result in results:
        for cutoff_result in result["rules"].values():
            for key in ("cost", "excess", "held_out_cost"):
                del cutoff_result[key]
    return {"schema": 1, "results": results, "skipped": skipped}


def get_common_value(values: list[Any]) -> float | None:
    """Return the float that all `values` equal, or None if there is none."""
    return values[0] if len(set(values)) == 1 and isinstance(values[0], float) else None


def to_builtins(value: Any) -> Any:
    """Round-trip `value` through JSON, so that tuples become lists and non-finite numbers None."""
    return msgspec.json.decode(msgspec.json.encode(value))
