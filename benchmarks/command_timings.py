"""Benchmarks of the costcut command, which include its startup. `peers.py` runs them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
lazy import rasterio

import costcut
from costcut.report.html import render_model_pages
from costcut.report.templating import RenderOptions
from harness import (
    ANALYSIS_FLAGS,
    COSTCUT_COMMAND,
    REPOSITORY_ROOT,
    SCRATCH_DIRECTORY,
    format_count,
    format_memory,
    generate_predictions,
    measure_command,
    print_comparison,
    run_command,
    run_costcut,
    run_python,
    time_call,
    time_calls,
    write_prediction_file,
    write_table,
)

# These two inputs are not part of the repository.
RMARKDOWN_RENDERER = REPOSITORY_ROOT.parent / "shared/peer/render"
SPECIES_DATA_PATH = REPOSITORY_ROOT.parent / "shared/data/SPDATA.csv"

_REPORT_INPUTS = (
    (1000, "continuous"),
    (1000, "tied"),
    (200_000, "continuous"),
    (200_000, "tied"),
    (2_000_000, "continuous"),
)
_SMALL_ROW_COUNT = 1000
_VALIDATION_ROW_COUNT = 5000
_SPECIES_MODELS = ("GAM", "See5", "SGB")
# The R Markdown report fails on a probability of exactly 0 or 1.
_PROBABILITY_MARGIN = 1e-9
_RASTER_STRIP_HEIGHT = 1024
# The two placeholders of each template take the halves of a regular file.
_IRREGULAR_CSV_TEMPLATES = {
    "a title, empty rows and line breaks in cells": b'Export\n\n%s\n,,\n0,0.1,"a\nb"\n%s',
    "ragged lines": b"%s  \n0,0.1,a,\n%s",
    "`n/a`, a percentage and a row of totals": b"%s0,n/a,\n0, 12.5%%,\n%s,,Total\n",
    "Windows-1252 in an unused column": b"%s0,0.1,S\xfcd\n%s",
}

_PDF_CONVERSION_SCRIPT = """
import subprocess
import sys
from pathlib import Path

imports = "import scipy.special, pyarrow.csv, pyarrow.compute, matplotlib.figure"
import_process = subprocess.Popen([sys.executable, "-c", imports])

from costcut.report.pdf import convert_to_pdf, load_weasyprint

load_weasyprint()
import_process.wait()
convert_to_pdf(Path("page.html").read_text())
"""
_PARQUET_COPY_SCRIPT = """
from pyarrow import parquet

parquet.write_table(parquet.read_table("new.parquet"), "copy.parquet")
"""
_RASTER_THRESHOLD_SCRIPT = """
import rasterio

with rasterio.Env(GDAL_CACHEMAX=96 << 20), rasterio.open("probabilities.tif") as source:
    profile = source.profile | {"dtype": "uint8", "nodata": 255, "compress": "deflate"}
    with rasterio.open("copy.tif", "w", **profile) as target:
        for first_row in range(0, source.height, 256):
            window = (first_row, min(first_row + 256, source.height)), (0, source.width)
            target.write((source.read(window=window) >= 0.2).view("uint8"), window=window)
