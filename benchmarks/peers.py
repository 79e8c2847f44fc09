"""Time costcut against other tools and reference workloads, each pair in the same run.

    python benchmarks/peers.py [NAME ...]

A row labeled "Floor" times only the unavoidable part of a workload: a lower bound.
"""

import command_timings
import library_timings
import scaling
from harness import print_row, run_costcut, select_benchmarks

BENCHMARKS = {
    "report": command_timings.benchmark_report,
    "report_floor": command_timings.benchmark_report_lower_bound,
    "r_check": command_timings.benchmark_cross_check,
    "analyse": library_timings.benchmark_analysis,
    "groups": scaling.benchmark_groups,
    "models_and_clusters": scaling.benchmark_models_and_clusters,
    "large": scaling.benchmark_streaming_analysis,
    "start_up": command_timings.benchmark_startup,
    "study": library_timings.benchmark_study_replication,
    "logistic": library_timings.benchmark_logistic_fit,
    "net_benefit": library_timings.benchmark_net_benefit,
    "time_to_event": library_timings.benchmark_time_to_event,
    "resampling": library_timings.benchmark_bootstrap,
    "reading": library_timings.benchmark_csv_reading,
    "untidy": command_timings.benchmark_irregular_csv,
    "joining": library_timings.benchmark_join,
    "species": command_timings.benchmark_species_reports,
    "unchanged_jobs": command_timings.benchmark_unchanged_jobs,
    "apply": command_timings.benchmark_table_scoring,
    "large_list": scaling.benchmark_streaming_scoring,
    "periods": command_timings.benchmark_monitoring,
    "raster": command_timings.benchmark_raster_scoring,
    "budget": library_timings.benchmark_budget_allocation,
}


def main():
    """Run the selected benchmarks, and print one Markdown table."""
    benchmarks = select_benchmarks(BENCHMARKS, __doc__)
    run_costcut("demo")  # warms the bytecode and font caches
    print_row("Work", "costcut", "Beside", "Speed", "Peak memory")
    print("|---|--:|---|--:|---|")
    for run_benchmark in benchmarks:
        run_benchmark()


if __name__ == "__main__":
    main()
