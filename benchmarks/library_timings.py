"""Benchmarks of in-process calls to the Python API and its components. `peers.py` runs them.

A lazily imported function is bound with `partial` before timing, so that its import is not timed.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
lazy from dcurves import dca
lazy from sklearn.metrics import roc_auc_score

import costcut
from costcut.io.categorical import read_outcome
from costcut.io.file_source import FileSource
from costcut.io.join import join_outcomes
from costcut.io.numeric_columns import read_probabilities
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.stats.calibration.logistic import expit, fit_logistic
from costcut.stats.policies.allocation import allocate_budget
from costcut.stats.samples.scored_sample import ScoredSample
from costcut.stats.thresholds.criteria import compute_tss
from costcut.stats.thresholds.resampling import build_bootstrap_batch, select_bin_edges
from costcut.tutorial.replication import PublishedStudy
from harness import (
    REPOSITORY_ROOT,
    SCORE_DISTRIBUTIONS,
    format_count,
    format_duration,
    generate_predictions,
    print_comparison,
    print_row,
    time_call,
    time_calls,
    time_r_expression,
    write_prediction_file,
    write_table,
)

_HORIZON = 5
_MEAN_CENSORING_TIME = 8
_RESAMPLE_COUNT = 2000  # the default of pROC's ci.coords


def benchmark_analysis(row_count=10_000_000):
    """Compare a complete analysis with scikit-learn's AUC alone."""
    for distribution in SCORE_DISTRIBUTIONS:
        labels, probabilities = generate_predictions(row_count, distribution).values()
        analysis_seconds, auc_seconds = time_calls(
            partial(costcut.analyse, labels, probabilities, cost_ratio=4),
            partial(roc_auc_score, labels, probabilities),
        )
        label = f"`costcut.analyse`, {format_count(row_count)} rows, {distribution}"
        print_comparison(label, analysis_seconds, "`roc_auc_score`", auc_seconds)


def benchmark_study_replication():
    """Compare the Python and R replications of the published study."""
    python_seconds = time_call(lambda: PublishedStudy().metrics, repeat_count=5)
    r_directory = REPOSITORY_ROOT / "bridge/R"
    r_setup = f'source("{r_directory}/counts.R"); source("{r_directory}/study.R")'
    r_seconds = time_r_expression(r_setup, "compute_study_reference(0)")
    print_comparison("The study's 97 figures", python_seconds, "our R reference", r_seconds)


def benchmark_logistic_fit(row_count=200_000):
    """Compare `fit_logistic` with R's `glm`."""
    rng = np.random.default_rng()
    x1, x2 = rng.normal(size=(2, row_count))
    labels = rng.random(row_count) < expit(-1 + 1.2 * x1 - 0.75 * x2)
    data_path = write_table({"y": labels.astype(int), "x1": x1, "x2": x2}, "fit.csv")
    python_seconds = time_call(
        lambda: fit_logistic(np.stack([np.ones(row_count), x1, x2]), labels), repeat_count=7
    )
    r_seconds = time_r_expression(
        f'data <- read.csv("{data_path}")', "glm(y ~ x1 + x2, binomial, data)"
    )
    print_comparison(f"Logistic fit, {row_count:,} rows", python_seconds, "`glm`", r_seconds)


def benchmark_net_benefit(row_count=200_000):
    """Compare `net_benefit` with dcurves."""
    data = pd.DataFrame(generate_predictions(row_count))
    thresholds = np.arange(1, 100) / 100
    costcut_seconds, dcurves_seconds = time_calls(
        partial(costcut.net_benefit, data.y, data.p, thresholds),
        partial(dca, data, "y", ["p"], thresholds),
        repeat_count=7,
    )
    label = f"Net benefit, {len(thresholds)} cuts, {row_count:,} rows"
    print_comparison(label, costcut_seconds, "dcurves", dcurves_seconds)


def benchmark_time_to_event(row_count=100_000):
    """Compare an analysis of censored data with dcurves, and with ten times as many rows."""
    small_cohort = _generate_cohort(row_count)
    large_cohort = _generate_cohort(10 * row_count)
    analyse_cohort = partial(costcut.analyse, "y", "p", time="t", horizon=_HORIZON, cost_ratio=4)
    small_seconds, large_seconds = time_calls(
        partial(analyse_cohort, data=small_cohort), partial(analyse_cohort, data=large_cohort)
    )
    compute_curve = partial(dca, small_cohort, "y", ["p"], time=_HORIZON, time_to_outcome_col="t")
    dcurves_seconds = time_call(compute_curve, repeat_count=1)
    print_comparison(
        f"`analyse` with times, {row_count:,} rows",
        small_seconds,
        "dcurves' curve",
        dcurves_seconds,
    )
    growth_factor = 10 * np.log(10 * row_count) / np.log(row_count)
    print_comparison(
        f"The same, {format_count(10 * row_count)} rows",
        large_seconds,
        f"n log n from {row_count:,}",
        growth_factor * small_seconds,
    )


