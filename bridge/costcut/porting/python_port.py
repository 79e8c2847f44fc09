"""Load the Python port, detect its calling convention and call it."""

import contextlib
import ctypes
import inspect
import io
import os
import re
import runpy
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from importlib import metadata
from itertools import product
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from costcut import r_random
from costcut.base.errors import InputError, format_suggestion, quote_text
from costcut.base.interface import format_option
from costcut.porting.call_result import CALL_SEED, CallResult, shorten_message
from costcut.porting.pair_config import PortPair
from costcut.porting.port_inputs import NUMBER_TYPES, PortInput
from costcut.porting.source_files import hash_files
from costcut.porting.type_conversion import ContainerType, from_python, to_python
from costcut.r_random.generator import RRandomGenerator

TIMEOUT_MESSAGE = "it does not finish"

# A generated case may take this multiple of the time that the user's case took.
_TIMEOUT_MULTIPLIER = 20
_MIN_TIMEOUT = 5
_MIN_TIMEOUT_AFTER_HANG = 0.5
# A longer collection is taken to hold data rather than constants.
_MAX_CONSTANT_COLLECTION_LENGTH = 50
_STDOUT_DESCRIPTOR = 1
# The next draw differs from this if the port has consumed random numbers.
_FIRST_UNIFORM_DRAW = RRandomGenerator(CALL_SEED).draw_uniform_scalar()

_FALLBACK_CONTAINERS: tuple[ContainerType | None, ...] = (None, "series", "list")
_CONTAINER_BY_ANNOTATION_PATTERN: dict[str, ContainerType] = {
    r"polars|\bpl\.": "polars",
    "Series": "series",
    "(?i)ndarray": "array",
    r"(?i)\blist\b|Sequence": "list",
}
_CONTAINER_DESCRIPTIONS = {
    None: "numpy arrays",
    "series": "pandas Series",
    "list": "lists",
    "array": "numpy arrays",
    "polars": "polars Series",
}
_DISTRIBUTION_BY_MODULE = {
    "numpy": "numpy",
    "pandas": "pandas",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "statsmodels": "statsmodels",
    "polars": "polars",
}


class CallingConvention(NamedTuple):
    """The Python types in which the port receives arguments that it does not annotate."""

    container: ContainerType | None = None
    uses_int_scalars: bool = False
    """Whether an integer-valued scalar double is passed as an int."""


class _PortTimeout(BaseException):
    """A timeout of the port. It is no Exception, so that the port cannot catch it by accident."""