"""


def benchmark_report(inputs=_REPORT_INPUTS):
    """Compare `report` with R Markdown, for each (row count, distribution) in `inputs`."""
    for row_count, distribution in inputs:
        data_path = write_prediction_file(row_count, distribution)
        arguments = ("report", data_path, *ANALYSIS_FLAGS, "--no-r-check", "--out", "report")
        usage = measure_command(*COSTCUT_COMMAND, *arguments)
        rmarkdown_usage = measure_command(RMARKDOWN_RENDERER, data_path, "peer.html", "peer.pdf")
        print_comparison(
            f"`report`, {row_count:,} rows, {distribution}",
            time_call(partial(run_costcut, *arguments)),
            "R Markdown",
            rmarkdown_usage.seconds,
            f"{format_memory(usage)} against {rmarkdown_usage.peak_megabytes:.0f}",
        )


def benchmark_report_lower_bound():
    """Time the fixed cost of `report`: imports on two cores, then HTML to PDF conversion."""
    data_path = write_prediction_file(_SMALL_ROW_COUNT)
    analysis = costcut.analyse("y", "p", data=data_path, cost_ratio=4).analysis
    pages = render_model_pages(analysis, RenderOptions(formats=("pdf",)))
    (SCRATCH_DIRECTORY / "page.html").write_text(pages["pdf"])
    conversion_seconds, rmarkdown_seconds = time_calls(
        partial(run_python, _PDF_CONVERSION_SCRIPT),
        partial(run_command, RMARKDOWN_RENDERER, data_path, "peer.html", "peer.pdf"),
    )
    print_comparison(
        "Floor: loading the libraries, and printing finished HTML",
        conversion_seconds,
        f"R Markdown, {_SMALL_ROW_COUNT:,} rows",
        rmarkdown_seconds,
    )


def benchmark_cross_check(row_counts=(200_000, 1_000_000)):
    """Compare `report` with and without the R cross-check, and `verify` at the last size."""
    for row_count in row_counts:
        data_path = write_prediction_file(row_count)
        run_report = partial(run_costcut, "report", data_path, *ANALYSIS_FLAGS, "--out", "report")
        checked_seconds, unchecked_seconds = time_calls(
            run_report, partial(run_report, "--no-r-check"), repeat_count=5
        )
        label = f"`report` with the R check, {row_count:,} rows"
        print_comparison(label, checked_seconds, "without", unchecked_seconds)
    print_comparison(
        "Floor: `verify`, which draws nothing",
        time_call(partial(run_costcut, "verify", data_path, *ANALYSIS_FLAGS)),
        "that report without R",
        unchecked_seconds,
    )


def benchmark_startup():
    """Compare `costcut --help` with importing pandas."""
    help_seconds, import_seconds = time_calls(
        partial(run_costcut, "--help"), partial(run_python, "import pandas"), repeat_count=7
    )
    print_comparison("`costcut --help`", help_seconds, "importing pandas", import_seconds)


def benchmark_irregular_csv(row_count=2_000_000):
    """Compare `analyse` on each kind of irregular CSV file with a regular one."""
    columns = generate_predictions(row_count) | {"note": np.full(row_count, "seen")}
    regular_path = write_table(columns, "regular.csv")
    content = regular_path.read_bytes().replace(b'"', b"")
    regular_path.write_bytes(content)
    split_offset = content.index(b"\n", len(content) // 2) + 1
    irregular_path = SCRATCH_DIRECTORY / "irregular.csv"
    for description, template in _IRREGULAR_CSV_TEMPLATES.items():
        irregular_path.write_bytes(template % (content[:split_offset], content[split_offset:]))
        irregular_seconds, regular_seconds = time_calls(
            partial(run_costcut, "analyse", irregular_path, *ANALYSIS_FLAGS),
            partial(run_costcut, "analyse", regular_path, *ANALYSIS_FLAGS),
        )
        label = f"`analyse`, {format_count(row_count)} rows with {description}"
        print_comparison(label, irregular_seconds, "a tidy CSV", regular_seconds)


def benchmark_species_reports(data_path=SPECIES_DATA_PATH):
    """Compare one grouped `report` with an R Markdown report for each species and model."""
    input_paths = []
    for species, species_rows in pd.read_csv(data_path).groupby("SPECIES"):
        for model in _SPECIES_MODELS:
            probabilities = species_rows[model].clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
            columns = {"y": species_rows["OBSERVED"].to_numpy(), "p": probabilities.to_numpy()}
            input_paths.append(write_table(columns, f"{species}-{model}.csv"))

    def render_rmarkdown_report(path):
        run_command(RMARKDOWN_RENDERER, path, f"{path}.html", f"{path}.pdf")

    def render_rmarkdown_reports():
        with ThreadPoolExecutor(2) as executor:
            list(executor.map(render_rmarkdown_report, input_paths))

    flags = ["--outcome=OBSERVED", "--by=SPECIES", "--cost-ratio=4", "--out=species"]
    flags += [f"--prob={model}" for model in _SPECIES_MODELS]
    report_seconds, rmarkdown_seconds = time_calls(
        partial(run_costcut, "report", data_path, *flags), render_rmarkdown_reports, repeat_count=1
    )
    label = f"SPDATA's {len(input_paths)} reports, with the R check"
    print_comparison(label, report_seconds, "R Markdown, two at a time", rmarkdown_seconds)


def benchmark_unchanged_jobs(job_count=100):
    """Compare `run` on jobs that are all up to date with one `report`."""
    lines = ['out = "site"', "[defaults]", 'outcome = "y"', 'prob = "p"', "cost_ratio = 4"]
    lines += ['format = "html"', "no_r_check = true"]
    for job_index in range(job_count):
        data_path = write_table(generate_predictions(_SMALL_ROW_COUNT), f"job{job_index}.csv")
        lines += ["[[report]]", f'name = "{data_path.stem}"', f'data = "{data_path.name}"']
    (SCRATCH_DIRECTORY / "jobs.toml").write_text("\n".join(lines))
    run_jobs = partial(run_costcut, "run", "jobs.toml")
    run_jobs()
    report_arguments = ("report", "job0.csv", *ANALYSIS_FLAGS, "--no-r-check", "--out", "report")
    jobs_seconds, report_seconds = time_calls(run_jobs, partial(run_costcut, *report_arguments))
    label = f"`run`, {job_count} unchanged jobs"
    print_comparison(label, jobs_seconds, "one fresh report", report_seconds)


def benchmark_table_scoring(row_count=10_000_000, validation_row_count=200_000):
    """Compare `apply` on a Parquet file with copying that file."""
    columns = {
        "id": np.arange(row_count),
        "amount": np.random.default_rng().lognormal(8, 1, row_count).round(2),
        "p": generate_predictions(row_count)["p"],
    }
    data_path = write_table(columns, "new.parquet")
    validation_path = write_prediction_file(validation_row_count)
    result_json = run_costcut("analyse", validation_path, *ANALYSIS_FLAGS, "--json")
    (SCRATCH_DIRECTORY / "result.json").write_bytes(result_json)
    apply_seconds, copy_seconds = time_calls(
        partial(run_costcut, "apply", "result.json", data_path, "--out", "list.parquet"),
        partial(run_python, _PARQUET_COPY_SCRIPT),
    )
    label = f"`apply`, {format_count(row_count)} Parquet rows of {len(columns)} columns"
    print_comparison(label, apply_seconds, "reading and writing them", copy_seconds)


def benchmark_monitoring(week_count=52, weekly_row_count=20_000):
    """Compare `report` on a deployed rule's weekly log with `report` on the same rows undated."""
    row_count = week_count * weekly_row_count
    day_offsets = np.arange(row_count) // (weekly_row_count / 7)
    dates = np.datetime64("2026-01-05") + day_offsets.astype("timedelta64[D]")
    log_path = write_table(generate_predictions(row_count) | {"day": dates}, "log.csv")
    result_path = _write_deployed_result("deployed")
    monitoring_flags = ("--deployed", result_path, "--date", "day", "--period", "week")
    for label_suffix, check_flags in (("", ["--no-r-check"]), (", with the R check", [])):
        run_report = partial(
            run_costcut, "report", log_path, *ANALYSIS_FLAGS, *check_flags, "--out", "log"
        )
        monitoring_seconds, report_seconds = time_calls(
            partial(run_report, *monitoring_flags), run_report
        )
        label = f"`report`, {week_count} weeks of {weekly_row_count:,} rows{label_suffix}"
        print_comparison(label, monitoring_seconds, "without periods", report_seconds)


