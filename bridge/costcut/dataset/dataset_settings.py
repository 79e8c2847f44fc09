"""The option groups that determine a dataset."""

from dataclasses import dataclass

from costcut.config.cost_settings import CostSettings
from costcut.config.design_settings import DesignSettings
from costcut.config.input_settings import InputSettings
from costcut.config.monitoring_settings import MonitoringSettings


@dataclass(frozen=True)
class DatasetSettings:
    """The option groups of the read, validate and dataset stages."""

    input: InputSettings
    cost: CostSettings
    design: DesignSettings
    monitoring: MonitoringSettings

    @property
    def prediction_columns(self) -> tuple[str, ...]:
        """The columns of probabilities, followed by those of scores."""
        return (*self.input.prob, *self.input.score)

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The join key's columns in the table of predictions."""
        return tuple(name for name, _ in self.input.id)

    @property
    def baseline_column_name(self) -> str | None:
        """The column of the baseline's decisions, if there is one."""
        return self.input.baseline_column[0] if self.input.baseline_column else None

    @property
    def time_and_baseline_columns(self) -> tuple[str, ...]:
        """The columns of survival times, dates and baseline decisions."""
        return drop_none(self.input.time, self.monitoring.date, self.baseline_column_name)


def drop_none(*names: str | None) -> tuple[str, ...]:
    """Return the `names` that are not None."""
    return tuple(name for name in names if name is not None)
