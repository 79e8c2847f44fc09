"""`costcut.net_benefit`, a decision curve without the rest of the analysis."""

from collections.abc import Mapping, Sequence
from typing import Literal, Never

import numpy as np
from numpy.typing import ArrayLike

from costcut.api.arguments import prepare_call_data
from costcut.base.errors import InputError, format_list
from costcut.base.interface import format_option
from costcut.config.keywords import Column, FilePath, TableLike, collect_keyword_options
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from costcut.stats.arrays import FloatArray

# The topics of the options that describe the rows. The others cannot affect a decision curve.
_SUPPORTED_TOPICS = ("columns", "design", "file")


def net_benefit(
    outcome: Column,
    prob: Column | None,
    thresholds: ArrayLike,
    *,
    data: TableLike | None = None,
    # keywords: columns design file -outcome -prob -score -lower_is_riskier -by -subgroup -seed
    event: object = None,
    blank_outcome: Literal["unknown", "non-event", "event"] | None = None,
    time: Column | None = None,
    horizon: float | None = None,
    competing: object = None,
    censored: object = None,
    scale: float | None = None,
    formula: str | Sequence[str] | None = None,
    r_model: FilePath | Sequence[FilePath] | None = None,
    r_class: str | None = None,
    train: TableLike | None = None,
    outcomes: TableLike | None = None,
    id: str | Sequence[str] | None = None,
    where: str | Sequence[str] | Mapping[str, object] | None = None,
    count: Column | None = None,
    weight: Column | None = None,
    cluster: Column | None = None,
    distinct_rows: bool | None = None,
    prevalence: float | None = None,
    query: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    match_case: bool | None = None,
    # end
    **unknown: Never,
) -> FloatArray:
    """Compute one model's net benefit at each threshold (Vickers and Elkin, 2006).

    The net benefit at threshold ``t`` is ``TP / n - FP / n * t / (1 - t)``, where a row is
    predicted positive if its probability is at least ``t``. With `time` and `horizon`, the counts
    are adjusted for censoring.

    Parameters
    ----------
    outcome : str or array-like
        Column of observed outcomes.
    prob : str, array-like or None
        Column of predicted probabilities of the event. Pass None with `formula` or `r_model`.
    thresholds : array-like of float
        Probability thresholds, each in [0, 1).
    data : data frame, mapping, str or path-like, optional
        Table in which column names are looked up, as in `analyse`.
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
    **unknown
        Not accepted. Any other keyword raises an error that names it.

    Returns
    -------
    numpy.ndarray
        The net benefit in true positives per row, with the shape of `thresholds`.

    Raises
    ------
    InputError
        If a threshold is outside [0, 1), if there are several models or groups, or if the data
        or an option is invalid.
    CostcutError
        If a required dependency is missing or fails, such as R with `r_model`.

    See Also
    --------
    analyse : Evaluate several models or groups, or scores that are not probabilities.

    Examples
    --------
    >>> import costcut
    >>> costcut.net_benefit([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], thresholds=[0.2, 0.5])
    array([0.4375, 0.25  ])
    """
    # This must come first, while the parameters are the only locals.
    options = collect_keyword_options(locals(), "data", "thresholds")
    cutoffs = _parse_thresholds(thresholds)
    _check_supported_options(options)
    # Repeated rows affect only confidence intervals, so they need not be detected.
    options.setdefault("distinct_rows", "cluster" not in options)

    prepared = prepare_call_data(data, options, requires_costs=False)
    curve_count = len(prepared.groups.model_predictions)
    if curve_count > 1:
        raise InputError(
            f"net_benefit takes one model and no groups; got {curve_count} combinations of model "
            "and group. Use analyse for several."
        )
    (predictions,) = prepared.groups.model_predictions
    if censoring := predictions.censoring:
        net_benefits = censoring.estimator.compute_net_benefit(
            predictions.sample.labels, censoring.all_rows.scores, cutoffs.ravel()
        )
        return net_benefits.reshape(cutoffs.shape)
    return predictions.sample.sort_rows().cumulative_counts.compute_net_benefit(cutoffs)


def _parse_thresholds(thresholds: ArrayLike) -> FloatArray:
    """Convert `thresholds` to an array, and check that each is in [0, 1)."""
    values = np.asarray(thresholds, dtype=np.float64)
    is_valid = (values >= 0) & (values < 1)
    if not is_valid.all():
        raise InputError(
            f"thresholds must be in [0, 1); got {values[~is_valid][0]:.15g}. "
            "Pass probabilities below 1, such as 0.2 for 20%."
        )
    return values


def _check_supported_options(options: Mapping[str, object]) -> None:
    """Reject the options of `analyse` that a decision curve would ignore."""
    if "score" in options:
        raise InputError(
            f"net_benefit does not accept {format_option('score')}, because its thresholds are "
            "probabilities. For a score, use analyse."
        )
    specs = get_option_specs(Settings)
    unsupported_names = [
        name for name in options if name in specs and specs[name].topic not in _SUPPORTED_TOPICS
    ]
    if unsupported_names:
        raise InputError(
            f"net_benefit does not accept {format_list(unsupported_names)}. "
            "Pass only options that describe the data, or use analyse."
        )
