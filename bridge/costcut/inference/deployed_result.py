"""The deployed rule, and the options that a new analysis inherits from its stored result."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import hash_file
from costcut.config.design_settings import DesignSettings
from costcut.config.input_settings import InputSettings
from costcut.config.monitoring_settings import MonitoringSettings
from costcut.config.settings import Settings
from costcut.formula.cost_columns import list_cost_columns, read_cost
from costcut.io.categorical import CategoricalColumn
from costcut.io.column_names import normalize_name
from costcut.io.label_normalization import get_label_normalizer
from costcut.io.table import Table
from costcut.schema.analysis import Analysis, ModelResult
from costcut.schema.stored_rule import StoredRule
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
lazy from costcut.inference.rule_scores import compute_rule_scores
lazy from costcut.inference.rule_selection import SelectedRule, select_rules

# Options that describe the decision rather than one table. Each set is inherited as a unit.
_INHERITED_OPTION_SETS = (
    ("cost_ratio", "cost_fp", "cost_fn", "cost_ratio_range", "currency"),
    ("time", "horizon", "competing", "censored"),
    ("outcome",),
    ("event",),
    ("by",),
    ("match_case",),
    ("terms",),
    ("title",),
    ("volume",),
)
_MODEL_OPTIONS = frozenset({"prob", "score", "formula", "r_model"})
# A "." that is not part of a name or a number.
_FORMULA_DOT_PATTERN = re.compile(r"(?<![\w.`])\.(?![\w.`])")


class DeployedPredictions(NamedTuple):
    """The score and the decision of the deployed rule for each row."""

    scores: FloatArray
    decisions: BoolArray


@dataclass(frozen=True)
class DeployedResult:
    """A stored analysis whose recommendation is deployed. The settings are the new analysis's."""

    analysis: Analysis
    input_settings: InputSettings
    design_settings: DesignSettings
    monitoring_settings: MonitoringSettings

    @classmethod
    def from_settings(
        cls, settings: Settings, deployed_analysis: Analysis | None
    ) -> DeployedResult | None:
        """Load the result that option `deployed` names, or else use `deployed_analysis`, if any."""
        if settings.monitoring.deployed:
            deployed_analysis = _load_deployed_analysis(settings.monitoring.deployed)
        if deployed_analysis is None:
            return None
        return cls(deployed_analysis, settings.input, settings.design, settings.monitoring)

    @property
    def is_baseline(self) -> bool:
        """Whether the deployed rule is the baseline policy.

        The recommendation of a job's first run is assumed to be so only if no baseline is given.
        """
        return bool(self.monitoring_settings.deployed) or not self.input_settings.has_baseline

    @cached_property
    def selected_rules(self) -> dict[str | None, SelectedRule]:
        """The rule of each group, by normalized label. The key is None if there are no groups."""
        stored_models = {result.model for result in self.analysis.results}
        common_models = stored_models & set(self.input_settings.models)
        model: str | None
        if len(common_models) == 1 and len(stored_models) > 1:
            (model,) = common_models
        else:
            model = None if self.is_baseline else self.input_settings.champion
        return {
            self._normalize_group(selected_rule.result.group): selected_rule
            for selected_rule in select_rules(self.analysis, model, None, allow_ties=True)
        }

    @property
    def input_columns(self) -> list[str]:
        """The columns that the deployed rules may read, including their cost columns."""
        stored_rules = [selected.result.rule for selected in self.selected_rules.values()]
        costs = {cost for rule in stored_rules for cost in (rule.cost_fp, rule.cost_fn)}
        required_columns, candidate_columns = list_cost_columns(*costs)
        model_columns = {name for rule in stored_rules for name in rule.input_columns}
        return sorted(model_columns.union(required_columns, candidate_columns))

    def get_selected_rule(self, group: str | None) -> SelectedRule | None:
        """Return the rule of `group`, or else the rule of an ungrouped analysis, or None."""
        group_key = self._normalize_group(group)
        return self.selected_rules.get(group_key) or self.selected_rules.get(None)

    def get_stored_rule(self, group: str | None) -> StoredRule | None:
        """Return the deployed rule of `group` in its stored form.

        Return None if the baseline is given in another way, or a job's first run recommended no
        model.
        """
        selected_rule = self.get_selected_rule(group)
        if selected_rule is None or selected_rule.baseline_column or not self.is_baseline:
            return None
        if self.monitoring_settings.deployed or selected_rule.rule.policy == "model":
            return selected_rule.effective_rule
        return None

    def get_model_result(self, group: str | None, model: str) -> ModelResult | None:
        """Return the stored result of `model` in `group`, or None if there is none."""
        selected_rule = self.get_selected_rule(group)
        if selected_rule is None:
            return None
        if selected_rule.result.model == model:
            return selected_rule.result
        group_results = self.analysis.results_by_group[selected_rule.result.group]
        return next((result for result in group_results if result.model == model), None)

    def is_model_evaluated(self, selected_rule: SelectedRule) -> bool:
        """Return whether the new analysis evaluates the very model that `selected_rule` uses."""
        stored_rule = selected_rule.result.rule
        model = selected_rule.result.model
        if stored_rule.r_model:
            return any(
                path.stem == model and hash_file(path) == stored_rule.r_model.sha256
                for path in map(Path, self.input_settings.r_model)
            )
        if stored_rule.kind == "formula":
            return False  # The new analysis refits it.
        return model in self.input_settings.prob or model in self.input_settings.score

    def apply_rules(
        self, table: Table, groups: CategoricalColumn | None, scores_by_model: dict[str, FloatArray]
    ) -> DeployedPredictions:
        """Apply each group's rule to its rows, reusing the new analysis's `scores_by_model`."""
        self._check_group_column()
        group_rows: Iterable[tuple[str | None, IntArray | None]] = [(None, None)]
        if groups is not None:
            group_rows = zip(groups.levels, groups.group_row_indices(), strict=True)

        scores: FloatArray | None = None
        decisions = np.zeros(len(table), np.bool_)
        for group, row_indices in group_rows:
            selected_rule = self.get_selected_rule(group)
            if selected_rule is None:
                continue
            row_selector = slice(None) if row_indices is None else row_indices
            group_table = table if row_indices is None else table.take_rows(row_indices)
            stored_rule = selected_rule.result.rule
            if self.is_model_evaluated(selected_rule):
                group_scores = scores_by_model[selected_rule.result.model][row_selector]
            else:
                group_scores = self._compute_scores(group_table, stored_rule)
            if scores is None:
                scores = np.zeros(len(table), group_scores.dtype)
            scores[row_selector] = group_scores
            decisions[row_selector] = selected_rule.rule.compute_decisions(
                group_scores,
                read_cost(group_table, stored_rule.cost_fp, strict=False),
                read_cost(group_table, stored_rule.cost_fn, strict=False),
            )
        if scores is None:
            raise InputError(
                f"The deployed rule covers no group of column {quote_text(self.design_settings.by)}"
                f". Check that {format_option('deployed')} names the result for these groups."
            )
        return DeployedPredictions(scores, decisions)

    def _normalize_group(self, group: str | None) -> str | None:
        if not group:
            return group
        return get_label_normalizer(self.input_settings.match_case)(group)

    def _check_group_column(self) -> None:
        """Require the new analysis to be grouped like the stored one, if that has groups."""
        stored_column = self.analysis.parsed_settings.design.by
        new_column = self.design_settings.by or ""
        if stored_column and normalize_name(stored_column) != normalize_name(new_column):
            raise InputError(
                f"The deployed rule differs by column {quote_text(stored_column)}. "
                f"Pass {format_option('by', stored_column)}."
            )

    def _compute_scores(self, table: Table, stored_rule: StoredRule) -> FloatArray:
        """Score `table` with a model that the new analysis does not evaluate."""
        if stored_rule.r_model:
            raise InputError(
                f"The deployed rule requires the R model {quote_text(stored_rule.r_model.file)}, "
                "unchanged since the rule was recommended. Pass that file as "
                f"{format_option('r_model')}."
            )
        scores, _ = compute_rule_scores(table, stored_rule, self.input_settings.match_case)
        return scores


