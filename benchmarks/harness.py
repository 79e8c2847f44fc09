"""Input generation, time and memory measurement, and table output for the timing benchmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.special import expit

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
SCORE_DISTRIBUTIONS = ("continuous", "tied", "rare")
COSTCUT_COMMAND = (sys.executable, "-m", "costcut")
ANALYSIS_FLAGS = ("--outcome", "y", "--prob", "p", "--cost-ratio", "4")
MILLION = 1_000_000

_temporary_directory = tempfile.TemporaryDirectory(prefix="costcut-benchmark-")
SCRATCH_DIRECTORY = Path(_temporary_directory.name)

_MEMORY_POLL_SECONDS = 0.05
_BYTES_PER_MEGABYTE = 1e6
# An installed package has its bytecode, and imports take three times as long without it.
_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}
_ENVIRONMENT["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), _ENVIRONMENT["PATH"]])


class ResourceUsage(NamedTuple):
    """The wall time of a command, and the peak memory of its process tree."""

    seconds: float
    peak_megabytes: float
    """The sum of the proportional set sizes, which counts shared pages once."""


def generate_predictions(row_count, distribution="continuous"):
    """Draw outcomes and probabilities, unseeded so that no code can be tuned to one input."""
    rng = np.random.default_rng()
    mean_logit = -5.5 if distribution == "rare" else -1.2
    probabilities = expit(rng.normal(mean_logit, 1.4, row_count))
    if distribution == "tied":
        probabilities = probabilities.round(2).clip(0.01, 0.99)
    labels = rng.random(row_count) < probabilities
    labels[:4] = [True, True, False, False]  # both classes must occur
    return {"y": labels.astype(np.int8), "p": probabilities}


def write_table(columns, file_name):
    """Write `columns` to the scratch directory as Parquet or CSV, and return the path."""
    path = SCRATCH_DIRECTORY / file_name
    write_file = parquet.write_table if path.suffix == ".parquet" else csv.write_csv
    write_file(pa.table(columns), path)
    return path


@cache
def write_prediction_file(row_count, distribution="continuous"):
    """Write a CSV file of predictions on the first call, and return its path."""
    columns = generate_predictions(row_count, distribution)
    return write_table(columns, f"{distribution}-{row_count}.csv")


def run_command(*command):
    """Run `command` in the scratch directory, and return its standard output."""
    arguments = list(map(str, command))
    return subprocess.run(
        arguments, cwd=SCRATCH_DIRECTORY, env=_ENVIRONMENT, check=True, capture_output=True
    ).stdout


def run_costcut(*arguments):
    """Run the costcut command, and return its standard output."""
    return run_command(*COSTCUT_COMMAND, *arguments)


def run_python(script, *arguments):
    """Run the source code `script` in a new interpreter, and return its standard output."""
    return run_command(sys.executable, "-c", script, *arguments)


def time_calls(*functions, repeat_count=3):
    """Return each function's median seconds. Calls are interleaved to equalize system load."""
    durations = np.empty((repeat_count, len(functions)))
    for repeat_index, function_index in np.ndindex(durations.shape):
        start_time = time.perf_counter()
        functions[function_index]()
        durations[repeat_index, function_index] = time.perf_counter() - start_time
    return np.median(durations, axis=0).tolist()


def time_call(function, repeat_count=3):
    """Return the median seconds of `function`."""
    return time_calls(function, repeat_count=repeat_count)[0]


def time_r_expression(setup, expression, repeat_count=3):
    """Return the median seconds of the R `expression`, excluding `setup` and R's startup."""
    timing = f'replicate({repeat_count}, system.time({expression})[["elapsed"]])'
    return float(run_command("Rscript", "-e", f"{setup}; cat(median({timing}))"))


def measure_command(*command):
    """Run `command` once, and return its `ResourceUsage`."""
    arguments = list(map(str, command))
    peak_bytes = 0
    start_time = time.perf_counter()
    with psutil.Popen(
        arguments,
        cwd=SCRATCH_DIRECTORY,
        env=_ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as root_process:
        while root_process.poll() is None:
            with suppress(psutil.Error):  # a process can exit while it is being inspected
                processes = [root_process, *root_process.children(recursive=True)]
                total_bytes = sum(process.memory_full_info().pss for process in processes)
                peak_bytes = max(peak_bytes, total_bytes)
            time.sleep(_MEMORY_POLL_SECONDS)
    if root_process.returncode:
        raise subprocess.CalledProcessError(root_process.returncode, arguments)
    return ResourceUsage(time.perf_counter() - start_time, peak_bytes / _BYTES_PER_MEGABYTE)


def format_count(count):
    """Format `count` as, for example, "200,000" or "10 million"."""
    return f"{count // MILLION} million" if count % MILLION == 0 else f"{count:,}"


def format_duration(seconds):
    """Format `seconds` to three significant digits, in seconds or milliseconds."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def format_memory(usage):
    """Format the peak memory of `usage`."""
    return f"{usage.peak_megabytes:.0f} MB"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(cells) + " |", flush=True)


def print_comparison(label, seconds, reference_label, reference_seconds, memory=""):
    """Print a row with costcut's time, the reference's time and the speedup."""
    reference = f"{reference_label}: {format_duration(reference_seconds)}"
    speedup = f"{reference_seconds / seconds:.3g}×"
    print_row(label, format_duration(seconds), reference, speedup, memory)


def select_benchmarks(benchmarks_by_name, description):
    """Return the benchmarks that the command line names, or all if it names none."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "names", nargs="*", choices=benchmarks_by_name, metavar="NAME", help="%(choices)s"
    )
    selected_names = parser.parse_args().names or benchmarks_by_name
    return [benchmark for name, benchmark in benchmarks_by_name.items() if name in selected_names]
