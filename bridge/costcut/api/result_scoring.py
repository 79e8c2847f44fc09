"""`Result.apply`, which applies a result's decision rule to new rows or to rasters."""

import warnings
from collections.abc import Sequence
from os import fspath
from pathlib import Path
from typing import Any, Literal, Never

lazy import pandas as pd
lazy import pyarrow as pa
lazy from pandas.api.extensions import ExtensionDtype

from costcut.api.arguments import get_named_index_levels, is_path, move_arrays_to_columns
from costcut.api.array_errors import restore_arrays_in_errors
from costcut.api.result_base import BaseResult
from costcut.base.locations import is_raster
from costcut.base.output import check_no_input_overwrite
from costcut.config.keywords import (
    Column,
    FilePath,
    ReportFormat,
    TableLike,
    collect_keyword_options,
)
from costcut.config.settings import APPLY_OPTIONS, Settings
from costcut.io.in_memory import InMemorySource, NamedColumns, extract_named_columns
from costcut.validation.validated_source import open_validated_source
lazy from costcut.io.data_source import DataSource
lazy from costcut.io.writers import cast_numeric_text_columns
lazy from costcut.scoring.action_list import ActionList, build_action_list
lazy from costcut.scoring.maps.map_report import write_map_outputs
lazy from costcut.scoring.table_scorer import TableScorer


class ApplyMixin(BaseResult):
    """The `apply` method of `Result`."""

    def apply(
        self,
        data: TableLike,
        *,
        out: FilePath | None = None,
        model: str | None = None,
        rule: str | None = None,
        # keywords: APPLY_OPTIONS -r_model -r_timeout -format -logo -templates
        scale: float | None = None,
        seed: int | None = None,
        coords: Sequence[str] | None = None,
        crs: str | None = None,
        raster: FilePath | Sequence[FilePath] | None = None,
        gain: FilePath | None = None,
        group: str | None = None,
        audit: float | None = None,
        holdout: float | None = None,
        capacity: int | None = None,
        budget: float | None = None,
        action_cost: float | Column | None = None,
        query: str | None = None,
        sheet: str | int | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        # end
        r_model: FilePath | Sequence[FilePath] | None = None,
        format: ReportFormat | Sequence[ReportFormat] | None = None,
        logo: FilePath | None = None,
        templates: FilePath | None = None,
        r_timeout: float | None = None,
        **unknown: Never,
    ) -> pd.DataFrame:
        """Apply the recommended decision rule to new rows, or to rasters.

        Parameters
        ----------
        data : data frame, mapping, array-like, str or path-like
            The new rows, with the scores in a column named after the model, or the scores alone.
            For a map, a raster file or a list of them.
        out : str or path-like, optional
            File to which the rows are also written: .csv, .tsv, .xlsx, .parquet, .geojson or
            .gpkg. For a map it is required, and must end in .tif.
        model : str, optional
            Name of the model to apply, if there are several.
        rule : str, optional
            Key of `rules`, such as "max_tss", to follow instead of the recommendation.
        scale : float, optional
            Divisor that converts the predicted probabilities to the range 0 to 1, such as 100 for
            percentages.
        seed : int, default=0
            Random seed for resampling and for drawing audit or holdout rows.
        coords : list of str, optional
            The two columns of each row's coordinates: x (longitude) first, then y (latitude).
        crs : str, optional
            Coordinate reference system of the coordinates, such as EPSG:4326.
        raster : str, path-like or list, optional
            One or more raster files whose bands are read as predictors at each row's coordinates.
        gain : str or path-like, optional
            Additional output raster with the expected gain from acting on each pixel.
        group : str, optional
            Group whose rule is mapped, if the result has several groups.
        audit : float, optional
            Proportion of the skipped rows to act on at random, so that their outcomes are observed.
        holdout : float, optional
            Proportion of the selected rows to skip at random, so that their outcomes without the
            action are observed.
        capacity : int, optional
            Maximum number of rows to act on.
        budget : float, optional
            Maximum total to spend on actions. Requires an action cost.
        action_cost : float, str or array-like, optional
            Amount that acting on a row takes from the budget: a number, a column, or an expression
            over columns.
        query : str, optional
            SQL query that selects the rows from a database.
        sheet : str or int, optional
            Excel sheet (name or number) or R object to read.
        encoding : str, optional
            Character encoding of a text file that is not UTF-8, such as cp1252.
        decimal : {".", ","}, optional
            Decimal separator, where the file is ambiguous.
        r_model : str, path-like or list, optional
            File of the R model that was analysed, if the rule uses one. By default, the path that
            was analysed or, for a loaded result, the file of that name in the working directory.
        format : {"html", "pdf"} or list, optional
            For a map only: the formats of its report, html or pdf. Defaults to both.
        logo : str or path-like, optional
            For a map only: the logo to show in its report, a PNG, JPEG or SVG file.
        templates : str or path-like, optional
            For a map only: a directory of files that replace its report's built-in templates.
        r_timeout : float, default=120
            Timeout for R, in seconds. Applies only if the rule uses an R model.
        **unknown
            Not accepted. Any other keyword raises an error that names it.

        Returns
        -------
        pandas.DataFrame
            The rows of `data` in their original order, with these columns added:

            - "act": 1 to act and 0 to skip.
            - "probability": the probability of the event.
            - "expected_gain": the expected saving from acting, in the unit of the costs.
            - "rank": the rank by expected gain, with 1 for the highest.
            - "not_scored": the reason that a row could not be scored. Its other added values
              are then missing.
            - "action": the decision in the report's terms.

            For a map, one row with its areas and expected events. In both cases,
            ``attrs["notes"]`` lists the notes that the command would print.

        Raises
        ------
        InputError
            If `data` lacks a column that the rule needs, if an option is invalid, or if `out`
            would overwrite `data`.
        CostcutError
            If `out` cannot be written, or if a required dependency is missing or fails.

        Warns
        -----
        UserWarning
            If the distribution of the new scores differs from that of the evaluated scores.

        Examples
        --------
        >>> import numpy as np
        >>> import costcut
        >>> rng = np.random.default_rng(0)
        >>> probabilities = rng.beta(1, 3, size=1000)
        >>> outcomes = rng.random(1000) < probabilities
        >>> result = costcut.analyse(outcomes, probabilities, cost_ratio=4)
        >>> result.apply([0.05, 0.3, 0.6])["act"].tolist()
        [0, 1, 1]
        >>> result.apply([0.05, 0.3, 0.6], capacity=1)["act"].tolist()
        [0, 0, 1]
        """
        # This must come first, while the parameters are the only locals.
        options = collect_keyword_options(locals(), "data", "out", "model", "rule")
        options.setdefault(
            "r_model", self._prepared_data.settings.input.r_model if self._prepared_data else ()
        )
        if is_raster(data) or is_raster(out):
            return self._score_rasters(data, out, model, rule, options)

        action_list = self._score_table(data, model, rule, options)
        if out is not None:
            input_paths: list[Any] = [data] if is_path(data) else []
            check_no_input_overwrite([Path(out)], input_paths)
            action_list.write_file(Path(out))
        frame = _convert_to_frame(action_list, data)
        for note in action_list.drift_notes:
            warnings.warn(note, stacklevel=2)
        frame.attrs["notes"] = action_list.notes
        return frame

    def _score_table(
        self, data: Any, model: str | None, rule: str | None, options: dict[str, object]
    ) -> ActionList:
        """Build the action list of a file or of in-memory `data`."""
        passed_options = dict(options)
        columns: NamedColumns = []
        if not is_path(data):
            columns = extract_named_columns(data) or [(self._select_model_name(model), data)]
            columns = [*_get_index_columns(data, columns), *columns]
            move_arrays_to_columns(options, columns, accepts_column_names=True)

        with restore_arrays_in_errors(passed_options, options):
            settings = Settings.from_allowed_options((*APPLY_OPTIONS, "file"), options)
            source: DataSource
            if is_path(data):
                source = open_validated_source(fspath(data), settings.input.query)
            else:
                source = InMemorySource(columns, "`data`")
            scorer = TableScorer.from_analysis(self.analysis, settings, model, rule)
            return build_action_list(scorer, source.read_table)

    def _score_rasters(
        self,
        data: Any,
        output_path: FilePath | None,
        model: str | None,
        rule: str | None,
        options: dict[str, object],
    ) -> pd.DataFrame:
        """Write the action raster and its report, and return its metrics as one row."""
        raster_paths = data if isinstance(data, list | tuple) else [data]
        settings = Settings.from_allowed_options(APPLY_OPTIONS, options)
        summary, summary_text, _ = write_map_outputs(
            self.analysis, raster_paths, Path(output_path or ""), settings, model, rule
        )
        frame = pd.DataFrame([summary.metrics])
        frame.attrs["notes"] = [summary_text]
        return frame


