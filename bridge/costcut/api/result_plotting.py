"""The plotting methods of `Result`."""

from collections.abc import Callable

lazy from matplotlib import pyplot, rc_context
lazy from matplotlib.axes import Axes

from costcut.api.result_base import BaseResult
from costcut.base.errors import InputError, format_list, quote_text
lazy from costcut.report.figures import FIGURES
lazy from costcut.report.isocurves import draw_isocurves
lazy from costcut.report.model_view import ModelReportView


class PlotMixin(BaseResult):
    """The plotting methods of `Result`."""

    def plot(
        self, name: str, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw one of the report's figures.

        Parameters
        ----------
        name : str
            Name of the figure:

            - "cost_curve", "decision_curve", "calibration", "roc": as in the `plot_*` methods.
            - "scores": the distribution of the scores in each class.
            - "wrong_ratio": the sensitivity of the cost to a misstated cost ratio.
            - "f_beta", "corner", "information": the isocurves of that criterion in ROC space.
            - "limit": the gain by capacity or budget. Requires one of those options.
            - "trend": the saving in each monitoring period. Requires `date`.
            - "map_found", "map_missed", "map_wasted": the locations of the true positives,
              false negatives and false positives. Require `coords`.
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. By default, all models are drawn.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If there is no figure of that name, if `model` or `group` matches no result, or if a
            required `group` is omitted.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> import costcut
        >>> result = costcut.analyse([0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4)
        >>> axes = Figure().subplots()
        >>> result.plot("decision_curve", axes) is axes
        True
        """
        if name not in FIGURES:
            raise InputError(
                f"There is no figure {quote_text(name)}. "
                f"Set `name` to one of {format_list(FIGURES, len(FIGURES))}."
            )
        return self._draw_models(FIGURES[name].draw, ax, model, group)

    def plot_cost_curve(
        self, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw the cost against the cutoff.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. By default, all models are drawn.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If `model` or `group` matches no result, or a required `group` is omitted.
        """
        return self.plot("cost_curve", ax, model=model, group=group)

    def plot_decision_curve(
        self, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw the decision curve: net benefit against the probability threshold.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. By default, all models are drawn.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If `model` or `group` matches no result, or a required `group` is omitted.
        """
        return self.plot("decision_curve", ax, model=model, group=group)

    def plot_calibration(
        self, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw the reliability diagram: observed event rate against predicted probability.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. By default, all models are drawn.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If `model` or `group` matches no result, or a required `group` is omitted.
        """
        return self.plot("calibration", ax, model=model, group=group)

    def plot_roc(
        self, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw the ROC curve: true-positive rate against false-positive rate.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. By default, all models are drawn.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If `model` or `group` matches no result, or a required `group` is omitted.
        """
        return self.plot("roc", ax, model=model, group=group)

    def plot_isocurves(
        self, name: str, ax: Axes | None = None, *, model: str | None = None, group: object = None
    ) -> Axes:
        """Draw the isocurves of a custom criterion in ROC space, with the point that it selects.

        Parameters
        ----------
        name : str
            Key of the criterion in the `criteria` that were passed to `analyse`.
        ax : matplotlib.axes.Axes, optional
            Axes to draw on. By default, a new pyplot figure is created.
        model : str, optional
            Name of the model to draw. Required if there are several.
        group : object, optional
            Label of the group to draw. Required if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If `name` is not such a key, if the criterion is undefined at every cutoff, or if
            `model` and `group` do not select one result.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> import costcut
        >>> criteria = {"Jaccard": lambda tp, fp, fn, tn: tp / (tp + fp + fn)}
        >>> result = costcut.analyse(
        ...     [0, 0, 1, 1], [0.1, 0.2, 0.2, 0.8], cost_ratio=4, criteria=criteria
        ... )
        >>> axes = result.plot_isocurves("Jaccard", Figure().subplots())
        """
        criteria = self._prepared_data.settings.thresholds.criteria if self._prepared_data else {}
        if name not in criteria:
            raise InputError(
                f"There is no criterion {quote_text(name)}. "
                f"Pass criteria={{{name!r}: function}} to analyse."
            )
        if name not in self.one(model, group).rules:
            raise InputError(
                f"The criterion {quote_text(name)} is undefined at every cutoff. "
                "Pass a function that returns a finite value for at least one."
            )

        def draw_criterion(axes: Axes, view: ModelReportView) -> None:
            draw_isocurves(axes, view, criteria[name], view.result.rules[name].counts)

        return self._draw_models(draw_criterion, ax, model, group)

    def _draw_models(
        self, draw_model: Callable[..., None], axes: Axes | None, model: str | None, group: object
    ) -> Axes:
        """Call `draw_model(axes, view)` for `model`, or for every model if that is None."""
        all_model_names = dict.fromkeys(result.model for result in self.analysis.results)
        model_names = [model] if model else list(all_model_names)
        views = [ModelReportView(self.analysis, self.one(name, group)) for name in model_names]
        if axes is None:
            _, axes = pyplot.subplots(layout="constrained")
        # A dollar sign in a label is a currency symbol, not a mathtext delimiter.
        with rc_context({"text.parse_math": False}):
            for view in views:
                draw_model(axes, view)
        return axes
