"""Generation of a crontab entry, systemd units or a GitHub Actions workflow for a job file."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from costcut.base.errors import InputError, quote_path
from costcut.base.interface import format_option
from costcut.jobs.job_file import JobFile

# The minimum version in pyproject.toml's `requires-python`.
_WORKFLOW_PYTHON_VERSION = "3.15"
# Day of month, month and day of week.
_CRON_DATE_FIELDS_BY_PERIOD = frozendict(day="* * *", week="* * 1", month="1 * *")
_SYSTEMD_DATE_BY_PERIOD = frozendict(day="*-*-*", week="Mon *-*-*", month="*-*-01")
_SYSTEMD_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
_SYSTEM_PATH_DIRECTORIES = ("/usr/local/bin", "/usr/bin", "/bin")
_TIME_PATTERN = re.compile(r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)")


@dataclass(frozen=True)
class Schedule:
    """A recurring time at which to run a job file.

    There is one method for each scheduler, which returns file contents by file name.
    """

    job_file: JobFile
    period: str
    """One of "day", "week" and "month"."""
    hour: int
    minute: int

    @classmethod
    def from_options(cls, job_file: JobFile, period: str, time_of_day: str) -> Self:
        """Create a schedule that runs `job_file` once per `period`, at `time_of_day` (HH:MM)."""
        time_match = _TIME_PATTERN.fullmatch(time_of_day)
        if not time_match:
            raise InputError(
                f"{format_option('at')} must be a time from 00:00 to 23:59; "
                f"got {format_option('at', time_of_day)}. Write it as HH:MM, such as 06:30."
            )
        if re.search(r"[\x00-\x1f]", str(job_file.path)):
            raise InputError(
                "The path of a scheduled job file cannot contain a line break or another control "
                f"character; got {quote_path(job_file.path)}. Rename the file or directory."
            )
        return cls(job_file, period, int(time_match["hour"]), int(time_match["minute"]))

    def generate_cron_entry(self) -> dict[str, str]:
        """Generate a crontab entry. It is quiet, so that cron mails only failures and alerts."""
        command = " ".join(map(_quote_cron_argument, self._build_command()))
        return {"costcut.cron": f"{self._cron_expression} {command} --quiet\n"}

    def generate_systemd_units(self) -> dict[str, str]:
        """Generate a systemd service and its timer."""
        command = " ".join(map(_quote_systemd_argument, self._build_command()))
        unit_name = "costcut-" + re.sub(r"[^A-Za-z0-9_-]", "_", self.job_file.path.stem)
        calendar = f"{_SYSTEMD_DATE_BY_PERIOD[self.period]} {self.hour:02}:{self.minute:02}:00"
        return {
            f"{unit_name}.service": _SERVICE_TEMPLATE.format(command=command),
            f"{unit_name}.timer": _TIMER_TEMPLATE.format(period=self.period, calendar=calendar),
        }

    def generate_github_workflow(self) -> dict[str, str]:
        """Generate a GitHub Actions workflow that stores the job history on a branch."""
        repository_root = _find_repository_root(self.job_file.path.parent)
        job_file_path = _format_workflow_path(self.job_file.path, repository_root)
        output_directory = _format_workflow_path(self.job_file.output_directory, repository_root)
        if output_directory.startswith("..") or output_directory == ".":
            raise InputError(
                'For GitHub Actions, the job file\'s "out" must be a subdirectory of the '
                f"repository {quote_path(repository_root)}; got {quote_path(output_directory)} "
                'relative to it. Set "out" to a directory inside the repository.'
            )
        run_command = f"costcut run {shlex.quote('./' + job_file_path)}"
        workflow = _WORKFLOW_TEMPLATE.format(
            cron_expression=self._cron_expression,
            python_version=_WORKFLOW_PYTHON_VERSION,
            run_command=_quote_yaml_string(run_command),
            output_directory=_quote_yaml_string(output_directory),
        )
        return {"costcut.yml": workflow}

    @property
    def _cron_expression(self) -> str:
        return f"{self.minute} {self.hour} {_CRON_DATE_FIELDS_BY_PERIOD[self.period]}"

    def _build_command(self) -> list[str]:
        """Return a command that works in an empty environment, with this Python and this R."""
        r_executable = shutil.which("R")
        r_directories = [str(Path(r_executable).parent)] if r_executable else []
        search_path = os.pathsep.join(dict.fromkeys([*r_directories, *_SYSTEM_PATH_DIRECTORIES]))
        costcut_command = [sys.executable, "-P", "-X", "utf8", "-m", "costcut"]
        job_file_path = str(self.job_file.path)
        return ["/usr/bin/env", f"PATH={search_path}", *costcut_command, "run", job_file_path]


def _quote_cron_argument(argument: str) -> str:
    # cron reads an unescaped % as a newline. Not every cron removes the backslash, so it stays
    # outside the quotes, where the shell does.
    return "\\%".join(map(shlex.quote, argument.split("%")))


def _quote_systemd_argument(argument: str) -> str:
    return f'"{argument.translate(_SYSTEMD_ESCAPES)}"'


def _quote_yaml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _find_repository_root(directory: Path) -> Path:
    """Return the root of the Git repository that contains `directory`, or else `directory`."""
    for candidate in (directory, *directory.parents):
        if (candidate / ".git").exists():
            return candidate
    return directory


def _format_workflow_path(path: Path, repository_root: Path) -> str:
    """Return `path` relative to `repository_root`, and reject one that GitHub would evaluate."""
    relative_path = Path(os.path.relpath(path, repository_root)).as_posix()
    if "${{" in relative_path:
        raise InputError(
            'A path in a workflow cannot contain "${{", which GitHub evaluates as an expression; '
            f"got {quote_path(relative_path)}. Rename the file or directory."
        )
    return relative_path


_SERVICE_TEMPLATE = """\
[Unit]
Description=costcut reports