def benchmark_bootstrap(row_count=20_000):
    """Compare the bootstrap of the cutoff that maximizes Youden's J with pROC's."""
    columns = generate_predictions(row_count)

    def bootstrap_cutoffs():
        sample = ScoredSample(columns["y"] == 1, columns["p"]).sort_rows()
        batch = build_bootstrap_batch(sample, select_bin_edges(sample), _RESAMPLE_COUNT, seed=0)
        return batch.find_optimal_cutoffs(compute_tss)

    data_path = write_table(columns, "bootstrap.csv")
    r_setup = f'suppressMessages(library(pROC)); data <- read.csv("{data_path}")'
    r_expression = (
        'ci.coords(roc(data$y, data$p, quiet = TRUE), "best", ret = "threshold", '
        'best.policy = "random", progress = "none")'
    )
    print_comparison(
        f"{_RESAMPLE_COUNT:,} resamples of the best cut, {row_count:,} rows",
        time_call(bootstrap_cutoffs),
        "pROC",
        time_r_expression(r_setup, r_expression, repeat_count=1),
    )


def benchmark_csv_reading(row_count=10_000_000):
    """Compare the CSV reader with pyarrow's, without and with conversion to arrays."""
    data_path = write_prediction_file(row_count)

    def read_table():
        options = ReadOptions(categorical_columns=("y",), numeric_columns=("p",))
        return FileSource.open_path(data_path).read_table(options)

    def read_validated_arrays():
        table = read_table()
        return read_outcome(table, "y", event=None), read_probabilities(table, "p", scale=1)

    def read_pyarrow_arrays():
        return [column.to_numpy() for column in csv.read_csv(data_path).columns]

    table_seconds, pyarrow_table_seconds, array_seconds, pyarrow_array_seconds = time_calls(
        read_table,
        partial(csv.read_csv, data_path),
        read_validated_arrays,
        read_pyarrow_arrays,
        repeat_count=9,
    )
    label = f"Reading a CSV, {format_count(row_count)} rows"
    print_comparison(label, table_seconds, "pyarrow", pyarrow_table_seconds)
    label = "The same, into checked arrays"
    print_comparison(label, array_seconds, "pyarrow, into arrays", pyarrow_array_seconds)


def benchmark_join(row_count=10_000_000):
    """Compare `join_outcomes` with pyarrow's hash join, on integer keys and on string keys."""
    columns = generate_predictions(row_count)
    permutation = np.random.default_rng().permutation(row_count)
    integer_ids = pa.array(np.arange(row_count) * 7 + 1000)
    string_ids = pc.binary_join_element_wise("LN", integer_ids.cast(pa.string()), "-")
    for key_type, ids in (("whole numbers", integer_ids), ("text", string_ids)):
        predictions = pa.table({"id": ids, "p": columns["p"]})
        outcomes = pa.table({"id": ids, "y": columns["y"]}).take(permutation)
        tables = [
            Table("", table.column_names, dict(enumerate(table.columns)))
            for table in (predictions, outcomes)
        ]
        costcut_seconds, pyarrow_seconds = time_calls(
            partial(join_outcomes, *tables, id_columns=[("id", "id")], columns=["y"]),
            partial(predictions.join, outcomes, "id"),
        )
        label = f"A join of {format_count(row_count)} rows by {key_type}"
        print_comparison(label, costcut_seconds, "pyarrow", pyarrow_seconds)


def benchmark_budget_allocation(row_count=100_000):
    """Time the knapsack solver on uncorrelated and on strongly correlated gains and costs."""
    rng = np.random.default_rng()
    action_costs = rng.lognormal(0, 1, row_count)
    gains_by_relation = {"unrelated": rng.lognormal(0, 1, row_count), "close": action_costs + 1}
    allocations = []

    def record_allocation(gains):
        allocations.append(allocate_budget(gains, gains > 0, action_costs, action_costs.sum() / 5))

    for relation, gains in gains_by_relation.items():
        seconds = time_call(partial(record_allocation, gains), repeat_count=1)
        label = f"Budget, {row_count:,} rows, gains {relation} to costs"
        optimality_gap = f"gap to the bound {allocations[-1].optimality_gap:.1e}"
        print_row(label, format_duration(seconds), optimality_gap, "", "")


def _generate_cohort(row_count):
    """Draw exponential event and censoring times, with calibrated risks at the horizon."""
    rng = np.random.default_rng()
    risks = generate_predictions(row_count)["p"].clip(1e-6, 1 - 1e-6)
    event_times = rng.exponential(_HORIZON / -np.log1p(-risks))
    censoring_times = rng.exponential(_MEAN_CENSORING_TIME, row_count)
    is_event = event_times <= censoring_times
    return pd.DataFrame({"y": is_event, "t": np.minimum(event_times, censoring_times), "p": risks})
