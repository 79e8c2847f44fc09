"""Parsing and validation of a job file. Its errors spell options as TOML keys."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from costcut.base.errors import InputError, format_list, format_suggestion, quote_path, quote_text
from costcut.base.interface import Interface, format_flag, format_option, use_interface
from costcut.base.locations import expand_glob, is_raster, is_url
from costcut.config.conflicts import check_analysis_options
from costcut.config.option_specs import declare_option, get_option_specs, parse_options, read_toml
from costcut.config.parsers import (
    make_choice_parser,
    parse_finite_number,
    parse_nonnegative_integer,
    parse_path,
    parse_positive_number,
    parse_text,
)
from costcut.config.settings import Settings
from costcut.jobs.file_ordering import find_last_modified, find_newest_by_name
from costcut.jobs.history import JobRun
from costcut.jobs.job_alerts import SECONDS_PER_DAY
lazy from costcut.inference.deployed_result import merge_deployed_options

type TomlTable = dict[str, Any]

INDEX_FILENAME = "index.html"

_TOP_LEVEL_KEYS = ("out", "notify", "defaults", "report")
# A job that sets a key on one side of a pair does not inherit the other side from [defaults].
_ALTERNATIVE_KEYS = (
    ({"cost_ratio"}, {"cost_fp", "cost_fn"}),
    ({"capacity"}, {"budget", "action_cost"}),
)
# Options whose value is either a column name or the path of a raster.
_PREDICTION_KEYS = ("prob", "score")
_MAX_NAME_LENGTH = 100
_NAME_PATTERN = re.compile(rf"\w[\w\-. ]{{0,{_MAX_NAME_LENGTH - 1}}}(?<![. ])")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One [[report]] table, merged with [defaults]."""

    name: str = declare_option("job", "NAME", parse_text, "The job's directory under `out`.")
    data: str = declare_option(
        "job", "FILE", parse_path, "A file, directory, database URL or glob pattern."
    )
    keep: int | None = declare_option(
        "job", "N", parse_nonnegative_integer, "Number of runs whose files are retained."
    )
    min_saving: float | None = declare_option(
        "job", "X", parse_finite_number, "Alert if the saving per row is below this value."
    )
    max_age_days: float | None = declare_option(
        "job", "DAYS", parse_positive_number, "Alert if the data is older than this."
    )
    newest: str = declare_option(
        "job",
        "name|modified",
        make_choice_parser("name", "modified"),
        "How to select the newest match of a pattern.",
        default="name",
    )
    settings: Settings
    """The parsed analysis options."""
    options: TomlTable
    """The unparsed analysis options, with paths resolved."""
    base_directory: Path
    """Directory of the job file."""

    @use_interface(Interface.TOML)
    def resolve_inputs(self) -> tuple[str, Settings]:
        """Return the current data location, and the settings with the current outcomes location."""
        settings = self.settings
        if settings.monitoring.deployed:
            settings = Settings.from_options(merge_deployed_options(self.options))
            check_analysis_options(settings)
        outcomes = settings.input.outcomes
        if outcomes:
            outcomes = self._resolve_location("outcomes", outcomes)
        data = self._resolve_location("data", self.data)
        return data, settings.replace_options(outcomes=outcomes)

    def check_no_skipped_file(self, data: str, runs: list[JobRun]) -> None:
        """Raise an InputError if `data` has been processed, and a more recent match has not.

        Numbers that wrap around, as week 1 follows week 52, would keep the job on an old file.
        """
        if self.newest != "name" or is_url(data):
            return
        processed_names = {name for run in runs for name in run.source_names}
        data_path = Path(data)
        if data_path.name not in processed_names:
            return
        matches = expand_glob(Path(self.data).expanduser(), self.base_directory)
        last_modified_path = find_last_modified([*matches, data_path])
        if last_modified_path.name in processed_names:
            return
        if last_modified_path.stat().st_mtime > data_path.stat().st_mtime + SECONDS_PER_DAY:
            raise InputError(
                f"{quote_path(data_path.name)} is the newest file by name, but "
                f"{quote_path(last_modified_path.name)} was modified later and has no report. "
                f"Put the full date in the names, or set {format_option('newest', 'modified')}."
            )

    def _resolve_location(self, key: str, location: str) -> str:
        """Return the URL or existing path in `location`, or else the pattern's newest match."""
        if is_url(location):
            return location
        pattern = Path(location).expanduser()
        if (self.base_directory / pattern).exists():
            return str(self.base_directory / pattern)
        paths = [path for path in expand_glob(pattern, self.base_directory) if path.is_file()]
        if not paths:
            raise InputError(
                f"No file matches {format_option(key, location)}. "
                "Check the path, which is relative to the job file."
            )
        find_newest = find_newest_by_name if self.newest == "name" else find_last_modified
        return str(find_newest(paths))


