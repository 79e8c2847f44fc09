"""Encoding and decoding of the versioned JSON files that users keep."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from costcut.base.errors import InputError, quote_path

type JsonDocument = dict[str, Any]
type Migration = Callable[[JsonDocument], None]
"""A function that updates a decoded document in place."""


class CorruptFileError(InputError):
    """A readable file whose content is not in the format that costcut writes."""


def encode_json(value: object) -> bytes:
    """Encode `value` as indented, standard-conforming JSON at full precision."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def read_versioned_json[Record](
    path: Path,
    record_class: type[Record],
    version_key: str,
    migrations: Sequence[Migration] = (),
    *,
    normalize: Migration | None = None,
) -> Record:
    """Read `path` as a `record_class`, migrating it from the format version under `version_key`.

    `migrations[0]` converts version 1 to version 2, and so on. `normalize` then runs on a document
    of any version.
    """
    latest_version = len(migrations) + 1
    try:
        document = msgspec.json.decode(path.read_bytes().decode("utf-8-sig"))
        version = document.get(version_key) if isinstance(document, dict) else None
        if not isinstance(version, int):
            raise CorruptFileError(
                f'{quote_path(path)} is not a file that costcut wrote: it has no "{version_key}" '
                "version number. Check the path."
            )
        if version > latest_version:
            raise InputError(
                f"{quote_path(path)} has format version {version}, but this costcut reads versions "
                f"up to {latest_version}. Upgrade costcut."
            )
        for migrate in migrations[version - 1 :]:
            migrate(document)
        if normalize is not None:
            normalize(document)
        return msgspec.convert(document | {version_key: latest_version}, record_class)
    except OSError as error:
        raise InputError(
            f"Cannot read {quote_path(path)}: {error.strerror}. Check the path."
        ) from None
    except (msgspec.DecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise CorruptFileError(
            f"{quote_path(path)} is damaged, or is not costcut's JSON ({error}). "
            "Restore or regenerate it."
        ) from None