[Service]
Type=oneshot
ExecStart={command}
"""

_TIMER_TEMPLATE = """\
[Unit]
Description=costcut reports, every {period}

[Timer]
OnCalendar={calendar}
Persistent=true

[Install]
WantedBy=timers.target
"""

_WORKFLOW_TEMPLATE = """\
# Set the repository variable COSTCUT_SOURCE to what pip should install: costcut's git+ URL or path.
# The reports and their history are kept on the branch costcut-reports.
name: costcut reports
on:
  schedule:
    - cron: "{cron_expression}"
  workflow_dispatch:
concurrency: costcut-reports
permissions:
  contents: write
jobs:
  report:
    runs-on: ubuntu-latest
    env:
      OUT: {output_directory}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "{python_version}"
      - run: sudo apt-get update
      - run: sudo apt-get install -y libpangoft2-1.0-0 libharfbuzz-subset0 fonts-inter
      - run: |
          # pip would look up a value without a slash, such as costcut, in a package index.
          case "${{COSTCUT_SOURCE:?Set this repository variable}}" in
            */*) pip install "$COSTCUT_SOURCE" ;;
            *) pip install "./$COSTCUT_SOURCE" ;;
          esac
        env:
          COSTCUT_SOURCE: ${{{{ vars.COSTCUT_SOURCE }}}}
      - id: restore
        run: |
          mkdir -p "$OUT"
          kept=$(git ls-remote origin refs/heads/costcut-reports)
          if [ -n "$kept" ]; then
            git fetch --depth 1 origin costcut-reports:costcut-reports
            git archive -o "$RUNNER_TEMP/kept.tar" costcut-reports
            tar -xf "$RUNNER_TEMP/kept.tar" -C "$OUT"
          fi
      - run: {run_command}
      - id: keep
        if: always() && steps.restore.outcome == 'success'
        run: |
          export GIT_INDEX_FILE="$RUNNER_TEMP/index" GIT_DIR="$PWD/.git" GIT_WORK_TREE=.
          cd "$OUT"
          git add --all --force .
          last=$(git rev-parse --verify --quiet refs/heads/costcut-reports || true)
          made=$(git -c user.name=costcut -c user.email=costcut@users.noreply.github.com \\
            commit-tree ${{last:+-p "$last"}} -m "Reports" "$(git write-tree)")
          git push origin "$made:refs/heads/costcut-reports"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: reports
          path: {output_directory}
"""
