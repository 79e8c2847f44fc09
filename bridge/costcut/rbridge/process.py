"""An R subprocess, and function calls to it with a timeout."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cached_property
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from costcut.base.errors import CostcutError
from costcut.base.interface import format_option
from costcut.base.workers import SINGLE_THREAD_ENVIRONMENT
from costcut.rbridge.r_serialization import deserialize_value, serialize_value

R_INSTALL_HINT = "apt-get install r-base-core, or conda install -c conda-forge r-base"
RPY2_INSTALL_HINT = 'pip install ".[r]" in costcut\'s folder'
_CRASH_MESSAGE = "R crashed"
_MIN_STARTUP_TIMEOUT = 30
_MAX_ERROR_LENGTH = 300
_NICENESS_INCREMENT = 10
# Large, because each write must reacquire the GIL, which a busy thread may hold.
_PIPE_BUFFER_SIZE = 1 << 22


class RUnavailableError(CostcutError):
    """R is missing, failed to start, crashed or timed out."""


class RError(CostcutError):
    """An error that R code raised."""


class _Handshake(NamedTuple):
    """The first reply of an R process."""

    version: str
    backend: str


def find_missing_r_dependency() -> str | None:
    """Return a message that names the missing dependency, or None if R and rpy2 are installed."""
    if not shutil.which("R") and not os.environ.get("R_HOME"):
        return "R is not installed"
    return None if find_spec("rpy2") else "rpy2 is not installed"


def require_r(consequence: str) -> None:
    """Raise RUnavailableError, stating `consequence`, unless R and rpy2 are installed."""
    if reason := find_missing_r_dependency():
        hint = RPY2_INSTALL_HINT if "rpy2" in reason else R_INSTALL_HINT
        raise RUnavailableError(f"R is missing, so {consequence}: {reason}. Run {hint}.")


def find_rscript() -> str:
    """Return the path of Rscript, under R_HOME if that is set and otherwise on PATH."""
    r_home = os.environ.get("R_HOME")
    search_path = str(Path(r_home, "bin")) if r_home else None
    if executable := shutil.which("Rscript", path=search_path):
        return executable
    raise RUnavailableError(f"R is missing: Rscript was not found. Run {R_INSTALL_HINT}.")


def _build_environment(reply_path: Path, *, load_default_packages: bool) -> dict[str, str]:
    """Return the environment variables of the R subprocess."""
    environment = os.environ | SINGLE_THREAD_ENVIRONMENT
    environment |= {
        "COSTCUT_R_SOURCE_DIRECTORY": str(files("costcut.R")),
        "COSTCUT_R_REPLY_PATH": str(reply_path),
        "COSTCUT_R_BACKEND": "rpy2",
        # Load the R on PATH, not the one that rpy2 was built against.
        "RPY2_CFFI_MODE": "ABI",
        # rpy2 parses R's output at startup, so a profile must not print.
        "R_PROFILE_USER": os.devnull,
        # A killed R cannot delete its temporary files, so they go where the parent deletes them.
        "TMPDIR": str(reply_path.parent),
        "R_ENABLE_JIT": "0",
        # A large initial heap avoids most garbage collections.
        "R_VSIZE": "128M",
        # Make glibc reuse the memory of long vectors, instead of mapping new pages for each.
        "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    }
    if load_default_packages:
        environment["R_NSIZE"] = "3M"
    else:
        environment["R_DEFAULT_PACKAGES"] = "utils,stats"
    return environment


class RProcess:
    """A context manager for an R subprocess, whose calls time out after `timeout` seconds.

    R starts in the background on construction, so that it is ready by the first call.
    """

    def __init__(self, timeout: float, *, load_default_packages: bool = False) -> None:
        if reason := find_missing_r_dependency():
            raise RUnavailableError(reason)
        self.timeout = timeout
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="costcut-r-", ignore_cleanup_errors=True
        )
        self._reply_path = Path(self._temporary_directory.name, "reply")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "costcut.rbridge.subprocess_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_build_environment(self._reply_path, load_default_packages=load_default_packages),
            bufsize=_PIPE_BUFFER_SIZE,
        )
        self._reply_signals: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(target=self._read_stdout, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin is not None
        self._kill_process()
        with suppress(OSError):
            self._process.stdin.close()
        self._temporary_directory.cleanup()

    @property
    def version(self) -> str:
        """R's version number. Reading it waits for R to start."""
        return self._wait_for_startup().version

    @property
    def backend(self) -> str:
        """The host of R: "rpy2", or "Rscript" if rpy2 cannot load this version of R."""
        return self._wait_for_startup().backend

    @property
    def is_running(self) -> bool:
        """Whether the subprocess is alive."""
        return self._process.poll() is None

    def lower_priority(self) -> None:
        """Lower R's scheduling priority, so that it does not slow down rendering."""
        with suppress(AttributeError, OSError):  # Windows has no setpriority.
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICENESS_INCREMENT)

    def call_function(self, function: str, /, **arguments: Any) -> Any:
        """Call a function that is defined in costcut.R. Arguments are sent as data, never code."""
        assert self._process.stdin is not None
        self._wait_for_startup()
        try:
            self._process.stdin.writelines(serialize_value([function, arguments]))
            self._process.stdin.flush()
        except OSError, ValueError:
            raise RUnavailableError(_CRASH_MESSAGE) from None
        return self._receive_reply(self.timeout)

    @cached_property
    def _handshake(self) -> _Handshake | None:
        """R's first reply, or None if it failed to start."""
        try:
            (version,), (backend,) = self._receive_reply(max(self.timeout, _MIN_STARTUP_TIMEOUT))
        except RUnavailableError:
            return None
        return _Handshake(version, backend)

    def _wait_for_startup(self) -> _Handshake:
        """Return R's first reply, or raise RUnavailableError if it failed to start."""
        if self._handshake is None:
            raise RUnavailableError("R would not start. See whether `Rscript -e 1` works")
        return self._handshake

    def _read_stdout(self) -> None:
        """Queue True each time that R prints the reply path, and False when it exits."""
        assert self._process.stdout is not None
        reply_marker = os.fsencode(self._reply_path)
        with self._process.stdout as stdout:
            for line in stdout:
                if line.strip() == reply_marker:
                    self._reply_signals.put(True)
        self._reply_signals.put(False)

    def _receive_reply(self, timeout: float) -> Any:
        """Return the value of R's next reply. Kill R if none arrives within `timeout` seconds."""
        try:
            has_reply = self._reply_signals.get(timeout=timeout)
        except Empty:
            self._kill_process()
            raise RUnavailableError(
                f"R gave no answer within {timeout:g} seconds (see {format_option('r_timeout')})"
            ) from None
        if not has_reply:
            self._kill_process()
            raise RUnavailableError(_CRASH_MESSAGE)
        try:
            reply = deserialize_value(self._reply_path.read_bytes())
        except OSError:  # Another thread closed this process and deleted the file.
            raise RUnavailableError(_CRASH_MESSAGE) from None
        if "error" in reply:
            message = " ".join(reply["error"][0].split())
            raise RError(message[:_MAX_ERROR_LENGTH])
        return reply["value"]

    def _kill_process(self) -> None:
        self._process.kill()
        self._process.wait()
