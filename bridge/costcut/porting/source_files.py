"""Read and hash the source and data files of a pair."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from costcut.base.errors import InputError
from costcut.base.locations import hash_file


def read_source(path: Path) -> str:
    """Return the text of a UTF-8 source file."""
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path.name} is not valid UTF-8. Save it as UTF-8.") from None


def hash_files(paths: Iterable[Path], base_directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each file, keyed by its path relative to `base_directory`."""
    hashes = {}
    for path in paths:
        relative_path = os.path.relpath(path.resolve(), base_directory.resolve())
        hashes[Path(relative_path).as_posix()] = hash_file(path)
    return hashes


def find_changed_files(current: Mapping[str, str], recorded: Mapping[str, str]) -> list[str]:
    """Return the files that have both a `current` and a `recorded` hash, where the two differ."""
    return [name for name, digest in current.items() if recorded.get(name, digest) != digest]
