"""The interface of a detector, and the function that runs detectors."""

from collections.abc import Callable

from costcut.base.errors import InputError
from costcut.validation.findings import Rejection

type Detector[**Inputs, Finding] = Callable[Inputs, Finding | Rejection | None]


class Checkpoint[**Inputs, Finding]:
    """The detectors that share their inputs and type of finding, by name and in running order."""

    def __init__(self, **detectors: Detector[Inputs, Finding]) -> None:
        self.detectors = detectors


def run_detectors[**Inputs, Finding](
    checkpoint: Checkpoint[Inputs, Finding], /, *args: Inputs.args, **kwargs: Inputs.kwargs
) -> Finding | None:
    """Return the first finding of the detectors of `checkpoint`, or raise it if it is a rejection.

    Every caller accepts None, so any detector can be skipped here.
    """
    for detect in checkpoint.detectors.values():
        finding = detect(*args, **kwargs)
        if isinstance(finding, Rejection):
            raise InputError(finding.message)
        if finding is not None:
            return finding
    return None