def _get_index_columns(data: object, columns: NamedColumns) -> NamedColumns:
    """Return the index of pandas `data` as columns for the output file, unless it is trivial."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        return []
    if any(data.index.names) or data.index.equals(pd.RangeIndex(len(data))):
        return get_named_index_levels(data, dict(columns))
    return [("", data.index)]


def _convert_to_frame(action_list: ActionList, data: object) -> pd.DataFrame:
    """Convert `action_list` to pandas, keeping the index and dtypes of pandas `data`."""
    nullable_dtypes: dict[pa.DataType, ExtensionDtype] = {
        pa.int8(): pd.Int8Dtype(),
        pa.int32(): pd.Int32Dtype(),
    }
    if isinstance(data, pd.DataFrame):
        action_table = pa.table(action_list.action_columns)
        action_frame = action_table.to_pandas(types_mapper=nullable_dtypes.get)
        return pd.concat([data, action_frame.set_axis(data.index)], axis=1)

    output_table = action_list.output_table
    table = pa.Table.from_arrays(cast_numeric_text_columns(output_table), output_table.column_names)
    # Integers with missing values must not become floats, or long identifiers would lose digits.
    frame = table.to_pandas(types_mapper=nullable_dtypes.get, integer_object_nulls=True)
    return frame.set_axis(data.index) if isinstance(data, pd.Series) else frame