@dataclass(frozen=True)
class JobFile:
    """A parsed job file."""

    path: Path
    output_directory: Path
    notify_command: str | list[str] | None
    """A shell command, or a program and its arguments."""
    jobs: list[Job]

    @property
    def path_relative_to_output(self) -> str:
        """The POSIX path of the job file, relative to the output directory."""
        relative_path = os.path.relpath(self.path.resolve(), self.output_directory.resolve())
        return Path(relative_path).as_posix()

    def find_other_owner(self, job_name: str, recorded_path: str | None) -> Path | None:
        """Return the path of another job file that owns the directory of `job_name`, or None.

        `recorded_path` is the owner in the job's history. It counts only while that file still
        defines the job with the same output directory.
        """
        if recorded_path is None or recorded_path == self.path_relative_to_output:
            return None
        output_directory = self.output_directory.resolve()
        try:
            owner = read_job_file(Path(os.path.normpath(output_directory / recorded_path)))
        except InputError:
            return None
        has_job = any(job.name == job_name for job in owner.jobs)
        if has_job and owner.output_directory.resolve() == output_directory:
            return owner.path
        return None

    def select_jobs(self, names: tuple[str, ...]) -> list[Job]:
        """Return the jobs in `names`, in the order of the file, or all jobs if `names` is empty."""
        valid_names = [job.name for job in self.jobs]
        for name in names:
            if name not in valid_names:
                raise InputError(
                    f"{format_flag('only')} must name a job; got {quote_text(name)}."
                    f"{format_suggestion(name, valid_names)} "
                    f"Choose from {format_list(valid_names)}."
                )
        return [job for job in self.jobs if not names or job.name in names]


@use_interface(Interface.TOML)
def read_job_file(path: Path) -> JobFile:
    """Read and validate the job file at `path`."""
    document = read_toml(path)
    _validate_top_level(document, quote_path(path.name))
    base_directory = path.absolute().parent
    defaults = document.get("defaults", {})
    jobs = [
        _parse_job(defaults, table, job_number, base_directory)
        for job_number, table in enumerate(document["report"], start=1)
    ]
    _check_unique_names(jobs)
    output_directory = base_directory / Path(document["out"]).expanduser()
    return JobFile(path.absolute(), output_directory, document.get("notify"), jobs)


def _validate_top_level(document: TomlTable, file_label: str) -> None:
    """Check the names and value types of the top-level keys."""
    _check_known_keys(document, _TOP_LEVEL_KEYS, file_label)
    if not isinstance(document.get("out"), str):
        raise InputError(
            f"{file_label} must set {format_option('out')} to the path of the output directory. "
            f"Put a line such as {format_option('out', 'site')} at the top of the file."
        )

    job_tables = document.get("report")
    has_job_tables = (
        isinstance(job_tables, list)
        and len(job_tables) > 0
        and all(isinstance(table, dict) for table in job_tables)
    )
    if not (has_job_tables and isinstance(document.get("defaults", {}), dict)):
        raise InputError(
            f"{file_label} must have one [[report]] table per job, and at most one [defaults] "
            "table. Check the table headers and their brackets."
        )

    notify_command = document.get("notify") or ""
    arguments = notify_command if isinstance(notify_command, list) else [notify_command]
    if not all(isinstance(argument, str) for argument in arguments):
        raise InputError(
            f"{format_option('notify')} must be a shell command, or a list of a program and its "
            f"arguments; got {format_option('notify', notify_command)}. Put each value in quotes."
        )


def _check_known_keys(table: TomlTable, valid_keys: Collection[str], table_label: str) -> None:
    for key in table:
        if key in valid_keys:
            continue
        if key in _TOP_LEVEL_KEYS:
            hint = " Move it to the top of the file."
        else:
            hint = format_suggestion(key, valid_keys) or " Remove it."
        raise InputError(f"{table_label} has an unknown key {quote_text(key)}.{hint}")


