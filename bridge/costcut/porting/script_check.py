"""Check a Python script against an R script, by the tables that each writes."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

from costcut.base.errors import InputError, format_list, quote_text
from costcut.base.interface import format_option
from costcut.porting.call_result import CallResult
from costcut.porting.case_comparison import OutputComparator, Reference
from costcut.porting.pair_config import MAX_QUOTED_PATH_LENGTH, USER_CASE_KIND, PortPair
from costcut.porting.pair_result import PortCheckResult
from costcut.porting.port_inputs import PortInput
from costcut.porting.r_original import RSource
from costcut.porting.result_builder import build_check_result
from costcut.porting.script_outputs import get_tables_by_name, match_table_names
from costcut.porting.script_runner import Script
from costcut.porting.source_files import find_changed_files, hash_files, read_source
from costcut.rbridge.process import find_rscript
from costcut.rbridge.r_values import RList

_RANDOM_FUNCTIONS = ("sample", "runif", "rnorm", "rbinom")


def check_scripts(pair: PortPair, snapshot: Reference | None) -> PortCheckResult:
    """Run the Python script, and the R script unless there is a `snapshot`, and compare them."""
    port_script = Script.from_path(pair.resolve_file(str(pair.port)), pair)
    _check_script_options(pair, has_snapshot=snapshot is not None)
    if snapshot is None:
        r_script = Script.from_path(pair.resolve_file(pair.original or ""), pair)
        # A relative path that both scripts use must refer to the same file.
        inputs = {
            name: r_script.inputs.get(name, path) for name, path in port_script.inputs.items()
        }
        port_script = replace(port_script, inputs=inputs)
        with ThreadPoolExecutor(max_workers=1) as executor:
            port_future = executor.submit(port_script.run_on_copy, pair)
            reference = _run_r_script(r_script, pair)
            port_run = port_future.result()
    else:
        reference = snapshot
        port_run = port_script.run_on_copy(pair)
    if changed_files := find_changed_files(port_run.data_hashes, reference.data):
        raise InputError(
            f"The input {format_list(changed_files)} differs from the file that R was given. "
            f"Record the snapshot again with {format_option('freeze')}."
        )

    r_result = reference.answers[0]
    python_result = port_run.result
    name_mapping: dict[str, str] = {}
    extra_tables: list[str] = []
    if isinstance(r_result.value, RList) and isinstance(python_result.value, RList):
        python_tables = get_tables_by_name(python_result.value)
        name_mapping = match_table_names(get_tables_by_name(r_result.value), python_tables)
        extra_tables = [name for name in python_tables if name not in name_mapping.values()]
        matched_tables = [python_tables[name] for name in name_mapping.values()]
        python_result = CallResult(RList("list", matched_tables, list(name_mapping)))

    comparator = OutputComparator(pair, reference.source, r_result)
    comparison = comparator.compare_results(reference.cases[0], r_result, python_result)
    return replace(
        build_check_result(pair, reference, [comparison], comparator),
        port_hashes=hash_files(port_script.source_files, port_script.path.parent),
        renamed_tables={
            r_name: python_name
            for r_name, python_name in name_mapping.items()
            if r_name != python_name
        },
        extra_tables=extra_tables,
        non_table_files=list(dict.fromkeys(reference.not_compared + port_run.non_table_files)),
    )


def _check_script_options(pair: PortPair, *, has_snapshot: bool) -> None:
    advice = "To compare functions, name one on both sides, as FILE:FUNCTION."
    if pair.arg:
        raise InputError(
            f"{format_option('arg')} does not apply to whole scripts; got "
            f"{format_list(name for name, _ in pair.arg)}. {advice}"
        )
    if not has_snapshot and not (pair.original or "").lower().endswith(".r"):
        raise InputError(
            "The original of a .py script must be an .R script; got "
            f"{quote_text(pair.original, MAX_QUOTED_PATH_LENGTH)}. {advice}"
        )


def _run_r_script(script: Script, pair: PortPair) -> Reference:
    """Run the R script, and return its tables as a reference with a single case."""
    run = script.run_on_copy(pair)
    if run.result.value is None:
        raise InputError(
            f"{script.path.name} fails on a copy of its inputs: {run.result.error}. If it needs "
            f"more files, pass their directory with {format_option('data')}."
        )
    if not len(run.result.value):
        raise InputError(
            f"{script.path.name} writes no table, so there is nothing to compare. Make it write "
            "its results to a file, or compare functions as FILE:FUNCTION."
        )
    code = "\n".join(read_source(path) for path in script.source_files)
    uncommented_code = re.sub("#.*", "", code)
    source = RSource(
        name=script.path.name,
        r_version=_get_rscript_version(),
        collation=pair.collation,
        hashes=hash_files(script.source_files, script.path.parent),
        words=sorted(set(re.findall(r"[\w.]+", uncommented_code))),
        calls=sorted(set(re.findall(r"([\w.]+)\(", uncommented_code))),
    )
    return Reference(
        source=source,
        data=run.data_hashes,
        seed=0,
        cases=[PortInput(USER_CASE_KIND, {})],
        answers=[replace(run.result, is_random=source.uses_any(*_RANDOM_FUNCTIONS))],
        reached=[[]],
        skipped=pair.skip_labels,
        not_compared=run.non_table_files,
    )


@cache
def _get_rscript_version() -> str:
    process = subprocess.run(
        [find_rscript(), "--version"], capture_output=True, text=True, check=False
    )
    version_match = re.search(r"\d+\.\d+\.\d+", process.stdout + process.stderr)
    return version_match[0] if version_match else ""
