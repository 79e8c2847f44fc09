"""Load the original function into an R process, inspect its code and call it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from costcut.base.errors import InputError, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.porting.call_result import CALL_SEED, CallResult, shorten_message
from costcut.porting.pair_config import PortPair
from costcut.porting.port_inputs import NUMBER_TYPES, PortInput
from costcut.porting.source_files import hash_files, read_source
from costcut.rbridge.process import RError, RProcess
from costcut.rbridge.r_values import RList, RValue, RVector, from_record, unwrap_scalar
from costcut.stats.arrays import FloatArray

_SOURCE_FORMAT_BY_SUFFIX = {".rmd": "markdown", ".rmarkdown": "markdown", ".qmd": "quarto"}
# A generated case may take this multiple of the time that the user's case took.
_TIMEOUT_MULTIPLIER = 10
_MIN_CASE_TIMEOUT = 2
# One entry per perturbed run: an integer column with at most this many distinct values is taken
# to hold category codes, and is not perturbed.
_MAX_CATEGORY_COUNTS = (5, 5, 1, 1)
_CATEGORY_SAMPLE_SIZE = 99
_MAX_PERTURBATION_ULPS = 2


@dataclass(frozen=True, kw_only=True)
class RSource:
    """The description of an original in a certificate. Snapshots store its fields by name."""

    name: str
    r_version: str
    collation: str
    hashes: dict[str, str]
    packages: dict[str, str] = field(default_factory=dict)
    """The version of each package that the original uses."""
    not_loaded: list[str] = field(default_factory=list)
    """The library() and source() calls whose target is unavailable."""
    words: list[str] = field(default_factory=list)
    """Every symbol and string literal in the code that the function depends on."""
    calls: list[str] = field(default_factory=list)
    """The names of the functions that this code calls."""
    branches: list[str] = field(default_factory=list)
    """A description of each branch."""

    def uses_any(self, *names: str) -> bool:
        """Return whether one of `names` occurs in the code as a symbol or a string."""
        return not set(names).isdisjoint(self.words)


@dataclass(frozen=True)
class CodeFeatures:
    """The features of the original's code from which test cases are generated."""

    tokens: list[str]
    """Every symbol and string literal."""
    called_functions: list[str]
    numeric_literals: list[float]
    string_literals: list[str]
    defaults: dict[str, RVector]
    """The default of each parameter, where that is a constant."""
    choices: dict[str, list[str]]
    """The strings that each parameter is compared with."""
    inequality_count: int
    """The number of <, >, <= and >= expressions."""


