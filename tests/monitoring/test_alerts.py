"""Each alert at the boundary of its condition, on stubs with only the fields that it reads."""

from types import SimpleNamespace

import pytest

from costcut.monitoring.alerts import detect_alerts
from costcut.monitoring.monitoring_data import PeriodVolume
from costcut.schema.common_records import Interval
from costcut.stats.change_points import ChangePoint

INITIAL_SHARES = [0.75, 0.5, 0.25]
SHIFTED_SHARES = [0.95, 0.8, 0.6]
BASELINE_COST = 10.0


def detect_alert_codes(
    decision="keep",
    window_saving=(1, 0.5, 2),
    inconclusive_reason=None,
    saving_over_baseline=0.0,
    periods=(),
    min_saving=None,
    is_pending=(False,),
    **monitoring_fields,
):
    saving = Interval(saving_over_baseline, saving_over_baseline, saving_over_baseline)
    result = SimpleNamespace(
        versus_baseline=SimpleNamespace(saving=saving, cost=BASELINE_COST),
        at_stated_ratio=SimpleNamespace(doubt=inconclusive_reason),
        group=None,
    )
    default_fields = {
        "decision_log": SimpleNamespace(is_pending=is_pending),
        "window_start_index": 0,
        "deployed_rule": True,
        "change_point": None,
        "stored_result": None,
        "period_volumes": [],
    }
    monitoring_data = SimpleNamespace(**default_fields | monitoring_fields)
    window = SimpleNamespace(saving=Interval(*window_saving), start="1", last="2")
    alerts = detect_alerts(result, monitoring_data, list(periods), window, decision, min_saving)
    return [alert.code for alert in alerts]


def make_period(score_shares, row_count=1000):
    return SimpleNamespace(score_shares=score_shares, n=row_count, status="judged", start="1")


@pytest.mark.parametrize(
    ("state", "expected_codes"),
    [
        ({"decision": "unproven", "window_saving": (-1, -2, -0.1)}, ["loss"]),
        ({"decision": "unproven", "window_saving": (-1, -2, 0.1)}, []),
        (
            {
                "decision": "unproven",
                "window_saving": (-1, -2, -0.1),
                "inconclusive_reason": "two_readings",
            },
            [],
        ),
        ({"decision": None, "window_saving": (-1, -2, -0.1)}, []),
        ({"decision": "change"}, ["change"]),
        ({"decision": "change", "deployed_rule": None}, []),
        ({"min_saving": 1.1}, ["min_saving"]),
        ({"min_saving": 0.9}, []),
    ],
)
def test_decision_and_saving_alerts(state, expected_codes):
    assert detect_alert_codes(**state) == expected_codes


@pytest.mark.parametrize(
    ("state", "expected_codes"),
    [
        ({"is_pending": [False] * 8}, []),
        ({"is_pending": [False] * 7 + [True] * 9}, ["outcomes"]),
        ({"is_pending": [False] * 8, "saving_over_baseline": 0.19}, []),
        ({"is_pending": [False] * 8, "saving_over_baseline": 0.21}, ["outcomes"]),
        ({"is_pending": [False] * 8, "inconclusive_reason": "one_side"}, ["outcomes"]),
    ],
)
def test_outcome_alert_ends_after_eight_confirming_periods(state, expected_codes):
    change_point = ("1", ChangePoint(1, 0, 0.2, 0.1))
    assert detect_alert_codes(change_point=change_point, **state) == expected_codes


def test_score_alert_compares_with_initial_periods_and_ignores_partial_period():
    initial = make_period(INITIAL_SHARES)
    partial = make_period([1, 1, 1], row_count=99)
    complete = make_period([1, 1, 1], row_count=101)
    assert detect_alert_codes(periods=[initial, make_period(SHIFTED_SHARES)]) == ["scores"]
    assert detect_alert_codes(periods=[initial] * 3 + [partial]) == []
    assert detect_alert_codes(periods=[initial] * 3 + [complete]) == ["scores"]


def test_score_alert_ends_after_four_confirming_periods():
    periods = [make_period(INITIAL_SHARES)] * 6 + [make_period(SHIFTED_SHARES)] * 4
    assert detect_alert_codes(periods=periods) == []
    assert detect_alert_codes(periods=periods, saving_over_baseline=1) == ["scores"]


@pytest.mark.parametrize(("unscored_count", "expected_codes"), [(290, []), (310, ["unscored"])])
def test_unscored_alert_requires_increase_of_ten_points(unscored_count, expected_codes):
    stored_result = SimpleNamespace(
        group=None,
        left_out=SimpleNamespace(no_value=200),
        represented_row_count=1000,
        n=800,
        rule=SimpleNamespace(score_shares=[]),
    )
    initial = PeriodVolume("1", row_count=1000, unscored_count=200, is_overdue=False)
    latest = initial._replace(start="5", unscored_count=unscored_count)
    codes = detect_alert_codes(stored_result=stored_result, period_volumes=[latest])
    assert codes == expected_codes
    assert detect_alert_codes(period_volumes=[initial] * 4 + [latest]) == expected_codes


@pytest.mark.parametrize(
    ("fault", "code"), [({"row_count": 0}, "no_rows"), ({"is_overdue": True}, "overdue")]
)
def test_missing_rows_or_outcomes_alert_from_second_period(fault, code):
    normal = PeriodVolume("3", row_count=99, unscored_count=0, is_overdue=False)
    faulty = normal._replace(**fault)
    assert detect_alert_codes(period_volumes=[normal] * 3 + [faulty]) == []
    assert detect_alert_codes(period_volumes=[normal] * 3 + [faulty] * 2) == [code]
