"""Time each feature, file format and command at two sizes, through the command and the API.

    python benchmarks/features.py [features] [formats] [commands] [growth]

"growth" measures time and peak memory as the row count increases.
"""

import gzip
import sqlite3
from collections import defaultdict
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather
from scipy.special import expit, logit
lazy import xlsxwriter

import costcut
from costcut.base.interface import format_flag
from harness import (
    ANALYSIS_FLAGS,
    COSTCUT_COMMAND,
    SCRATCH_DIRECTORY,
    format_duration,
    generate_predictions,
    measure_command,
    print_row,
    run_command,
    run_costcut,
    select_benchmarks,
    time_call,
    write_table,
)

ROW_COUNTS = (2_000, 1_000_000)
GROWTH_ROW_COUNTS = (1_000_000, 10_000_000, 50_000_000)
DIRECTORY_FILE_COUNT = 100
MODEL_NAMES = [f"m{index}" for index in range(50)]
DEFAULT_OPTIONS = {"outcome": "y", "prob": "p", "cost_ratio": 4}
FEATURE_OPTIONS = {
    "plain": {},
    "score": {"prob": None, "score": "x"},
    "prevalence": {"prevalence": 0.05},
    "weights": {"weight": "w"},
    "clusters of 10": {"cluster": "site"},
    "costs per row": {"cost_ratio": None, "cost_fp": "w", "cost_fn": 4},
    "formula": {"prob": None, "formula": "y ~ x * kind + log(w)"},
    "baseline": {"baseline": "m0", "prob": ["p", "m0"]},
    "subgroups": {"subgroup": ["kind", "x:-2,0"]},
    "time to event": {"time": "w", "horizon": 1.2},
    "periods": {"date": "day", "period": "week"},
    "coordinates": {"coords": "east,north"},
    "budget": {"budget": 100, "action_cost": "w"},
    "groups of 1,000 rows": {"by": "group"},
    "50 models": {"prob": MODEL_NAMES},
}
FILE_FORMATS = (
    "csv", "gz", "csv2", "jsonl", "utf16.csv",
    "parquet", "feather", "rds", "dta", "xlsx", "sqlite", "folder",
)  # fmt: skip


