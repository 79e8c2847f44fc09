"""Scores and costs of raster pixels under a stored rule, one block at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.formula.cost_columns import list_cost_columns, read_cost
from costcut.geo.rasters import (
    RasterBand,
    RasterWindow,
    check_same_grid,
    find_band,
    format_band_names,
)
from costcut.inference.rule_scores import compute_rule_scores
from costcut.io.arrow_arrays import ArrowArray, from_numpy
from costcut.io.column_names import normalize_name
from costcut.io.table import Table
from costcut.schema.stored_rule import StoredRule
from costcut.scoring.drift_checks import find_out_of_range_rows
from costcut.scoring.maps.pixel_errors import describe_invalid_pixels
from costcut.stats.arrays import BoolArray, FloatArray, IntArray

# A fitted model needs about this many arrays in memory for each band.
_ARRAYS_PER_PREDICTOR = 4


class PixelBlock(NamedTuple):
    """Consecutive full-width rows of a raster, flattened."""

    row_range: tuple[int, int]
    has_data: BoolArray
    scores: FloatArray
    """NaN for a pixel that has no data or cannot be scored."""
    cost_fp: FloatArray | float
    cost_fn: FloatArray | float


def get_rule_inputs(rule: StoredRule) -> list[str]:
    """Return the names of the columns that the model of `rule` reads."""
    return rule.r_model.predictors if rule.r_model else rule.input_columns


def match_bands(
    bands: list[RasterBand], rule: StoredRule, coordinate_names: Sequence[str]
) -> dict[str, RasterBand]:
    """Match each column that `rule` reads, except the coordinates, to the band of that name.

    A column of predictions also matches a single remaining band, whatever its name.
    """
    cost_columns, candidate_cost_columns = list_cost_columns(rule.cost_fp, rule.cost_fn)
    coordinate_keys = {normalize_name(name) for name in coordinate_names}
    input_columns = [
        name for name in get_rule_inputs(rule) if normalize_name(name) not in coordinate_keys
    ]
    required_columns = [*input_columns, *cost_columns]
    bands_by_column = {}
    for name in (*required_columns, *candidate_cost_columns):
        if band := find_band(bands, name):
            bands_by_column[name] = band

    unmatched_bands = [band for band in bands if band not in bands_by_column.values()]
    if not _has_fitted_model(rule):
        if not input_columns:
            raise InputError(
                f"The score, {quote_text(rule.column)}, is one of the {format_option('coords')}, "
                "so no raster holds it. Apply the rule to a table of points."
            )
        prediction_column = input_columns[0]
        if prediction_column not in bands_by_column and len(unmatched_bands) == 1:
            bands_by_column[prediction_column] = unmatched_bands[0]
    missing_columns = [name for name in required_columns if name not in bands_by_column]
    if missing_columns:
        raise InputError(
            f"The rule needs a raster for {format_list(missing_columns)}; got the bands "
            f"{format_band_names(bands)}. Name each file, or its band, after its column."
        )
    if not bands_by_column:
        # A model of the coordinates alone still needs a grid.
        bands_by_column[""] = bands[0]
    check_same_grid(*bands_by_column.values())
    return bands_by_column


@dataclass(frozen=True)
class PixelScorer:
    """An iterable of the scored blocks of a set of bands. Each iteration reads the bands again."""

    bands: dict[str, RasterBand]
    """The bands, by the name of the column that each provides."""
    rule: StoredRule
    coordinate_names: Sequence[str]
    """The model's names for x and y; an empty string for a coordinate that it does not use."""
    r_predictor: Callable[[Table], FloatArray] | None
    uses_model_policy: bool

    @property
    def reference_band(self) -> RasterBand:
        """The band that defines the grid, which all bands share."""
        return next(iter(self.bands.values()))

    def __iter__(self) -> Iterator[PixelBlock]:
        """Yield the blocks from the top, while a background thread reads one block ahead."""
        array_count = len(self.bands)
        if _has_fitted_model(self.rule):
            array_count *= _ARRAYS_PER_PREDICTOR
        windows = list(self.reference_band.iter_windows(array_count))
        with ThreadPoolExecutor(max_workers=1) as executor:
            pending_read = executor.submit(self._read_window, windows[0])
            for window, next_window in zip(windows, [*windows[1:], None], strict=True):
                columns = pending_read.result()
                if next_window is not None:
                    pending_read = executor.submit(self._read_window, next_window)
                yield self._score_window(window, columns)

    def _read_window(self, window: RasterWindow) -> dict[str, FloatArray]:
        return {name: band.read_window(window).ravel() for name, band in self.bands.items()}

    def _score_window(self, window: RasterWindow, columns: dict[str, FloatArray]) -> PixelBlock:
        """Score `columns`, the flattened values of each band in `window`."""
        has_data = np.logical_and.reduce([is_not_nan(values) for values in columns.values()])
        if any(self.coordinate_names):
            columns |= self._compute_coordinates(window)
        arrays = {name: from_numpy(values) for name, values in columns.items()}
        table = self._build_table(arrays, partial(_locate_pixel, window))

        if _has_fitted_model(self.rule):
            scores = self._predict_pixels(window, columns, has_data)
            inputs = columns
        else:
            scores, inputs = self._read_predictions(table, columns)
        if self.uses_model_policy and self.rule.ranges:
            scores = np.where(find_out_of_range_rows(inputs, self.rule), np.nan, scores)
        cost_fp = read_cost(table, self.rule.cost_fp, strict=False)
        cost_fn = read_cost(table, self.rule.cost_fn, strict=False)
        if isinstance(cost_fp, np.ndarray) or isinstance(cost_fn, np.ndarray):
            scores = np.where(np.isnan(cost_fp + cost_fn), np.nan, scores)
        return PixelBlock(window[0], has_data, scores, cost_fp, cost_fn)

    def _compute_coordinates(self, window: RasterWindow) -> dict[str, FloatArray]:
        """Return the coordinates that the model uses, at the center of each pixel."""
        (row_start, row_stop), (_, width) = window
        column_centers, row_centers = np.meshgrid(
            np.arange(width) + 0.5, np.arange(row_start, row_stop) + 0.5
        )
        transform = self.reference_band.dataset.transform
        coordinates = transform @ (column_centers.ravel(), row_centers.ravel())
        pairs = zip(self.coordinate_names, coordinates, strict=True)
        return {name: values for name, values in pairs if name}

    def _predict_pixels(
        self, window: RasterWindow, columns: dict[str, FloatArray], has_data: BoolArray
    ) -> FloatArray:
        """Predict with the formula or the R model, on the pixels that have data only."""
        scores = np.full(len(has_data), np.nan)
        pixel_indices = np.flatnonzero(has_data)
        if not len(pixel_indices):
            return scores
        table = self._build_predictor_table(window, columns, pixel_indices)
        if self.r_predictor is not None:
            scores[pixel_indices] = self.r_predictor(table)
        else:
            scores[pixel_indices] = compute_rule_scores(table, self.rule, match_case=False)[0]
        return scores

    def _build_predictor_table(
        self, window: RasterWindow, columns: dict[str, FloatArray], pixel_indices: IntArray
    ) -> Table:
        """Build a table of the pixels at `pixel_indices`, with labels for categorical bands."""
        numeric_columns = self.rule.numeric_input_columns
        arrays = {}
        for name, values in columns.items():
            if name in self.bands:
                use_labels = name not in numeric_columns
                band = self.bands[name]
                arrays[name] = band.to_column(values[pixel_indices], use_labels=use_labels)
            else:
                arrays[name] = from_numpy(values[pixel_indices])
        return self._build_table(
            arrays, lambda row_index: _locate_pixel(window, int(pixel_indices[row_index]))
        )

    def _build_table(
        self, arrays: dict[str, ArrowArray], locate_row: Callable[[int], str]
    ) -> Table:
        columns = {index: pa.chunked_array([array]) for index, array in enumerate(arrays.values())}
        return Table(self.reference_band.path.name, list(arrays), columns, locate_row)

    def _read_predictions(
        self, table: Table, columns: dict[str, FloatArray]
    ) -> tuple[FloatArray, dict[str, FloatArray]]:
        """Read the band of probabilities or scores, and report invalid values as pixels."""
        try:
            return compute_rule_scores(table, self.rule, match_case=False)
        except InputError:
            name = str(self.rule.column)
            description = describe_invalid_pixels(columns[name], self.rule, table.locate_row)
            if description is None:
                raise
            raise InputError(
                f"A block of {self.bands[name].path.name} has {description} "
                "If that value means no data, declare it as the file's nodata value."
            ) from None


def is_not_nan(values: FloatArray) -> BoolArray:
    """Return `~np.isnan(values)`, in one pass over the array."""
    mask: BoolArray = np.equal(values, values)
    return mask


def _has_fitted_model(rule: StoredRule) -> bool:
    """Return whether `rule` computes its scores from predictors, rather than reading them."""
    return rule.formula is not None or rule.r_model is not None


def _locate_pixel(window: RasterWindow, pixel_index: int) -> str:
    """Format the 1-based raster position of the pixel at flat `pixel_index` in `window`."""
    (row_start, _), (_, width) = window
    row_offset, column_index = divmod(pixel_index, width)
    return f"the pixel in row {row_start + row_offset + 1:,}, column {column_index + 1:,}"
