"""Store the test cases and R's results in a JSON file, so that a port can be checked without R."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.base.output import check_file_replaceable, write_and_fsync, write_atomically
from costcut.base.version import VERSION
from costcut.porting.call_result import CallResult
from costcut.porting.case_comparison import Reference
from costcut.porting.output_diff import find_discrepancies
from costcut.porting.pair_config import DEFAULT_COLLATION, MAX_QUOTED_PATH_LENGTH, PortPair
from costcut.porting.port_inputs import PortInput, Slot
from costcut.porting.r_original import RSource
from costcut.porting.source_files import find_changed_files, hash_files
from costcut.porting.user_case import build_user_case
from costcut.porting.vector_diff import ComparisonOptions
from costcut.rbridge.r_values import RList, from_record, to_record

FORMAT_VERSION = 1


def check_snapshot_replaceable(path: Path) -> None:
    """Check that writing to `path` would overwrite nothing but an earlier snapshot."""
    check_file_replaceable(path)
    if path.is_file():
        read_snapshot(path)


def write_snapshot(path: Path, references: Mapping[str, Reference]) -> None:
    """Write the reference of each pair, by pair name, to `path`."""
    current_date = f"{datetime.now(UTC):%Y-%m-%d}"
    pairs = {
        name: _serialize_reference(replace(reference, frozen_on=current_date))
        for name, reference in references.items()
    }
    document = {"frozen": FORMAT_VERSION, "versions": {"costcut": VERSION}, "pairs": pairs}
    text = json.dumps(document, default=_serialize_array, allow_nan=False) + "\n"
    write_atomically(path, lambda temporary_path: write_and_fsync(temporary_path, text.encode()))


def _serialize_array(array: NDArray[Any]) -> list[Any]:
    if array.dtype == object:
        return list(array)
    return [_serialize_number(number) for number in array.tolist()]


def _serialize_number(number: float) -> float | str | None:
    """Encode NaN as null and an infinity as a string, since JSON has neither."""
    if np.isfinite(number):
        return number
    return None if np.isnan(number) else str(number)


def _serialize_reference(reference: Reference) -> dict[str, object]:
    cases = [
        {
            "kind": case.kind,
            "varied": case.varied,
            "columns": case.columns,
            "arguments": case.record,
        }
        for case in reference.cases
    ]
    results = [
        vars(result) | {"value": None if result.value is None else to_record(result.value)}
        for result in reference.answers
    ]
    source = asdict(reference.source)
    return vars(reference) | {"source": source, "cases": cases, "answers": results}


def read_snapshot(path: Path) -> dict[str, Reference]:
    """Return the references in the snapshot at `path`, by pair name."""
    try:
        document = json.loads(path.read_bytes())
        if document["frozen"] > FORMAT_VERSION:
            raise InputError(
                f"{path.name} has snapshot format {document['frozen']}, but this costcut reads "
                f"only formats up to {FORMAT_VERSION}. Upgrade costcut."
            )
        return {name: _deserialize_reference(record) for name, record in document["pairs"].items()}
    except OSError as error:
        raise InputError(
            f"Cannot read {quote_text(path, MAX_QUOTED_PATH_LENGTH)}: {error.strerror}. "
            "Check the path."
        ) from None
    except InputError:  # It is a ValueError, which the next clause would replace.
        raise
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(
            f"{path.name} is not a snapshot written by {format_option('freeze')}, or it is "
            "corrupt. Check the path, or record a snapshot in a new file."
        ) from None


def _deserialize_reference(record: dict[str, Any]) -> Reference:
    cases = [
        PortInput(
            kind=case["kind"],
            arguments={name: from_record(value) for name, value in case["arguments"].items()},
            columns=tuple(case["columns"]),
            varied=Slot(*case["varied"]) if case["varied"] else None,
        )
        for case in record["cases"]
    ]
    results = [
        CallResult(**result | {"value": from_record(result["value"]) if result["value"] else None})
        for result in record["answers"]
    ]
    record |= {"source": RSource(**record["source"]), "cases": cases, "answers": results}
    return Reference(**record)


def select_reference(
    references: Mapping[str, Reference], pair: PortPair, *, is_only_pair: bool
) -> Reference:
    """Return the reference of `pair`: by name or, for a sole pair, by its original alone."""
    source_name = pair.original and Path(pair.original).name
    candidates = {
        name: reference
        for name, reference in references.items()
        if source_name in (None, reference.source.name)
    }
    if pair.name in candidates:
        return candidates[pair.name]
    if is_only_pair and len(candidates) == 1:
        return next(iter(candidates.values()))
    entries = [f"{reference.source.name} as {name}" for name, reference in references.items()]
    raise _build_stale_error(
        f"The snapshot has no entry for this pair; it holds {format_list(entries)}."
    )


def check_snapshot_is_current(pair: PortPair, reference: Reference) -> None:
    """Check the original, the collation and the arguments against `reference`, where available."""
    recorded_hashes = reference.source.hashes
    prefix, _, suffix = (pair.original or "").rpartition(":")
    original_path = pair.base_directory / (suffix if pair.is_script else prefix)
    if original_path.is_file():
        paths = [original_path.parent / name for name in recorded_hashes]
        current_hashes = hash_files(filter(Path.is_file, paths), original_path.parent)
        if changed_files := find_changed_files(current_hashes, recorded_hashes):
            raise _build_stale_error(
                f"{format_list(changed_files)} has changed since the snapshot was recorded."
            )
    if pair.collation not in (DEFAULT_COLLATION, reference.source.collation):
        raise _build_stale_error(
            "The snapshot was recorded with "
            f"{format_option('collation', reference.source.collation)}; got "
            f"{format_option('collation', pair.collation)}."
        )
    if pair.arg or pair.argument_values:
        user_case, _ = build_user_case(pair)
        _check_same_arguments(reference.cases[0], user_case)


def _check_same_arguments(recorded_case: PortInput, current_case: PortInput) -> None:
    recorded, current = (
        RList("list", list(case.arguments.values()), list(case.arguments))
        for case in (recorded_case, current_case)
    )
    if discrepancies := find_discrepancies(recorded, current, ComparisonOptions(tolerance=0)):
        # The message is worded for the outputs of R and Python.
        difference = discrepancies[0].message.replace("result$", "")
        difference = difference.replace("in R", "in the snapshot").replace("in Python", "now")
        raise _build_stale_error(f"The snapshot was recorded with other arguments: {difference}.")


def _build_stale_error(reason: str) -> InputError:
    return InputError(f"{reason} Record it again with {format_option('freeze')}, which needs R.")
