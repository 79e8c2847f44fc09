"""`costcut schedule`: the generated crontab entry, systemd units and GitHub Actions workflow."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from conftest import ROOT
from job_helpers import (
    assert_consistent_job_directory,
    read_latest_result,
    use_thread_pool,  # noqa: F401
    write_job_file,
)
from samples import save_csv, simulate_predictions


def generate_workflow_steps(cli):
    workflow = yaml.safe_load(cli("schedule", "jobs.toml", "--for", "github").out)
    return workflow["jobs"]["report"]["steps"]


def run_workflow_script(script, **variables):
    """Run `script` as GitHub's runner would, and return its standard output."""
    environment = os.environ | {"OUT": "site", "RUNNER_TEMP": str(Path("..").resolve())} | variables
    process = subprocess.run(
        ["bash", "-ec", script], env=environment, check=True, capture_output=True, text=True
    )
    return process.stdout


def run_install_step(cli, source):
    """Run the workflow's install step with a mock of pip, and return the mock's arguments."""
    write_job_file("owls")
    steps = generate_workflow_steps(cli)
    [script] = [step["run"] for step in steps if "pip install" in step.get("run", "")]
    pip_mock = "pip() { printf '%s\\n' \"$@\"; }\n"
    return run_workflow_script(pip_mock + script, COSTCUT_SOURCE=source).splitlines()


def test_schedules_quote_special_characters_in_path(cli, program, monkeypatch, tmp_path):
    job_directory = tmp_path / "my 100% $jobs 'é'"
    job_directory.mkdir()
    monkeypatch.chdir(job_directory)
    write_job_file("owls")

    cron_entry = cli("schedule", "jobs.toml", "--every", "day", "--at", "05:30").out
    *time_fields, command = cron_entry.split(" ", 5)
    assert time_fields == ["30", "5", "*", "*", "*"]
    assert "%" not in command.replace("\\%", "")
    cron_environment = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
    process = subprocess.run(
        ["/bin/sh", "-c", command.replace("\\%", "%")],
        env=cron_environment,
        cwd="/",
        capture_output=True,
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    assert Path("site/owls/latest/report.html").exists()

    assert {"run": "costcut run ./jobs.toml"} in generate_workflow_steps(cli)

    unit_directory = tmp_path / "units"
    assert cli("schedule", "jobs.toml", "--for", "systemd", "--out", unit_directory).code == 0
    process = subprocess.run(
        [program("systemd-analyze"), "verify", *unit_directory.iterdir()], capture_output=True
    )
    assert process.returncode == 0
    assert b"costcut" not in process.stderr


def test_workflow_uses_required_python_version(cli):
    write_job_file("owls")
    steps = generate_workflow_steps(cli)
    [setup_step] = [step for step in steps if "setup-python" in step.get("uses", "")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={setup_step['with']['python-version']}"


@pytest.mark.parametrize(
    ("source", "expected_requirement"),
    [
        ("git+https://example.org/costcut.git", "git+https://example.org/costcut.git"),
        ("vendor/costcut", "vendor/costcut"),
        ("costcut", "./costcut"),
        ("costcut[sql]", "./costcut[sql]"),
    ],
)
def test_workflow_installs_only_from_url_or_path(cli, source, expected_requirement):
    assert run_install_step(cli, source) == ["install", expected_requirement]


def test_workflow_fails_without_source_variable(cli):
    with pytest.raises(subprocess.CalledProcessError) as error_info:
        run_install_step(cli, "")
    assert "Set this repository variable" in error_info.value.stderr


def test_workflow_preserves_history_across_checkouts(cli, tmp_path, monkeypatch):
    write_job_file("owls")
    run_workflow_script(
        "git init -q .; git add .; git -c user.name=t -c user.email=t@example.org commit -qm t"
    )
    scripts = {step["id"]: step["run"] for step in generate_workflow_steps(cli) if "id" in step}
    for run_index in range(3):
        checkout_directory = tmp_path / f"{run_index}/work"
        subprocess.run(["git", "clone", "-q", tmp_path, checkout_directory], check=True)
        monkeypatch.chdir(checkout_directory)
        run_workflow_script(scripts["restore"])
        save_csv(simulate_predictions(seed=run_index), "owls.csv")
        assert cli("run", "jobs.toml").code == 0
        run_workflow_script(scripts["keep"])
    assert len(read_latest_result()["periods"]) == 3
    assert_consistent_job_directory("owls")
