"""The data of the figures and tables, in long format. Costs and savings are per row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass

import numpy as np

from costcut.report.model_view import ModelReportView
from costcut.report.net_benefit import NetBenefitCurve

_COUNT_DECIMAL_PLACES = 6
_SUMMARY_FIELDS = (
    "verdict",
    "n",
    "events",
    "dropped",
    "threshold",
    "cost",
    "net_benefit",
    "auc",
    "counts",
    "saving",
)

type Records = list[dict[str, object]]
type TableBuilder = Callable[[ModelReportView], Records]


def _flatten_record(record: object, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the scalar fields of a dataclass or mapping, naming nested ones like `saving_low`."""
    fields = record if isinstance(record, Mapping) else vars(record)
    for name, value in fields.items():
        if is_dataclass(value):
            # The names of the confusion counts are unambiguous without a prefix.
            nested_prefix = prefix if name == "counts" else f"{prefix}{name}_"
            yield from _flatten_record(value, nested_prefix)
        elif not isinstance(value, list | tuple):
            yield (prefix + name).removesuffix("_estimate"), value


def _flatten_records(records: Iterable[object]) -> Records:
    return [dict(_flatten_record(record)) for record in records]


def _convert_columns_to_records(**columns: Iterable[object]) -> Records:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def build_summary_table(view: ModelReportView) -> Records:
    """Tabulate the main results. The counts, cost and saving are those before recalibration."""
    result = view.result
    fields = {name: getattr(result, name) for name in _SUMMARY_FIELDS}
    return _flatten_records([fields | {"follows": result.rule.follows, "cut": result.rule.cut}])


def build_policy_table(view: ModelReportView) -> Records:
    """Tabulate each policy's cost, and its confusion counts per 1,000 rows."""
    return [
        {
            "course": row.policy,
            "cost": row.cost,
            "found_per_1000": round(row.counts.tp, _COUNT_DECIMAL_PLACES),
            "missed_per_1000": round(row.counts.fn, _COUNT_DECIMAL_PLACES),
            "wasted_per_1000": round(row.counts.fp, _COUNT_DECIMAL_PLACES),
            "spared_per_1000": round(row.counts.tn, _COUNT_DECIMAL_PLACES),
        }
        for row in view.policy_rows
    ]


def build_threshold_method_table(view: ModelReportView) -> Records:
    """Tabulate each threshold method's cutoff, with its resampling interval."""
    records: Records = []
    for method, cutoff_result in view.result.rules.items():
        record = {"rule": method, **dict(_flatten_record(cutoff_result))}
        if cutoff_result.spread:
            record["spread_low"], record["spread_high"] = cutoff_result.spread
        records.append(record)
    return records


def build_subgroup_table(view: ModelReportView) -> Records:
    """Tabulate the pooled result, and then each subgroup's."""
    return _flatten_records(filter(None, (view.result.pooled, *view.result.subgroups)))


def build_period_table(view: ModelReportView) -> Records:
    """Tabulate each period's result, if the report shows a trend."""
    return _flatten_records(view.result.periods) if view.has_trend else []


def build_accuracy_table(view: ModelReportView) -> Records:
    """Tabulate the accuracy and calibration metrics, with their confidence intervals."""
    result = view.result
    calibration = result.calibration
    accuracy_intervals = vars(result.accuracy) if result.accuracy else {}
    intervals = accuracy_intervals | {
        "auc": result.auc_interval,
        "calibration_slope": calibration.slope_interval,
        "calibration_intercept": calibration.intercept_interval,
        "observed_to_expected": calibration.observed_to_expected,
        "brier": calibration.brier_interval,
    }
    return [{"measure": name} | vars(interval) for name, interval in intervals.items() if interval]


def build_row_flow_table(view: ModelReportView) -> Records:
    """Tabulate the number of rows read, removed by each step, and evaluated."""
    return [{"step": step, "rows": row_count} for step, row_count in view.row_flow.items()]


