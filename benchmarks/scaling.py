"""Benchmarks of many groups, models and clusters, and of streaming. `peers.py` runs them."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
lazy from dcurves import dca
lazy from sklearn.metrics import roc_auc_score

import costcut
from costcut.api.arguments import prepare_call_data
from costcut.pipeline.analysis import run_analysis
from costcut.stats.calibration.logistic import expit, logit
from costcut.stats.comparison.cost_weighted_sample import CostWeightedSample
from costcut.stats.samples.scored_sample import ScoredSample
from harness import (
    ANALYSIS_FLAGS,
    COSTCUT_COMMAND,
    MILLION,
    SCRATCH_DIRECTORY,
    format_count,
    format_memory,
    generate_predictions,
    measure_command,
    print_comparison,
    run_costcut,
    run_python,
    time_call,
    time_calls,
)

# Serial loops are timed on one in this many groups, and extrapolated.
_EXTRAPOLATION_FACTOR = 10
_CORE_COUNT = 2
_MEAN_CLUSTER_SIZE = 10
_RATIO_COUNT = 47
_LARGE_FILE_NAME = "large.parquet"
_ANALYSIS_ARGUMENTS = ("analyse", _LARGE_FILE_NAME, *ANALYSIS_FLAGS, "--json")

_DUCKDB_AGGREGATION_SCRIPT = f"""
import duckdb

duckdb.sql("SELECT round(p, 4), y, count(*) FROM '{_LARGE_FILE_NAME}' GROUP BY ALL").fetchnumpy()
"""
# Its argument is the number of row groups, which must be a multiple of 4.
_HASH_AND_BIN_SCRIPT = f"""
import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pyarrow import parquet

from costcut.dataset.streaming.binning import ScoreBinner

ROW_GROUPS_PER_TASK = 4
edges = np.linspace(0, 1, 30_000)
binner = ScoreBinner(edges, edges)

def hash_file():
    with open("{_LARGE_FILE_NAME}", "rb") as file:
        hashlib.file_digest(file, "sha256")

def bin_row_groups(first_index):
    row_groups = range(first_index, first_index + ROW_GROUPS_PER_TASK)
    with parquet.ParquetFile("{_LARGE_FILE_NAME}") as file:
        for batch in file.iter_batches(1 << 20, row_groups, use_threads=False):
            labels, probabilities = (column.to_numpy() for column in batch)
            bin_indices = binner.assign_bins(probabilities)
            np.bincount(bin_indices, probabilities)
            np.bincount(2 * bin_indices + labels)

with ThreadPoolExecutor({_CORE_COUNT}) as executor:
    executor.submit(hash_file)
    list(executor.map(bin_row_groups, range(0, int(sys.argv[1]), ROW_GROUPS_PER_TASK)))
"""
_STREAMING_COPY_SCRIPT = f"""
from pyarrow import parquet

source = parquet.ParquetFile("{_LARGE_FILE_NAME}")
with parquet.ParquetWriter("copy.parquet", source.schema_arrow) as target:
    for index in range(source.num_row_groups):
        target.write_table(source.read_row_group(index))
