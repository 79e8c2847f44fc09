"""Monitoring across a job's runs: the active rule, accumulated periods and persistent alerts."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from job_helpers import (
    append_to_job_file,
    read_history,
    read_latest_result,
    replace_in_job_file,
    use_thread_pool,  # noqa: F401
    write_job_file,
)
from samples import save_csv, simulate_predictions


def simulate_drifted_predictions(seed):
    return simulate_predictions(3000, seed, distort=lambda logit: logit + 2.5)


def simulate_week(week_number):
    return simulate_predictions(1000, week_number, centre=-2.2)


def run_week(cli, week_number, has_fault=False, **columns):
    """Write one week's file and run the job. A fault makes outcomes independent of predictions."""
    data = simulate_week(week_number)
    if has_fault:
        data = data.assign(y=data.y.to_numpy()[::-1])
    save_csv(data.assign(**columns), f"owls-{week_number}.csv")
    return cli("run", "jobs.toml")


def write_job_file_without_data(job_options=""):
    write_job_file("owls", job_options=job_options)
    Path("owls.csv").unlink()


def test_first_cutoff_is_monitored_until_deployed_is_set(cli):
    write_job_file("owls", job_options="keep = 1\nmin_saving = 0.1")
    assert cli("run", "jobs.toml").code == 0
    for period_index in (1, 2):
        data = simulate_drifted_predictions(period_index)
        save_csv(data, f"owls-{period_index}.csv")
        command_result = cli("run", "jobs.toml")
        assert command_result.code == 4
        assert "below min_saving" in command_result.out
        assert "Change the cut" in command_result.out
        expected_fp_count = ((data.p >= 0.2) & (data.y == 0)).sum()
        assert read_latest_result()["periods"][period_index]["counts"]["fp"] == expected_fp_count
    assert cli("run", "jobs.toml", "--force").code == 4
    assert len(read_latest_result()["periods"]) == 3

    shutil.copy("site/owls/latest/result.json", "in-use.json")
    append_to_job_file('deployed = "in-use.json"')
    save_csv(simulate_drifted_predictions(3), "owls-3.csv")
    assert cli("run", "jobs.toml").code == 0
    assert "attention" not in Path("site/index.html").read_text()


def test_evidence_accumulates_across_runs_except_for_repeated_rows(cli):
    logit_shifts = [0] * 6 + [1] * 8
    weekly_data = [
        simulate_predictions(100, seed, -1.2 - shift, distort=lambda x, shift=shift: x + shift)
        for seed, shift in enumerate(logit_shifts)
    ]
    write_job_file("owls")
    has_alert_by_week = []
    for data in weekly_data:
        save_csv(data, "owls.csv")
        has_alert_by_week.append(cli("run", "jobs.toml").code == 4)
    assert not any(has_alert_by_week[:7])
    assert has_alert_by_week[-1]

    shutil.rmtree("site")
    for week_count in (6, 7, 8):
        save_csv(pd.concat(weekly_data[:week_count]), "owls.csv")
        cli("run", "jobs.toml")
    periods = read_latest_result()["periods"]
    assert [bool(period["rates"]) for period in periods] == [False, False, True]


def test_rolling_log_retains_dropped_periods(cli):
    write_job_file("owls", job_options='date = "day"\nperiod = "month"\nmax_age_days = 30')
    monthly_data = [
        simulate_predictions(seed=month).assign(day=f"2025-0{month}-1{month}")
        for month in range(1, 5)
    ]
    for start_index in range(3):
        save_csv(pd.concat(monthly_data[start_index : start_index + 2]), "owls.csv")
        assert "days old" in cli("run", "jobs.toml").out
    months = [period["start"][5:7] for period in read_latest_result()["periods"]]
    assert months == ["01", "02", "03", "04"]
    index_html = Path("site/index.html").read_text()
    assert all(f"owls/{run.folder}/report.html" in index_html for run in read_history().runs)


