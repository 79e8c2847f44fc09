"""The state of a `Result`, which its mixins share."""

from typing import Any

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.evaluation.prepared_data import PreparedData
from costcut.schema.analysis import Analysis, ModelResult

_ADD_ARGUMENTS_ADVICE = "For example, add {arguments} to this call."


class BaseResult:
    """An analysis, with the data that it was computed from unless it was loaded from a file."""

    def __init__(
        self,
        analysis: Analysis,
        prepared_data: PreparedData | None = None,
        input_paths: list[Any] | None = None,
    ) -> None:
        self.analysis = analysis
        self._prepared_data = prepared_data
        self._input_paths = input_paths or []

    def one(self, model: str | None = None, group: object = None) -> ModelResult:
        """Return the result of one model in one group.

        Parameters
        ----------
        model : str, optional
            Name of the model. Required if there are several.
        group : object, optional
            Label of the group, compared as text. Required if there are several.

        Returns
        -------
        ModelResult
            The matching element of `results`. It has the per-model attributes of `Result`, such
            as `verdict`, `advice` and `saving`.

        Raises
        ------
        InputError
            If no result matches, or several do.

        Examples
        --------
        >>> import costcut
        >>> models = {"logistic": [0.1, 0.2, 0.2, 0.8], "forest": [0.1, 0.1, 0.4, 0.9]}
        >>> result = costcut.analyse([0, 0, 1, 1], models, cost_ratio=4)
        >>> result.one("forest").auc
        1.0
        """
        return self._select_result(model, group)

    def _select_result(
        self, model: str | None, group: object, advice: str = _ADD_ARGUMENTS_ADVICE
    ) -> ModelResult:
        """Return the only matching result. `advice` is a template for example `arguments`."""
        matches = self._find_results(model, group)
        if len(matches) == 1:
            return matches[0]
        labels_by_parameter = {
            "model": list(dict.fromkeys(result.model for result in matches)),
            "group": list(dict.fromkeys(str(result.group) for result in matches)),
        }
        raise _build_ambiguity_error(labels_by_parameter, advice)

    def _find_results(self, model: str | None, group: object) -> list[ModelResult]:
        """Return the results of `model` in `group`, where None matches all. Raise if none does."""
        results = self.analysis.results
        scope = ""
        if group is not None:
            groups = dict.fromkeys(result.group for result in results if result.group is not None)
            if str(group) not in groups:
                advice = f"Set `group` to one of {format_list(groups)}."
                if not groups:
                    advice = "Omit `group`, because the rows are not grouped."
                raise InputError(f"There is no result for group {quote_text(group)}. {advice}")
            results = [result for result in results if result.group == str(group)]
            scope = f" in group {quote_text(group)}"
        models = dict.fromkeys(result.model for result in results)
        if model is not None and model not in models:
            raise InputError(
                f"There is no result for model {quote_text(model)}{scope}. "
                f"Set `model` to one of {format_list(models)}."
            )
        return [result for result in results if model in (None, result.model)]

    def _select_model_name(self, model: str | None) -> str:
        """Return `model`, which must exist, or by default the name of the only model."""
        model_names = list(dict.fromkeys(match.model for match in self._find_results(model, None)))
        if len(model_names) > 1:
            raise _build_ambiguity_error({"model": model_names}, _ADD_ARGUMENTS_ADVICE)
        return model_names[0]


def _build_ambiguity_error(labels_by_parameter: dict[str, list[str]], advice: str) -> InputError:
    """Build the error that lists the labels of each parameter that has several."""
    ambiguous = {name: labels for name, labels in labels_by_parameter.items() if len(labels) > 1}
    choices = [f"several {name}s ({format_list(labels)})" for name, labels in ambiguous.items()]
    arguments = ", ".join(format_option(name, labels[0]) for name, labels in ambiguous.items())
    return InputError(
        f"The result has {' and '.join(choices)}, and one must be selected. "
        + advice.format(arguments=arguments)
    )
