"""A fitted R model, loaded from an RDS file into a dedicated R process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import hash_file
from costcut.rbridge.process import RError, RProcess, require_r
from costcut.rbridge.r_values import RList, replace_signaling_nans, to_record, unwrap_scalar
from costcut.stats.arrays import FloatArray

_BATCH_ROW_COUNT = 100_000
_PROBABILITY_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RTrainingData:
    """What a model stores about its training rows. An array that it does not store is empty."""

    fitted: FloatArray
    """The in-sample probabilities of the second class."""
    outcome: FloatArray
    """1 for the second class, and 0 for the first."""
    out_of_bag: FloatArray
    """A forest's out-of-bag probabilities of the second class."""
    out_of_bag_error: FloatArray
    row_numbers: FloatArray
    """The row names as 1-based numbers, or NaN where they are not numeric."""


class RModel:
    """A fitted binary classifier, or a Cox model at a horizon, that predicts in R."""

    def __init__(self, path: Path, r_process: RProcess, horizon: float | None) -> None:
        self.file_name = path.name
        self.sha256 = hash_file(path)
        self._r_process = r_process
        metadata = self._call_function(
            "load_model",
            path=str(path.resolve()),
            horizon=horizon,
            option_names={name: format_option(name) for name in ("prob", "time", "horizon")},
        )
        self.horizon = horizon if unwrap_scalar(metadata["is_cox"]) else None
        """The time at which a Cox model's risks are predicted, or None for any other model."""
        self.classes: list[str] = metadata["classes"]
        self.predictor_columns: list[str] = metadata["predictor_columns"]
        self.factor_levels: dict[str, list[str]] = dict(metadata["factor_levels"])
        self.column_types = _unwrap_named_scalars(metadata["column_types"])
        self.max_split_values = _unwrap_named_scalars(metadata["max_split_values"])
        self.response_columns: list[str] = metadata["response_columns"]
        """The columns that the model's response is computed from."""
        self.is_response_untransformed = bool(unwrap_scalar(metadata["is_response_untransformed"]))
        """Whether the response is one column, at most converted to a factor."""
        package = unwrap_scalar(metadata["package"])
        self.versions = {"R": r_process.version, package: unwrap_scalar(metadata["version"])}

    def predict_probabilities(self, frame: RList) -> FloatArray:
        """Return each row's probability of the second class, or NaN where the model gives none."""
        batch_predictions = [
            self._call_function(
                "predict_model_probabilities",
                error_prefix="cannot score these rows: ",
                record=to_record(frame.take_rows(slice(start, start + _BATCH_ROW_COUNT))),
            )
            for start in range(0, len(frame), _BATCH_ROW_COUNT)
        ]
        probabilities = _to_float_array(np.concatenate([[], *batch_predictions]))
        is_too_low = probabilities < -_PROBABILITY_TOLERANCE
        is_too_high = probabilities > 1 + _PROBABILITY_TOLERANCE
        invalid_values = probabilities[is_too_low | is_too_high]
        if len(invalid_values):
            raise InputError(
                f"{self.file_name} must predict probabilities in [0, 1]; got "
                f"{invalid_values[0]:.10g}. Fit a probability model, or save these predictions "
                f"and pass them with {format_option('score')}."
            )
        return np.clip(probabilities, 0, 1)

    def compute_response(self, frame: RList) -> FloatArray:
        """Evaluate the model's response: 1 for the second class. The result is empty on failure."""
        response = self._call_function("compute_model_response", record=to_record(frame))
        return _to_float_array(response)

    def get_training_data(self) -> RTrainingData:
        """Return what the model stores about its training rows."""
        reply = self._call_function("get_model_training_data")
        return RTrainingData(
            fitted=_to_float_array(reply["fitted"]),
            outcome=_to_float_array(reply["outcome"]),
            out_of_bag=_to_float_array(reply["out_of_bag"]),
            out_of_bag_error=_to_float_array(reply["out_of_bag_error"]),
            row_numbers=_to_float_array(reply["row_numbers"]),
        )

    def _call_function(self, function: str, error_prefix: str = "", **arguments: Any) -> Any:
        """Call an R function, and convert its error to an InputError that names the file."""
        try:
            return self._r_process.call_function(function, **arguments)
        except RError as error:
            message = str(error).rstrip(".")
            raise InputError(f"{self.file_name} {error_prefix}{message}.") from None


def _unwrap_named_scalars(named_list: Any) -> dict[str, Any]:
    """Convert a named R list of scalars, which may be empty or NULL, to a dict."""
    return {name: unwrap_scalar(value) for name, value in dict(named_list or ()).items()}


def _to_float_array(values: object) -> FloatArray:
    """Convert an R double vector to an array. NULL becomes an empty array."""
    array = np.array(() if values is None else values, np.float64)
    replace_signaling_nans(array)
    return array


@contextmanager
def open_r_model(path: str | Path, timeout: float, horizon: float | None) -> Iterator[RModel]:
    """Load the model at `path` into a new R process, which ends with the block."""
    model_path = Path(path)
    if not model_path.is_file():
        raise InputError(
            f"{format_option('r_model')} must be an existing file; got {quote_text(path, 200)}. "
            "Check the path."
        )
    require_r(f"{model_path.name} cannot score any row")
    with RProcess(timeout, load_default_packages=True) as r_process:
        yield RModel(model_path, r_process, horizon)
