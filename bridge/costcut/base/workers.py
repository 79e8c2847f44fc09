"""Process and thread pools, progress logging, and garbage collector tuning."""

import gc
import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
lazy import multiprocessing

lazy import loky

from costcut.base.errors import CostcutError
from costcut.base.interface import Interface, get_interface, set_interface

progress_logger = logging.getLogger("costcut.progress")

# Each worker process has one core, so its libraries must not start thread pools.
SINGLE_THREAD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}

# Bounds memory use: each thread holds a batch of rows.
_MAX_THREAD_COUNT = 6
_GC_THRESHOLDS = (200_000, 20, 20)
_PARENT_POLL_INTERVAL_SECONDS = 0.2


def raise_gc_threshold() -> None:
    """Make garbage collection less frequent.

    Imports and page layout create many long-lived objects. At the default thresholds, scanning
    them takes a fifth of a run.
    """
    gc.set_threshold(*_GC_THRESHOLDS)


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disable garbage collection inside the block.

    Results received from workers contain no garbage, and scanning them delays the workers.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _terminate_when_orphaned(parent_pid: int) -> None:
    """Wait until the parent process dies, then exit this process."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)


def _initialize_worker(parent_pid: int, interface: Interface) -> None:
    if os.name == "posix":
        threading.Thread(target=_terminate_when_orphaned, args=(parent_pid,), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C.
    raise_gc_threshold()
    set_interface(interface)


@contextmanager
def open_process_pool(worker_count: int | None = None) -> Iterator[Executor]:
    """Start a loky process pool, which needs no `__main__` guard in the calling script."""
    # A daemonic process, such as a worker of multiprocessing.Pool, cannot have children.
    if multiprocessing.current_process().daemon:
        with ThreadPoolExecutor(1) as executor:
            yield executor
        return
    pool = loky.ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(), get_interface()),
        env=SINGLE_THREAD_ENVIRONMENT,
    )
    try:
        yield pool
    except loky.BrokenProcessPool:
        raise CostcutError(
            "A worker process died, possibly for lack of memory. Free memory and run again."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def open_thread_pool() -> Iterator[Executor]:
    """Start a thread pool for numpy and Arrow work. Queued tasks are cancelled on exit."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREAD_COUNT))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, producing the next one on a background thread. No item may be None."""
    with ThreadPoolExecutor(1) as executor:
        next_future = executor.submit(next, items, None)
        while (item := next_future.result()) is not None:
            next_future = executor.submit(next, items, None)
            yield item


def map_with_progress[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], label: str, pool: Executor | None
) -> Iterator[Output]:
    """Yield `function(item)` in order and log progress, using `pool` unless it is None."""
    outputs: Iterator[Output]
    if pool is None:
        outputs = map(function, items)
    else:
        # On an error, pool.map cancels the other futures, and loky then fails to shut down quietly.
        futures = deque(pool.submit(function, item) for item in items)
        outputs = (futures.popleft().result() for _ in items)
    for completed_count, output in enumerate(outputs, start=1):
        progress_logger.info("%s %d of %d", label, completed_count, len(items))
        yield output
