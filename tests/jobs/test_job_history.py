"""A job's history: format compatibility, crash recovery, locking and repair."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from conftest import ROOT
from costcut.base import output
from costcut.jobs import history
from costcut.jobs.history import HistoryStore
from costcut.schema.codec import encode_json
from job_helpers import (
    RUN_COMMAND,
    assert_consistent_job_directory,
    read_history,
    read_json,
    read_latest_result,
    use_thread_pool,  # noqa: F401
    write_job_file,
)
from samples import save_csv, simulate_predictions

# KILLS=200 STARTS=20 runs the full stress test.
KILL_COUNT = int(os.environ.get("KILLS", 4))
CONCURRENT_START_COUNT = int(os.environ.get("STARTS", 4))


class SimulatedCrashError(Exception):
    pass


def is_json_superset(actual, expected):
    """Return whether `actual` equals `expected`, apart from additional keys at any depth."""
    if isinstance(expected, dict):
        return all(is_json_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return all(is_json_superset(*pair) for pair in zip(actual, expected, strict=True))
    return actual == expected


def inject_crash(patch, operation_count):
    """Make every file operation after the first `operation_count` raise SimulatedCrashError."""
    remaining_count = operation_count

    def wrap_operation(operation):
        def run_operation(*args, **kwargs):
            nonlocal remaining_count
            if remaining_count == 0:
                raise SimulatedCrashError
            remaining_count -= 1
            return operation(*args, **kwargs)

        return run_operation

    for module in (history, output):
        patch.setattr(module, "write_and_fsync", wrap_operation(module.write_and_fsync))
    for method_name in ("replace", "rename", "symlink_to"):
        patch.setattr(Path, method_name, wrap_operation(getattr(Path, method_name)))


def start_run_process(*arguments, **options):
    return subprocess.Popen(
        [*RUN_COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )


def test_format_1_history_loads_without_data_loss(cli):
    write_job_file("owls")
    frozen_path = ROOT / "tests/frozen/history-1.json"
    Path("site/owls").mkdir(parents=True)
    shutil.copy(frozen_path, "site/owls/history.json")
    assert is_json_superset(json.loads(encode_json(read_history())), read_json(frozen_path))
    assert cli("run", "jobs.toml").code == 0
    assert "What changed since" in Path("site/owls/latest/report.html").read_text()


def test_recover_from_crash_at_each_step_of_add_run(cli, monkeypatch):
    write_job_file("owls")
    assert cli("run", "jobs.toml").code == 0
    run = read_history().latest
    for operation_count in range(9):
        store = HistoryStore(Path("site/owls"))
        new_run = replace(run, folder=f"run-{operation_count}")
        with monkeypatch.context() as patch:
            inject_crash(patch, operation_count)
            try:
                store.add_run(new_run, {"report.html": b"new"})
            except SimulatedCrashError:
                assert Path("site/owls/latest/report.html").read_bytes()
        HistoryStore(Path("site/owls")).recover_pending_run()
        assert_consistent_job_directory("owls")
    assert Path("site/owls/latest").readlink().name == "run-8"


def test_history_survives_sigkill_and_concurrent_starts(cli):
    write_job_file("owls", "bats")
    start_time = time.monotonic()
    subprocess.run(RUN_COMMAND, check=True, capture_output=True)
    run_seconds = time.monotonic() - start_time

    rng = random.Random(0)
    for _ in range(KILL_COUNT):
        with start_run_process("--force", start_new_session=True) as process:
            # The exponent skews the delay toward the end of the run, when files are written.
            time.sleep(run_seconds * rng.uniform(0, 1.1) ** 0.4)
            os.killpg(process.pid, signal.SIGKILL)
        assert read_latest_result("owls")
        assert Path("site/bats/latest/report.html").read_text().endswith("</html>")

    run_count = len(read_history("owls").runs)
    save_csv(simulate_predictions(seed=1), "owls.csv")
    processes = [start_run_process() for _ in range(CONCURRENT_START_COUNT)]
    assert {process.wait() for process in processes} == {0}
    assert len(read_history("owls").runs) == run_count + 1
    assert_consistent_job_directory("owls")
    assert_consistent_job_directory("bats")


def test_corrupt_history_is_backed_up_and_rebuilt(cli):
    write_job_file("owls")
    cli("run", "jobs.toml")
    history_path = Path("site/owls/history.json")
    history_path.write_text('{"format": 1, "ru')
    assert "history.json was damaged" in cli("run", "jobs.toml").out
    assert cli("run", "jobs.toml").code == 0
    assert len(list(Path("site/owls").glob("history-damaged-*"))) == 1
    assert_consistent_job_directory("owls")

    history_path.write_text('{"format": 9}')
    assert "Upgrade" in cli("run", "jobs.toml").err


def test_latest_link_is_updated_without_atomic_replace(cli, monkeypatch):
    original_replace = Path.replace

    def replace_like_windows(path, target):
        if target.is_dir():
            raise PermissionError
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_like_windows)
    write_job_file("owls")
    for _ in range(2):
        assert cli("run", "jobs.toml", "--force").code == 0
    assert_consistent_job_directory("owls")