class ROriginal:
    """The original function, loaded in an R process.

    Branches and mutants are indexed from 0 here and from 1 in R.
    """

    def __init__(self, pair: PortPair, user_case: PortInput, r_process: RProcess) -> None:
        path, function_name = pair.resolve_function(pair.original or "")
        r_process.timeout = pair.settings.r.r_timeout
        self._process = r_process
        self._case_timeout = r_process.timeout
        reply = _load_function(r_process, path, function_name, pair)
        _check_argument_names(user_case, function_name, reply["parameters"])
        dependencies = [Path(name) for name in _to_list(reply["files"])]
        self.source = RSource(
            name=f"{path.name}:{function_name}",
            r_version=r_process.version,
            collation=pair.collation,
            hashes=hash_files([path, *dependencies], path.parent),
            packages={
                package: unwrap_scalar(version)
                for package, version in dict(reply["packages"]).items()
            },
            not_loaded=_to_list(reply["not_loaded"]),
            words=_to_list(reply["tokens"]),
            calls=_to_list(reply["called_functions"]),
            branches=_to_list(reply["probes"]["branch_descriptions"]),
        )
        defaults = {name: from_record(record) for name, record in dict(reply["defaults"]).items()}
        self.features = CodeFeatures(
            tokens=self.source.words,
            called_functions=self.source.calls,
            numeric_literals=_to_list(reply["numeric_literals"]),
            string_literals=_to_list(reply["string_literals"]),
            defaults={
                name: value for name, value in defaults.items() if isinstance(value, RVector)
            },
            choices={name: _to_list(values) for name, values in dict(reply["choices"]).items()},
            inequality_count=int(unwrap_scalar(reply["probes"]["inequality_count"])),
        )

    def run_user_case(self, user_case: PortInput) -> CallResult:
        """Run the user's case, and derive a timeout for generated cases, which may never end."""
        start_time = time.perf_counter()
        (reply,) = self._process.call_function(
            "run_test_cases", cases=[user_case.record], timeout=np.inf, seed=CALL_SEED
        )
        result = _parse_call_result(reply)
        elapsed = time.perf_counter() - start_time
        timeout = max(_MIN_CASE_TIMEOUT, _TIMEOUT_MULTIPLIER * elapsed)
        self._case_timeout = min(self._process.timeout / 2, timeout)
        return result

    def run_cases(self, cases: Sequence[PortInput], seed: int = CALL_SEED) -> list[CallResult]:
        """Call the original on each case."""
        replies = self._call_in_batches("run_test_cases", cases, seed=seed)
        return [_parse_call_result(reply) for reply in replies]

    def run_cases_in_c_locale(self, cases: Sequence[PortInput]) -> list[CallResult]:
        """Call the original on each case, with text sorted by code point as in Python."""
        replies = self._call_in_batches("run_test_cases_in_c_locale", cases)
        return [_parse_call_result(reply) for reply in replies]

    def build_mutants(
        self, substitutions: Sequence[Mapping[float, float]]
    ) -> list[tuple[str, list[str]]]:
        """Build mutated copies of the original in R, for `run_mutant`.

        Return the cause code and the edited expressions of each mutant that models a known
        semantic difference. One more mutant follows those for each of `substitutions`, which map
        numeric literals to their replacements.
        """
        number_pairs = [
            [np.array(list(substitution)), np.array(list(substitution.values()))]
            for substitution in substitutions
        ]
        mutants = self._process.call_function("build_mutants", substitutions=number_pairs)
        return [(unwrap_scalar(mutant["cause"]), mutant["locations"]) for mutant in mutants]

    def run_mutant(self, mutant_index: int, cases: Sequence[PortInput]) -> list[CallResult]:
        """Call one of the mutants from `build_mutants` on each case."""
        replies = self._call_in_batches("run_mutant", cases, mutant_index=mutant_index + 1)
        return [_parse_call_result(reply) for reply in replies]

    def trace_branches(
        self, cases: Sequence[PortInput], target_branches: set[int]
    ) -> list[set[int]]:
        """Return the branches that each case reaches, stopping once all targets are reached."""
        coverage: list[set[int]] = []
        while target_branches and len(coverage) < len(cases):
            start = len(coverage)
            replies = self._call_in_batches(
                "trace_test_cases",
                cases[start : start + self._batch_size],
                inequality_count=self.features.inequality_count,
                target_branches=np.array(sorted(target_branches)) + 1,
            )
            for reply in replies:
                # R reports 0 for a branch that is not tracked.
                branches = {int(branch_id) - 1 for branch_id in reply["branches"] if branch_id}
                coverage.append(branches)
                target_branches = target_branches - branches
        return coverage

    def measure_branch_distances(self, cases: Sequence[PortInput]) -> list[list[FloatArray]]:
        """Return the left operand minus the right one, for each case and each inequality."""
        replies = self._call_in_batches(
            "trace_test_cases",
            cases,
            inequality_count=self.features.inequality_count,
            target_branches=None,
        )
        return [[np.array(distances) for distances in reply["distances"]] for reply in replies]

    def measure_noise(self, case: PortInput, result: CallResult) -> CallResult:
        """Return `result` with each number's sensitivity to last-digit changes in the input."""
        rng = np.random.default_rng(0)
        perturbed_cases = [_perturb_inputs(case, rng, count) for count in _MAX_CATEGORY_COUNTS]
        value = result.value
        for perturbed_result in self.run_cases(perturbed_cases):
            if value is not None and perturbed_result.value is not None:
                value = _update_noise(value, perturbed_result.value)
        return replace(result, value=value)

    @property
    def _batch_size(self) -> int:
        """The number of cases that can all time out within the timeout of one R call."""
        return max(1, int(self._process.timeout / self._case_timeout) - 1)

    def _call_in_batches(
        self, r_function: str, cases: Sequence[PortInput], **arguments: Any
    ) -> list[Any]:
        replies: list[Any] = []
        for start in range(0, len(cases), self._batch_size):
            records = [case.record for case in cases[start : start + self._batch_size]]
            replies += self._process.call_function(
                r_function, cases=records, timeout=self._case_timeout, **arguments
            )
        return replies


