"""Selection of the model and the decision rule to apply from a stored analysis."""

from dataclasses import dataclass, replace

from costcut.base.errors import (
    CrossCheckError,
    InputError,
    format_list,
    format_suggestion,
    quote_text,
)
from costcut.base.interface import format_option
from costcut.io.column_names import find_column_indices
from costcut.schema.analysis import Analysis, ModelResult
from costcut.schema.stored_rule import StoredCalibrator, StoredRule
from costcut.stats.calibration.calibrator import Calibrator
from costcut.stats.comparison.verdict import PASSING_VERDICTS
from costcut.stats.policies.decision_rule import DecisionRule

_DESCRIPTION_BY_POLICY = frozendict(
    model="the model's rule",
    all="acting on every row",
    none="acting on no row",
    costs="going by the costs alone",
)


@dataclass(frozen=True)
class SelectedRule:
    """The decision rule to apply to one group, and the result that it comes from."""

    result: ModelResult
    rule: DecisionRule
    explanation: str | None
    """Note on why this rule applies; None if it is simply the recommended model's rule."""
    baseline_column: tuple[str, str | None] | None = None
    """Binary column whose decisions replace those of `rule`, and its positive label."""
    is_recommended: bool = True
    """Whether the analysis recommends this rule."""

    @property
    def effective_rule(self) -> StoredRule:
        """The stored rule, with the policy, cutoff and calibrator that are applied."""
        if self.rule.policy != "model":
            return replace(self.result.rule, follows=self.rule.policy)
        return replace(
            self.result.rule,
            follows="model",
            cut=self.rule.cutoff,
            link=StoredCalibrator.from_calibrator(self.rule.calibrator),
        )

    def with_scale(self, scale: float | None) -> SelectedRule:
        """Return a copy that divides new probabilities by `scale`, unless that is None."""
        if scale is None:
            return self
        stored_rule = self.result.rule
        if stored_rule.kind != "prob" or stored_rule.r_model:
            raise InputError(
                f"{format_option('scale', scale)} applies only to a model that was given as "
                f"{format_option('prob')}, and {quote_text(self.result.model)} was not. Remove it."
            )
        scaled_result = replace(self.result, rule=replace(stored_rule, scale=scale))
        return replace(self, result=scaled_result)


def select_rules(
    analysis: Analysis, model: str | None, rule: str | None, *, allow_ties: bool = False
) -> list[SelectedRule]:
    """Select one rule for each group. `model` and `rule` default to the recommended ones.

    If `allow_ties`, the recommended model is used even if other models are tied with it.
    """
    model_names = list(dict.fromkeys(result.model for result in analysis.results))
    if model is not None:
        model_name = _find_model_name(model, model_names)
        results = [result for result in analysis.results if result.model == model_name]
    else:
        results = analysis.recommended_results
        # With groups or a baseline, the recommendation already resolves any tie.
        is_tie_unresolved = results[0].group is None and not results[0].versus_baseline
        if len(model_names) > 1 and is_tie_unresolved and not allow_ties:
            _check_no_tied_models(analysis)
    for result in results:
        _check_r_agreement(analysis, result)
    if rule is None:
        return [_select_recommended_rule(analysis, result) for result in results]
    return [_select_named_rule(result, rule) for result in results]


def _find_model_name(requested_name: str, model_names: list[str]) -> str:
    indices = find_column_indices(model_names, requested_name)
    if not indices:
        raise InputError(
            f"The result has no model {quote_text(requested_name)}."
            f"{format_suggestion(requested_name, model_names)} "
            f"Set {format_option('model')} to one of {format_list(model_names)}."
        )
    return model_names[indices[0]]


def _check_no_tied_models(analysis: Analysis) -> None:
    for comparison in analysis.comparisons:
        tied_models = [pair.model for pair in comparison.rivals if pair.tied]
        if tied_models:
            raise InputError(
                f"Models {format_list([comparison.leader, *tied_models])} are tied. "
                f"Select one with {format_option('model')}."
            )


