"""The action raster, written one block at a time, and its summary."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.base.errors import InputError, format_list, format_suggestion
from costcut.base.interface import format_option
from costcut.base.workers import progress_logger
from costcut.config.cost_settings import CostSettings
from costcut.config.scoring_settings import ScoringSettings
from costcut.config.settings import Settings
from costcut.config.terms import Terms, parse_terms
from costcut.geo.gdal import import_geo_module, parse_crs
from costcut.geo.pixel_geometry import PixelGeometry, measure_pixel_geometry
from costcut.geo.rasters import RasterBand, open_bands
from costcut.inference.rule_selection import SelectedRule, select_rules
from costcut.io.column_names import find_column_indices, normalize_name
from costcut.schema.analysis import Analysis
from costcut.schema.stored_rule import StoredRule
from costcut.scoring.drift_checks import check_score_scale, describe_score_drift
from costcut.scoring.maps.pixel_capacity import PixelCapacity
from costcut.scoring.maps.pixel_scorer import (
    PixelBlock,
    PixelScorer,
    get_rule_inputs,
    is_not_nan,
    match_bands,
)
from costcut.scoring.maps.raster_checks import (
    check_latitude_bounds,
    check_predictor_crs,
    check_probability_units,
    check_scored_proportion,
)
from costcut.scoring.maps.tile_totals import TileTotals
from costcut.stats.arrays import BoolArray, FloatArray
lazy from costcut.scoring.r_predictor import open_r_predictor

SKIP_CODE = 0
ACT_CODE = 1
NOT_SCORED_CODE = 254
NO_DATA_CODE = 255
COLORS_BY_CODE = {
    SKIP_CODE: (222, 227, 235),
    ACT_CODE: (11, 92, 173),
    NOT_SCORED_CODE: (120, 96, 140),
}

_OPAQUE_ALPHA = 255
_TRANSPARENT_COLOR = (0, 0, 0, 0)
_GEOTIFF_OPTIONS = frozendict(
    compress="deflate",
    zlevel=4,
    num_threads="all_cpus",
    tiled=True,
    blockxsize=256,
    blockysize=256,
    bigtiff="if_safer",
)
_SCORE_SAMPLE_SIZE = 100_000
_MAX_LISTED_GROUPS = 15


@dataclass(frozen=True)
class RasterSummary:
    """The totals of an action raster, and the inputs that produced it."""

    analysis: Analysis
    selected_rule: SelectedRule
    file_names: list[str]
    """Names of the input rasters."""
    tile_totals: TileTotals
    pixel_geometry: PixelGeometry | None
    """None without a coordinate reference system."""
    axis_directions: tuple[int, int]
    """1 for each axis, or -1 if rows run south to north or columns run east to west."""
    cost_ratios: tuple[float, float] | None
    """Low and high cost ratio of the sensitivity analysis; None if there is none.

    With per-pixel costs, they act as multipliers of the false-negative cost.
    """
    capacity: int | None
    """The capacity, if it excluded any pixel."""
    notes: list[str]

    @property
    def metrics(self) -> dict[str, float | None]:
        """The pixel counts, areas and expected events, by output column name."""
        data_count = self._sum_measure("data")
        events_inside = self._sum_measure("events_acted")
        return {
            "cells": data_count,
            "cells_acted_on": self._sum_measure("act"),
            "cells_not_scored": data_count - self._sum_measure("scored"),
            "km2": self._compute_area_km2("data"),
            "km2_acted_on": self._compute_area_km2("act"),
            "share_acted_on": self._compute_area_fraction("act"),
            "share_depending_on_ratio": (
                self._compute_area_fraction("act_depends")
                + self._compute_area_fraction("skip_depends")
            ),
            "events_inside": events_inside,
            "events_outside": max(self._sum_measure("events") - events_inside, 0),
        }

    def _sum_measure(self, measure: str) -> float:
        return float(self.tile_totals.sums[measure].sum())

    def _compute_area_km2(self, measure: str) -> float | None:
        if self.pixel_geometry is None:
            return None
        return float((self.tile_totals.sums[measure] * self.pixel_geometry.areas_km2).sum())

    def _compute_area_fraction(self, measure: str) -> float:
        """Return the fraction of the area with data, counting pixels if areas are unknown."""
        area = self._compute_area_km2(measure) or self._sum_measure(measure)
        total_area = self._compute_area_km2("data") or self._sum_measure("data")
        return area / total_area


def write_action_raster(
    analysis: Analysis,
    raster_locations: Sequence[str | Path],
    output_paths: dict[str, Path],
    settings: Settings,
    model: str | None,
    rule: str | None,
    model_directories: Sequence[Path],
) -> RasterSummary:
    """Score the rasters, and write the decisions to `output_paths["act"]`.

    If `output_paths` has the key "gain", write the expected gains to that path too.
    """
    _check_raster_options(settings.cost, settings.scoring)
    analysis_settings = analysis.parsed_settings
    capacity = settings.cost.capacity
    selected_rule = _select_group_rule(select_rules(analysis, model, rule), settings.scoring.group)
    selected_rule = selected_rule.with_scale(settings.input.scale)
    uses_model_policy = selected_rule.rule.policy == "model"
    if capacity is not None and not uses_model_policy:
        raise InputError(
            f"{format_option('capacity', capacity)} ranks pixels by the model, which the result "
            f"does not recommend. To rank them anyway, add {format_option('rule', 'cost')}."
        )
    stored_rule = selected_rule.result.rule
    coordinate_names = _match_coordinate_names(stored_rule, analysis_settings.design.coords)

    with ExitStack() as stack:
        all_bands = stack.enter_context(open_bands(raster_locations))
        bands = match_bands(all_bands, stored_rule, coordinate_names)
        r_predictor = None
        if stored_rule.r_model:
            r_predictor = stack.enter_context(
                open_r_predictor(
                    stored_rule.r_model,
                    settings.input.r_model,
                    model_directories,
                    settings.r.r_timeout,
                )
            )
        scorer = PixelScorer(bands, stored_rule, coordinate_names, r_predictor, uses_model_policy)
        dataset = scorer.reference_band.dataset
        crs = _resolve_crs(scorer.reference_band, settings.design.crs)
        if crs:
            check_predictor_crs(crs, analysis_settings.design.crs, coordinate_names)
            check_latitude_bounds(scorer.reference_band, crs)

        pixel_capacity = None
        if capacity is not None:
            pixel_capacity = PixelCapacity(scorer, selected_rule.rule, capacity)
        is_capacity_binding = pixel_capacity is not None and pixel_capacity.is_binding
        cost_ratios = None
        if not is_capacity_binding:
            cost_ratios = _get_sensitivity_ratios(selected_rule, analysis_settings.cost)

        terms = parse_terms(analysis_settings.report.terms)
        action_file, gain_file = _create_output_files(stack, output_paths, dataset, crs, terms)
        tile_totals = TileTotals(dataset.shape)
        writer = _BlockWriter(
            selected_rule, pixel_capacity, cost_ratios, tile_totals, action_file, gain_file
        )
        score_sample = writer.write_blocks(scorer)

        check_scored_proportion(tile_totals, list(bands))
        if uses_model_policy:
            check_score_scale(score_sample, selected_rule.result)
            if settings.input.scale is None:
                check_probability_units(score_sample, stored_rule, tile_totals, list(bands))
        return RasterSummary(
            analysis=analysis,
            selected_rule=selected_rule,
            file_names=list(dict.fromkeys(band.path.name for band in bands.values())),
            tile_totals=tile_totals,
            pixel_geometry=_measure_tile_geometry(dataset, crs, tile_totals),
            axis_directions=_get_axis_directions(dataset, crs),
            cost_ratios=cost_ratios,
            capacity=capacity if is_capacity_binding else None,
            notes=_build_notes(score_sample, selected_rule),
        )


@dataclass(frozen=True)
class _BlockWriter:
    """A writer of each block's decisions, which also accumulates the tile totals."""

    selected_rule: SelectedRule
    pixel_capacity: PixelCapacity | None
    cost_ratios: tuple[float, float] | None
    tile_totals: TileTotals
    action_file: Any
    gain_file: Any | None

    def write_blocks(self, scorer: PixelScorer) -> FloatArray:
        """Write every block of `scorer`, and return a systematic sample of the scores."""
        height, width = self.tile_totals.raster_shape
        # An odd stride does not alias with an even width.
        stride = (height * width // _SCORE_SAMPLE_SIZE) | 1
        samples = []
        for block in scorer:
            progress_logger.info("Row %d of %d", block.row_range[0], height)
            self._write_block(block)
            samples.append(block.scores[::stride].copy())  # A view would keep the block alive.
        return np.concatenate(samples)

    def _write_block(self, block: PixelBlock) -> None:
        rule = self.selected_rule.rule
        is_scored = is_not_nan(block.scores)
        decisions = rule.compute_decisions(block.scores, block.cost_fp, block.cost_fn) & is_scored
        if self.pixel_capacity is not None:
            decisions = self.pixel_capacity.select_pixels(block, decisions)
        self._add_tile_totals(block, is_scored, decisions)

        codes = _encode_decisions(decisions, is_scored, block.has_data)
        _write_rows(self.action_file, block.row_range, codes)
        if self.gain_file is not None:
            gains = rule.compute_expected_gain(block.scores, block.cost_fp, block.cost_fn)[1]
            _write_rows(self.gain_file, block.row_range, gains.astype(np.float32))

    def _add_tile_totals(
        self, block: PixelBlock, is_scored: BoolArray, decisions: BoolArray
    ) -> None:
        rule = self.selected_rule.rule
        # np.fmax replaces NaN with 0.
        probabilities = np.fmax(rule.calibrator.predict_probabilities(block.scores), 0)
        values_by_measure: dict[str, FloatArray | BoolArray] = {
            "data": block.has_data,
            "scored": is_scored,
            "act": decisions,
            "events": probabilities,
            "events_acted": probabilities * decisions,
        }
        if self.cost_ratios is not None:
            # Without a fixed cutoff, the rule derives its threshold from the costs.
            threshold_rule = replace(rule, cutoff=None)
            cost_fn_per_ratio = block.cost_fn / self.selected_rule.result.ratio
            low_ratio_decisions, high_ratio_decisions = (
                threshold_rule.compute_decisions(
                    block.scores, block.cost_fp, cost_fn_per_ratio * cost_ratio
                )
                for cost_ratio in self.cost_ratios
            )
            # On booleans, a > b is a & ~b in one pass.
            values_by_measure["act_depends"] = decisions > low_ratio_decisions
            values_by_measure["skip_depends"] = high_ratio_decisions > decisions
        for measure, values in values_by_measure.items():
            self.tile_totals.add_block(measure, block.row_range[0], values)


def _check_raster_options(cost_settings: CostSettings, scoring_settings: ScoringSettings) -> None:
    table_options = {
        "budget": cost_settings.budget,
        "audit": scoring_settings.audit,
        "holdout": scoring_settings.holdout,
    }
    for name, value in table_options.items():
        if value:
            raise InputError(
                f"{format_option(name, value)} applies only to a table. Remove it: the only limit "
                f"that a raster accepts is {format_option('capacity')}."
            )


def _select_group_rule(selected_rules: list[SelectedRule], group: str | None) -> SelectedRule:
    """Return the rule of `group`, which may be None if there is only one rule."""
    selected_rule = selected_rules[0]
    if group is not None or len(selected_rules) > 1:
        group_names = [str(candidate.result.group) for candidate in selected_rules]
        indices = find_column_indices(group_names, group or "")
        if not indices:
            received = "" if group is None else f"; got {format_option('group', group)}"
            raise InputError(
                f"A map applies the rule of one group{received}."
                f"{format_suggestion(group or '', group_names)} Set {format_option('group')} to "
                f"one of {format_list(group_names, _MAX_LISTED_GROUPS)}."
            )
        selected_rule = selected_rules[indices[0]]
    if selected_rule.baseline_column:
        raise InputError(
            "The result recommends keeping the baseline policy, which is a column and cannot be "
            f"mapped. To map the model's rule, add {format_option('rule', 'cost')}."
        )
    return selected_rule


def _match_coordinate_names(rule: StoredRule, coordinate_columns: Sequence[str]) -> list[str]:
    """Return the model's name for each of `coordinate_columns`, or "" if it does not use it."""
    inputs_by_key = {normalize_name(name): name for name in get_rule_inputs(rule)}
    return [inputs_by_key.get(normalize_name(name), "") for name in coordinate_columns]


def _resolve_crs(band: RasterBand, default_crs: str | None) -> Any:
    """Return the coordinate reference system of `band`, or else `default_crs`, or else None."""
    if band.dataset.crs:
        return band.dataset.crs
    if default_crs:
        return parse_crs(default_crs) or None
    return None


def _get_sensitivity_ratios(
    selected_rule: SelectedRule, cost_settings: CostSettings
) -> tuple[float, float] | None:
    """Return the stated range of cost ratios, or else half and double the stated ratio.

    Return None if the rule's cutoff does not depend on the costs.
    """
    result = selected_rule.result
    if selected_rule.rule != result.rule.model_rule or result.rule.follows == "baseline":
        return None
    return cost_settings.cost_ratio_range or (result.ratio / 2, result.ratio * 2)


def _create_output_files(
    stack: ExitStack, output_paths: dict[str, Path], dataset: Any, crs: Any, terms: Terms
) -> tuple[Any, Any | None]:
    """Create the action raster and any gain raster on the grid of `dataset`, within `stack`."""
    action_file = stack.enter_context(
        _create_geotiff(output_paths["act"], dataset, crs, dtype="uint8", nodata=NO_DATA_CODE)
    )
    action_file.set_band_description(1, "act")
    colormap = {code: (*color, _OPAQUE_ALPHA) for code, color in COLORS_BY_CODE.items()}
    action_file.write_colormap(1, colormap | {NO_DATA_CODE: _TRANSPARENT_COLOR})
    labels = {SKIP_CODE: terms.skip, ACT_CODE: terms.do, NOT_SCORED_CODE: "not scored"}
    action_file.update_tags(1, **{str(code): label for code, label in labels.items()})
    if "gain" not in output_paths:
        return action_file, None

    gain_file = stack.enter_context(
        _create_geotiff(output_paths["gain"], dataset, crs, dtype="float32", nodata=np.nan)
    )
    gain_file.set_band_description(1, "expected_gain")
    return action_file, gain_file


def _create_geotiff(path: Path, dataset: Any, crs: Any, *, dtype: str, nodata: float) -> Any:
    return import_geo_module("rasterio").open(
        path,
        "w",
        driver="GTiff",
        width=dataset.width,
        height=dataset.height,
        count=1,
        crs=crs,
        transform=dataset.transform,
        dtype=dtype,
        nodata=nodata,
        **_GEOTIFF_OPTIONS,
    )


def _encode_decisions(
    decisions: BoolArray, is_scored: BoolArray, has_data: BoolArray
) -> NDArray[np.uint8]:
    """Return the code of each pixel, by arithmetic, which is faster than masked assignment."""
    codes = (~is_scored).view(np.uint8) * np.uint8(NOT_SCORED_CODE)
    codes += decisions.view(np.uint8)
    # A pixel without data is not scored either, and NO_DATA_CODE is NOT_SCORED_CODE + 1.
    codes += (~has_data).view(np.uint8)
    return codes


def _write_rows(file: Any, row_range: tuple[int, int], values: NDArray[Any]) -> None:
    file.write(values.reshape(1, -1, file.width), window=(row_range, (0, file.width)))


def _measure_tile_geometry(dataset: Any, crs: Any, tile_totals: TileTotals) -> PixelGeometry | None:
    """Measure the pixel at the center of each tile, or return None if `crs` is local or None."""
    if not crs or not (crs.is_geographic or crs.is_projected):
        return None
    row_centers = tile_totals.compute_centers(axis=0)
    column_centers = tile_totals.compute_centers(axis=1)
    return measure_pixel_geometry(dataset, crs, row_centers, column_centers)


def _get_axis_directions(dataset: Any, crs: Any) -> tuple[int, int]:
    # A raster that is not georeferenced has a positive row step, but is stored top row first.
    row_direction = -1 if dataset.transform.e > 0 and crs else 1
    column_direction = -1 if dataset.transform.a < 0 else 1
    return row_direction, column_direction


def _build_notes(score_sample: FloatArray, selected_rule: SelectedRule) -> list[str]:
    rule = selected_rule.rule
    risk_scores = rule.to_risk_scores(score_sample)
    drift_note = describe_score_drift(risk_scores, selected_rule.result, rule.direction)
    return [note for note in (selected_rule.explanation, drift_note) if note]
