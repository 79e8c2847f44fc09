"""The checks that need single rows, run on samples of a table that is being aggregated."""

from costcut.base.errors import InputError, quote_text
from costcut.base.interface import format_option
from costcut.config.input_settings import InputSettings
from costcut.dataset.dataset_settings import DatasetSettings
from costcut.dataset.model_scores import check_prediction_column
from costcut.dataset.sampling_design import find_repeated_subjects
from costcut.dataset.streaming.eligibility import StreamingUnsupportedError
from costcut.io.categorical import OutcomeColumn, read_categorical, read_outcome
from costcut.io.label_normalization import get_label_normalizer
from costcut.io.number_parsing import parse_numbers
from costcut.io.table import Table
from costcut.validation import registry
from costcut.validation.detector import run_detectors
from costcut.validation.value_repetition import RowAttributes


def check_random_sample(sample: Table, settings: DatasetSettings) -> None:
    """Check the outcome and the predictions in a random sample of the rows."""
    run_detectors(registry.OUTCOME_COLUMN, sample, str(settings.input.outcome))
    outcome = _try_read_outcome(sample, settings.input)
    if outcome is None:
        return
    for name in settings.prediction_columns:
        values = parse_numbers(sample, name).values
        check_prediction_column(sample, name, values, outcome, settings.input)


def check_key_sample(sample: Table, settings: DatasetSettings) -> None:
    """Check for repeats in a sample that has all the rows of each of its subjects."""
    outcome = _try_read_outcome(sample, settings.input)
    if outcome is None:
        return
    group_codes = None
    if settings.design.by:
        normalize_label = get_label_normalizer(settings.input.match_case)
        group_codes = read_categorical(sample, settings.design.by, normalize_label).codes
    scores = parse_numbers(sample, settings.prediction_columns[0]).values
    repeats = find_repeated_subjects(sample, RowAttributes(outcome, scores, group_codes), settings)
    if repeats is not None:
        name = sample.column_names[repeats.column_index]
        raise StreamingUnsupportedError(
            f"its subjects repeat, going by {quote_text(name)}. Keep one row for each, or add "
            f"{format_option('distinct_rows', True)} if they are separate subjects"
        )


def _try_read_outcome(sample: Table, input_settings: InputSettings) -> OutcomeColumn | None:
    """Return None if the sample lacks a class. A real error recurs on the aggregated table."""
    name = str(input_settings.outcome)
    try:
        return read_outcome(sample, name, input_settings.event, input_settings.blank_outcome)
    except InputError:
        return None
