"""Predictions for new rows from the saved R model that was evaluated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from costcut.base.errors import InputError, quote_path, quote_text
from costcut.base.interface import format_option
from costcut.base.locations import hash_file
from costcut.inference.r_predictions import build_predictor_frame, compute_complement
from costcut.io.table import Table
from costcut.rbridge.saved_model import open_r_model
from costcut.schema.stored_rule import SavedRModel
from costcut.stats.arrays import FloatArray


@contextmanager
def open_r_predictor(
    saved_model: SavedRModel,
    model_paths: Sequence[str],
    search_directories: Sequence[Path],
    timeout: float,
) -> Iterator[Callable[[Table], FloatArray]]:
    """Load `saved_model` into R, and yield a function that predicts the event's probability.

    The model's file is one of `model_paths`. If that is empty, the file is searched for by name in
    the working directory and in `search_directories`.
    """
    path = _find_model_file(saved_model, model_paths, search_directories)
    with open_r_model(path, timeout, saved_model.horizon) as model:

        def predict_event_probabilities(table: Table) -> FloatArray:
            second_class_probabilities = model.predict_probabilities(
                build_predictor_frame(model, table, saved_model.assumed_levels, strict=False)
            )
            if saved_model.event == model.classes[1]:
                return second_class_probabilities
            return compute_complement(second_class_probabilities)

        yield predict_event_probabilities


def _find_model_file(
    saved_model: SavedRModel, model_paths: Sequence[str], search_directories: Sequence[Path]
) -> Path:
    """Return the first candidate file whose SHA-256 hash matches `saved_model`."""
    if model_paths:
        candidate_paths = [Path(path) for path in model_paths]
    else:
        file_name = Path(saved_model.file).name
        candidate_paths = [directory / file_name for directory in (Path(), *search_directories)]
    existing_paths = [path for path in candidate_paths if path.is_file()]
    if not existing_paths:
        raise InputError(
            f"The rule requires the R model {quote_text(saved_model.file)}, which was not found. "
            f"Pass its path as {format_option('r_model')}."
        )
    for path in existing_paths:
        if hash_file(path) == saved_model.sha256:
            return path
    raise InputError(
        f"{quote_path(existing_paths[0])} is not the model that was evaluated: its SHA-256 hash "
        f"differs. Pass the original file as {format_option('r_model')}, or analyse this model "
        "first."
    )
