"""The detector interface and its registry."""

import re

import pytest

import costcut.validation
from costcut.base.errors import InputError
from costcut.validation.detector import Checkpoint, run_detectors
from costcut.validation.findings import MissingCodes, Rejection
from costcut.validation.registry import list_detector_names


def test_package_docstring_lists_each_detector_once():
    names = list_detector_names()
    documented_names = re.findall(r"(?m)^([a-z_]+)  ", costcut.validation.__doc__)
    assert len(set(names)) == len(names)
    assert sorted(documented_names) == sorted(names)


def test_return_first_finding():
    checkpoint = Checkpoint(
        silent=lambda value: None,
        reporting=lambda value: MissingCodes([value]),
        rejecting=lambda value: Rejection("Not reached."),
    )
    assert run_detectors(checkpoint, -999) == MissingCodes([-999])
    assert run_detectors(Checkpoint(silent=lambda value: None), -999) is None


def test_raise_rejection_as_input_error():
    checkpoint = Checkpoint(rejecting=lambda value: Rejection(f"Invalid {value}"))
    with pytest.raises(InputError, match="Invalid 3"):
        run_detectors(checkpoint, 3)
