"""Reading of a run's result.json, and extraction of the metrics that the history retains."""

from pathlib import Path

from costcut.base.errors import InputError
from costcut.jobs.history import HistoryStore, JobRun, RunMetrics
from costcut.schema.analysis import Analysis, ModelResult

RESULT_FILENAME = "result.json"


def read_optional_analysis(path: Path) -> Analysis | None:
    """Read the analysis at `path`, or return None if the file is missing or invalid."""
    try:
        return Analysis.from_file(path)
    except InputError:
        return None


def read_run_analysis(store: HistoryStore, run: JobRun | None) -> Analysis | None:
    """Read the analysis of `run`, or return None if there is no run or no valid result file."""
    if run is None:
        return None
    return read_optional_analysis(store.directory / run.folder / RESULT_FILENAME)


def has_cross_check_mismatch(analysis: Analysis) -> bool:
    """Return whether R's values differ from those of `analysis`."""
    return analysis.r_check.status == "disagrees"


def extract_run_metrics(analysis: Analysis) -> list[RunMetrics]:
    """Return the metrics of each group and model in `analysis`."""
    return [
        RunMetrics(
            group=result.group,
            model=result.model,
            verdict=result.verdict,
            saving=_get_saving_estimate(result),
            raw_saving=(result.saving.estimate, result.saving.low, result.saving.high),
            prevalence=result.prevalence,
            mean_probability=result.calibration.mean_probability,
            slope=result.calibration.slope,
            decision=result.monitoring.decision if result.monitoring else None,
        )
        for result in analysis.results
    ]


def _get_saving_estimate(result: ModelResult) -> float:
    """Return the saving of the deployed rule if it has one, or else of the recommended rule."""
    monitoring = result.monitoring
    if monitoring and monitoring.source != "advice":
        evaluation = monitoring.judged
        if evaluation and evaluation.saving:
            return evaluation.saving.estimate
    return result.at_stated_ratio.saving.estimate
