"""An executor on a Dask cluster, with a timeout for lost workers and a version check."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

lazy import distributed

from costcut.base import version
from costcut.base.errors import CostcutError
from costcut.base.interface import Interface, format_option, get_interface, set_interface
from costcut.base.version import VERSION

WORKER_TIMEOUT_SECONDS = 60.0
"""Time to wait while the cluster has no worker."""

_CONNECTION_TIMEOUT_SECONDS = 20
_MAX_POLL_INTERVAL_SECONDS = 1


def _run_task[Output](
    client_version: str,
    interface: Interface,
    function: Callable[..., Output],
    /,
    *args: object,
    **kwargs: object,
) -> Output:
    """Call `function` on a worker, provided that the worker has the client's costcut version."""
    # Read through the module: a function that is pickled by value carries the client's globals.
    worker_version = version.VERSION
    if worker_version != client_version:
        raise CostcutError(
            f"The costcut versions differ: a Dask worker has {worker_version} and the client has "
            f"{client_version}. Install one on all machines."
        )
    set_interface(interface)
    return function(*args, **kwargs)


class _DaskExecutor(Executor):
    """An executor whose futures fail when the cluster has had no worker for too long."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._pending_futures: set[Future[Any]] = set()
        self._has_timed_out = False
        self.closed_event = threading.Event()

    def submit[**Parameters, Output](
        self,
        function: Callable[Parameters, Output],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Output]:
        """Schedule `function` on the cluster, and return a future that the timeout can fail."""
        future: Future[Output] = Future()
        self._pending_futures.add(future)
        future.add_done_callback(self._pending_futures.discard)

        def copy_result(dask_future: Future[Output]) -> None:
            with suppress(InvalidStateError):  # The future was cancelled or has timed out.
                try:
                    future.set_result(dask_future.result())
                except Exception as error:
                    future.set_exception(error)

        if not self._has_timed_out:
            dask_future = self._executor.submit(
                _run_task, VERSION, get_interface(), function, *args, **kwargs
            )
            dask_future.add_done_callback(copy_result)
        return future

    def poll_workers(self) -> None:
        """Fail pending futures after the worker timeout, since Dask would wait indefinitely."""
        last_seen_time = time.monotonic()
        poll_interval = min(_MAX_POLL_INTERVAL_SECONDS, WORKER_TIMEOUT_SECONDS / 4)
        while not self.closed_event.wait(poll_interval):
            with suppress(Exception):  # The scheduler may be unreachable too.
                if self._client.nthreads():
                    last_seen_time = time.monotonic()
            if time.monotonic() - last_seen_time > WORKER_TIMEOUT_SECONDS:
                self._has_timed_out = True
            if self._has_timed_out:
                self._fail_pending_futures()

    def _fail_pending_futures(self) -> None:
        for future in self._pending_futures.copy():
            error = CostcutError(
                f"The Dask cluster has no worker left after {WORKER_TIMEOUT_SECONDS:g} seconds. "
                "Restart the workers and run again."
            )
            with suppress(InvalidStateError):
                future.set_exception(error)


@contextmanager
def open_dask_executor(address: str) -> Iterator[Executor]:
    """Connect to the scheduler at `address`, which reruns the tasks of a worker that dies."""
    try:
        client = distributed.Client(
            address, set_as_default=False, timeout=_CONNECTION_TIMEOUT_SECONDS
        )
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except ImportError:
        raise CostcutError(
            f"{format_option('scheduler')} requires Dask. "
            'Run pip install ".[cluster]" in costcut\'s source directory.'
        ) from None
    except (OSError, ValueError) as error:
        raise CostcutError(
            f"No Dask worker can be reached through {format_option('scheduler', address)} "
            f"({error}). Check the address, and that the scheduler and a worker are running."
        ) from None
    with client:
        executor = _DaskExecutor(client)
        threading.Thread(target=executor.poll_workers, daemon=True).start()
        try:
            yield executor
        finally:
            executor.closed_event.set()


def open_optional_dask_executor(address: str | None) -> AbstractContextManager[Executor | None]:
    """Open a Dask executor for `address`, or a context that yields None without an address."""
    return open_dask_executor(address) if address else nullcontext()