class PythonPort:
    """The port function, with the calling convention and the timeout that apply to it."""

    def __init__(
        self,
        function: Callable[..., object],
        pair: PortPair,
        list_source_files: Callable[[], list[Path]],
    ) -> None:
        self._function = function
        self._list_source_files = list_source_files
        self._parameters = inspect.signature(function).parameters
        self._pandas_arguments = {
            name for name, value in pair.argument_values.items() if hasattr(value, "iloc")
        }
        self._timeout = pair.settings.r.r_timeout
        self._max_expected_duration = pair.settings.r.r_timeout
        self.convention = CallingConvention()

    def hash_source_files(self) -> dict[str, str]:
        """Return the SHA-256 of the port's file and of the local modules imported so far."""
        paths = self._list_source_files()
        return hash_files(paths, paths[0].parent) if paths else {}

    def find_numeric_constants(self) -> list[float]:
        """Return the numbers in the port's code and in the local functions and globals it uses."""
        port_directory = _get_source_path(self._function).parent
        numbers: list[float] = []
        visited_ids: set[int] = set()
        queue: deque[Any] = deque([self._function])
        while queue:
            item = queue.popleft()
            if type(item) in (int, float):
                numbers.append(item)
            elif isinstance(item, CodeType):
                queue.extend(item.co_consts)
            elif id(item) not in visited_ids:
                visited_ids.add(id(item))
                queue.extend(_list_referents(item, port_directory))
        return numbers

    def accepts_keywords(self, *r_names: str) -> bool:
        """Return whether the port has a parameter for each of the R parameter names."""
        return all(_to_python_name(name) in self._parameters for name in r_names)

    def detect_calling_convention(self, user_case: PortInput) -> None:
        """Adopt the first convention under which `user_case` succeeds, and derive the timeout."""
        for container, uses_int_scalars in product(_FALLBACK_CONTAINERS, (False, True)):
            self.convention = CallingConvention(container, uses_int_scalars)
            start_time = time.perf_counter()
            result = self.run_case(user_case)
            elapsed = time.perf_counter() - start_time
            if result.error is None:
                self._max_expected_duration = _TIMEOUT_MULTIPLIER * elapsed
                self._reduce_timeout(_MIN_TIMEOUT)
                return
            if result.error == TIMEOUT_MESSAGE:
                raise InputError(
                    f"The port timed out after {elapsed:.0f} seconds on your arguments. Check it "
                    f"for an infinite loop, or increase {format_option('r_timeout')}."
                )
        self.convention = CallingConvention()

    def describe_numeric_containers(self, case: PortInput) -> str | None:
        """Name the containers in which the port receives numeric columns, if there are any."""
        containers = self._choose_containers(case)
        descriptions = [
            _CONTAINER_DESCRIPTIONS[containers[name]]
            for name in case.columns
            if case.arguments[name].kind in NUMBER_TYPES
        ]
        return " and ".join(dict.fromkeys(descriptions)) or None

    def run_case(self, case: PortInput) -> CallResult:
        """Call the port on `case`; any exception that it raises becomes the result's error."""
        arguments = self._convert_arguments(case)
        uses_keywords = self.accepts_keywords(*arguments)
        r_random.set_seed(CALL_SEED)
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                contextlib.redirect_stdout(io.StringIO()),
                _limit_duration(self._timeout),
            ):
                if uses_keywords:
                    output = self._function(**arguments)
                else:
                    output = self._function(*arguments.values())
                # Convert first, since a lazy output may draw random numbers.
                value = from_python(output)
                return CallResult(value, is_random=bool(r_random.runif(1) != _FIRST_UNIFORM_DRAW))
        except _PortTimeout:
            self._reduce_timeout(_MIN_TIMEOUT_AFTER_HANG)
            return CallResult(error=TIMEOUT_MESSAGE)
        except (Exception, SystemExit) as error:
            return CallResult(error=shorten_message(f"{type(error).__name__}: {error}"))

    def _reduce_timeout(self, min_timeout: float) -> None:
        self._timeout = min(self._timeout, max(min_timeout, self._max_expected_duration))

    def _convert_arguments(self, case: PortInput) -> dict[str, object]:
        arguments = {}
        for name, container in self._choose_containers(case).items():
            value = to_python(case.arguments[name], container)
            if self.convention.uses_int_scalars and type(value) is float and value.is_integer():
                value = int(value)
            arguments[_to_python_name(name)] = value
        return arguments

    def _choose_containers(self, case: PortInput) -> dict[str, ContainerType | None]:
        """Choose each container by annotation, else by the user's value, else by convention."""
        if self.accepts_keywords(*case.arguments):
            parameters = [self._parameters[_to_python_name(name)] for name in case.arguments]
        else:
            parameters = list(self._parameters.values())
        parameter_by_name = dict(zip(case.arguments, parameters, strict=False))
        containers: dict[str, ContainerType | None] = {}
        for name in case.arguments:
            if annotated_container := _get_annotated_container(parameter_by_name.get(name)):
                containers[name] = annotated_container
            elif name in self._pandas_arguments:
                containers[name] = "series"
            else:
                containers[name] = self.convention.container
        return containers


def _to_python_name(r_name: str) -> str:
    return r_name.replace(".", "_")


