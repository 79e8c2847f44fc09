"""`costcut.Result`, with its attributes and tables, and `costcut.load`."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

lazy import pandas as pd

from costcut.api.result_plotting import PlotMixin
from costcut.api.result_scoring import ApplyMixin
from costcut.api.result_writing import WriteMixin
from costcut.base.errors import InputError, format_list, quote_text
from costcut.config.keywords import FilePath
from costcut.schema.analysis import (
    Analysis,
    ModelComparison,
    ModelResult,
    PreviousRunMetrics,
    Provenance,
    SkippedEvaluation,
    to_builtins,
)
from costcut.schema.common_records import ConfusionCounts, Interval, Performance, ValueRange
from costcut.schema.cost_records import ModelCostSummary, ResourceLimitResult, RowCostSummary
from costcut.schema.cross_check_records import CrossCheckResult
from costcut.schema.design_records import (
    ExclusionSummary,
    SpatialSummary,
    SubgroupResult,
    TimeToEventSummary,
)
from costcut.schema.metric_records import (
    AccuracyMetrics,
    CalibrationSummary,
    CutoffCurve,
    CutoffResult,
)
from costcut.schema.monitoring_records import MonitoringResult, PeriodResult
from costcut.schema.notes import Note
from costcut.schema.policy_records import BaselineResult, RatioResult, Recommendation
from costcut.schema.stored_rule import StoredCalibrator, StoredRule
from costcut.stats.comparison.verdict import Verdict
lazy from costcut.report.data_tables import CURVE_TABLE_BUILDERS, TABLE_BUILDERS, build_long_table
lazy from costcut.report.html import render_model_pages, render_overview_pages
lazy from costcut.report.model_view import ModelReportView
lazy from costcut.report.templating import RenderOptions
lazy from costcut.report.text_summary import format_summary

_IFRAME_ATTRIBUTES = (
    'title="costcut" sandbox="allow-scripts" width="100%" height="760" style="border:0"'
)


class Result(WriteMixin, ApplyMixin, PlotMixin):
    """The result of an analysis, as returned by `analyse` and `load`.

    It prints as a text summary, and displays as the report in a notebook. It can be pickled.

    The attributes have the names of the keys in result.json. `threshold`, `r_check` and those from
    `schema` onwards describe the whole analysis. The others describe one model in one group: with
    several models or groups they raise `InputError`, so read them from `one` or `results`.

    The raw rule acts where the predicted probability, without recalibration, reaches the threshold.

    Parameters
    ----------
    analysis : Analysis
        The content of result.json. Call `analyse` or `load` rather than this constructor.
    prepared_data : PreparedData, optional
        The evaluated rows, which the cross-check against R needs.
    input_paths : list of str or path-like, optional
        The files that were read, which `write` must not overwrite.

    Attributes
    ----------
    analysis : Analysis
        The immutable record from which all other attributes are read.
    group : str or None
        Label of the group; None if the rows are not grouped.
    model : str
        Name of the model.
    dropped : int
        Number of rows excluded because of a missing value.
    n : int
        Number of rows evaluated.
    events : int
        Number of events among the rows evaluated.
    clusters : int or None
        Number of clusters; None if the rows are independent.
    prevalence : float
        Event rate, from 0 to 1, weighted if the rows are.
    threshold : float or None
        Probability threshold cost_fp / (cost_fp + cost_fn); None if it varies by row or group.
    ratio : float
        Stated cost ratio cost_fn / cost_fp; with per-row costs, the multiplier 1.
    verdict : Verdict
        Conclusion on the model, such as "use", "recalibrate" or "inconclusive".
    advice : Recommendation
        Recommended policy with its cutoff, cost and saving, whatever the verdict.
    counts : ConfusionCounts
        Confusion counts of the raw rule, weighted if the rows are.
    cost : float
        Cost per row of the raw rule, in the unit of the costs.
    net_benefit : float
        Net benefit of the raw rule, in true positives per row.
    auc : float
        Area under the ROC curve, from 0 to 1.
    auc_interval : Interval or None
        AUC with its 95% DeLong confidence interval; None if that is undefined.
    saving : Interval
        Saving per row of the raw rule over the best reference policy, with its 95% interval.
    recalibrated : Performance or None
        Confusion counts, cost and saving per row of the recalibrated rule; None if there is none.
    holds : ValueRange
        Range of cost ratios around the stated one in which the recommendation holds.
    wins : list[ValueRange]
        Ranges of cost ratios in which the model significantly beats every reference policy.
    window : ValueRange or None
        Range of assumed cost ratios whose expected cost is within 5% of the minimum.
    best_cut : CutoffResult
        Cutoff with the lowest cost on the evaluated rows, and its performance.
    rules : dict[str, CutoffResult]
        Cutoff and performance of each threshold-selection method, by name.
    calibration : CalibrationSummary
        Calibration slope and intercept, Brier score and reliability diagram.
    link : StoredCalibrator
        Logistic map from score to probability, fitted on all rows in the score's direction.
    row_costs : RowCostSummary or None
        Summary of the per-row costs; None if the costs are constant.
    by_ratio : list[RatioResult]
        Sensitivity analysis: the result at each cost ratio of a grid, in increasing order.
    curve : CutoffCurve
        True positives, false positives and cost per row by cutoff, subsampled for plotting.
    accuracy : AccuracyMetrics or None
        Sensitivity, specificity and predictive values of the reported rule, with intervals.
    versus_baseline : BaselineResult or None
        Comparison with the baseline policy; None without a baseline.
    fold_links : list[StoredCalibrator]
        Calibrator of each cross-validation fold; empty except in a result of schema 1.
    notes : list[Note]
        Warnings and remarks on the data and the result.
    rule : StoredRule
        Decision rule, with everything that `apply` needs.
    limit : ResourceLimitResult or None
        Best allocation of the capacity or budget; None without either.
    left_out : ExclusionSummary or None
        Numbers of excluded rows by reason; None in a result of schema 1.
    subgroups : list[SubgroupResult]
        Performance of the model's rule in each level of the subgroup columns.
    pooled : SubgroupResult or None
        Subgroup metrics over all rows, for comparison; None without subgroups.
    model_cost : ModelCostSummary or None
        Cost per row of obtaining the prediction, and its break-even value; None if not stated.
    time_to_event : TimeToEventSummary or None
        Horizon and censoring counts; None without a time column.
    space : SpatialSummary or None
        Spatial block size and confusion counts on a coarse grid; None without coordinates.
    periods : list[PeriodResult]
        Performance of the monitored rule in each period, oldest first.
    monitoring : MonitoringResult or None
        Monitoring decision and active alerts; None without periods.
    r_check : CrossCheckResult
        Outcome of the cross-check against R.
    schema : int
        Version of the result.json format.
    cost_fp : float or None
        Cost of a false positive (1 with a cost ratio); None if it varies by row or group.
    cost_fn : float or None
        Cost of a false negative, in the unit of `cost_fp`; None if it varies by row or group.
    outcome : str
        Name of the outcome column.
    event : str
        Outcome label of the event (the positive class).
    results : list[ModelResult]
        Result of each model in each group.
    comparisons : list[ModelComparison]
        Paired comparisons of the models, for each group that has several.
    skipped : list[SkippedEvaluation]
        Groups and models that could not be evaluated, with the reasons.
    ungrouped : int
        Number of rows excluded because their group is missing.
    settings : dict[str, Any]
        Options that differ from their defaults, by name.
    provenance : Provenance
        Name and digest of the input, date of the analysis and software versions.
    earlier : list[PreviousRunMetrics]
        Metrics of each model in the previous run of a scheduled job; otherwise empty.

    Examples
    --------
    >>> import costcut
    >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
    >>> result.n, result.events, result.auc
    (4, 2, 0.875)
    >>> result.verdict
    'inconclusive'
    """

    # attributes
    group: str | None
    model: str
    dropped: int
    n: int
    events: int
    clusters: int | None
    prevalence: float
    threshold: float | None
    ratio: float
    verdict: Verdict
    advice: Recommendation
    counts: ConfusionCounts
    cost: float
    net_benefit: float
    auc: float
    auc_interval: Interval | None
    saving: Interval
    recalibrated: Performance | None
    holds: ValueRange
    wins: list[ValueRange]
    window: ValueRange | None
    best_cut: CutoffResult
    rules: dict[str, CutoffResult]
    calibration: CalibrationSummary
    link: StoredCalibrator
    row_costs: RowCostSummary | None
    by_ratio: list[RatioResult]
    curve: CutoffCurve
    accuracy: AccuracyMetrics | None
    versus_baseline: BaselineResult | None
    fold_links: list[StoredCalibrator]
    notes: list[Note]
    rule: StoredRule
    limit: ResourceLimitResult | None
    left_out: ExclusionSummary | None
    subgroups: list[SubgroupResult]
    pooled: SubgroupResult | None
    model_cost: ModelCostSummary | None
    time_to_event: TimeToEventSummary | None
    space: SpatialSummary | None
    periods: list[PeriodResult]
    monitoring: MonitoringResult | None
    r_check: CrossCheckResult
    schema: int
    cost_fp: float | None
    cost_fn: float | None
    outcome: str
    event: str
    results: list[ModelResult]
    comparisons: list[ModelComparison]
    skipped: list[SkippedEvaluation]
    ungrouped: int
    settings: dict[str, Any]
    provenance: Provenance
    earlier: list[PreviousRunMetrics]
    # end

    # Hidden from type checkers, which would otherwise accept any misspelt attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in Result.__annotations__:
                raise AttributeError(f"'Result' object has no attribute {name!r}")
            if hasattr(self.analysis, name):
                return getattr(self.analysis, name)
            advice = f"For example, use .one({{arguments}}).{name}."
            return getattr(self._select_result(None, None, advice), name)

    def __dir__(self) -> list[str]:
        # The per-model attributes are unavailable if there are several results.
        annotated_class = Result if len(self.analysis.results) == 1 else Analysis
        return [*super().__dir__(), *annotated_class.__annotations__]

    def __repr__(self) -> str:
        return format_summary(self.analysis)

    def _repr_html_(self) -> str:
        """Return the report in an iframe, which isolates its styles from the notebook's."""
        render_pages = render_model_pages if self.analysis.is_single else render_overview_pages
        page = render_pages(self.analysis, RenderOptions(("html",)))["html"]
        return f'<iframe {_IFRAME_ATTRIBUTES} srcdoc="{html.escape(page)}"></iframe>'

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to built-in types.

        Returns
        -------
        dict
            The content of result.json. Non-finite numbers are None.

        Examples
        --------
        >>> import costcut
        >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
        >>> result.to_dict()["results"][0]["counts"]
        {'tp': 2, 'fp': 1, 'fn': 0, 'tn': 1}
        """
        content: dict[str, Any] = to_builtins(self.analysis)
        return content

    def to_frame(self, table: str = "results") -> pd.DataFrame:
        """Build one of the report's tables, over all models and groups.

        Parameters
        ----------
        table : str, default="results"
            Name of the table:

            - "results": the verdict and main metrics, in one row per model and group.
            - "courses": the cost of each policy.
            - "rules": the cutoff of each threshold-selection method.
            - "subgroups", "periods": the performance in each subgroup or monitoring period.
            - "accuracy": sensitivity, specificity and predictive values.
            - "flow": the numbers of rows that were excluded and evaluated.
            - "decision_curve", "cost_curve", "roc", "calibration": the points of that figure.

        Returns
        -------
        pandas.DataFrame
            The table in long format, starting with the columns "group" and "model".

        Raises
        ------
        InputError
            If there is no table of that name.

        Examples
        --------
        >>> import costcut
        >>> models = {"logistic": [0.1, 0.2, 0.2, 0.8], "forest": [0.1, 0.1, 0.4, 0.9]}
        >>> result = costcut.analyse([0, 0, 1, 1], models, cost_ratio=4)
        >>> result.to_frame()[["model", "auc"]]
              model    auc
        0  logistic  0.875
        1    forest  1.000
        """
        builders = TABLE_BUILDERS | CURVE_TABLE_BUILDERS
        if table not in builders:
            raise InputError(
                f"There is no table {quote_text(table)}. "
                f"Set `table` to one of {format_list(builders, len(builders))}."
            )
        views = [ModelReportView(self.analysis, result) for result in self.analysis.results]
        return pd.DataFrame(build_long_table(builders[table], views))


def load(path: FilePath) -> Result:
    """Read a result from its result.json.

    The file holds none of the data's rows. The loaded result can be applied, plotted and written
    again, but not checked against R again, and `Result.plot_isocurves` is unavailable.

    Parameters
    ----------
    path : str or path-like
        The result.json that this or any earlier version of costcut wrote.

    Returns
    -------
    Result
        The stored result.

    Raises
    ------
    InputError
        If the file cannot be read, is not a valid result, or has a newer schema version.

    Examples
    --------
    >>> import tempfile
    >>> import costcut
    >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     output_directory = result.write(directory, format="html", no_r_check=True)
    ...     loaded = costcut.load(output_directory / "result.json")
    >>> loaded.counts == result.counts
    True
    """
    return Result(Analysis.from_file(Path(path)))
