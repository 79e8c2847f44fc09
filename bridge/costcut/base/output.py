"""Atomic file output that never overwrites an input or a file that costcut did not write."""

import os
import re
import signal
import tempfile
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import hashlib
lazy import json

from costcut.base.errors import CostcutError, InputError, quote_path
from costcut.base.locations import expand_glob, is_table_file, is_url

MANIFEST_FILE_NAME = ".costcut-files"

_RESULT_FILE_NAME = "result.json"
# Identifies an HTML report or a JSON file that costcut generated.
_GENERATOR_SIGNATURE = re.compile(rb'content: "costcut"|"versions": \{\s*"costcut"')
_WINDOWS_DEVICE_PATTERN = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")
_MAX_DIRECTORY_NAME_LENGTH = 50
_DIGEST_SUFFIX_LENGTH = 8

type FileContents = Mapping[str, bytes]
"""File contents by path relative to the output directory, with forward slashes."""


def make_directory_names(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to a safe directory name, unique even on a case-insensitive file system."""
    safe_names = {label: _sanitize_name(label) for label in labels}
    name_counts = Counter(map(_normalize_name, safe_names.values()))
    directory_names = {}
    for label, name in safe_names.items():
        if name == label and name_counts[_normalize_name(name)] == 1:
            directory_names[label] = name
        else:
            suffix = _hash_bytes(label.encode())[:_DIGEST_SUFFIX_LENGTH]
            directory_names[label] = f"{name}~{suffix}"
    return directory_names


def _sanitize_name(label: str) -> str:
    """Convert `label` to a single path component that is valid on every platform."""
    name = re.sub(r"[^\w\- ]+", "_", label)[:_MAX_DIRECTORY_NAME_LENGTH].strip()
    return f"_{name}" if not name or _WINDOWS_DEVICE_PATTERN.fullmatch(name) else name


def _normalize_name(name: str) -> str:
    """Return the form of `name` that a case-insensitive file system compares."""
    return unicodedata.normalize("NFKC", name).casefold()


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_no_input_overwrite(targets: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Raise an InputError if writing one of `targets` would overwrite or add to `inputs`."""
    locations = [Path(location) for location in inputs if location and not is_url(location)]
    input_paths = [
        path
        for location in locations
        for path in expand_glob(location) or [location]
        if path.exists()
    ]
    for target in targets:
        # A table written into an input directory would be read as input by the next run.
        becomes_input = is_table_file(target) and any(
            target.resolve().is_relative_to(path.resolve()) for path in input_paths
        )
        if becomes_input or (target.exists() and any(map(target.samefile, input_paths))):
            raise InputError(
                f"The output path {quote_path(target)} is an input, or would become one. "
                "Choose another output path."
            )


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError, such as a full disk, to a one-line CostcutError that names `path`."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CostcutError(f"Cannot write to {quote_path(path)}: {cause}.") from None


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Create a temporary directory inside `directory`, so that renames out of it are atomic."""
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".costcut-", dir=directory) as staging_directory:
            yield Path(staging_directory)


def write_and_fsync(path: Path, content: bytes) -> None:
    """Write `content` to `path`, creating its parent directories, and flush it to disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, content: bytes, temporary_name: str) -> None:
    """Replace `path` atomically through a sibling file. The caller must hold a lock.

    Because `temporary_name` is fixed, the next write reuses a file left by a killed process.
    """
    temporary_path = path.parent / temporary_name
    with translate_write_errors(path.parent):
        write_and_fsync(temporary_path, content)
        temporary_path.replace(path)


def write_atomically(path: Path, write: Callable[[Path], None]) -> None:
    """Call `write` on a temporary path, then rename that file to `path`."""
    with create_staging_directory(path.parent) as staging_directory:
        temporary_path = staging_directory / "new"
        write(temporary_path)
        temporary_path.replace(path)


def write_files(directory: Path, files: FileContents) -> None:
    """Write all of `files` in full before any of them replaces an existing file."""
    with create_staging_directory(directory) as staging_directory:
        for index, (name, content) in enumerate(files.items()):
            write_and_fsync(staging_directory / str(index), content)
            target = directory / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise InputError(
                    f"The output file {quote_path(target)} is an existing directory. "
                    "Choose another output directory."
                )
        with _suppress_interrupts():
            for index, name in enumerate(files):
                (staging_directory / str(index)).replace(directory / name)


@contextmanager
def _suppress_interrupts() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM inside the block, so that a report is never partly replaced."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handlers = {
        signal_number: signal.signal(signal_number, signal.SIG_IGN)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def hash_contents(files: FileContents) -> dict[str, str]:
    """Return the SHA-256 digest of each of `files`, by name."""
    return {name: _hash_bytes(content) for name, content in files.items()}


def read_manifest(directory: Path) -> dict[str, str]:
    """Return the digests of the files that costcut last wrote to `directory`, by name.

    A missing or corrupt manifest counts as empty.
    """
    try:
        manifest = json.loads((directory / MANIFEST_FILE_NAME).read_bytes())
        return {str(name): str(digest) for name, digest in manifest.items()}
    except OSError, ValueError, AttributeError:
        return {}


def add_manifest(
    files: FileContents, retained_digests: Mapping[str, str] = frozendict()
) -> FileContents:
    """Return `files` plus a manifest that lists their digests and `retained_digests`."""
    manifest = {**retained_digests, **hash_contents(files)}
    return {**files, MANIFEST_FILE_NAME: json.dumps(manifest, indent=1).encode()}


def remove_generated_files(directory: Path, manifest: Mapping[str, str]) -> None:
    """Remove the unmodified files of `manifest`, and the subdirectories that become empty."""
    for name, digest in manifest.items():
        path = directory / name
        with suppress(OSError):
            is_inside = path.resolve().is_relative_to(directory.resolve())
            if is_inside and _hash_bytes(path.read_bytes()) == digest:
                path.unlink()
                for parent in Path(name).parents[:-1]:
                    (directory / parent).rmdir()


def check_file_replaceable(path: Path, recorded_digest: str | None = None) -> None:
    """Raise an InputError if `path` is a file that costcut did not write, or that was edited.

    A file is recognised by `recorded_digest`. The generator signature suffices for a JSON file,
    and for any file without a recorded digest.
    """
    if not path.is_file():
        return
    with translate_write_errors(path):
        content = path.read_bytes()
    if _hash_bytes(content) == recorded_digest:
        return
    is_signature_sufficient = recorded_digest is None or path.suffix == ".json"
    if is_signature_sufficient and _GENERATOR_SIGNATURE.search(content):
        return
    if recorded_digest:
        reason = "was changed after costcut wrote it"
    else:
        reason = "was not written by costcut, or its manifest entry is missing"
    raise InputError(f"{quote_path(path)} {reason}. Move the file, or write to another directory.")


def publish_files(
    directory: Path, files: FileContents, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Write a report to `directory`, and remove the stale files of a different, earlier result."""
    check_no_input_overwrite((directory / name for name in files), inputs)
    previous_manifest = read_manifest(directory)
    for name in files:
        check_file_replaceable(directory / name, previous_manifest.get(name))
    other_digests = {
        name: digest for name, digest in previous_manifest.items() if name not in files
    }
    result_json = files.get(_RESULT_FILE_NAME)
    if result_json is None or _hash_bytes(result_json) == previous_manifest.get(_RESULT_FILE_NAME):
        write_files(directory, add_manifest(files, other_digests))
    else:
        write_files(directory, add_manifest(files))
        remove_generated_files(directory, other_digests)