def build_ratio_table(view: ModelReportView) -> Records:
    """Tabulate the result at each cost ratio of the grid."""
    return _flatten_records(view.result.by_ratio)


def build_cutoff_table(view: ModelReportView) -> Records:
    """Tabulate the counts, cost and ROC coordinates at each cutoff."""
    curve = view.result.curve
    return _convert_columns_to_records(
        cut=curve.cut,
        tp=curve.tp,
        fp=curve.fp,
        cost=curve.cost,
        sensitivity=np.divide(curve.tp, curve.tp[0]).tolist(),
        false_positive_rate=np.divide(curve.fp, curve.fp[0]).tolist(),
    )


def build_calibration_table(view: ModelReportView) -> Records:
    """Tabulate the calibration bins, and then the points of the smooth fit."""
    calibration = view.result.calibration
    bins = [{"kind": "bin"} | record for record in _flatten_records(calibration.bins)]
    points = [{"kind": "smooth"} | record for record in _flatten_records(calibration.smooth)]
    return bins + points


def build_score_histogram_table(view: ModelReportView) -> Records:
    """Tabulate the fraction of each class in each score bin."""
    histogram = view.build_histogram(view.at_stated_ratio)
    edges = histogram.scale.inverse_transform(histogram.edges).tolist()
    return _convert_columns_to_records(
        start=edges[:-1],
        end=edges[1:],
        share_of_events=histogram.event_fractions.tolist(),
        share_of_others=histogram.non_event_fractions.tolist(),
    )


def build_gain_curve_table(view: ModelReportView) -> Records:
    """Tabulate the gain against the capacity or budget used, if there is such a limit."""
    limit = view.result.limit
    if limit is None:
        return []
    return _convert_columns_to_records(
        spent=limit.curve_spent, expected=limit.curve_expected, realised=limit.curve_realised
    )


def build_spatial_grid_table(view: ModelReportView) -> Records:
    """Tabulate the counts in each nonempty grid cell, numbering rows and columns from 1."""
    grid = view.result.space
    if grid is None:
        return []
    return [
        {
            "row": row + 1,
            "column": column + 1,
            "rows": grid.rows[row][column],
            "found": grid.found[row][column],
            "missed": grid.missed[row][column],
            "wasted": grid.wasted[row][column],
        }
        for row, column in np.argwhere(grid.rows).tolist()
    ]


def build_net_benefit_table(curves: Iterable[NetBenefitCurve]) -> Records:
    """Tabulate the decision curves of several models."""
    records: Records = []
    for curve in curves:
        columns = {
            "model": [curve.model_name] * len(curve.ratios),
            "ratio": curve.ratios.tolist(),
            "net_benefit": curve.estimate.tolist(),
            "act_on_all": curve.treat_all.tolist(),
        }
        if curve.baseline is not None:
            columns["today"] = curve.baseline.tolist()
        records += _convert_columns_to_records(**columns)
    return records


# The keys are public: they name the tables of `Result.to_frame`, and the exported CSV files.
TABLE_BUILDERS: dict[str, TableBuilder] = {
    "results": build_summary_table,
    "courses": build_policy_table,
    "rules": build_threshold_method_table,
    "subgroups": build_subgroup_table,
    "periods": build_period_table,
    "accuracy": build_accuracy_table,
    "flow": build_row_flow_table,
}
CURVE_TABLE_BUILDERS: dict[str, TableBuilder] = {
    "decision_curve": build_ratio_table,
    "cost_curve": build_cutoff_table,
    "roc": build_cutoff_table,
    "calibration": build_calibration_table,
}


def build_long_table(build_table: TableBuilder, views: list[ModelReportView]) -> Records:
    """Concatenate the tables of all `views`, with leading group and model columns."""
    return [
        {"group": view.result.group, "model": view.result.model} | record
        for view in views
        for record in build_table(view)
    ]
