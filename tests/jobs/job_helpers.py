"""Helpers that write job files and inspect their output in the working directory."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from costcut.jobs import runner
from costcut.jobs.history import HistoryStore
from samples import save_csv, simulate_predictions

RUN_COMMAND = (sys.executable, "-m", "costcut", "run", "jobs.toml")
SECONDS_PER_DAY = 86_400

DEFAULTS_TABLE = '[defaults]\noutcome = "y"\nprob = ["p"]\ncost_ratio = 4\nno_r_check = true\n'


@pytest.fixture(autouse=True)
def use_thread_pool(monkeypatch):
    """Replace the process pool in each importing module. RUN_COMMAND still has real workers."""
    monkeypatch.setattr(runner, "open_process_pool", lambda: ThreadPoolExecutor(1))


def write_job_file(*names, top_level="", job_options="", report_format="html"):
    """Write jobs.toml with one job for each name, and each job's data as NAME.csv."""
    job_tables = "".join(
        f'[[report]]\nname = "{name}"\ndata = "{name}*.csv"\n{job_options}\n' for name in names
    )
    Path("jobs.toml").write_text(
        f'out = "site"\n{top_level}\n{DEFAULTS_TABLE}format = ["{report_format}"]\n{job_tables}'
    )
    for name in names:
        save_csv(simulate_predictions(), f"{name}.csv")


def replace_in_job_file(old_text, new_text):
    path = Path("jobs.toml")
    path.write_text(path.read_text().replace(old_text, new_text))


def append_to_job_file(text):
    with Path("jobs.toml").open("a") as file:
        file.write(text)


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*")}


def read_json(path):
    return json.loads(Path(path).read_text())


def read_history(job_name="owls"):
    return HistoryStore(Path("site", job_name)).history


def read_latest_result(job_name="owls"):
    return read_json(f"site/{job_name}/latest/result.json")["results"][0]


def assert_consistent_job_directory(job_name):
    """Assert that the run directories, their files and the `latest` link match history.json."""
    store = HistoryStore(Path("site", job_name))
    assert all(store.has_all_files(run) for run in store.history.runs)
    assert (store.directory / "latest").readlink().name == store.history.latest.folder
    directory_names = {path.name for path in store.directory.iterdir() if path.is_dir()}
    assert directory_names == {"latest", *(run.folder for run in store.history.runs)}
