"""A large table, aggregated by stratum and score bin."""

from dataclasses import dataclass

from costcut.dataset.dataset_settings import DatasetSettings
from costcut.io.table import Table
from costcut.stats.arrays import FloatArray
from costcut.stats.samples.bin_edges import BinEdges


@dataclass(frozen=True)
class AggregatedTable:
    """A large table, with one row for each occupied combination of stratum and score bins."""

    table: Table
    settings: DatasetSettings
    """The options with which to read `table`."""
    bin_edges: dict[str, BinEdges]
    filtered_row_count: int
    sampled_rows: Table
    aggregated_sample: Table
    """`sampled_rows` aggregated in the same way, for the cross-check in R."""
    head_scores: FloatArray
    """The first model's first scores, by which a job recognizes a later, longer log."""