def generate_feature_columns(row_count):
    """Draw a table with every column that `FEATURE_OPTIONS` names."""
    rng = np.random.default_rng()
    columns = generate_predictions(row_count)
    logits = logit(columns["p"])
    day_offsets = rng.integers(52 * 7, size=row_count).astype("timedelta64[D]")
    columns |= {
        "x": logits,
        "w": rng.lognormal(0, 0.5, row_count),
        "site": rng.integers(row_count // 10, size=row_count),
        "day": np.datetime64("2026-01-05") + day_offsets,
        "east": rng.random(row_count) * 1e5,
        "north": rng.random(row_count) * 1e5,
        "kind": rng.choice(["a", "b", "c"], row_count),
        "group": rng.integers(row_count // 1000, size=row_count),
    }
    return columns | {name: expit(logits + rng.normal(0, 0.5, row_count)) for name in MODEL_NAMES}


def build_analysis_calls(data_path, api_data, option_overrides):
    """Return calls that run one analysis: by the command on `data_path`, and by the API."""
    options = DEFAULT_OPTIONS | option_overrides
    flags = [
        f"{format_flag(name)}={value}"
        for name, values in options.items()
        if values is not None
        for value in np.atleast_1d(values)
    ]
    return [
        partial(run_costcut, "analyse", data_path, *flags, "--json"),
        partial(costcut.analyse, data=api_data, **options),
    ]


def print_timing_table(title, calls_by_label):
    """Time and print each row: a command and an API call, or None, for each of `ROW_COUNTS`."""
    headers = [
        f"{interface}, {row_count:,} rows"
        for row_count in ROW_COUNTS
        for interface in ("Command", "Python")
    ]
    print_row(title, *headers)
    print("|---|" + "--:|" * len(headers))
    for label, calls in calls_by_label.items():
        cells = [format_duration(time_call(call, repeat_count=1)) if call else "" for call in calls]
        print_row(label, *cells)
    print()


def write_text_formats(columns, stem):
    """Write `columns` in each text format, as `stem` followed by a suffix of `FILE_FORMATS`."""
    csv_content = write_table(columns, f"{stem}.csv").read_bytes()
    contents_by_suffix = {
        "gz": gzip.compress(csv_content, compresslevel=1),
        "csv2": csv_content.replace(b",", b";").replace(b".", b","),
        "jsonl": pd.DataFrame(columns).to_json(orient="records", lines=True).encode(),
        "utf16.csv": csv_content.decode().encode("utf-16"),
    }
    for suffix, content in contents_by_suffix.items():
        (SCRATCH_DIRECTORY / f"{stem}.{suffix}").write_bytes(content)

    (SCRATCH_DIRECTORY / f"{stem}.folder").mkdir()
    for index in range(DIRECTORY_FILE_COUNT):
        partition = {name: values[index::DIRECTORY_FILE_COUNT] for name, values in columns.items()}
        write_table(partition, f"{stem}.folder/{index}.csv")


def write_binary_formats(columns, stem):
    """Write `columns` in each binary format. The RDS file is converted from the CSV file."""
    frame = pd.DataFrame(columns)
    write_table(columns, f"{stem}.parquet")
    feather.write_feather(pa.table(columns), SCRATCH_DIRECTORY / f"{stem}.feather")
    frame.to_stata(SCRATCH_DIRECTORY / f"{stem}.dta", write_index=False)
    with closing(sqlite3.connect(SCRATCH_DIRECTORY / f"{stem}.sqlite")) as connection:
        frame.to_sql("scores", connection, index=False)
    run_command("Rscript", "-e", f'saveRDS(read.csv("{stem}.csv"), "{stem}.rds")')

    workbook_path = SCRATCH_DIRECTORY / f"{stem}.xlsx"
    with xlsxwriter.Workbook(workbook_path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, list(columns))
        for row_index, values in enumerate(frame.itertuples(index=False), start=1):
            sheet.write_row(row_index, 0, values)


def benchmark_features():
    """Time `analyse` with each of `FEATURE_OPTIONS`."""
    calls_by_feature = defaultdict(list)
    for row_count in ROW_COUNTS:
        columns = generate_feature_columns(row_count)
        frame = pd.DataFrame(columns)
        data_path = write_table(columns, f"wide-{row_count}.parquet")
        for feature, options in FEATURE_OPTIONS.items():
            calls_by_feature[feature] += build_analysis_calls(data_path, frame, options)
    print_timing_table("`analyse` with", calls_by_feature)


def benchmark_formats():
    """Time `analyse` on each of `FILE_FORMATS`."""
    calls_by_format = defaultdict(list)
    for row_count in ROW_COUNTS:
        columns = generate_predictions(row_count)
        stem = str(row_count)
        write_text_formats(columns, stem)
        write_binary_formats(columns, stem)
        for suffix in FILE_FORMATS:
            data_path = SCRATCH_DIRECTORY / f"{stem}.{suffix}"
            options = {"query": "SELECT * FROM scores"} if suffix == "sqlite" else {}
            calls_by_format[suffix] += build_analysis_calls(data_path, data_path, options)
    print_timing_table("`analyse` from", calls_by_format)


def benchmark_commands():
    """Time the other commands, and their API equivalents."""
    calls_by_command = defaultdict(list)
    for row_count in ROW_COUNTS:
        columns = generate_predictions(row_count)
        data_path = write_table(columns, f"{row_count}.csv")
        result = costcut.analyse(columns["y"], {"p": columns["p"]}, cost_ratio=4)
        job_path = SCRATCH_DIRECTORY / f"{row_count}.toml"
        job_path.write_text(
            f'out = "site{row_count}"\n[[report]]\nname = "a"\ndata = "{data_path.name}"\n'
            'outcome = "y"\nprob = "p"\ncost_ratio = 4\n'
        )
        output_directory = SCRATCH_DIRECTORY / f"report{row_count}"
        result_path = output_directory / "result.json"
        calls_by_command["report"] += [
            partial(run_costcut, "report", data_path, *ANALYSIS_FLAGS, "--out", output_directory),
            partial(result.write, SCRATCH_DIRECTORY / "api-report"),
        ]
        calls_by_command["verify"] += [
            partial(run_costcut, "verify", data_path, *ANALYSIS_FLAGS),
            None,
        ]
        calls_by_command["apply"] += [
            partial(run_costcut, "apply", result_path, data_path, "--out", "list.csv"),
            partial(result.apply, pd.DataFrame(columns)),
        ]
        calls_by_command["run"] += [partial(run_costcut, "run", job_path), None]
    print_timing_table("With the R check where it applies", calls_by_command)


def benchmark_growth():
    """Measure the time and peak memory of `analyse` at each of `GROWTH_ROW_COUNTS`."""
    print_row("`analyse` on a CSV of", "Time", "Peak memory")
    print("|---|--:|--:|")
    for row_count in GROWTH_ROW_COUNTS:
        data_path = write_table(generate_predictions(row_count), "growth.csv")
        seconds, megabytes = measure_command(
            *COSTCUT_COMMAND, "analyse", data_path, *ANALYSIS_FLAGS
        )
        print_row(f"{row_count:,} rows", format_duration(seconds), f"{megabytes:,.0f} MB")


BENCHMARKS = {
    "features": benchmark_features,
    "formats": benchmark_formats,
    "commands": benchmark_commands,
    "growth": benchmark_growth,
}


def main():
    """Run the selected benchmarks, and print a Markdown table for each."""
    benchmarks = select_benchmarks(BENCHMARKS, __doc__)
    # Warm the bytecode and font caches, and trigger the API's lazy imports.
    run_costcut("demo")
    warmup_data = pd.DataFrame(generate_feature_columns(ROW_COUNTS[0]))
    costcut.analyse(data=warmup_data, formula="y ~ x", cost_ratio=4, budget=1, action_cost="w")
    for run_benchmark in benchmarks:
        run_benchmark()


if __name__ == "__main__":
    main()