def benchmark_raster_scoring(side_length=20_000):
    """Compare `apply` on a square raster with thresholding it in rasterio."""
    result_path = _write_deployed_result("raster-rule")
    for compression in ("none", "deflate"):
        raster_path = _write_probability_raster(side_length, compression)
        arguments = ("apply", result_path, raster_path, "--out", "survey.tif")
        apply_seconds, rasterio_seconds = time_calls(
            partial(run_costcut, *arguments), partial(run_python, _RASTER_THRESHOLD_SCRIPT)
        )
        pixel_count = format_count(side_length**2)
        print_comparison(
            f"`apply` and its briefing, {pixel_count} cells, compression {compression}",
            apply_seconds,
            "rasterio reading and writing them",
            rasterio_seconds,
            format_memory(measure_command(*COSTCUT_COMMAND, *arguments)),
        )


def _write_deployed_result(output_directory):
    """Write a report on a small validation set, and return the path of its stored result."""
    data_path = write_prediction_file(_VALIDATION_ROW_COUNT)
    run_costcut("report", data_path, *ANALYSIS_FLAGS, "--no-r-check", "--out", output_directory)
    return SCRATCH_DIRECTORY / output_directory / "result.json"


def _write_probability_raster(side_length, compression):
    """Write a noisy periodic surface whose western tenth is nodata, and return its path."""
    rng = np.random.default_rng()
    sine_wave = np.sin(np.arange(side_length, dtype=np.float32) / 300)
    path = SCRATCH_DIRECTORY / "probabilities.tif"
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=side_length,
        height=side_length,
        count=1,
        dtype="float32",
        crs="EPSG:4326",
        transform=rasterio.Affine(0.002, 0, 110, 0, -0.002, -5),
        nodata=np.nan,
        tiled=True,
        compress=compression,
        zlevel=1,
        bigtiff="yes",
    ) as raster:
        for first_row in range(0, side_length, _RASTER_STRIP_HEIGHT):
            strip_wave = sine_wave[first_row : first_row + _RASTER_STRIP_HEIGHT]
            logits = np.outer(2 * strip_wave, sine_wave) - 1.4
            logits += rng.random(logits.shape, np.float32) - 0.5
            logits[:, : side_length // 10] = np.nan
            window = ((first_row, first_row + len(logits)), (0, side_length))
            raster.write(1 / (1 + np.exp(-logits)), 1, window=window)
    return path