def test_rolling_log_retains_complete_period_after_truncation(cli):
    rows_per_day = 100
    window_days = 23
    write_job_file("owls", job_options='date = "day"\nperiod = "week"')
    days = pd.date_range("2026-01-05", periods=42).repeat(rows_per_day)
    log = simulate_predictions(len(days)).assign(day=days)
    for end_day in (21, 28, 35, 42):
        start_day = max(end_day - window_days, 0)
        save_csv(log[start_day * rows_per_day : end_day * rows_per_day], "owls.csv")
        assert cli("run", "jobs.toml").code == 0
    assert [period["n"] for period in read_latest_result()["periods"]] == [7 * rows_per_day] * 6


def test_employment_data_yields_three_yearly_periods(cli, shared, read_pdf_pages, requires_r):
    predictions_path = shared / "data/employment_predictions.parquet"
    outcomes_path = shared / "data/employment_outcomes.parquet"
    Path("jobs.toml").write_text(
        f"""
        out = "site"
        [[report]]
        name = "work"
        data = "{predictions_path}"
        outcomes = "{outcomes_path}"
        id = "id"
        outcome = "employed"
        prob = "predicted_probability"
        cost_ratio = 1
        date = "year"
        """
    )
    assert cli("run", "jobs.toml").code in (0, 4)

    expected_row_counts = pd.read_parquet(predictions_path).year.value_counts().to_dict()
    periods = read_latest_result("work")["periods"]
    assert {int(period["start"][:4]): period["n"] for period in periods} == expected_row_counts
    first_page, second_page, *_ = read_pdf_pages("site/work/latest/report.pdf")
    assert "2016 to 2018" in first_page
    assert "agree with R" in first_page
    assert "year by year" in second_page


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [("cost_ratio = 4", "cost_ratio = 4.1"), ("keep = 9", 'deployed = "deployed.json"')],
)
def test_alert_persists_through_noise_and_edits_until_fault_ends(cli, old_text, new_text):
    write_job_file_without_data("keep = 9")
    run_week(cli, 1)
    shutil.copy("site/owls/latest/result.json", "deployed.json")

    outputs = [run_week(cli, week_number, has_fault=True).out for week_number in range(2, 8)]
    is_stop_by_week = [text.startswith("owls: done (stop)") for text in outputs]
    first_stop_index = is_stop_by_week.index(True)
    assert all(is_stop_by_week[first_stop_index:])

    replace_in_job_file(old_text, new_text)
    assert run_week(cli, 8, has_fault=True).code == 4
    assert run_week(cli, 9, has_fault=True).code == 4
    assert run_week(cli, 10).code == 0


def test_corrected_file_replaces_its_period_and_recommendation(cli):
    write_job_file_without_data()
    run_week(cli, 1, p=simulate_week(1).p / 5)
    assert run_week(cli, 1).code == 0
    assert run_week(cli, 2, has_fault=True).code == 4
    assert run_week(cli, 2).code == 0
    result = read_latest_result()
    assert len(result["periods"]) == 2
    assert result["monitoring"]["rule"]["cut"] == 0.2


def test_new_group_is_monitored_from_its_first_recommendation(cli):
    write_job_file_without_data('by = "g"')
    groups = ["old", "new"] * 500
    run_week(cli, 1, g="old")
    run_week(cli, 2, g=groups)
    run_week(cli, 3, has_fault=True, g=groups)
    assert "ALERT. new: " in run_week(cli, 4, has_fault=True, g=groups).out


@pytest.mark.parametrize(
    ("filename", "job_options"), [("owls-2026.csv", ""), ("owls-2026-q1.csv", 'date = "day"')]
)
def test_growing_log_with_numbered_name_retains_first_recommendation(cli, filename, job_options):
    write_job_file_without_data(job_options)
    monthly_data = [
        simulate_predictions().assign(day="2026-01-15"),
        simulate_drifted_predictions(1).assign(day="2026-02-15"),
    ]
    for month_count in (1, 2):
        save_csv(pd.concat(monthly_data[:month_count]), filename)
        cli("run", "jobs.toml")
    monitoring = read_latest_result()["monitoring"]
    assert monitoring["source"] == "first_run"
    assert monitoring["decision"] == "change"