def _load_function(r_process: RProcess, path: Path, function_name: str, pair: PortPair) -> Any:
    """Load the function in R, and return R's description of its code."""
    try:
        return r_process.call_function(
            "load_original",
            lines=np.array(read_source(path).split("\n"), object),
            source_format=_SOURCE_FORMAT_BY_SUFFIX.get(path.suffix.lower(), "script"),
            function_name=function_name,
            directory=str(path.resolve().parent),
            source_all=pair.source_all,
            collation=pair.collation,
        )
    except RError as error:
        reason = str(error).rstrip(".")
        message = f"R cannot load {quote_text(function_name)} from {path.name}: {reason}."
        is_undefined_name = "not found" in reason or "not find" in reason
        if is_undefined_name and not pair.source_all:
            message += (
                " If the function depends on the rest of the script, pass "
                f"{format_option('source_all', True)}."
            )
        raise InputError(message) from None


def _check_argument_names(case: PortInput, function_name: str, parameters: list[str]) -> None:
    for name in case.arguments:
        if name not in parameters and "..." not in parameters:
            raise InputError(
                f"{function_name} has no parameter {quote_text(name)}; its parameters are: "
                f"{', '.join(parameters) or 'none'}.{format_suggestion(name, parameters)}"
            )


def _to_list(r_vector: Any) -> list[Any]:
    """Return the non-missing elements of a deserialised R vector, which may be named or NULL."""
    values = r_vector.values() if isinstance(r_vector, dict) else r_vector or ()
    return [value for value in values if value is not None]


def _parse_call_result(reply: Mapping[str, Any]) -> CallResult:
    return CallResult(
        value=from_record(reply["value"]) if "value" in reply else None,
        error=_parse_message(reply.get("error")),
        warning=_parse_message(reply.get("warning")),
        is_random=bool(reply["is_random"][0]),
    )


def _parse_message(r_vector: list[str] | None) -> str | None:
    if r_vector is None:
        return None
    return shorten_message(r_vector[0]) or "no message"


def _perturb_inputs(
    case: PortInput, rng: np.random.Generator, max_category_count: int
) -> PortInput:
    """Move each number by a few units in the last place, except category codes and flags."""
    for slot in case.table_slots or case.scalar_slots:
        column = case[slot]
        if column.kind in NUMBER_TYPES and not _is_categorical(column, max_category_count):
            ulps = rng.integers(-_MAX_PERTURBATION_ULPS, _MAX_PERTURBATION_ULPS + 1, len(column))
            values = column.values * (1 + ulps * np.finfo(float).eps)
            case = case.with_vector(slot, replace(column, kind="double", values=values))
    return case


def _is_categorical(column: RVector, max_category_count: int) -> bool:
    """Return whether a numeric column holds only a few distinct integers, or none above 1."""
    values = column.non_missing_values
    if (values % 1).any():
        return False
    distinct_count = len(set(values[:_CATEGORY_SAMPLE_SIZE]))
    return bool(distinct_count <= max_category_count or values.max() <= 1)


def _update_noise(value: RValue, perturbed: RValue) -> RValue:
    """Raise the noise of each double in `value` to its distance from `perturbed`."""
    if isinstance(value, RList) and isinstance(perturbed, RList):
        if len(value.items) == len(perturbed.items):
            items = list(map(_update_noise, value.items, perturbed.items, strict=True))
            return replace(value, items=items)
    elif (
        isinstance(value, RVector)
        and isinstance(perturbed, RVector)
        and value.kind == perturbed.kind == "double"
        and len(value) == len(perturbed)
    ):
        noise = np.abs(value.values - perturbed.values)
        return replace(value, noise=noise if value.noise is None else np.fmax(noise, value.noise))
    return value
