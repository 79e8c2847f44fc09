"""The input of the evaluate and cross-check stages."""

from dataclasses import dataclass

from costcut.config.settings import Settings
from costcut.dataset.group_data import GroupedData
from costcut.dataset.sources import DataSources
from costcut.dataset.streaming.aggregated_table import AggregatedTable
from costcut.inference.deployed_result import DeployedResult
from costcut.monitoring.job_state import JobState
lazy from costcut.monitoring.monitoring_data import MonitoringData

type MonitoringByGroup = dict[str | None, dict[str, MonitoringData]]


@dataclass(frozen=True, kw_only=True)
class PreparedData:
    """Validated, grouped and weighted data, with its provenance."""

    settings: Settings
    sources: DataSources
    groups: GroupedData
    monitoring_data: MonitoringByGroup
    """By group and model, for monitored groups. If no group is evaluable, all are pending."""
    outcome_column: str
    event_label: str
    sha256: str | None
    row_count: int
    filtered_row_count: int
    """The rows that the `where` option excluded."""
    deployed_result: DeployedResult | None
    job_state: JobState | None
    aggregated_table: AggregatedTable | None

    def get_monitoring_data(self, group: str | None, model_name: str) -> MonitoringData | None:
        """Return the monitoring data of one model in one group, or None if it is not monitored."""
        return self.monitoring_data.get(group, {}).get(model_name)