def merge_deployed_options(options: Mapping[str, object]) -> dict[str, object]:
    """Complete `options` with those of the result that option `deployed` names, if any."""
    if not options.get("deployed"):
        return dict(options)
    settings = Settings.from_options(options)
    result_path = str(settings.monitoring.deployed)
    analysis = _load_deployed_analysis(result_path)
    deployed = DeployedResult(analysis, settings.input, settings.design, settings.monitoring)
    selected_rules = deployed.selected_rules.values()
    rules_by_model = {selected.result.model: selected.result.rule for selected in selected_rules}
    explicit_names = set(settings.to_options())

    inherited = _inherit_option_sets(analysis.settings, explicit_names)
    if explicit_names.isdisjoint(_MODEL_OPTIONS):
        inherited |= _build_model_options(rules_by_model, Path(result_path))
    for model, rule in rules_by_model.items():
        if model in (*settings.input.prob, *settings.input.score, *inherited.get(rule.kind, ())):
            if rule.lower_is_riskier:
                inherited["lower_is_riskier"] = True
            if rule.scale != 1:
                inherited["scale"] = rule.scale
    evaluated_models = settings.input.models or rules_by_model
    model_costs = {
        model: model_cost
        for model, model_cost in analysis.parsed_settings.model_cost_by_name.items()
        if model in evaluated_models
    }
    if model_costs:
        inherited["model_cost"] = model_costs

    merged = dict(options)
    merged |= {name: value for name, value in inherited.items() if name not in explicit_names}
    # The deployed rule replaces any other baseline policy.
    uses_baseline_column = any(selected.baseline_column for selected in selected_rules)
    merged["baseline"] = analysis.settings["baseline"] if uses_baseline_column else None
    merged["current_cut"] = None
    return merged