def _check_r_agreement(analysis: Analysis, result: ModelResult) -> None:
    cross_check = result.r_check or analysis.r_check
    if cross_check.status == "disagrees":
        raise CrossCheckError(
            f"R disagrees with the values computed for {quote_text(result.label)}, so its rule "
            "cannot be applied. Run `costcut verify` on its data to list the mismatches."
        )


def _select_recommended_rule(analysis: Analysis, result: ModelResult) -> SelectedRule:
    if result.rule.follows == "baseline":
        return _select_baseline_rule(analysis, result)
    return SelectedRule(result, result.rule.recommended_rule, _explain_recommendation(result))


def _explain_recommendation(result: ModelResult) -> str | None:
    """Return a note on the recommended policy, or None if the model is used as it is."""
    policy = result.rule.follows
    description = _DESCRIPTION_BY_POLICY[policy]
    if result.monitoring and result.monitoring.decision in ("change", "stop"):
        return f"The advice was to leave the rule in use, so the list means {description}."
    if result.at_stated_ratio.doubt and policy == "model":
        return "The verdict was inconclusive for lack of data. The list keeps to the model."
    if result.verdict == "recalibrate":
        return "The verdict was recalibrate, so the probabilities are recalibrated."
    if result.verdict == "inconclusive":
        return f"The verdict was inconclusive. The list is the cheapest so far: {description}."
    if result.verdict not in PASSING_VERDICTS:
        return f"The verdict was {result.verdict}, so the list means {description}."
    return None


def _select_baseline_rule(analysis: Analysis, result: ModelResult) -> SelectedRule:
    """Select the baseline policy: the deployed rule, a column of decisions, or a cutoff."""
    deployed_rule = result.monitoring.rule if result.monitoring else None
    if deployed_rule:
        return SelectedRule(
            replace(result, rule=deployed_rule),
            deployed_rule.recommended_rule,
            "The advice was to keep the rule in use, so the list follows that.",
        )

    baseline = result.versus_baseline
    assert baseline is not None
    advice = "keep" if baseline.decision == "keep" else "stay for now with"
    explanation = (
        f"The advice was to {advice} today's practice ({baseline.name}), so the list follows that."
    )
    if baseline.kind == "column":
        baseline_column = analysis.parsed_settings.input.baseline_column
        return SelectedRule(result, result.rule.model_rule, explanation, baseline_column)
    if baseline.kind == "model":
        group_results = analysis.results_by_group[result.group]
        result = next(candidate for candidate in group_results if candidate.model == baseline.name)
    rule = replace(result.rule.model_rule, cutoff=baseline.cut)
    if result.rule.kind != "score":
        # The baseline uses the probabilities without recalibration.
        rule = replace(rule, calibrator=Calibrator())
    return SelectedRule(result, rule, explanation)


def _select_named_rule(result: ModelResult, name: str) -> SelectedRule:
    """Select the cutoff of the threshold method `name`, regardless of the verdict."""
    cutoffs = {"cost": result.rule.cut, "best_cut": result.best_cut.threshold}
    for method_name, method_result in result.rules.items():
        cutoffs.setdefault(method_name, method_result.threshold)
    if name not in cutoffs:
        raise InputError(
            f"The result has no rule {quote_text(name)}.{format_suggestion(name, cutoffs)} "
            f"Set {format_option('rule')} to one of {', '.join(cutoffs)}."
        )
    # Without a cutoff, "cost" uses per-row thresholds, and any other method selects no row.
    uses_model = cutoffs[name] is not None or name == "cost"
    model_rule = result.rule.model_rule
    rule = replace(model_rule, policy="model" if uses_model else "none", cutoff=cutoffs[name])
    return SelectedRule(
        result,
        rule,
        f"The list follows the rule {name}, whatever the verdict ({result.verdict}).",
        is_recommended=result.rule.follows == "model" and rule == model_rule,
    )
