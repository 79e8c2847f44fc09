"""Measure the false alarm rate and the detection rates of alerts over simulated years.

    python benchmarks/alerts.py [--years N] [--rows N ...] [DESIGN ...]

Each week's rows are scored by `apply`, labeled, and appended to the log that is analysed.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import costcut

WEEK_COUNT = 52
DAYS_PER_WEEK = 7
START_DATE = pd.Timestamp("2026-01-05")
VALIDATION_ROW_COUNT = 2000
LOG_COLUMNS = ["p", "y", "day", "label_date", "act", "audited", "audit_chance"]
# The longest detection deadline plus the longest outcome lag.
MAX_FAULT_WEEK_COUNT = 6


class OutcomeDesign(NamedTuple):
    """The process by which outcomes are observed."""

    audit_fraction: float | None = None
    """If set, only the rows that are acted on, which include those audited, have outcomes."""
    lag_weeks: int = 0
    """The delay of non-events. Events are observed at once."""


class Fault(NamedTuple):
    """A sudden change in the true probabilities."""

    transform_logits: Callable
    """Maps the model's logits and a random generator to the true logits."""
    deadline_weeks: int
    """The weeks of outcomes within which an alert counts as a detection."""


def shift_logits(logits, rng, shift=0):
    """Add `shift` to `logits`."""
    return logits + shift


def permute_logits(logits, rng):
    """Shuffle `logits`, which makes the model uninformative."""
    return rng.permutation(logits)


DESIGNS = {
    "complete": OutcomeDesign(),
    "late": OutcomeDesign(lag_weeks=2),
    "audit": OutcomeDesign(audit_fraction=0.1),
}
FAULTS = (
    Fault(permute_logits, deadline_weeks=2),
    Fault(partial(shift_logits, shift=1), deadline_weeks=4),
    Fault(partial(shift_logits, shift=-1), deadline_weeks=4),
)


def draw_predictions(rng, row_count, transform_logits=shift_logits):
    """Draw probabilities and outcomes. By default, the AUC is 0.8 and the prevalence 15%."""
    logits = rng.normal(-2.2, 1.3, row_count)
    is_event = rng.random(row_count) < expit(transform_logits(logits, rng))
    return pd.DataFrame({"p": expit(logits), "y": is_event.astype(float)})


class SimulatedDeployment:
    """A deployed rule, and the generator of its weekly rows."""

    def __init__(self, design, weekly_row_count, rng, result_path):
        self.design = design
        self.weekly_row_count = weekly_row_count
        self.rng = rng
        self.result_path = result_path
        validation_data = draw_predictions(rng, VALIDATION_ROW_COUNT)
        self.result = costcut.analyse("y", "p", data=validation_data, cost_ratio=4)
        result_path.write_bytes(self.result.analysis.to_json())

    def simulate_week(self, week_index, transform_logits=shift_logits):
        """Draw and score one week's rows, and return their log entries."""
        predictions = draw_predictions(self.rng, self.weekly_row_count, transform_logits)
        log = self.result.apply(predictions, audit=self.design.audit_fraction)
        if self.design.audit_fraction:
            log.loc[log.act == 0, "y"] = np.nan
        weekdays = self.rng.integers(DAYS_PER_WEEK, size=self.weekly_row_count)
        log["day"] = START_DATE + pd.to_timedelta(DAYS_PER_WEEK * week_index + weekdays, "D")
        delay_days = np.where(log.y == 1, 0, DAYS_PER_WEEK * self.design.lag_weeks)
        log["label_date"] = log.day + pd.to_timedelta(delay_days, "D")
        return log.filter(LOG_COLUMNS)

    def has_alert(self, weekly_logs):
        """Return whether the analysis at the end of `weekly_logs` has an alert."""
        log = pd.concat(weekly_logs, ignore_index=True)
        log.loc[log.label_date > log.day.max(), "y"] = np.nan
        result = costcut.analyse(
            data=log.drop(columns="label_date"),
            deployed=self.result_path,
            date="day",
            period="week",
            outcome_lag=DAYS_PER_WEEK * self.design.lag_weeks,
        )
        return bool(result.monitoring.alerts)

    def has_alert_in_any_week(self, weekly_logs, first_week_index=0):
        """Return whether any weekly analysis, from `first_week_index` on, has an alert."""
        return any(
            self.has_alert(weekly_logs[: week_index + 1])
            for week_index in range(first_week_index, len(weekly_logs))
        )


def simulate_year(design, weekly_row_count, seed):
    """Return whether there is an alert in a stable year, after each fault, and after slow drift."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as directory:
        result_path = Path(directory) / "result.json"
        deployment = SimulatedDeployment(design, weekly_row_count, rng, result_path)
        stable_logs = [deployment.simulate_week(week_index) for week_index in range(WEEK_COUNT)]
        alert_flags = [deployment.has_alert_in_any_week(stable_logs)]

        onset_index = int(rng.integers(WEEK_COUNT - MAX_FAULT_WEEK_COUNT))
        for fault in FAULTS:
            faulty_logs = [
                deployment.simulate_week(onset_index + offset, fault.transform_logits)
                for offset in range(fault.deadline_weeks + design.lag_weeks)
            ]
            weekly_logs = stable_logs[:onset_index] + faulty_logs
            alert_flags.append(deployment.has_alert_in_any_week(weekly_logs, onset_index))

        drifting_logs = [
            deployment.simulate_week(index, partial(shift_logits, shift=index / WEEK_COUNT))
            for index in range(WEEK_COUNT)
        ]
        alert_flags.append(deployment.has_alert(drifting_logs))
        return alert_flags


def main():
    """Print the alert rates for each design and weekly row count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--years", type=int, default=50, help="replicates per table row")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 500], help="rows per week")
    arguments = parser.parse_args()
    print(
        "| Outcomes | Rows a week | Stable years with an alert "
        "| Useless, in 2 weeks | Logit +1, in 4 | Logit −1, in 4 | +1 over a year |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as executor:
        for design_name, row_count in product(arguments.designs, arguments.rows):
            simulate_seed = partial(simulate_year, DESIGNS[design_name], row_count)
            alert_flags = list(executor.map(simulate_seed, range(arguments.years)))
            rate_cells = " | ".join(f"{rate:.0%}" for rate in np.mean(alert_flags, axis=0))
            print(f"| {design_name} | {row_count:,} | {rate_cells} |", flush=True)


if __name__ == "__main__":
    main()
