"""The data sources of one analysis, opened."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import combine_digests, select_query
from costcut.config.input_settings import InputSettings
from costcut.io.data_source import DataSource
from costcut.validation.validated_source import open_validated_source

type DataInput = str | Path | DataSource


@dataclass(frozen=True)
class DataSources:
    """The table of predictions, and any separate tables of outcomes and of training rows."""

    data: DataSource
    outcomes: DataSource | None = None
    train: DataSource | None = None

    @classmethod
    def from_inputs(
        cls,
        data: DataInput,
        input_settings: InputSettings,
        overrides: Mapping[str, DataInput] | None = None,
    ) -> Self:
        """Open `data` and the tables that `input_settings` names.

        `overrides` replaces the "outcomes" or "train" path, for a table that is in memory.
        """
        inputs = {"data": data, "outcomes": input_settings.outcomes, "train": input_settings.train}
        inputs |= overrides or {}
        locations = [value for value in inputs.values() if isinstance(value, str | Path)]
        query = input_settings.query
        if query and not locations:
            raise InputError(
                f"{format_option('query')} requires a database; got {quote_text(query)} with "
                "in-memory data. Give a database URL as the data, or omit the query."
            )
        sources = {}
        for role, value in inputs.items():
            if isinstance(value, str | Path):
                sources[role] = open_validated_source(value, select_query(value, locations, query))
            elif value is not None:
                sources[role] = value
        return cls(**sources)

    @property
    def evaluation_sources(self) -> list[DataSource]:
        """The sources of the evaluation rows, which a result's provenance describes."""
        return [self.data] if self.outcomes is None else [self.data, self.outcomes]

    @property
    def name(self) -> str:
        """The display name of the evaluation sources."""
        return " and ".join(dict.fromkeys(source.name for source in self.evaluation_sources))


class BackgroundDigest:
    """The SHA-256 digest of the evaluation sources, computed on a thread while they are parsed."""

    def __init__(self, sources: DataSources) -> None:
        self._sources = sources
        self._future: Future[str | None] | None = None

    def start_hashing(self) -> Future[str | None]:
        """Start the computation, unless it has started, and return its future."""
        if self._future is None:
            executor = ThreadPoolExecutor(1)
            self._future = executor.submit(self._compute_digest)
            executor.shutdown(wait=False)
        return self._future

    def _compute_digest(self) -> str | None:
        """Return None if a source is in memory, and so has no digest."""
        digests = [source.sha256 for source in self._sources.evaluation_sources]
        return combine_digests(digests) if all(digests) else None
