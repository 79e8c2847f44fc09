"""Simulated survey data, for the demo command and the sample report."""

from functools import cached_property

lazy import numpy as np

lazy from costcut.io.file_source import FileSource
lazy from costcut.io.read_options import ReadOptions
lazy from costcut.io.table import Table

DEMO_OPTIONS = {
    "outcome": "owl",
    "prob": "chance",
    "cost_ratio": 4,
    "terms": "site,survey,nest",
    "title": "Where to survey for owl nests",
    "volume": 5000,
    "cost_note": "The data is simulated, and this ratio is only an example.",
}

# The distribution of the log-odds against a nest.
_LOG_ODDS_MEAN = 1.9
_LOG_ODDS_STANDARD_DEVIATION = 1.5


class DemoSource:
    """A data source that simulates its CSV file on first use.

    The delay lets R and the worker processes start before numpy is imported.
    """

    name = "simulated-owls.csv"

    @property
    def sha256(self) -> str:
        """The SHA-256 digest of the simulated file."""
        return self._file_source.sha256

    def read_table(self, options: ReadOptions) -> Table:
        """Read the columns that `options` select."""
        return self._file_source.read_table(options)

    @cached_property
    def _file_source(self) -> FileSource:
        return FileSource.from_bytes(self.name, simulate_sites_csv())


def simulate_sites_csv(site_count: int = 2000, seed: int = 12) -> bytes:
    """Simulate a CSV file of sites, with the probabilities of a perfectly calibrated model."""
    rng = np.random.default_rng(seed)
    log_odds_against = rng.normal(_LOG_ODDS_MEAN, _LOG_ODDS_STANDARD_DEVIATION, site_count)
    probabilities = (1 / (1 + np.exp(log_odds_against))).round(4)
    has_nest = rng.random(site_count) < probabilities
    lines = [
        f"{index + 1:04},{int(has_nest[index])},{probabilities[index]:.4f}\n"
        for index in range(site_count)
    ]
    return "".join(["site,owl,chance\n", *lines]).encode()
