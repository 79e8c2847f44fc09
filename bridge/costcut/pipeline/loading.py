"""The read, validate and dataset stages: from data sources to typed arrays."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError
from costcut.base.interface import format_option
from costcut.base.workers import progress_logger
from costcut.config.settings import Settings
from costcut.dataset.columns import Dataset
from costcut.dataset.dataset_builder import read_datasets
from costcut.dataset.dataset_settings import DatasetSettings
from costcut.dataset.loading import TableLoader, TableLoaders
from costcut.dataset.sources import BackgroundDigest, DataSources
from costcut.dataset.streaming.aggregated_table import AggregatedTable
from costcut.dataset.streaming.large_tables import aggregate_if_large
from costcut.inference.deployed_result import DeployedResult
from costcut.io.arrow_arrays import from_numpy
from costcut.io.data_source import DataSource
from costcut.io.numeric_columns import read_frequencies
from costcut.io.read_options import ReadOptions
from costcut.io.table import Table
from costcut.schema.analysis import Analysis
from costcut.validation.row_removal import drop_totals_rows
lazy from costcut.formula.terms import parse_formula
lazy from costcut.geo.points import wrap_reader_with_rasters
lazy from costcut.rbridge.saved_model import RModel, open_r_model


@dataclass(frozen=True)
class LoadedData:
    """The validated data of one analysis, before it is split into groups."""

    settings: Settings
    """With the outcome, reference system and period that the data determined."""
    sources: DataSources
    dataset: Dataset
    training_dataset: Dataset | None
    deployed_result: DeployedResult | None
    aggregated_table: AggregatedTable | None = None
    """Present if the table was too large to read whole."""
    sha256: Future[str | None] | None = None


def load_data(
    sources: DataSources,
    settings: Settings,
    deployed_analysis: Analysis | None = None,
    executor: Executor | None = None,
) -> LoadedData:
    """Read and validate `sources`, aggregating a large table's partitions on `executor`.

    `deployed_analysis` is a job's deployed result. The `deployed` option takes precedence.
    """
    progress_logger.info("Reading %s", sources.data.name)
    digest = BackgroundDigest(sources)
    with _open_r_models(settings) as r_models:
        settings = _infer_outcome_option(settings, list(r_models.values()))
        deployed_result = DeployedResult.from_settings(settings, deployed_analysis)
        loaders = _build_table_loaders(sources, settings)
        dataset_settings = _get_dataset_settings(settings)
        # Hashing starts only once a large table is accepted, so that a rejection is quick.
        aggregated = aggregate_if_large(
            sources.data, dataset_settings, deployed_result, executor, digest.start_hashing
        )
        sha256 = digest.start_hashing()
        if aggregated is None:
            dataset, training = read_datasets(loaders, dataset_settings, r_models, deployed_result)
        else:
            loaders = replace(loaders, data=lambda _: aggregated.table)
            dataset, training = read_datasets(
                loaders, aggregated.settings, r_models, deployed_result
            )
            dataset = replace(
                dataset,
                bin_edges=aggregated.bin_edges,
                filtered_row_count=aggregated.filtered_row_count,
            )
    # Return the file's Arrow buffers to the system, for numpy to use.
    pa.default_memory_pool().release_unused()
    if dataset.spatial_blocks:
        settings = settings.replace_options(crs=dataset.spatial_blocks.crs)
    if dataset.calendar:
        settings = settings.replace_options(period=dataset.calendar.unit)
    return LoadedData(settings, sources, dataset, training, deployed_result, aggregated, sha256)


def load_subsample(
    sources: DataSources,
    settings: Settings,
    deployed_result: DeployedResult | None,
    row_count: int,
) -> LoadedData:
    """Read and validate a simple random sample of at most `row_count` rows of `sources`."""
    loaders = _build_table_loaders(sources, settings)
    read_sample = partial(_read_random_rows, loaders.data, settings.design.count, row_count)
    loaders = replace(loaders, data=read_sample)
    dataset_settings = _get_dataset_settings(settings)
    with _open_r_models(settings) as r_models:
        dataset, training = read_datasets(loaders, dataset_settings, r_models, deployed_result)
    return LoadedData(settings, sources, dataset, training, deployed_result)


def _get_dataset_settings(settings: Settings) -> DatasetSettings:
    return DatasetSettings(settings.input, settings.cost, settings.design, settings.monitoring)


@contextmanager
def _open_r_models(settings: Settings) -> Iterator[dict[str, RModel]]:
    """Load each saved R model in its own process, and yield them by model name."""
    with ExitStack() as stack:
        yield {
            Path(path).stem: stack.enter_context(
                open_r_model(path, settings.r.r_timeout, settings.input.horizon)
            )
            for path in settings.input.r_model
        }


def _infer_outcome_option(settings: Settings, r_models: list[RModel]) -> Settings:
    """Default the outcome to the response column that all `r_models` were fitted to."""
    if settings.input.outcome or settings.input.formula:
        return settings
    responses = {name for model in r_models for name in model.response_columns}
    if len(responses) != 1 or not all(model.is_response_untransformed for model in r_models):
        raise InputError(
            f"{format_option('outcome')} is required, since the R models do not share one "
            "untransformed response column. Name the outcome column."
        )
    return settings.replace_options(outcome=responses.pop())


def _build_table_loaders(sources: DataSources, settings: Settings) -> TableLoaders:
    """Return the sources' readers. Those of predictors add the rasters' values at each point."""

    def build_predictor_loader(source: DataSource) -> TableLoader:
        if not settings.design.raster:
            return source.read_table
        formulas = settings.input.formulas_by_name.values()
        has_dot = any(parse_formula(text).has_dot for text in formulas)
        return wrap_reader_with_rasters(
            source.read_table, settings.design, include_all_bands=has_dot
        )

    return TableLoaders(
        data=build_predictor_loader(sources.data),
        train=None if sources.train is None else build_predictor_loader(sources.train),
        outcomes=None if sources.outcomes is None else sources.outcomes.read_table,
    )


def _read_random_rows(
    loader: TableLoader, frequency_column: str | None, row_count: int, read_options: ReadOptions
) -> Table:
    """Sample `row_count` rows, or thin the frequencies binomially to about that total."""
    table = loader(read_options)
    generator = np.random.default_rng(0)
    if frequency_column is None:
        indices = generator.choice(len(table), min(len(table), row_count), replace=False)
        return table.take_rows(np.sort(indices))
    table = drop_totals_rows(table, read_options.roles)
    frequencies = read_frequencies(table, frequency_column)
    sampling_rate = min(row_count / frequencies.sum(), 1)
    thinned = generator.binomial(frequencies, sampling_rate)
    return table.with_column(frequency_column, from_numpy(thinned))
