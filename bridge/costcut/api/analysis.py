"""`costcut.analyse`, the main function of the Python interface."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Literal, Never

from costcut.api.arguments import is_path, prepare_call_data
from costcut.api.result import Result
from costcut.config.keywords import (
    Column,
    ColumnSet,
    FilePath,
    RatioByGroup,
    ReportFormat,
    TableLike,
    collect_keyword_options,
)
from costcut.pipeline.analysis import run_analysis
from costcut.stats.samples.cumulative_counts import Criterion


def analyse(
    # keywords: outcome prob
    outcome: Column | None = None,
    prob: ColumnSet | None = None,
    # end
    *,
    data: TableLike | None = None,
    criteria: Mapping[str, Criterion] | None = None,
    # keywords: columns costs design rules periods space limit file report r -outcome -prob
    event: object = None,
    blank_outcome: Literal["unknown", "non-event", "event"] | None = None,
    time: Column | None = None,
    horizon: float | None = None,
    competing: object = None,
    censored: object = None,
    score: ColumnSet | None = None,
    lower_is_riskier: bool | None = None,
    scale: float | None = None,
    formula: str | Sequence[str] | None = None,
    r_model: FilePath | Sequence[FilePath] | None = None,
    r_class: str | None = None,
    train: TableLike | None = None,
    outcomes: TableLike | None = None,
    id: str | Sequence[str] | None = None,
    cost_ratio: float | Sequence[float | str] | RatioByGroup | None = None,
    cost_fp: float | Column | None = None,
    cost_fn: float | Column | None = None,
    cost_ratio_range: Sequence[float] | None = None,
    model_cost: float | Sequence[float | str] | Mapping[str, float] | None = None,
    subgroup: ColumnSet | None = None,
    by: Column | None = None,
    where: str | Sequence[str] | Mapping[str, object] | None = None,
    count: Column | None = None,
    weight: Column | None = None,
    cluster: Column | None = None,
    distinct_rows: bool | None = None,
    prevalence: float | None = None,
    seed: int | None = None,
    baseline: Column | None = None,
    current_cut: float | None = None,
    beta: float | None = None,
    corner_weight: float | None = None,
    min_sensitivity: float | None = None,
    min_specificity: float | None = None,
    min_precision: float | None = None,
    coords: Sequence[str] | None = None,
    crs: str | None = None,
    block_size: float | str | None = None,
    raster: FilePath | Sequence[FilePath] | None = None,
    deployed: FilePath | None = None,
    date: Column | None = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    outcome_lag: float | None = None,
    as_of: str | datetime.date | None = None,
    capacity: int | None = None,
    budget: float | None = None,
    action_cost: float | Column | None = None,
    query: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    match_case: bool | None = None,
    format: ReportFormat | Sequence[ReportFormat] | None = None,
    title: str | None = None,
    author: str | None = None,
    cost_note: str | None = None,
    volume: float | None = None,
    intended_use: str | None = None,
    outcome_definition: str | None = None,
    data_dates: str | None = None,
    terms: str | None = None,
    currency: str | None = None,
    paper: Literal["A4", "Letter"] | None = None,
    logo: FilePath | None = None,
    templates: FilePath | None = None,
    no_r_check: bool | None = None,
    r_timeout: float | None = None,
    # end
    **unknown: Never,
) -> Result:
    """Evaluate predictions against observed outcomes, and recommend a decision rule.

    The cost-minimising rule acts where the predicted probability reaches the threshold
    ``cost_fp / (cost_fp + cost_fn)``. Its saving per row is estimated, with a 95% confidence
    interval, against policies that need no model, such as acting on all rows or on none.

    A call needs an outcome, a model (`prob`, `score`, `formula` or `r_model`) and costs
    (`cost_ratio`, or `cost_fp` and `cost_fn`). Pass a column either as its values or as its name
    in `data`. No file is written, and the cross-check against R is not run, until `Result.write`.

    Parameters
    ----------
    outcome : str or array-like, optional
        Column of observed outcomes.
    prob : str, list of str, array-like, mapping or data frame, optional
        Column of predicted probabilities of the event. Give several to compare models. The keys of
        a mapping, or the columns of a data frame, name the models.
    data : data frame, mapping, str or path-like, optional
        Table in which column names are looked up: a pandas, Polars or Arrow table, a file, a
        directory, a glob pattern or a database URL. A named pandas index counts as a column.
        With a path or a URL, every column must be given by name.
    criteria : mapping of str to callable, optional
        Additional threshold-selection criteria, by name. Each is a vectorised function of
        ``(tp, fp, fn, tn)`` to maximise, and gets an entry in `Result.rules`.
    event : object, optional
        Outcome label of the event (the positive class). Not needed if it is 1, TRUE, yes or
        present.
    blank_outcome : {"unknown", "non-event", "event"}, optional
        Meaning of an empty outcome, where the data is ambiguous.
    time : str or array-like, optional
        Column of times to the event or to the end of follow-up. Requires a horizon.
    horizon : float, optional
        Prediction horizon, in the unit of the time column. Only events up to this time count.
    competing : object, optional
        One or more outcome labels of competing events, which preclude the event.
    censored : object, optional
        Outcome labels that mean censored. Needed only if there are several.
    score : str, list of str, array-like, mapping or data frame, optional
        Column of risk scores that are not probabilities. Give several to compare models. The keys
        of a mapping, or the columns of a data frame, name the models.
    lower_is_riskier : bool, default=False
        Treat a lower score as a higher risk of the event.
    scale : float, optional
        Divisor that converts the predicted probabilities to the range 0 to 1, such as 100 for
        percentages.
    formula : str or list of str, optional
        R-style formula of a logistic regression to fit. Give several, each as 'NAME: y ~ …', to
        compare models.
    r_model : str, path-like or list, optional
        File of a fitted R model that scores the rows. Give several to compare models.
    r_class : str, optional
        The R model's class label for the event, if its labels differ from the data's.
    train : data frame, mapping, str or path-like, optional
        Training table on which to fit the formula. By default, the formula is cross-validated on
        the data.
    outcomes : data frame, mapping, str or path-like, optional
        Second table that holds the outcomes, joined to the data by identifier.
    id : str or list of str, optional
        One or more identifier columns on which to join the outcomes table. Write "A=B" if column A
        is named B there.
    cost_ratio : float, list or mapping, optional
        Cost of a false negative (a missed event) divided by that of a false positive (a wasted
        action). Add "GROUP=R" for each group with another ratio. A mapping such as ``{"*": 4,
        "oak": 19}`` also works, with "*" as the default.
    cost_fp : float, str or array-like, optional
        Cost of a false positive (a wasted action): a number, a column, or an expression over
        columns such as amount*0.05.
    cost_fn : float, str or array-like, optional
        Cost of a false negative (a missed event): a number, a column, or an expression over
        columns.
    cost_ratio_range : list of float, optional
        Lower and upper bounds of an uncertain cost ratio. The ratio defaults to their rounded
        geometric mean.
    model_cost : float, list or mapping, optional
        Cost per row of obtaining a model's prediction, as "NAME=AMOUNT". An amount without a name
        applies to every model. A mapping such as ``{"marker": 40}`` also works.
    subgroup : str, list of str, array-like, mapping or data frame, optional
        One or more columns whose levels are checked for disparities under the common rule. Add bin
        edges to a numeric column, as in age:50,65.
    by : str or array-like, optional
        Column of groups to analyse separately, each with its own rule.
    where : str, list of str or mapping, optional
        One or more filters of the form "COL=VALUE". Only matching rows are analysed. A mapping such
        as ``{"species": "oak"}`` also works.
    count : str or array-like, optional
        Column of frequency weights: the number of cases that each row represents.
    weight : str or array-like, optional
        Column of sampling weights.
    cluster : str or array-like, optional
        Column that identifies clusters of correlated rows, such as sites or patients.
    distinct_rows : bool, default=False
        Treat every row as an independent case, even if rows appear to be repeated.
    prevalence : float, optional
        Event rate in the population, to which a case-control sample is reweighted.
    seed : int, default=0
        Random seed for resampling and for drawing audit or holdout rows.
    baseline : str or array-like, optional
        Current policy to compare against: one of the models, or a yes/no column of decisions.
        "COL=LABEL" names the label that means acting.
    current_cut : float, optional
        Cutoff of the current policy, which acts on scores at this value or riskier.
    beta : float, optional
        Beta of the F-beta score. Adds the max_f_beta rule.
    corner_weight : float, default=1
        Weight of the squared false-negative rate in the closest_top_left rule.
    min_sensitivity : float, default=0.85
        Minimum sensitivity for the required_sensitivity rule.
    min_specificity : float, default=0.85
        Minimum specificity for the required_specificity rule.
    min_precision : float, default=0.5
        Minimum precision for the required_precision rule.
    coords : list of str, optional
        The two columns of each row's coordinates: x (longitude) first, then y (latitude).
    crs : str, optional
        Coordinate reference system of the coordinates, such as EPSG:4326.
    block_size : float or str, optional
        Side length of the spatial blocks that are held out together, such as 50km. A bare number is
        in the coordinates' unit.
    raster : str, path-like or list, optional
        One or more raster files whose bands are read as predictors at each row's coordinates.
    deployed : str or path-like, optional
        The result.json of the deployed rule to monitor. It also supplies omitted options, such as
        the outcome, model and costs.
    date : str or array-like, optional
        Column of the dates on which the rows were decided.
    period : {"day", "week", "month", "quarter", "year"}, optional
        Length of each monitoring period. By default, it is chosen from the dates.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Order of day, month and year, where the dates are ambiguous.
    outcome_lag : float, optional
        Number of days until an outcome is known. More recent periods are pending.
    as_of : str or datetime.date, optional
        Date on which the outcomes were extracted, as YYYY-MM-DD. Defaults to the latest date in the
        data.
    capacity : int, optional
        Maximum number of rows to act on.
    budget : float, optional
        Maximum total to spend on actions. Requires an action cost.
    action_cost : float, str or array-like, optional
        Amount that acting on a row takes from the budget: a number, a column, or an expression over
        columns.
    query : str, optional
        SQL query that selects the rows from a database.
    sheet : str or int, optional
        Excel sheet (name or number) or R object to read.
    encoding : str, optional
        Character encoding of a text file that is not UTF-8, such as cp1252.
    decimal : {".", ","}, optional
        Decimal separator, where the file is ambiguous.
    match_case : bool, default=False
        Treat labels that differ only in letter case as distinct.
    format : {"html", "pdf", "docx", "figures"} or list, optional
        One or more output formats. Defaults to html and pdf.
    title : str, optional
        Title of the report.
    author : str, optional
        Author of the report.
    cost_note : str, optional
        Statement of who chose the costs, and why.
    volume : float, optional
        Number of rows per year. Adds annual totals to the report.
    intended_use : str, optional
        Statement of who uses the model, and for what purpose.
    outcome_definition : str, optional
        Statement of what counts as the event.
    data_dates : str, optional
        Statement of the time span that the data covers.
    terms : str, optional
        The report's words for a row, the action and the event, such as site,survey,nest. The
        presets are ecology, medicine and credit.
    currency : str, optional
        Currency symbol of the costs. Requires false-positive and false-negative costs rather than a
        ratio.
    paper : {"A4", "Letter"}, default="A4"
        Paper size of the report.
    logo : str or path-like, optional
        Logo to show in the report: a PNG, JPEG or SVG file.
    templates : str or path-like, optional
        Directory of files that replace the built-in templates of the same name.
    no_r_check : bool, default=False
        Skip the cross-check of the results against R.
    r_timeout : float, default=120
        Timeout for R, in seconds.
    **unknown
        Not accepted. Any other keyword raises an error that suggests the closest valid name.

    Returns
    -------
    Result
        The verdict, recommendation and metrics of each model in each group.

    Raises
    ------
    InputError
        If an option is unknown, invalid or in conflict with another, or if the data is invalid
        or ambiguous.
    CostcutError
        If a required dependency is missing or fails, such as R with `r_model`.

    See Also
    --------
    net_benefit : Compute only the decision curve, which needs no costs.
    load : Read a result that was written earlier.

    Examples
    --------
    >>> import costcut
    >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
    >>> result.threshold
    0.2
    >>> result.counts
    ConfusionCounts(tp=2, fp=1, fn=0, tn=1)

    Compare two models, with the columns given by name:

    >>> loans = {
    ...     "default": [0, 0, 1, 1],
    ...     "logistic": [0.1, 0.2, 0.2, 0.8],
    ...     "forest": [0.1, 0.1, 0.4, 0.9],
    ... }
    >>> result = costcut.analyse("default", ["logistic", "forest"], data=loans, cost_ratio=4)
    >>> {model_result.model: model_result.cost for model_result in result.results}
    {'logistic': 0.25, 'forest': 0.0}
    """
    # This must come first, while the parameters are the only locals.
    options = collect_keyword_options(locals(), "data")
    prepared = prepare_call_data(data, options)
    input_paths = [path for path in (data, *prepared.settings.input_paths) if is_path(path)]
    return Result(run_analysis(prepared), prepared, input_paths)