def _check_unique_names(jobs: list[Job]) -> None:
    """Reject names that would be one directory on a case-insensitive file system."""
    normalized_names = [job.name.casefold() for job in jobs]
    duplicate_names = {job.name for job in jobs if normalized_names.count(job.name.casefold()) > 1}
    if duplicate_names:
        raise InputError(
            "Job names must be unique, ignoring case; got duplicates "
            f"{format_list(sorted(duplicate_names))}. Give each job a different name."
        )


def _parse_job(defaults: TomlTable, table: TomlTable, job_number: int, base_directory: Path) -> Job:
    """Parse one [[report]] `table`. Errors identify the job by name, or else by `job_number`."""
    job_specs = get_option_specs(Job)
    valid_keys = job_specs | get_option_specs(Settings)
    job_label = f"Job {quote_text(table['name'])}" if "name" in table else f"Job {job_number}"
    _check_known_keys(defaults, valid_keys, "[defaults]")
    _check_known_keys(table, valid_keys, job_label)
    merged_table = _merge_defaults(defaults, table)
    try:
        job_options = {key: value for key, value in merged_table.items() if key in job_specs}
        job_values = parse_options(Job, job_options)
        _validate_job_values(job_values)
        options = _extract_analysis_options(merged_table, base_directory)
        settings = Settings.from_options(options)
        # A deployed result supplies the missing options, so `resolve_inputs` checks that job.
        if not settings.monitoring.deployed:
            check_analysis_options(settings)
    except InputError as error:
        raise InputError(f"{job_label}: {error}") from None
    return Job(**job_values, settings=settings, options=options, base_directory=base_directory)


def _merge_defaults(defaults: TomlTable, table: TomlTable) -> TomlTable:
    """Return `table` with the `defaults` that do not conflict with it."""
    overridden_keys: set[str] = set()
    for left_keys, right_keys in _ALTERNATIVE_KEYS:
        if not left_keys.isdisjoint(table):
            overridden_keys |= right_keys
        if not right_keys.isdisjoint(table):
            overridden_keys |= left_keys
    inherited = {key: value for key, value in defaults.items() if key not in overridden_keys}
    merged_table = inherited | table
    # A cost ratio has no currency, even if the other jobs' costs have one.
    if "cost_fp" not in merged_table:
        merged_table.pop("currency", None)
    return merged_table


def _validate_job_values(job_values: TomlTable) -> None:
    """Check the parsed values of the options that `Job` declares."""
    for key in ("name", "data"):
        if key not in job_values:
            raise InputError(f"{format_option(key)} is required. Add it to the [[report]] table.")
    name = job_values["name"]
    if not _NAME_PATTERN.fullmatch(name) or name.lower() == INDEX_FILENAME:
        raise InputError(
            f"{format_option('name')} must be a valid directory name other than {INDEX_FILENAME}; "
            f"got {format_option('name', name)}. Use at most {_MAX_NAME_LENGTH} letters, digits, "
            "spaces, hyphens and underscores, and start and end with a letter or digit."
        )
    if job_values.get("keep") == 0:
        raise InputError(
            f"{format_option('keep')} must be at least 1; got {format_option('keep', 0)}. "
            "Omit it to keep every run."
        )


def _extract_analysis_options(table: TomlTable, base_directory: Path) -> TomlTable:
    """Return the options in `table` that `Settings` declares, with their paths resolved."""
    specs = get_option_specs(Settings)
    options = {key: value for key, value in table.items() if key in specs}
    for key, value in options.items():
        if specs[key].is_path or key in _PREDICTION_KEYS:
            options[key] = _resolve_paths(value, base_directory, is_path_option=specs[key].is_path)
    return options


def _resolve_paths(value: Any, base_directory: Path, *, is_path_option: bool) -> Any:
    """Resolve the paths in `value` against `base_directory`, or only those of rasters.

    Unless `is_path_option`, a string without a raster extension is a column name.
    """
    if isinstance(value, list):
        return [
            _resolve_paths(item, base_directory, is_path_option=is_path_option) for item in value
        ]
    if isinstance(value, str) and not is_url(value) and (is_path_option or is_raster(value)):
        return base_directory / Path(value).expanduser()
    return value
