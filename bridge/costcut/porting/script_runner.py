"""Run a whole script on a temporary copy of its inputs, and collect the tables that it writes."""

import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from costcut.base.errors import CostcutError, InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import expand_glob, is_table_file
from costcut.porting.call_result import CallResult, shorten_message
from costcut.porting.pair_config import MAX_QUOTED_PATH_LENGTH, PortPair
from costcut.porting.script_outputs import read_output_table
from costcut.porting.source_files import hash_files, read_source
from costcut.rbridge.process import find_rscript
from costcut.rbridge.r_values import RList, RValue

# The first alternative consumes comments, so that quotes inside them are ignored.
_STRING_LITERAL_PATTERN = re.compile(r"""#.*|"([^"\n]*)"|'([^'\n]*)'""")
_IMPORT_PATTERN = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)
_PATH_BYTE_LIMIT = 200
# The working directory is nested this deep, so that a path such as ../data stays inside the copy.
_WORKING_DIRECTORY_DEPTH = 4
# Every copied input gets this modification time, so any other time marks an output.
_INPUT_MTIME_NS = 10**18
_MAX_ERROR_LENGTH = 300


class ScriptRun(NamedTuple):
    """The outcome of running a script."""

    result: CallResult
    """The output tables as a named list, or the error."""
    data_hashes: dict[str, str]
    """The SHA-256 of each input that is not code and that the script left unchanged."""
    non_table_files: list[str]
    """The output files that are not tables."""


