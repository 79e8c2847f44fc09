"""Fixtures shared by all tests. In CI, a missing dependency fails a test instead of skipping it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from costcut.base.errors import CostcutError
from costcut.base.limits import LIMITS
from costcut.cli.main import main
from costcut.io import partitions
from costcut.rbridge.process import RProcess, find_missing_r_dependency
from costcut.report.pdf import load_weasyprint

ROOT = Path(__file__).parent.parent

R_TIMEOUT_SECONDS = 300
DASK_STARTUP_TIMEOUT_SECONDS = 90
DASK_TASK_START_TIMEOUT_SECONDS = 60
DASK_COMMAND_TIMEOUT_SECONDS = 120
DASK_SCHEDULER_FILE = "cluster.json"
BYTES_PER_ROW = 20
BROWSER_EXECUTABLES = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox", "firefox-esr"),
}

# The Python files there are sample data.
collect_ignore = ["frozen"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def skip_or_fail(dependency):
    """Skip the test because `dependency` is missing, or fail it in CI."""
    message = f"{dependency} is missing"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


@pytest.fixture(scope="session")
def shared():
    """Return the directory of shared data sets, next to the repository."""
    directory = ROOT.parent / "shared"
    if not (directory / "data").is_dir():
        skip_or_fail("../shared")
    return directory


@pytest.fixture(scope="session")
def requires_r():
    if find_missing_r_dependency():
        skip_or_fail("R or rpy2")


@pytest.fixture
def current_r(requires_r, monkeypatch):
    """Use the latest release of R, with tidymodels, instead of the system's."""
    bin_directory = ROOT / ".venv/current-r/bin"
    if not (bin_directory / "R").exists():
        skip_or_fail("The current R of scripts/conda-tools")
    monkeypatch.setenv("PATH", f"{bin_directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("R_HOME", raising=False)


@pytest.fixture(scope="session")
def r(requires_r):
    """Start an R subprocess, shared by all tests."""
    with RProcess(R_TIMEOUT_SECONDS) as process:
        yield process


@pytest.fixture(scope="session")
def program():
    """Return a function that returns the path of a required executable."""

    def find_executable(name):
        return shutil.which(name) or skip_or_fail(name)

    return find_executable


@pytest.fixture(scope="session")
def read_pdf_pages(program):
    """Return a function that returns the text of each page of a PDF, on one line."""
    try:
        load_weasyprint()
    except CostcutError:
        skip_or_fail("Pango")
    pdftotext = program("pdftotext")

    def read_pages(path):
        process = subprocess.run([pdftotext, "-raw", path, "-"], capture_output=True, check=True)
        # A form feed terminates each page.
        pages = process.stdout.decode().split("\f")[:-1]
        return [" ".join(page.split()) for page in pages]

    return read_pages


def find_browser_executable(engine):
    """Return the path in $CHROMIUM or $FIREFOX, or else the browser's path on PATH."""
    candidates = [os.environ.get(engine.upper()), *map(shutil.which, BROWSER_EXECUTABLES[engine])]
    return next(filter(None, candidates), None) or skip_or_fail(engine)


@pytest.fixture(scope="module", params=list(BROWSER_EXECUTABLES))
def browser(request):
    # Not a lazy import: pytest reads every attribute of this module, which would resolve it.
    from playwright.sync_api import sync_playwright  # noqa: PLC0415

    engine = request.param
    # This channel drives an unpatched Firefox over WebDriver BiDi.
    channel = "moz-firefox" if engine == "firefox" else None
    with sync_playwright() as playwright:
        instance = getattr(playwright, engine).launch(
            executable_path=find_browser_executable(engine), channel=channel
        )
        yield instance
        instance.close()


@dataclass
class CommandResult:
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        """The standard output of a successful command, parsed as strict JSON."""
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def result(self):
        """The first model's result in the JSON output."""
        return self.json["results"][0]

    def is_rejected_with(self, *phrases):
        """Assert that the command rejected its input with a message containing all `phrases`."""
        assert self.code == 2, self
        assert all(phrase in self.err for phrase in phrases), self.err
        return True


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        exit_code = main([str(argument) for argument in arguments])
        return CommandResult(exit_code, *capsys.readouterr())

    return run_command


@pytest.fixture
def analyse_text(cli):
    """Return a function that analyses file content with columns y and p, at a cost ratio of 4."""

    def analyse_content(content, *extra_arguments, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ["--outcome", "y", "--prob", "p", "--cost-ratio", 4, "--json"]
        return cli("analyse", name, *arguments, *extra_arguments)

    return analyse_content


@pytest.fixture
def run_r(program, cli):
    """Return a function that runs R code in the test's working directory."""

    def run_code(code):
        return subprocess.run([program("Rscript"), "-e", code], check=True)

    return run_code


@pytest.fixture
def force_streaming(monkeypatch):
    """Return a context manager in which a file of any size is aggregated in batches."""

    @contextmanager
    def patch_limits(batch_rows=500):
        with monkeypatch.context() as patch:
            patch.setitem(LIMITS, "rows read whole", 0)
            patch.setattr(partitions, "BATCH_ROW_COUNT", batch_rows)
            patch.setattr(partitions, "BATCH_BYTE_COUNT", BYTES_PER_ROW * batch_rows)
            yield

    return patch_limits


def start_dask_process(*arguments):
    """Start a Dask scheduler or worker that listens on the loopback interface."""
    command = [sys.executable, "-m", "dask", *arguments]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--scheduler-file", DASK_SCHEDULER_FILE]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_until_workers_busy(client):
    deadline = time.monotonic() + DASK_TASK_START_TIMEOUT_SECONDS
    while not all(client.processing().values()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def run_with_worker_loss(cli):
    """Return a function that captures a command's output while one of two Dask workers dies."""
    # Not a lazy import: pytest reads every attribute of this module, which would resolve it.
    from distributed import Client  # noqa: PLC0415

    scheduler = start_dask_process("scheduler", "--port", "0")
    workers = [start_dask_process("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
    processes = [scheduler, *workers]

    def run_command(command):
        output_path = Path("printed")
        with Client(
            scheduler_file=DASK_SCHEDULER_FILE,
            timeout=DASK_STARTUP_TIMEOUT_SECONDS,
            set_as_default=False,
        ) as client:
            client.wait_for_workers(len(workers), timeout=DASK_STARTUP_TIMEOUT_SECONDS)
            with output_path.open("w") as output_file:
                command_process = subprocess.Popen(
                    [*command, "--scheduler", client.scheduler.address],
                    stdout=output_file,
                    stderr=subprocess.DEVNULL,
                )
            processes.append(command_process)
            wait_until_workers_busy(client)
            workers[0].kill()
            assert command_process.wait(DASK_COMMAND_TIMEOUT_SECONDS) == 0
        return output_path.read_text()

    yield run_command
    for process in processes:
        process.kill()
        process.wait()
