"""The rule that a job without `deployed` monitors: each group's first recommendation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from costcut.base.locations import hash_file
from costcut.base.output import replace_file
from costcut.config.option_specs import get_option_specs
from costcut.config.settings import Settings
from costcut.jobs.history import HistoryStore
from costcut.jobs.run_results import read_optional_analysis, read_run_analysis
from costcut.schema.analysis import Analysis, ModelResult

ACTIVE_RULE_FILENAME = "in-use.json"

_MODEL_TOPICS = ("columns", "design")
# Options of those topics that describe the table, and do not affect the rule.
_TABLE_OPTIONS = ("outcomes", "id", "blank_outcome", "subgroup", "seed", "distinct_rows", "cluster")


def update_active_rule(
    store: HistoryStore, settings: Settings, latest_analysis: Analysis | None = None
) -> Analysis | None:
    """Return each group's result from the first run with these `settings` that recommended a rule.

    The result is saved to a file that outlives that run. While an alert is active, a change of
    costs does not reset the rule. Pass `latest_analysis` if it has already been read.
    """
    latest_run = store.history.latest
    has_alerts = bool(latest_run and latest_run.alerts)
    rule_path = store.directory / ACTIVE_RULE_FILENAME
    saved_rule = read_optional_analysis(rule_path)
    active_rule: Analysis | None
    if saved_rule and has_same_rule_options(saved_rule, settings, compare_costs=not has_alerts):
        active_rule = saved_rule
    else:
        active_rule = _find_first_recommendation(store, settings)
    if active_rule is None:
        return None

    latest_analysis = latest_analysis or read_run_analysis(store, latest_run)
    if (
        latest_analysis
        and latest_analysis.results[0].monitoring
        and has_same_rule_options(latest_analysis, settings)
    ):
        active_rule = _merge_new_groups(active_rule, latest_analysis, settings)
    if active_rule != saved_rule:
        replace_file(rule_path, active_rule.to_json(), ".costcut-in-use")
    return active_rule


def has_same_rule_options(
    analysis: Analysis, settings: Settings, *, compare_costs: bool = True
) -> bool:
    """Return whether `analysis` matches `settings` in the options and R models that fix a rule."""
    topics = (*_MODEL_TOPICS, "costs") if compare_costs else _MODEL_TOPICS
    stored_options = _select_rule_options(analysis.parsed_settings, topics)
    if stored_options != _select_rule_options(settings, topics):
        return False
    stored_model_hashes = {
        result.rule.r_model.sha256 for result in analysis.results if result.rule.r_model
    }
    return stored_model_hashes == {hash_file(Path(path)) for path in settings.input.r_model}


def _select_rule_options(settings: Settings, topics: tuple[str, ...]) -> dict[str, Any]:
    specs = get_option_specs(Settings)
    return {
        name: value
        for name, value in settings.to_options().items()
        if specs[name].topic in topics and name not in _TABLE_OPTIONS
    }


def _is_first_recommendation(result: ModelResult, settings: Settings) -> bool:
    """Return whether `result` has a rule to monitor, and no decision on an earlier rule."""
    if result.monitoring is not None and result.monitoring.decision is not None:
        return False
    return settings.input.has_baseline or result.advice.follows == "model"


def _find_first_recommendation(store: HistoryStore, settings: Settings) -> Analysis | None:
    """Return the oldest analysis that recommends a rule, since the options last changed."""
    first_analysis = None
    for run in reversed(store.history.successful_runs):
        analysis = read_run_analysis(store, run)
        if analysis is None or not has_same_rule_options(analysis, settings):
            break
        results = analysis.recommended_results
        if any(_is_first_recommendation(result, settings) for result in results):
            first_analysis = analysis
    return first_analysis


def _merge_new_groups(
    active_rule: Analysis, latest_analysis: Analysis, settings: Settings
) -> Analysis:
    """Add to `active_rule` the groups whose first recommendation is in `latest_analysis`."""
    new_groups = {
        result.group
        for result in latest_analysis.recommended_results
        if _is_first_recommendation(result, settings)
    }
    retained_results = [result for result in active_rule.results if result.group not in new_groups]
    new_results = [result for result in latest_analysis.results if result.group in new_groups]
    retained_comparisons = [
        comparison for comparison in active_rule.comparisons if comparison.group not in new_groups
    ]
    new_comparisons = [
        comparison for comparison in latest_analysis.comparisons if comparison.group in new_groups
    ]
    return replace(
        active_rule if retained_results else latest_analysis,
        results=retained_results + new_results,
        comparisons=retained_comparisons + new_comparisons,
    )
