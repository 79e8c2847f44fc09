"""`costcut run`: change detection, alerts, notification, failures and Dask clusters."""

import errno
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from costcut.base import dask_executor, output
from costcut.jobs import execution
from costcut.jobs.task import run_task
from costcut.schema.cross_check_records import CrossCheckResult
from job_helpers import (
    RUN_COMMAND,
    SECONDS_PER_DAY,
    assert_consistent_job_directory,
    get_modification_times,
    read_history,
    read_json,
    use_thread_pool,  # noqa: F401
    write_job_file,
)
from samples import DATA_BY_VERDICT, save_csv, simulate_predictions

NOTIFY_TO_FILE = 'notify = "cat > notification.json"'
FUTURE_TIMEOUT_SECONDS = 60


def test_job_lifecycle(cli, read_pdf_pages):
    write_job_file("owls", "bats", top_level=NOTIFY_TO_FILE, report_format="pdf")
    report_path = Path("site/owls/latest/report.pdf")
    index_path = Path("site/index.html")
    assert cli("run", "jobs.toml").code == 0
    assert "What changed" not in read_pdf_pages(report_path)[0]

    modification_times = get_modification_times("site/owls")
    assert "owls: unchanged" in cli("run", "jobs.toml").out
    assert get_modification_times("site/owls") == modification_times

    save_csv(simulate_predictions(seed=1), "owls-week2.csv")
    assert cli("run", "jobs.toml").code == 0
    assert "Keep the rule in use (act at 20% or more)" in read_pdf_pages(report_path)[0]
    assert not Path("notification.json").exists()

    save_csv(DATA_BY_VERDICT["act_on_none"](), "owls-week3.csv")
    assert cli("run", "jobs.toml").code == 4
    first_page = read_pdf_pages(report_path)[0]
    alerts = read_json("notification.json")["jobs"][0]["alerts"]
    assert "Stop using the rule" in alerts[0]
    assert all(alert[:40] in first_page for alert in alerts)
    assert cli("run", "jobs.toml").code == 0
    assert "1 job needs attention" in index_path.read_text()

    previous_report = report_path.read_bytes()
    Path("owls-week4.csv").write_text("y,p\n1,<oops>\n")
    save_csv(DATA_BY_VERDICT["act_on_none"](), "bats.csv")
    # The failure takes precedence over the other job's alert.
    assert cli("run", "jobs.toml").code == 1
    assert report_path.read_bytes() == previous_report
    assert "&lt;oops&gt;" in index_path.read_text()
    assert len(read_history("owls").runs) == 3
    assert len(read_history("bats").runs) == 2
    assert_consistent_job_directory("owls")


def test_only_force_keep_and_alert_thresholds(cli):
    write_job_file("owls", "bats", job_options="max_age_days = 7\nkeep = 1\nmin_saving = 0.01")
    assert cli("run", "jobs.toml", "--only", "owls").code == 0
    assert not Path("site/bats").exists()

    first_run_directory = Path("site/owls/latest").resolve()
    (first_run_directory / "notes.txt").write_text("A file that the user added.")
    assert "owls: done" in cli("run", "jobs.toml", "--force").out
    assert [path.name for path in first_run_directory.iterdir()] == ["notes.txt"]

    os.utime("owls.csv", (0, time.time() - 9 * SECONDS_PER_DAY))
    command_result = cli("run", "jobs.toml")
    assert command_result.code == 4
    assert "owls: unchanged" in command_result.out
    assert "9 days old" in command_result.out

    write_job_file("bats", job_options="min_saving = 3")
    assert "below min_saving" in cli("run", "jobs.toml").out