def _load_deployed_analysis(path: str) -> Analysis:
    """Read the result at `path`, and name option `deployed` in any error."""
    try:
        return Analysis.from_file(path)
    except InputError as error:
        requirement = f"{format_option('deployed')} must be the result.json of an analysis."
        raise type(error)(f"{requirement} {error}") from None


def _inherit_option_sets(
    stored_options: Mapping[str, Any], explicit_names: set[str]
) -> dict[str, Any]:
    """Return the `stored_options` of each set that has no option in `explicit_names`."""
    # A currency only labels the costs, so it does not override them.
    overriding_names = explicit_names - {"currency"}
    return {
        name: stored_options[name]
        for option_set in _INHERITED_OPTION_SETS
        if overriding_names.isdisjoint(option_set)
        for name in option_set
        if name in stored_options
    }


def _build_model_options(
    rules_by_model: Mapping[str, StoredRule], result_path: Path
) -> dict[str, list[str | Path]]:
    """Build the options that name the deployed models."""
    options: dict[str, list[str | Path]] = {}
    for model, rule in rules_by_model.items():
        if rule.r_model:
            model_path = _find_r_model_file(rule.r_model.file, result_path)
            options.setdefault("r_model", []).append(model_path)
        else:
            options.setdefault(rule.kind, []).append(_format_model_option(model, rule))
    return options


def _find_r_model_file(file_name: str, result_path: Path) -> Path:
    """Search the result's directory and its parent, and default to the working directory."""
    for directory in result_path.absolute().parents[:2]:
        if (directory / file_name).exists():
            return directory / file_name
    return Path(file_name)


def _format_model_option(model: str, rule: StoredRule) -> str:
    """Return the option value that specifies `model`: its column, or its named formula."""
    if rule.formula is None:
        return model
    # Expand ".", because a decision log has more columns than the table that was fitted.
    expansion = "(" + " + ".join(f"`{name}`" for name in rule.formula.dot) + ")"
    formula = _FORMULA_DOT_PATTERN.sub(lambda _: expansion, rule.formula.formula)
    return f"{model}: {formula}"
