"""Check a list of pairs in one R process, for the command and for pytest."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Never

from costcut.base.errors import CostcutError, InputError
from costcut.base.interface import format_option
from costcut.base.workers import progress_logger
from costcut.config.keywords import FilePath, RatioByGroup, collect_keyword_options
from costcut.porting.pair_config import PortPair
from costcut.rbridge.process import RProcess, require_r

# These modules import pandas, which can then load while R starts.
lazy from costcut.porting.pair_check import check_pair
lazy from costcut.porting.run_result import PortRun
lazy from costcut.porting.snapshot import (
    check_snapshot_replaceable,
    read_snapshot,
    select_reference,
    write_snapshot,
)


def check_pairs(
    pairs: Sequence[PortPair],
    *,
    freeze: Path | None = None,
    frozen: Path | None = None,
    command: str = "",
) -> PortRun:
    """Check each pair, writing a snapshot to `freeze` or reading one from `frozen`.

    An error in one of several pairs is recorded and does not stop the others, unless a snapshot
    is being written.
    """
    if freeze and frozen:
        raise InputError(
            f"{format_option('freeze')} and {format_option('frozen')} are mutually exclusive. "
            "Pass the first to record R's results, or the second to check against them."
        )
    is_only_pair = len(pairs) == 1
    needs_r = not frozen and not all(pair.is_script for pair in pairs)
    checks = []
    failures = {}
    with ExitStack() as stack:

        def start_r() -> RProcess:
            require_r(f"the port was not checked ({format_option('frozen')} needs no R)")
            timeout = pairs[0].settings.r.r_timeout
            return stack.enter_context(RProcess(timeout, load_default_packages=True))

        r_process = start_r() if needs_r else None
        if freeze:
            check_snapshot_replaceable(freeze)
        references = read_snapshot(frozen) if frozen else None
        for pair in pairs:
            progress_logger.info("Checking %s", pair.name)
            try:
                if r_process is not None and not r_process.is_running:
                    r_process = start_r()  # The previous pair crashed R or timed out.
                reference = None
                if references is not None:
                    reference = select_reference(references, pair, is_only_pair=is_only_pair)
                checks.append(
                    check_pair(pair, r_process, reference, record_snapshot=freeze is not None)
                )
            except CostcutError as error:
                if is_only_pair or freeze:
                    raise
                failures[pair.name] = error
    if freeze:
        write_snapshot(freeze, {check.pair.name: check.reference for check in checks})
    return PortRun(checks, failures, command)


def assert_port_matches(
    original: str | None,
    port: str | Callable[..., object],
    arguments: Mapping[str, object] | None = None,
    *,
    freeze: FilePath | None = None,
    frozen: FilePath | None = None,
    # keywords: port SHARED_OPTIONS
    event: object = None,
    cost_ratio: float | Sequence[float | str] | RatioByGroup | None = None,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    r_timeout: float | None = None,
    data: FilePath | None = None,
    arg: str | Sequence[str] | None = None,
    type: str | Sequence[str] | None = None,
    key: str | Sequence[str] | None = None,
    skip: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    collation: str | None = None,
    source_all: bool | None = None,
    strict: bool | None = None,
    # end
    **unknown: Never,
) -> None:
    """Assert that a Python function returns the same results as its R original.

    Both functions are called with `arguments`, and with test cases that are generated from them,
    such as ties, missing values and empty input. This is `costcut check-port` for use in a test.

    Parameters
    ----------
    original : str or None
        The R function, as "FILE:FUNCTION" with an .R, .Rmd or .qmd file. It may be None with
        `frozen`.
    port : callable or str
        The Python function, or its location as "FILE.py:FUNCTION".
    arguments : mapping of str to object, optional
        Typical arguments of both functions, by name. Those that are as long as the first vector
        are treated as the columns of one table.
    freeze : str or path-like, optional
        Snapshot file to which the test cases and R's results are written.
    frozen : str or path-like, optional
        Snapshot file to check against, instead of running R. Mutually exclusive with `freeze`.
    event : object, optional
        Outcome label of the event (the positive class). Not needed if it is 1, TRUE, yes or
        present.
    cost_ratio : float, list or mapping, optional
        Cost of a false negative (a missed event) divided by that of a false positive (a wasted
        action). Add "GROUP=R" for each group with another ratio. A mapping such as ``{"*": 4,
        "oak": 19}`` also works, with "*" as the default.
    seed : int, default=0
        Random seed for resampling and for drawing audit or holdout rows.
    sheet : str or int, optional
        Excel sheet (name or number) or R object to read.
    encoding : str, optional
        Character encoding of a text file that is not UTF-8, such as cp1252.
    decimal : {".", ","}, optional
        Decimal separator, where the file is ambiguous.
    r_timeout : float, default=120
        Timeout for R, in seconds.
    data : str or path-like, optional
        Read the columns that the arguments name from this table.
    arg : str or list of str, optional
        Pass an argument to both functions as "NAME=VALUE", where VALUE is col:COLUMN, num:COLUMN,
        table:FILE, numbers such as 0.2,0.37, TRUE or text.
    type : str or list of str, optional
        Override the type of a column as "COL=TYPE", where TYPE is text, factor, number or date.
    key : str or list of str, optional
        Match the rows of a returned table by this column instead of by position.
    skip : str or list of str, optional
        Skip a kind of test case, for all inputs (KIND) or for one argument or column (KIND:NAME).
        Several can be given.
    tolerance : float, optional
        Compare numbers with this relative tolerance. The default is 1e-9, or larger if the original
        calls an iterative solver.
    collation : str, default="en_US"
        Make R sort text as in this locale; C sorts by code point, as Python does.
    source_all : bool, default=False
        Run the whole R file instead of only the statements that the function depends on.
    strict : bool, default=False
        Treat partial agreement as a failure.
    **unknown
        Not accepted. Any other keyword raises an error that names it.

    Returns
    -------
    None

    Raises
    ------
    AssertionError
        If the results differ or, with `strict`, agree only in part. The message describes the
        mismatches.
    InputError
        If a function cannot be loaded, an option is invalid, or the snapshot is out of date.
    CostcutError
        If R is required, and is missing or fails.

    Warns
    -----
    UserWarning
        If the results agree only in part, and `strict` is not set.

    Examples
    --------
    This example requires R.

    >>> import tempfile
    >>> from pathlib import Path
    >>> from costcut import assert_port_matches
    >>> with tempfile.TemporaryDirectory() as directory:  # doctest: +SKIP
    ...     r_file = Path(directory, "scale.R")
    ...     _ = r_file.write_text("triple <- function(x) 3 * x")
    ...     assert_port_matches(f"{r_file}:triple", lambda x: 3 * x, {"x": [0.5, 3.0]})
    """
    # This must come first, while the parameters are the only locals.
    options = collect_keyword_options(locals(), "original", "port", "arguments", "freeze", "frozen")
    __tracebackhide__ = True
    pair = PortPair.from_options(
        options, original=original, port=port, argument_values=dict(arguments or {})
    )
    run = check_pairs(
        [pair], freeze=Path(freeze) if freeze else None, frozen=Path(frozen) if frozen else None
    )
    if run.exit_code:
        raise AssertionError(str(run))
    if run.checks[0].status != "agrees":
        warnings.warn(str(run), stacklevel=2)
