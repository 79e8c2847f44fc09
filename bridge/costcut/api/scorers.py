"""Cost-based scorers for scikit-learn, which is imported only when one is created."""

from typing import Any, Literal, Never

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.metrics import make_scorer

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.config.conflicts import check_cost_options
from costcut.config.keywords import collect_keyword_options
from costcut.config.settings import Settings
from costcut.stats.arrays import BoolArray
from costcut.stats.policies.decision_rule import DecisionRule

type _Metric = Literal["saving", "net_benefit"]

_MAX_LISTED_LABEL_COUNT = 4


def saving_scorer(
    cost_ratio: float | None = None,
    *,
    event: object = 1,
    response_method: str = "predict_proba",
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    **unknown: Never,
) -> UncachedScorer:
    """Create a scikit-learn scorer for the saving per row.

    The saving is the cost of the cheaper of acting on all rows and acting on none, minus the cost
    of the estimator's decisions. With `cost_ratio`, its unit is the cost of one false positive.

    Parameters
    ----------
    cost_ratio : float, optional
        Cost of a false negative divided by that of a false positive. Required unless `cost_fp`
        and `cost_fn` are given.
    event : object, default=1
        Label of the event (the positive class) in the target.
    response_method : {"predict_proba", "predict"}, default="predict_proba"
        With "predict_proba", a row is predicted positive if its probability reaches the threshold
        ``cost_fp / (cost_fp + cost_fn)``. With "predict", the estimator's own decisions are
        scored, which suits an estimator with a tuned threshold.
    cost_fp : float, optional
        Cost of a false positive. Requires `cost_fn`.
    cost_fn : float, optional
        Cost of a false negative. Requires `cost_fp`.
    **unknown
        Not accepted. Any other keyword raises an error that names it.

    Returns
    -------
    callable
        A scorer with the signature ``scorer(estimator, X, y_true)``, for the `scoring` parameter
        of `cross_val_score`, `GridSearchCV` or `TunedThresholdClassifierCV`. Higher is better.

    Raises
    ------
    InputError
        If the costs are missing or are not positive numbers, or `response_method` is invalid.
    ImportError
        If scikit-learn is not installed.

    See Also
    --------
    net_benefit_scorer : Score the net benefit instead.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import costcut
    >>> X = [[0], [1], [2], [7], [8], [9]]
    >>> y = [0, 0, 0, 1, 1, 1]
    >>> scorer = costcut.saving_scorer(cost_ratio=4)
    >>> scorer(LogisticRegression().fit(X, y), X, y)
    0.5
    """
    # This must come first, while the parameters are the only locals.
    options = collect_keyword_options(locals(), "event", "response_method")
    return _make_cost_scorer("saving", options, event, response_method)


def net_benefit_scorer(
    cost_ratio: float | None = None,
    *,
    event: object = 1,
    response_method: str = "predict_proba",
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    **unknown: Never,
) -> UncachedScorer:
    """Create a scikit-learn scorer for the net benefit.

    The net benefit is ``(TP - FP * cost_fp / cost_fn) / n``, in true positives per row.

    Parameters
    ----------
    cost_ratio : float, optional
        Cost of a false negative divided by that of a false positive. Required unless `cost_fp`
        and `cost_fn` are given.
    event : object, default=1
        Label of the event (the positive class) in the target.
    response_method : {"predict_proba", "predict"}, default="predict_proba"
        With "predict_proba", a row is predicted positive if its probability reaches the threshold
        ``cost_fp / (cost_fp + cost_fn)``. With "predict", the estimator's own decisions are
        scored, which suits an estimator with a tuned threshold.
    cost_fp : float, optional
        Cost of a false positive. Requires `cost_fn`.
    cost_fn : float, optional
        Cost of a false negative. Requires `cost_fp`.
    **unknown
        Not accepted. Any other keyword raises an error that names it.

    Returns
    -------
    callable
        A scorer with the signature ``scorer(estimator, X, y_true)``, for the `scoring` parameter
        of `cross_val_score`, `GridSearchCV` or `TunedThresholdClassifierCV`. Higher is better.

    Raises
    ------
    InputError
        If the costs are missing or are not positive numbers, or `response_method` is invalid.
    ImportError
        If scikit-learn is not installed.

    See Also
    --------
    saving_scorer : Score the saving over acting on all rows or on none instead.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import costcut
    >>> X = [[0], [1], [2], [7], [8], [9]]
    >>> y = [0, 0, 0, 1, 1, 1]
    >>> scorer = costcut.net_benefit_scorer(cost_ratio=4)
    >>> scorer(LogisticRegression().fit(X, y), X, y)
    0.5
    """
    # This must come first, while the parameters are the only locals.
    options = collect_keyword_options(locals(), "event", "response_method")
    return _make_cost_scorer("net_benefit", options, event, response_method)


