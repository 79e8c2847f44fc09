"""A job directory and frozen port answers from an earlier release remain usable."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import pytest

import costcut
from conftest import ROOT
from samples import save_csv, simulate_predictions

FROZEN_DIRECTORY = ROOT / "tests/frozen"


def read_runs(job_output_directory):
    return json.loads((job_output_directory / "history.json").read_text())["runs"]


def test_job_continues_and_keeps_earlier_runs(cli):
    with tarfile.open(FROZEN_DIRECTORY / "job-5ff4f0e.tar.gz") as archive:
        archive.extractall(filter="data")
    job_directory = Path("job-5ff4f0e")
    output_directory = job_directory / "site/owls"
    earlier_runs = read_runs(output_directory)
    earlier_results = {
        path: path.read_bytes() for path in output_directory.glob("2027-*/result.json")
    }
    assert len(earlier_runs) == len(earlier_results) == 3
    assert all(path.with_name(".costcut-files").exists() for path in earlier_results)

    save_csv(simulate_predictions(600, 3), job_directory / "owls-2026-03-23.csv")
    command_result = cli("run", job_directory / "jobs.toml")

    assert command_result.code == 0, command_result.err
    runs = read_runs(output_directory)
    assert len(runs) == 4
    assert runs[:3] == earlier_runs
    assert {path: path.read_bytes() for path in earlier_results} == earlier_results
    latest_result = costcut.load(output_directory / "latest/result.json")
    assert len(latest_result.periods) == 4
    assert latest_result.monitoring.decision == "keep"


@pytest.mark.parametrize(
    ("function_name", "expected_exit_code"), [("compute_fee", 0), ("compute_fee_inclusive", 3)]
)
def test_frozen_answers_accept_only_correct_port(cli, function_name, expected_exit_code):
    shutil.copytree(FROZEN_DIRECTORY / "port-1", ".", dirs_exist_ok=True)
    Path("answers.json").write_bytes(gzip.decompress(Path("answers.json.gz").read_bytes()))
    command_result = cli("check-port", f"port.py:{function_name}", "--frozen", "answers.json")
    assert command_result.code == expected_exit_code, command_result