"""


def benchmark_groups(group_count=1000, group_size=1000):
    """Compare a grouped analysis with a loop that computes each group's decision curve and AUC."""
    row_count = group_count * group_size
    data = pd.DataFrame(generate_predictions(row_count))
    data["g"] = np.arange(row_count) // group_size
    subset = data[: row_count // _EXTRAPOLATION_FACTOR]
    options = {"outcome": "y", "prob": "p", "by": "g", "cost_ratio": 4}

    # The default values resolve the lazy imports before timing starts.
    def run_reference_loop(compute_curve=dca, compute_auc=roc_auc_score):
        for _, group_rows in subset.groupby("g"):
            compute_curve(group_rows, "y", ["p"])
            compute_auc(group_rows.y, group_rows.p)

    analysis_seconds, subset_loop_seconds = time_calls(
        partial(costcut.analyse, data=data, **options), run_reference_loop, repeat_count=1
    )
    loop_seconds = _EXTRAPOLATION_FACTOR * subset_loop_seconds
    label = f"`analyse`, {group_count:,} groups of {group_size:,} rows"
    print_comparison(label, analysis_seconds, "a loop of `dca` and AUC", loop_seconds)

    prepared = prepare_call_data(subset, options)
    serial_seconds = time_call(partial(run_analysis, prepared, parallel=False))
    print_comparison(
        "Floor: judging them on one core, halved",
        _EXTRAPOLATION_FACTOR / _CORE_COUNT * serial_seconds,
        "that loop",
        loop_seconds,
    )


def benchmark_models_and_clusters(row_count=1_000_000, model_count=50):
    """Compare analyses of many models, and of clustered rows, with that of one plain model."""
    rng = np.random.default_rng()
    labels, probabilities = generate_predictions(row_count).values()
    models = {
        f"m{index}": expit(logit(probabilities) + rng.normal(0, 0.5, row_count))
        for index in range(model_count)
    }
    cluster_count = row_count // _MEAN_CLUSTER_SIZE
    cluster_ids = rng.integers(cluster_count, size=row_count)
    first_positive_indices = rng.integers(_RATIO_COUNT + 1, size=row_count)

    def compare_clustered_policies():
        sample = ScoredSample(labels == 1, probabilities, cluster_ids=cluster_ids).sort_rows()
        fn_cost_multipliers = np.geomspace(0.04, 25, _RATIO_COUNT)
        weighted_sample = CostWeightedSample.from_observations(sample, fn_cost_multipliers)
        # The raw rule and the fitted rule are each compared with treat all and treat none.
        return [
            weighted_sample.compare_policies(first_positive_indices, reference_index)
            for reference_index in (0, _RATIO_COUNT, 0, _RATIO_COUNT)
        ]

    analyse_scores = partial(costcut.analyse, labels, cost_ratio=4)
    plain_seconds, clustered_seconds, lower_bound_seconds = time_calls(
        partial(analyse_scores, probabilities),
        partial(analyse_scores, probabilities, cluster=cluster_ids),
        compare_clustered_policies,
    )
    seconds_per_model = time_call(partial(analyse_scores, models), repeat_count=1) / model_count
    label = f"`analyse`, each of {model_count} models, {format_count(row_count)} rows"
    print_comparison(label, seconds_per_model, "one model", plain_seconds)
    label = f"`analyse`, {format_count(row_count)} rows in {cluster_count:,} clusters"
    print_comparison(label, clustered_seconds, "no clusters", plain_seconds)
    label = "Floor: sorting them, and netting two rules against two rivals"
    print_comparison(label, lower_bound_seconds, "no clusters", plain_seconds)


def benchmark_streaming_analysis(row_group_count=500, row_group_size=MILLION):
    """Compare `analyse` on a file larger than memory with DuckDB's aggregation and `report`."""
    _write_large_file(row_group_count, row_group_size)
    memory = format_memory(measure_command(*COSTCUT_COMMAND, *_ANALYSIS_ARGUMENTS))
    analysis_seconds, duckdb_seconds, lower_bound_seconds = time_calls(
        partial(run_costcut, *_ANALYSIS_ARGUMENTS),
        partial(run_python, _DUCKDB_AGGREGATION_SCRIPT),
        partial(run_python, _HASH_AND_BIN_SCRIPT, row_group_count),
    )
    label = f"`analyse`, {format_count(row_group_count * row_group_size)} Parquet rows"
    print_comparison(label, analysis_seconds, "DuckDB grouping them", duckdb_seconds, memory)
    label = "Floor: hashing the file and binning its rows, with no checks"
    print_comparison(label, lower_bound_seconds, "DuckDB", duckdb_seconds)

    usage = measure_command(
        *COSTCUT_COMMAND, "report", _LARGE_FILE_NAME, *ANALYSIS_FLAGS, "--out", "large"
    )
    label = "`report` on them, with the R check"
    print_comparison(label, usage.seconds, "`analyse`", analysis_seconds, format_memory(usage))


def benchmark_streaming_scoring(row_group_count=100, row_group_size=MILLION):
    """Compare `apply` on a large Parquet file with copying it one row group at a time."""
    _write_large_file(row_group_count, row_group_size)
    (SCRATCH_DIRECTORY / "large.json").write_bytes(run_costcut(*_ANALYSIS_ARGUMENTS))
    usage = measure_command(
        *COSTCUT_COMMAND, "apply", "large.json", _LARGE_FILE_NAME, "--out", "list.parquet"
    )
    copy_seconds = measure_command(sys.executable, "-c", _STREAMING_COPY_SCRIPT).seconds
    label = f"`apply`, {format_count(row_group_count * row_group_size)} Parquet rows"
    print_comparison(label, usage.seconds, "copying them", copy_seconds, format_memory(usage))


def _write_large_file(row_group_count, row_group_size):
    schema = pa.table(generate_predictions(4)).schema
    with parquet.ParquetWriter(SCRATCH_DIRECTORY / _LARGE_FILE_NAME, schema) as writer:
        for _ in range(row_group_count):
            writer.write_table(pa.table(generate_predictions(row_group_size)))
