"""Detectors of evaluation rows that a model was fitted on."""

import re

import numpy as np
lazy from scipy.special import pdtrc

from costcut.io.categorical import CategoricalColumn, encode_distinct_values, read_categorical
from costcut.io.column_names import normalize_name
from costcut.io.table import Table, is_text_column
from costcut.stats.arrays import BoolArray, IntArray
from costcut.stats.samples.scored_sample import hash_rows
from costcut.validation.findings import TrainingRows
lazy from costcut.formula.design_matrix import DesignInfo
lazy from costcut.formula.formula_model import ModelData

MAX_COINCIDENCE_RATE = 0.02
"""The fraction of rows that may match the training rows by coincidence."""

_LABEL_SUFFIX = r"([ _-]?(set|data|rows|cohort|sample|split|fold))?"
_TRAINING_LABEL_PATTERN = re.compile(
    rf"(train(ing)?|trn|in[ _-]?sample|derivation|development|analysis|fit){_LABEL_SUFFIX}"
)
_TEST_LABEL_PATTERN = re.compile(
    r"((in|ex)ternal[ _-]?)?(test(ing)?|tst|val(id(ation|ate)?)?|eval(uation)?|assessment|external"
    rf"|(hold|held)[ _-]?out|oo[st]|out[ _-]of[ _-](sample|time)){_LABEL_SUFFIX}"
)
# These mean the training set in some fields, and the tuning set in others.
_AMBIGUOUS_LABEL_PATTERN = re.compile(rf"(dev|calib(ration)?){_LABEL_SUFFIX}")
_SPLIT_NAME_PATTERN = re.compile(r"split|set|part|sample|role|cohort|data")
_FLAG_NAME_PATTERN = re.compile(
    r"(is|in)[ _.]?(train|test)(ing)?([ _.]?set)?|train|(train|test)(ing)?[ _.](set|flag)"
)
_TRUE_LABELS = frozenset({"1", "true", "t", "yes", "y"})
_FALSE_LABELS = frozenset({"0", "false", "f", "no", "n"})
_HEAD_ROW_COUNT = 1000
_MAX_LABEL_COUNT = 12
_MIN_EXPECTED_EXCESS_COUNT = 10


def detect_training_split(table: Table) -> TrainingRows | None:
    """Detect a column that assigns the rows to a training set and a test set."""
    for index, values in table.columns.items():
        name = table.column_names[index]
        if not (_FLAG_NAME_PATTERN.fullmatch(normalize_name(name)) or is_text_column(values)):
            continue
        column = table.select_column(index)
        _, head_values = encode_distinct_values(column.take_first_rows(_HEAD_ROW_COUNT), "x")
        if len(head_values) > _MAX_LABEL_COUNT:
            continue
        split = read_categorical(column, "x")
        labels = [normalize_name(level) for level in split.levels]
        is_training_label = _classify_split_labels(normalize_name(name), labels)
        if any(is_training_label):
            return TrainingRows(np.array([*is_training_label, False])[split.codes], name)
    return None


def _classify_split_labels(column_name: str, labels: list[str]) -> list[bool]:
    """Return whether each label marks training rows, or [] if the column is not a split."""
    if _FLAG_NAME_PATTERN.fullmatch(column_name) and set(labels) <= _TRUE_LABELS | _FALSE_LABELS:
        is_training_flag = "train" in column_name
        return [(label in _TRUE_LABELS) == is_training_flag for label in labels]
    is_training = [bool(_TRAINING_LABEL_PATTERN.fullmatch(label)) for label in labels]
    is_test = [bool(_TEST_LABEL_PATTERN.fullmatch(label)) for label in labels]
    is_ambiguous = [bool(_AMBIGUOUS_LABEL_PATTERN.fullmatch(label)) for label in labels]
    if not all(map(any, zip(is_training, is_test, is_ambiguous, strict=True))):
        return []
    if any(is_test):
        return is_training if any(is_training) else is_ambiguous
    # Without other evidence, "train" may be a mode of transport.
    return is_training if _SPLIT_NAME_PATTERN.search(column_name) or any(is_ambiguous) else []


def detect_training_overlap(evaluation: ModelData, training: ModelData) -> TrainingRows | None:
    """Detect the rows of `evaluation` that are in `training`: all, if they cannot be told apart."""
    design_info = DesignInfo.from_frame(training.frame)
    is_shared = match_row_hashes(
        _hash_model_rows(evaluation, design_info), _hash_model_rows(training, design_info)
    )
    return TrainingRows(is_shared) if is_shared.any() else None


def match_row_hashes(hashes: IntArray, training_hashes: IntArray) -> BoolArray:
    """Return which `hashes` are training rows, allowing for rows that are equal by coincidence.

    If equal rows are common, only the tables as a whole can be compared, so the mask is constant.
    """
    distinct_hashes, counts = np.unique(training_hashes, return_counts=True)
    coincidence_rate = counts[counts > 1].sum() / len(training_hashes)
    is_shared = np.isin(hashes, distinct_hashes)
    if coincidence_rate <= MAX_COINCIDENCE_RATE and is_shared.mean() > 2 * coincidence_rate:
        return is_shared
    if is_shared.mean() > 2 * coincidence_rate + MAX_COINCIDENCE_RATE:
        return np.ones(len(hashes), np.bool_)
    smaller, larger = sorted((hashes, training_hashes), key=len)
    return np.full(len(hashes), _is_significant_subset(smaller, larger))


def _hash_model_rows(data: ModelData, design_info: DesignInfo) -> IntArray:
    columns = [
        design_info.encode_levels(node, values) if isinstance(values, CategoricalColumn) else values
        for node, values in data.frame.values.items()
    ]
    return hash_rows([*columns, data.observations.labels])


def _is_significant_subset(smaller: IntArray, larger: IntArray) -> bool:
    """Return whether `smaller` is a sub-multiset of `larger`, although chance would prevent it."""
    distinct_hashes, codes = np.unique(np.append(smaller, larger), return_inverse=True)
    smaller_counts = np.bincount(codes[: len(smaller)], minlength=len(distinct_hashes))
    larger_counts = np.bincount(codes[len(smaller) :], minlength=len(distinct_hashes))
    if (smaller_counts > larger_counts).any():
        return False
    if len(smaller) == len(larger):
        return True
    total_counts = smaller_counts + larger_counts
    expected_counts = total_counts * len(smaller) / (len(smaller) + len(larger))
    # The Poisson probability that a hash is more frequent in the smaller of two independent tables.
    excess_probabilities = pdtrc(total_counts // 2, expected_counts)
    return bool(excess_probabilities.sum() >= _MIN_EXPECTED_EXCESS_COUNT)