@dataclass(frozen=True)
class Script:
    """An R or Python script, and the files that it needs."""

    path: Path
    inputs: dict[str, Path]
    """The files to copy, by path relative to the working directory."""
    directories: set[str]
    """The directories to create, because the script may write into them."""
    source_files: list[Path]
    """The script and the code that it loads."""

    @classmethod
    def from_path(cls, path: Path, pair: PortPair) -> Script:
        """Collect the pair's data, the code that the script loads, and the paths named in it."""
        inputs = {path.name: path}
        directories: set[str] = set()
        source_files = [path]
        unscanned_files = deque(source_files)
        while unscanned_files:
            source_file = unscanned_files.popleft()
            for name in _list_path_candidates(read_source(source_file)):
                _check_path_is_contained(name, source_file)
                for base_directory in (path.parent, pair.base_directory):
                    matches = dict(_iter_matching_files(base_directory, name))
                    for relative_path, match in matches.items():
                        is_code = match.suffix.lower() == path.suffix.lower()
                        if is_code and relative_path not in inputs:
                            source_files.append(match)
                            unscanned_files.append(match)
                    inputs = matches | inputs
                    directories.update(
                        directory
                        for directory in (name, str(Path(name).parent))
                        if (base_directory / directory).is_dir()
                    )
        if pair.data:
            inputs |= _find_data_files(pair.base_directory, pair.data)
        return cls(path, inputs, directories, source_files)

    def run_on_copy(self, pair: PortPair) -> ScriptRun:
        """Run the script in a temporary directory, and read what it writes there."""
        with TemporaryDirectory(prefix="costcut-script-") as temporary_directory:
            root = Path(temporary_directory).resolve()
            working_directory = root.joinpath(*["w"] * _WORKING_DIRECTORY_DEPTH)
            self._copy_inputs(working_directory)
            if error := self._run_process(working_directory, pair):
                return ScriptRun(CallResult(error=error), {}, [])
            outputs = _find_output_files(root, working_directory)
            tables: dict[str, RValue] = {}
            non_table_files = []
            for name, path in outputs.items():
                if pair.is_skipped("any", name, path.name):
                    continue
                table = read_output_table(path, pair) if is_table_file(path) else None
                if table is None:
                    non_table_files.append(name)
                else:
                    tables[name] = table
        data_files = dict.fromkeys(
            path
            for name, path in self.inputs.items()
            if name not in outputs and path not in self.source_files
        )
        result = CallResult(RList("list", list(tables.values()), list(tables)))
        return ScriptRun(result, hash_files(data_files, self.path.parent), non_table_files)

    def _copy_inputs(self, working_directory: Path) -> None:
        for directory in (".", *self.directories):
            (working_directory / directory).mkdir(parents=True, exist_ok=True)
        for name, source_path in self.inputs.items():
            target_path = working_directory / name
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, target_path)
            os.utime(target_path, ns=(_INPUT_MTIME_NS, _INPUT_MTIME_NS))

    def _run_process(self, working_directory: Path, pair: PortPair) -> str | None:
        """Run the interpreter, and return its error message, or None on success."""
        is_python = self.path.suffix.lower() == ".py"
        environment = os.environ | {
            "R_PROFILE_USER": str(files("costcut.R") / "locale.R"),
            "COSTCUT_COLLATION": pair.collation,
            "MPLBACKEND": "agg",
            "TZ": "UTC",
        }
        timeout = pair.settings.r.r_timeout
        try:
            process = subprocess.run(
                [sys.executable if is_python else find_rscript(), f"./{self.path.name}"],
                cwd=working_directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CostcutError(
                f"{self.path.name} timed out after {timeout:g} seconds. Increase "
                f"{format_option('r_timeout')} if it needs longer."
            ) from None
        if not process.returncode:
            return None
        stderr = process.stderr.decode(errors="replace").strip()
        if is_python:
            message = stderr.rpartition("\n")[2]
        else:
            message = stderr[max(stderr.rfind("Error"), 0) :].removesuffix("Execution halted")
        return shorten_message(message, _MAX_ERROR_LENGTH) or f"exit code {process.returncode}"


def _list_path_candidates(code: str) -> list[str]:
    """Return the string literals in `code`, and the paths that its imports may refer to."""
    literals = [
        double_quoted or single_quoted
        for double_quoted, single_quoted in _STRING_LITERAL_PATTERN.findall(code)
    ]
    candidates = [literal for literal in literals if 0 < len(literal.encode()) < _PATH_BYTE_LIMIT]
    for module_name in _IMPORT_PATTERN.findall(code):
        candidates += [f"{module_name}.py", f"{module_name}/"]
    return candidates


def _check_path_is_contained(name: str, source_file: Path) -> None:
    """Reject a path that would lead out of the temporary copy."""
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    # A string such as "/day" is no path unless its top-level directory exists.
    has_existing_root = len(path.parts) > 1 and Path(*path.parts[:2]).exists()
    climbs_out = path.parts.count("..") >= _WORKING_DIRECTORY_DEPTH
    if (path.is_absolute() and has_existing_root) or climbs_out:
        raise InputError(
            f"{source_file.name} refers to {quote_text(name, MAX_QUOTED_PATH_LENGTH)}, which is "
            "outside its directory, so it cannot run on a copy and might overwrite your files. "
            "Make the path relative."
        )


def _iter_matching_files(base_directory: Path, name: str) -> Iterator[tuple[str, Path]]:
    """Yield the file `name`, the files in that directory, or the tables that match that glob."""
    if not re.search(r"\w", name) or Path(name).is_absolute() or "\0" in name:
        return
    if "*" in name and "**" not in name:
        matches = [path for path in expand_glob(name, base_directory) if is_table_file(path)]
    else:
        matches = [base_directory / name]
    for match in matches:
        for path in match.rglob("*") if match.is_dir() else [match]:
            if _is_relevant_file(path):
                yield path.relative_to(base_directory).as_posix(), path


def _is_relevant_file(path: Path) -> bool:
    return path.is_file() and "__pycache__" not in path.parts


def _find_data_files(base_directory: Path, data: str) -> dict[str, Path]:
    """Return the files of the data option, under their base name and their relative path."""
    data_path = Path(data)
    data_files = dict(_iter_matching_files(base_directory / data_path.parent, data_path.name))
    if not data_files:
        raise InputError(
            f"{format_option('data')} matches no file; got "
            f"{quote_text(data, MAX_QUOTED_PATH_LENGTH)}. Check the path."
        )
    if not data_path.is_absolute() and ".." not in data_path.parts:
        data_files.update(_iter_matching_files(base_directory, data))
    return data_files


def _find_output_files(root: Path, working_directory: Path) -> dict[str, Path]:
    """Return the new and modified files under `root`, by path from `working_directory`."""
    return {
        Path(os.path.relpath(path, working_directory)).as_posix(): path
        for path in sorted(root.rglob("*"))
        if _is_relevant_file(path) and path.stat().st_mtime_ns != _INPUT_MTIME_NS
    }