class UncachedScorer:
    """A scikit-learn scorer that bypasses the prediction cache of multi-metric scoring.

    That cache ignores `pos_label`, so one scorer would receive the probabilities of another's
    class. It serves only instances of scikit-learn's own scorer class.

    Parameters
    ----------
    scorer : callable
        The result of `sklearn.metrics.make_scorer`.

    Attributes
    ----------
    scorer : callable
        The wrapped scorer, to which all other attributes are delegated.
    """

    def __init__(self, scorer: Any) -> None:
        self.scorer = scorer

    def __call__(self, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> float:  # noqa: N803
        """Score the predictions of `estimator`.

        Parameters
        ----------
        estimator : estimator
            A fitted binary classifier.
        X : array-like of shape (n_samples, n_features)
            The features.
        y_true : array-like of shape (n_samples,)
            The observed labels.
        **metadata
            Passed to the metric, which accepts `sample_weight`.

        Returns
        -------
        float
            The score. Higher is better.

        Raises
        ------
        InputError
            If `y_true` is not binary, or the predictions are neither probabilities nor its labels.
        """
        return float(self.scorer(estimator, X, y_true, **metadata))

    def __getattr__(self, name: str) -> Any:
        # Unpickling looks up special methods before `scorer` is set.
        if name == "scorer" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.scorer, name)

    def set_score_request(self, **requests: Any) -> UncachedScorer:
        """Request metadata through scikit-learn's metadata routing.

        Parameters
        ----------
        **requests
            The request for each kind of metadata, such as ``sample_weight=True``.

        Returns
        -------
        UncachedScorer
            A scorer with those requests.
        """
        return UncachedScorer(self.scorer.set_score_request(**requests))


def _make_cost_scorer(
    metric: _Metric, options: dict[str, object], event: object, response_method: str
) -> UncachedScorer:
    """Validate the arguments of a public scorer function, and create its scorer."""
    if response_method not in ("predict_proba", "predict"):
        raise InputError(
            'response_method must be "predict_proba" or "predict", because the threshold applies '
            f"to probabilities; got {quote_text(response_method)}. "
            "Wrap an estimator that has no probabilities in CalibratedClassifierCV."
        )
    settings = Settings.from_allowed_options(("costs",), options)
    check_cost_options(settings)
    costs = settings.cost.resolve_costs()
    if costs is None or not all(isinstance(cost, float) for cost in costs):
        arguments = ", ".join(format_option(name, value) for name, value in options.items())
        raise InputError(
            f"A scorer's costs must be numbers; got {arguments}. "
            "For costs by row or by group, use analyse."
        )
    scorer = make_scorer(
        _compute_score, response_method=response_method, costs=costs, metric=metric, pos_label=event
    )
    return UncachedScorer(scorer)


def _compute_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    costs: tuple[float, float],
    metric: _Metric,
    pos_label: Any,
    sample_weight: NDArray[Any] | None = None,
) -> float:
    """Compute `metric` from probabilities or predicted labels. `costs` is (cost_fp, cost_fn)."""
    labels = _flatten_column(y_true, "y")
    predictions = _flatten_column(y_pred, "The predictions")
    is_event = labels == pos_label
    non_event_labels = set(labels[~is_event].tolist())
    if len(non_event_labels) > 1:
        raise InputError(
            f"y must have one label other than the event {quote_text(pos_label)}; got "
            f"{format_list(non_event_labels, _MAX_LISTED_LABEL_COUNT)}. "
            f"Make y binary, and set {format_option('event')} to its positive label."
        )
    decisions = _compute_decisions(predictions, labels, costs, pos_label)
    tp_proportion = float(np.average(decisions & is_event, weights=sample_weight))
    fp_proportion = float(np.average(decisions & ~is_event, weights=sample_weight))
    prevalence = float(np.average(is_event, weights=sample_weight))

    cost_fp, cost_fn = costs
    saving_over_treat_none = cost_fn * tp_proportion - cost_fp * fp_proportion
    if metric == "net_benefit":
        return saving_over_treat_none / cost_fn
    treat_all_saving = cost_fn * prevalence - cost_fp * (1 - prevalence)
    return saving_over_treat_none - max(treat_all_saving, 0)


def _flatten_column(column: ArrayLike, name: str) -> NDArray[Any]:
    """Convert `column` of shape (n,) or (n, 1) to shape (n,)."""
    values = np.asarray(column)
    if values.ndim > 1 and values.size != len(values):
        raise InputError(
            f"{name} must be one column; got shape {values.shape}. Use a single binary outcome."
        )
    return values.ravel()


def _compute_decisions(
    predictions: NDArray[Any], labels: NDArray[Any], costs: tuple[float, float], event: Any
) -> BoolArray:
    """Return which rows are predicted positive.

    Threshold tuners pass predicted labels even to a scorer that requests probabilities.
    """
    are_probabilities = (
        predictions.dtype.kind == "f" and ((predictions >= 0) & (predictions <= 1)).all()
    )
    if not are_probabilities:
        distinct_values = {*np.unique(labels).tolist(), *np.unique(predictions).tolist(), event}
        if len(distinct_values) > 2:
            raise InputError(
                "The predictions are neither probabilities nor the labels of y; got "
                f"{format_list(np.unique(predictions), _MAX_LISTED_LABEL_COUNT)} with "
                f"{format_option('event', event)}. Use a binary classifier that was fitted on the "
                "same labels."
            )
        return np.asarray(predictions == event)
    if event != 1 and labels.dtype.kind == "f" and np.isin(predictions, (0, 1)).all():
        raise InputError(
            f"With float labels and {format_option('event', event)}, predictions of 0.0 and 1.0 "
            "could be labels or probabilities. Use integer labels."
        )
    return DecisionRule().compute_decisions(predictions, *costs)
