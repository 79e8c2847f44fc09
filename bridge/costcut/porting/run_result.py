"""Hold the results of all pairs in one run of check-port."""

import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from costcut.base.errors import CostcutError, ExitCode
from costcut.base.version import VERSION
from costcut.porting.certificate_json import serialize_check
from costcut.porting.certificate_view import RunView
from costcut.porting.pair_result import PortCheckResult
lazy from costcut.report.templating import get_template_environment


@dataclass(frozen=True)
class PortRun:
    """The results of one run. Its string form is the terminal report."""

    checks: list[PortCheckResult]
    failures: dict[str, CostcutError]
    """The error of each pair that could not be checked, by pair name."""
    command: str = ""
    created_at: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC")

    def __str__(self) -> str:
        # Do not collapse whitespace in values, since it can be the difference being reported.
        environment = get_template_environment(autoescape=False).overlay(finalize=None)
        return environment.get_template("port.txt").render(run=self).strip()

    @property
    def versions(self) -> dict[str, str]:
        """The versions of costcut and Python."""
        return {"costcut": VERSION, "Python": platform.python_version()}

    @property
    def exit_code(self) -> ExitCode:
        """MISMATCH if a check does not pass, else the highest exit code among the failures."""
        if not all(check.is_passing for check in self.checks):
            return ExitCode.MISMATCH
        return max((error.exit_code for error in self.failures.values()), default=ExitCode.SUCCESS)

    @cached_property
    def view(self) -> RunView:
        """The view model for the templates."""
        return RunView(self.checks, len(self.failures), self.versions)

    def to_json(self) -> dict[str, object]:
        """Return the content of certificate.json."""
        pairs = [serialize_check(check) for check in self.checks]
        for name, error in self.failures.items():
            pairs.append({"name": name, "status": "not_checked", "reason": str(error)})
        return {
            "versions": self.versions,
            "made": self.created_at,
            "command": self.command,
            "pairs": pairs,
        }