def test_unchanged_job_does_not_import_numpy(cli):
    write_job_file("owls")
    assert cli("run", "jobs.toml").code == 0
    script = (
        "import sys; from costcut.cli.main import main; "
        "main(['run', 'jobs.toml']); sys.exit('numpy' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "owls: unchanged" in process.stdout
    assert process.returncode == 0


def test_alert_is_resent_after_notify_failure(cli):
    write_job_file("owls", top_level='notify = ["false"]', job_options="min_saving = 3")
    assert cli("run", "jobs.toml").code == 1
    write_job_file("owls", top_level='notify = ["true"]', job_options="min_saving = 3")
    assert cli("run", "jobs.toml").code == 4
    assert cli("run", "jobs.toml").code == 0


@pytest.mark.parametrize("fault", ["disk_full", "output_is_file"])
def test_notify_runs_when_output_is_not_writable(cli, monkeypatch, fault):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_job_file("owls", top_level=NOTIFY_TO_FILE)
    if fault == "disk_full":
        monkeypatch.setattr(output, "write_and_fsync", raise_disk_full)
    else:
        Path("site").touch()
    assert cli("run", "jobs.toml").code == 1
    assert "Cannot write" in read_json("notification.json")["jobs"][0]["error"]


def test_run_with_cross_check_mismatch_does_not_become_latest(cli, monkeypatch):
    def run_task_with_mismatch(*arguments):
        job_output, files = run_task(*arguments)
        analysis = replace(job_output.analysis, r_check=CrossCheckResult("disagrees"))
        return replace(job_output, analysis=analysis), files

    write_job_file("owls", job_options="min_saving = 3")
    monkeypatch.setattr(execution, "run_task", run_task_with_mismatch)
    assert cli("run", "jobs.toml").code == 3
    assert not Path("site/owls/latest").exists()


def test_incomplete_data_does_not_replace_report(cli, monkeypatch):
    def run_task_and_modify_data(*arguments):
        task_result = run_task(*arguments)
        save_csv(simulate_predictions(300), "owls.csv")
        return task_result

    write_job_file("owls", job_options="keep = 1")
    cli("run", "jobs.toml")
    first_run_directory = Path("site/owls/latest").resolve()

    save_csv(simulate_predictions(seed=1)[:290], "owls.csv")
    command_result = cli("run", "jobs.toml")
    assert command_result.code == 1
    assert "may be incomplete" in command_result.err
    assert "run once with --force" in command_result.err

    with monkeypatch.context() as patch:
        patch.setattr(execution, "run_task", run_task_and_modify_data)
        assert "changed while it was being read" in cli("run", "jobs.toml", "--force").err
    assert (first_run_directory / "report.html").exists()
    assert cli("run", "jobs.toml", "--force").code == 0


def test_job_files_share_output_directory_but_not_job_name(cli):
    write_job_file("owls", job_options="keep = 1")
    Path("jobs.toml").rename("other.toml")
    cli("run", "other.toml")

    write_job_file("bats", "owls", job_options="keep = 1\ntitle = 'Second'")
    modification_times = get_modification_times("site/owls")
    assert '"other.toml" also has a job named "owls"' in cli("run", "jobs.toml").err
    assert get_modification_times("site/owls") == modification_times
    assert cli("run", "other.toml").code == 0
    assert "bats/" in Path("site/index.html").read_text()

    Path("other.toml").unlink()
    assert cli("run", "jobs.toml").code == 0


def test_worker_error_spells_options_as_keys(cli):
    write_job_file("owls", job_options='date = "day"\nperiod = "month"\noutcome_lag = 400')
    save_csv(simulate_predictions().assign(day=["2026-01-15", "2026-02-15"] * 300), "owls.csv")
    process = subprocess.run(RUN_COMMAND, capture_output=True, text=True)
    assert process.returncode == 1
    assert 'deployed = "result.json"' in process.stderr
    assert "--" not in process.stderr


def test_cluster_connection_error_spells_scheduler_as_flag(cli, monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionRefusedError

    write_job_file("owls")
    monkeypatch.setattr("distributed.Client", raise_connection_error)
    command_result = cli("run", "jobs.toml", "--scheduler", "mock-address")
    assert command_result.code == 1
    assert "--scheduler mock-address" in command_result.err


def test_cluster_results_equal_local_results_after_worker_loss(cli, run_with_worker_loss):
    job_names = ("a", "b", "c", "d")
    write_job_file(*job_names)
    for seed, name in enumerate(job_names):
        save_csv(simulate_predictions(seed=seed), f"{name}.csv")
    assert cli("run", "jobs.toml").code == 0
    Path("site").rename("local")

    run_with_worker_loss(RUN_COMMAND)
    for name in job_names:
        local_analysis = read_json(f"local/{name}/latest/result.json")
        cluster_analysis = read_json(f"site/{name}/latest/result.json")
        assert cluster_analysis["results"] == local_analysis["results"]


def test_cluster_detects_version_mismatch_and_loss_of_all_workers(monkeypatch):
    # Not a lazy import: pytest reads every attribute of this module, which would resolve it.
    from distributed import LocalCluster  # noqa: PLC0415

    monkeypatch.setattr(dask_executor, "WORKER_TIMEOUT_SECONDS", 1.0)
    with (
        LocalCluster(
            n_workers=1, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
        ) as cluster,
        dask_executor.open_dask_executor(cluster.scheduler_address) as pool,
    ):
        assert pool.submit(abs, -1).result(FUTURE_TIMEOUT_SECONDS) == 1

        monkeypatch.setattr(dask_executor, "VERSION", "0.0")
        error = pool.submit(abs, -1).exception(FUTURE_TIMEOUT_SECONDS)
        assert "Install one on all" in str(error)

        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        error = pool.submit(abs, -1).exception(FUTURE_TIMEOUT_SECONDS)
        assert "no worker left" in str(error)
