"""Monitoring of a deployed rule: periods, late outcomes, audits and alerts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import costcut
from costcut.crosscheck.cross_check import compare_with_r
from costcut.stats import change_points
from random_jobs import generate_monitored_analysis
from samples import FORMATTING_DEFECT, add_days, get_summary_text, save_csv, simulate_predictions

pytestmark = pytest.mark.filterwarnings("ignore:The new scores look unlike")

WEEKLY_ROW_COUNT = 500


def simulate_week(week_index, row_count=WEEKLY_ROW_COUNT, shift=0.0, is_shuffled=False):
    """Simulate one week, in which the true logit is the predicted logit plus `shift`."""
    data = simulate_predictions(
        row_count, 100 + week_index, -2.2 + shift, 1.3, lambda logit: logit - shift
    )
    labels = data.y.to_numpy(float)
    days = add_days("2026-01-05", 7 * week_index + np.arange(row_count) % 7)
    return data.assign(day=days, y=labels[::-1] if is_shuffled else labels)


def simulate_log(normal_weeks, faulty_weeks=0, recovered_weeks=0, **fault):
    weekly_options = [{}] * normal_weeks + [fault] * faulty_weeks + [{}] * recovered_weeks
    weeks = [simulate_week(index, **options) for index, options in enumerate(weekly_options)]
    return pd.concat(weeks, ignore_index=True)


def save_result(result, name="result.json"):
    Path(name).write_bytes(result.analysis.to_json())


@pytest.fixture
def deployed(tmp_path, monkeypatch):
    """Return a result with a cutoff of 0.2, saved as result.json in the working directory."""
    monkeypatch.chdir(tmp_path)
    data = simulate_week(-1, 3000)
    result = costcut.analyse("y", "p", data=data, cost_ratio=4, terms="site,survey,nest")
    save_result(result)
    return result


def monitor_log(data, **options):
    options = {"deployed": "result.json", "date": "day", "period": "week"} | options
    return costcut.analyse(data=data, **options)


def get_alert_codes(result):
    return [alert.code for alert in result.monitoring.alerts]


def compute_saving(data, cutoff=0.2):
    decisions = data.p >= cutoff
    labels = data.y == 1
    reference_cost = min((~labels).mean(), 4 * labels.mean())
    return reference_cost - (decisions & ~labels).mean() - 4 * (~decisions & labels).mean()


def remove_labels_of_negatives(data):
    return data.assign(y=data.y.where(data.p >= 0.2))


def test_periods_use_deployed_cutoff_when_recommendation_changes(deployed):
    data = simulate_log(6, 6, shift=-1.5)
    result = monitor_log(data.sample(frac=1, random_state=0))
    weeks = data.groupby(data.index // WEEKLY_ROW_COUNT)
    for period, (_, week) in zip(result.periods, weeks, strict=True):
        assert period.start == str(week.day.min().date())
        assert (period.n, period.status) == (WEEKLY_ROW_COUNT, "judged")
        assert period.counts.tp == ((week.p >= 0.2) & (week.y == 1)).sum()
        assert period.saving.estimate == pytest.approx(compute_saving(week))
    assert (result.monitoring.decision, result.n, result.left_out.earlier) == ("change", 3000, 3000)
    assert result.advice.cut == pytest.approx(0.53, abs=0.12)
    assert "Alert: Since the week of 16 Feb 2026" in get_summary_text(result)

    save_result(result, "next.json")
    next_result = monitor_log(simulate_log(6, 9, shift=-1.5), deployed="next.json")
    assert (next_result.monitoring.decision, get_alert_codes(next_result)) == ("keep", [])
    assert (next_result.apply(data).act == (data.p >= result.advice.cut)).all()


def test_keep_or_stop_with_labels_only_for_positives(deployed):
    stable_log = remove_labels_of_negatives(simulate_log(12))
    kept = monitor_log(stable_log)
    assert (kept.monitoring.decision, get_alert_codes(kept)) == ("keep", [])
    assert kept.periods[0].saving.estimate == pytest.approx(compute_saving(simulate_week(0)))
    assert "An audit of about" in get_summary_text(kept)

    stopped = monitor_log(
        remove_labels_of_negatives(simulate_log(6, 6, is_shuffled=True, shift=-0.3))
    )
    assert (stopped.monitoring.decision, get_alert_codes(stopped)) == ("stop", ["stop", "outcomes"])
    assert not stopped.apply(stable_log).act.any()


def test_detect_recent_fault_after_long_history_but_not_after_recovery(deployed):
    assert get_alert_codes(monitor_log(simulate_log(30, 1, is_shuffled=True)))[-1] == "outcomes"
    assert get_alert_codes(monitor_log(simulate_log(6, 3, 4, is_shuffled=True))) == []
    data = simulate_log(30, 4, is_shuffled=True)
    undeployed = costcut.analyse("y", "p", data=data, cost_ratio=4, date="day", period="week")
    assert undeployed.n == 2000
    assert undeployed.verdict not in ("use", "recalibrate")


@pytest.mark.parametrize("placeholder", [np.nan, 0])
def test_recent_periods_are_pending_until_outcomes_arrive(deployed, placeholder):
    complete = simulate_log(10)
    is_late = (complete.index >= 4000) & (complete.index % 3 > 0)
    incomplete = complete.assign(y=complete.y.mask(is_late, placeholder))
    result = monitor_log(incomplete, outcome_lag=14 if placeholder == 0 else None)
    assert [period.status for period in result.periods] == ["judged"] * 8 + ["pending"] * 2
    assert (result.n, get_alert_codes(result), result.periods[-1].saving) == (4000, [], None)
    assert result.periods[-1].forecast == pytest.approx(compute_saving(complete), abs=0.06)
    assert monitor_log(complete, outcome_lag=14, as_of="2026-04-01").periods[-1].status == "judged"


def test_score_shift_alerts_before_any_outcome(deployed, read_pdf_pages):
    data = simulate_log(3).assign(y=np.nan)
    assert get_alert_codes(monitor_log(data, outcome_lag=90)) == []
    data.loc[1000:, "p"] **= 0.5
    result = monitor_log(data, outcome_lag=90)
    assert (result.monitoring.decision, get_alert_codes(result)) == ("pending", ["scores"])
    pages = read_pdf_pages(result.write("out") / "report.pdf")
    assert "Too early to judge" in pages[0]
    assert "The scores shifted sharply in the week of 19 Jan 2026" in pages[0]
    assert "AUC" not in "".join(pages)
    with pytest.raises(costcut.InputError, match="No period's outcomes are in yet"):
        costcut.analyse("y", "p", data=simulate_log(3), cost_ratio=4, date="day", outcome_lag=90)


@pytest.mark.parametrize("limit", [{}, {"capacity": 60}, {"budget": 300, "action_cost": "hours"}])
def test_audit_respects_limit_and_inclusion_probability(deployed, limit):
    data = simulate_week(0, 200).assign(hours=np.arange(200) % 9 + 1)
    tables = [deployed.apply(data, audit=0.2, seed=seed, **limit) for seed in range(100)]
    assert max(table.act.sum() for table in tables) <= limit.get("capacity", 200)
    assert max(table.act @ table.hours for table in tables) <= limit.get("budget", 2000)

    audited = tables[0]
    is_eligible = audited.audit_chance == 0.2
    inclusion_rates = np.mean([table.audited for table in tables], axis=0)
    assert (audited.act[~is_eligible] == 1).all()
    assert not inclusion_rates[~is_eligible].any()
    assert inclusion_rates[is_eligible].mean() == pytest.approx(0.2, abs=0.005)
    assert 0.05 < inclusion_rates[is_eligible].min() < inclusion_rates[is_eligible].max() < 0.4

    unaudited = deployed.apply(data, **limit)
    audit_cost = unaudited.act @ unaudited.expected_gain - audited.act @ audited.expected_gain
    assert f"expected to cost {audit_cost:.3g}," in " ".join(audited.attrs["notes"])


def test_reject_audit_that_exceeds_capacity(deployed):
    with pytest.raises(costcut.InputError, match=r"At 0.04 it would take all"):
        deployed.apply(simulate_week(0), audit=0.1, capacity=20)


@pytest.mark.parametrize(("option", "unlabeled_action"), [("--audit", 0), ("--holdout", 1)])
@pytest.mark.parametrize("placeholder", [np.nan, 0])
def test_audit_weights_apply_automatically(cli, deployed, option, unlabeled_action, placeholder):
    complete = simulate_week(0, 20_000)
    assert (
        cli("apply", "result.json", save_csv(complete), option, 0.2, "--out", "list.csv").code == 0
    )
    observed = pd.read_csv("list.csv")
    observed.loc[observed.act == unlabeled_action, "y"] = placeholder
    arguments = ["--outcome", "y", "--prob", "p", "--cost-ratio", 4, "--json"]
    result = cli("analyse", save_csv(observed), *arguments).result
    assert result["verdict"] == "use"
    assert result["prevalence"] == pytest.approx(complete.y.mean(), abs=0.01)
    assert result["saving"]["low"] < compute_saving(complete) < result["saving"]["high"]


def test_deployed_formula_is_not_refitted(deployed):
    data = simulate_log(8)
    data["x"] = np.log(data.p + 1e-4)
    fitted = costcut.analyse(data=data[["y", "x"]][:500], formula="y ~ .", cost_ratio=4)
    save_result(fitted)
    result = monitor_log(data)
    actions = fitted.apply(data).act
    expected_rates = actions.groupby(data.index // WEEKLY_ROW_COUNT).mean().tolist()
    assert [period.acted for period in result.periods] == pytest.approx(expected_rates)
    assert result.monitoring.decision == "keep"
    assert result.apply(data).act.equals(actions)


def test_change_point_deviance_equals_g_statistic_without_tolerance(monkeypatch):
    earlier_counts = np.array([[200, 80, 60]], float)
    later_counts = np.array([[100, 20, 30]], float)
    deviance_with_tolerance = change_points._compute_deviance(earlier_counts, later_counts)
    monkeypatch.setattr(change_points, "_LOGIT_TOLERANCE", 0)
    table = [[80, 120], [20, 80]]
    expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert change_points._compute_deviance(earlier_counts, later_counts) == pytest.approx(expected)
    assert 0 < deviance_with_tolerance < expected


def test_cross_check_detects_wrong_period_saving(deployed, r):
    result = monitor_log(simulate_log(4))
    periods = list(result.periods)
    periods[2] = replace(periods[2], saving=periods[2].saving.shift_by(1e-4))
    analysis = replace(result.analysis, results=[replace(result.one(), periods=periods)])
    (comparisons,) = compare_with_r(result._prepared_data, analysis, r)
    mismatched_quantities = {
        comparison.quantity.rpartition(".")[0]
        for comparison in comparisons
        if comparison.status != "agrees"
    }
    assert mismatched_quantities == {"periods.3.saving"}


def test_random_logs_agree_with_r_and_have_no_formatting_defects(r, tmp_path):
    for seed in range(25):
        result = generate_monitored_analysis(seed, tmp_path)
        mismatches = [
            comparison
            for comparisons in compare_with_r(result._prepared_data, result.analysis, r)
            for comparison in comparisons
            if comparison.status == "disagrees"
        ]
        assert mismatches == [], seed
        assert not FORMATTING_DEFECT.search(repr(result)), seed


def test_rows_beyond_capacity_add_no_saving(deployed):
    data = simulate_log(6)
    result = monitor_log(data.assign(y=data.y.where(data.p >= 0.45)))
    expected = compute_saving(data, cutoff=0.45)
    assert result.monitoring.judged.saving.estimate == pytest.approx(expected, abs=1e-9)


def test_score_alert_persists_while_one_side_is_unlabeled(deployed):
    data = simulate_log(18)
    later_scores = data.p[3000:]
    data.loc[3000:, "p"] = (later_scores / (later_scores + 6 * (1 - later_scores))).round(4)
    result = monitor_log(remove_labels_of_negatives(data))
    start_dates = {alert.code: alert.since for alert in result.monitoring.alerts}
    assert start_dates["scores"] == "2026-02-16"
    assert "For now, keep" in get_summary_text(result)


@pytest.mark.parametrize(
    ("code", "inject_fault"),
    [
        ("unscored", lambda data, mask: data.assign(p=data.p.mask(mask))),
        ("unscored", lambda data, mask: data.assign(p=data.p.mask(mask & (data.p > 0.2)))),
        ("overdue", lambda data, mask: data.assign(y=data.y.mask(mask))),
        ("no_rows", lambda data, mask: data.assign(g=data.g.mask(mask & (data.g == "a"), "A2"))),
    ],
)
def test_alert_when_scores_outcomes_or_rows_stop(deployed, code, inject_fault):
    data = simulate_log(10)
    data["g"] = np.resize(["a", "b"], len(data))
    faulty = inject_fault(data, data.index >= 3000)
    result = monitor_log(faulty, outcome_lag=7, by="g").one(group="a")
    assert (code, "2026-02-16") in [(alert.code, alert.since) for alert in result.monitoring.alerts]


def test_outlying_date_does_not_make_outcomes_due(deployed):
    data = simulate_log(10)
    data.loc[4000:, "y"] = 0
    data.loc[7, "day"] = np.datetime64("2026-08-12")
    result = monitor_log(data, outcome_lag=14)
    assert (result.monitoring.decision, get_alert_codes(result)) == ("keep", [])


def test_detect_drift_in_cost_weighted_event_rate(deployed):
    amounts = np.random.default_rng(0).lognormal(1, 1, 8000).round(2) + 0.1
    data = simulate_log(16).assign(amount=amounts)
    initial = costcut.analyse("y", "p", data=data[:2000], cost_fp=1, cost_fn="amount")
    save_result(initial)
    assert get_alert_codes(monitor_log(data[2000:])) == []
    is_new_event = (data.index >= 5000) & (initial.apply(data).act == 0) & (data.amount > 8)
    drifted = data.assign(y=data.y.mask(is_new_event, 1))
    assert "of the amounts at stake" in get_summary_text(monitor_log(drifted[2000:]))


def test_detect_fault_when_capacity_starts_midway(deployed):
    data = simulate_log(8, 6, is_shuffled=True, shift=-2)
    ranks = data.p.groupby(data.index // WEEKLY_ROW_COUNT).rank(ascending=False, method="first")
    is_labeled = np.where(data.index < 2500, data.p >= 0.2, ranks <= 50)
    result = monitor_log(data.assign(y=data.y.where(is_labeled)), outcome_lag=7)
    assert (result.monitoring.decision, get_alert_codes(result)) == ("stop", ["stop", "outcomes"])
    assert "the saving counts those alone" in get_summary_text(result)


@pytest.mark.parametrize(
    "baseline_options", [{"baseline": "flag"}, {"baseline": "old", "prob": ["old", "p"]}]
)
def test_challenger_is_evaluated_after_its_change_point(baseline_options):
    data = simulate_log(6, 4, is_shuffled=True)
    data["old"] = data.p.sample(frac=1, random_state=0).to_numpy()
    data["flag"] = data.old > 0.2
    options = {"prob": "p", "cost_ratio": 4, "date": "day", "period": "week"} | baseline_options
    result = costcut.analyse("y", data=data, **options).one("p")
    assert result.n == 2000
    assert result.advice.follows != "model"