def _get_annotated_container(parameter: inspect.Parameter | None) -> ContainerType | None:
    annotation = "" if parameter is None else str(parameter.annotation)
    for pattern, container in _CONTAINER_BY_ANNOTATION_PATTERN.items():
        if re.search(pattern, annotation):
            return container
    return None


def _get_source_path(function: object) -> Path:
    """Return the file that defines `function`, or an empty path if it has no code object."""
    code = getattr(function, "__code__", None)
    return Path(getattr(code, "co_filename", ""))


def _list_referents(item: object, port_directory: Path) -> list[object]:
    """Return the elements of a short collection, or the code and globals of a local function."""
    if isinstance(item, tuple | list | dict) and len(item) <= _MAX_CONSTANT_COLLECTION_LENGTH:
        return list(item.values() if isinstance(item, dict) else item)
    if isinstance(item, FunctionType) and _get_source_path(item).parent == port_directory:
        return [item.__code__, *map(item.__globals__.get, item.__code__.co_names)]
    return []


@contextlib.contextmanager
def _limit_duration(timeout: float) -> Iterator[None]:
    """Raise _PortTimeout after `timeout` seconds, on the main thread if no other timer is set."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    supports_timer = is_main_thread and hasattr(signal, "setitimer")
    if not supports_timer or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def raise_timeout(*_: object) -> None:
        raise _PortTimeout

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


_get_distribution_version = cache(metadata.version)


def get_library_versions() -> dict[str, str]:
    """Return the version of each numerical library that this process has imported."""
    return {
        distribution: _get_distribution_version(distribution)
        for module, distribution in _DISTRIBUTION_BY_MODULE.items()
        if module in sys.modules
    }


@contextlib.contextmanager
def suppress_native_stdout() -> Iterator[None]:
    """Discard what compiled code such as LAPACK prints, so that it cannot corrupt the report."""
    sys.stdout.flush()
    saved_descriptor = os.dup(_STDOUT_DESCRIPTOR)
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, _STDOUT_DESCRIPTOR)
    try:
        yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(saved_descriptor, _STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)
        os.close(null_descriptor)


@contextlib.contextmanager
def load_port(pair: PortPair) -> Iterator[PythonPort]:
    """Load the port, and unload its local modules on exit: another port may reuse their names."""
    if callable(pair.port):
        source_path = _get_source_path(pair.port)
        yield PythonPort(pair.port, pair, lambda: [source_path] if source_path.is_file() else [])
        return
    path, function_name = pair.resolve_function(str(pair.port))
    directory = path.resolve().parent
    preloaded_modules = set(sys.modules)

    def list_source_files() -> list[Path]:
        return [path, *_find_local_modules(directory, preloaded_modules).values()]

    sys.path.insert(0, str(directory))
    try:
        namespace = _run_module(path)
        if not callable(namespace.get(function_name)):
            raise InputError(
                f"{path.name} does not define a function {quote_text(function_name)}."
                f"{format_suggestion(function_name, namespace)}"
            )
        yield PythonPort(namespace[function_name], pair, list_source_files)
    finally:
        sys.path.remove(str(directory))
        for module_name in _find_local_modules(directory, preloaded_modules):
            del sys.modules[module_name]


def _find_local_modules(directory: Path, preloaded_modules: set[str]) -> dict[str, Path]:
    """Return the file of each newly imported module that was found in `directory`."""
    paths = {}
    for name in sorted(set(sys.modules) - preloaded_modules):
        file_name = getattr(sys.modules[name], "__file__", None)
        top_level_name = name.partition(".")[0]
        if isinstance(file_name, str) and file_name.startswith(str(directory / top_level_name)):
            paths[name] = Path(file_name)
    return paths


def _run_module(path: Path) -> dict[str, Any]:
    """Execute the file at `path`, and return its globals."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{path.name} cannot be imported: {type(error).__name__}: {error}. Check that it runs "
            "in this Python environment."
        ) from None
