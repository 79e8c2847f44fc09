"""The model frame: a formula's variables, evaluated on a table."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from costcut.base.errors import InputError, format_list, pluralize, quote_text
from costcut.formula.syntax import SyntaxNode
from costcut.formula.terms import Formula
from costcut.io.arrow_arrays import from_numpy
from costcut.io.categorical import CategoricalColumn, encode_distinct_values, read_categorical
from costcut.io.label_normalization import normalize_label_loose
from costcut.io.number_parsing import parse_numbers, read_numbers
from costcut.io.table import Table, is_text_column
from costcut.stats.arrays import BoolArray, FloatArray, IntArray
lazy from costcut.formula.expressions import (
    FACTOR_FUNCTIONS,
    evaluate_expression,
    is_logical_expression,
    list_input_nodes,
    unwrap_variable,
)

type VariableValues = FloatArray | CategoricalColumn

_PROBE_ROW_COUNT = 1000
# A text column with unparseable values is still numeric if they occur in few rows, or if its
# distinct numbers far outnumber them.
_MAX_UNPARSEABLE_FRACTION = 0.01
_MIN_NUMBERS_PER_UNPARSEABLE_VALUE = 5


@dataclass(frozen=True)
class ModelFrame:
    """The values of a formula's variables on each row."""

    values: dict[SyntaxNode, VariableValues]
    """Each variable before poly() or scale(). Missing and undefined numbers are NaN."""
    numeric_columns: dict[str, FloatArray]
    """The numeric columns and label comparisons from which the variables were computed."""
    describe_row: Callable[[int], str]
    """A function from a row index to the row's location in the source, for error messages."""

    def __len__(self) -> int:
        return len(next(iter(self.missing_masks.values())))

    @property
    def missing_masks(self) -> dict[str, BoolArray]:
        """The mask of missing values for each variable."""
        return {
            variable.to_text(): _mask_missing_values(values)
            for variable, values in self.values.items()
        }

    @property
    def factors(self) -> dict[SyntaxNode, CategoricalColumn]:
        """The categorical variables."""
        return {
            variable: values
            for variable, values in self.values.items()
            if isinstance(values, CategoricalColumn)
        }

    def take_rows(self, row_indices: IntArray) -> ModelFrame:
        """Return a frame of the rows at `row_indices`."""
        return ModelFrame(
            values={
                variable: _take_values(values, row_indices)
                for variable, values in self.values.items()
            },
            numeric_columns={
                name: column[row_indices] for name, column in self.numeric_columns.items()
            },
            describe_row=lambda index: self.describe_row(int(row_indices[index])),
        )


def _mask_missing_values(values: VariableValues) -> BoolArray:
    return values.codes < 0 if isinstance(values, CategoricalColumn) else np.isnan(values)


def _take_values(values: VariableValues, row_indices: IntArray) -> VariableValues:
    if isinstance(values, CategoricalColumn):
        return replace(values, codes=values.codes[row_indices])
    return values[row_indices]


def is_numeric_column(table: Table, name: str) -> bool:
    """Return whether column `name` is numeric, even if a few of its values are unparseable."""
    column = table.get_column(name)
    if not is_text_column(column):
        return bool(
            pa.types.is_integer(column.type)
            or pa.types.is_floating(column.type)
            or pa.types.is_decimal(column.type)
        )
    # In a typed file, dictionary encoding marks a factor, as pandas saves one.
    if pa.types.is_dictionary(column.type) and table.delimiter is None:
        return False
    _, is_unparseable, _ = parse_numbers(table.take_first_rows(_PROBE_ROW_COUNT), name)
    if is_unparseable is not None and is_unparseable.all():
        return False
    values, is_unparseable, _ = parse_numbers(table, name)
    if is_unparseable is None or not is_unparseable.any():
        return True
    codes, _ = encode_distinct_values(table, name)
    distinct_text_count = len(np.unique(codes[is_unparseable]))
    distinct_number_count = len(np.unique(values[~np.isnan(values)]))
    if int(np.count_nonzero(is_unparseable)) < _MAX_UNPARSEABLE_FRACTION * len(table):
        return distinct_number_count > distinct_text_count
    return distinct_number_count > _MIN_NUMBERS_PER_UNPARSEABLE_VALUE * distinct_text_count


def read_model_frame(
    formula: Formula,
    table: Table,
    normalize_label: Callable[[str], str],
    factors: Collection[str] | None = None,
    *,
    strict: bool = True,
) -> ModelFrame:
    """Evaluate the variables of `formula` on `table`.

    `factors` names the variables that were categorical when the model was fitted, or maps them
    to their levels. If it is None, they are inferred from `table`. Unless `strict`, an undefined
    value such as log(0) is treated as missing, and a compared label need not occur in its column.
    """
    reader = _VariableReader(table, normalize_label, factors, strict=strict)
    values = {variable: reader.read_variable(variable) for variable in formula.variables}
    return ModelFrame(values, reader.numeric_columns, table.locate_row)


class _VariableReader:
    """An evaluator of variables on one table, which reads each input only once."""

    def __init__(
        self,
        table: Table,
        normalize_label: Callable[[str], str],
        factors: Collection[str] | None,
        *,
        strict: bool,
    ) -> None:
        self._table = table
        self._normalize_label = normalize_label
        self._factors = factors
        self._strict = strict
        self._inputs: dict[SyntaxNode, FloatArray] = {}

    @property
    def numeric_columns(self) -> dict[str, FloatArray]:
        """The inputs read so far, by column name or by the text of the label comparison."""
        return {
            node.text if node.kind == "name" else node.to_text(): values
            for node, values in self._inputs.items()
        }

    def read_variable(self, variable: SyntaxNode) -> VariableValues:
        """Return the values of `variable`, before poly() or scale()."""
        expression = unwrap_variable(variable)
        is_factor = self._is_factor(variable)
        if is_factor and expression.kind == "name":
            levels = self._factors[variable.to_text()] if isinstance(self._factors, Mapping) else ()
            return read_categorical(self._table, expression.text, self._normalize_label, levels)
        values, is_valid = self._evaluate_variable(variable)
        if not is_factor:
            return np.where(is_valid, values, np.nan)
        array = from_numpy(values != 0 if is_logical_expression(expression) else values, is_valid)
        # Go through a table, so that computed levels are named and ordered like a column's.
        computed_table = Table("", ["x"], {0: pa.chunked_array([array])})
        return read_categorical(computed_table, "x", self._normalize_label)

    def _is_factor(self, variable: SyntaxNode) -> bool:
        if self._factors is not None:
            return variable.to_text() in self._factors
        if variable.kind == "name":
            return not is_numeric_column(self._table, variable.text)
        return variable.text in FACTOR_FUNCTIONS or is_logical_expression(variable)

    def _evaluate_variable(self, variable: SyntaxNode) -> tuple[FloatArray, BoolArray]:
        """Return the values, and the mask of those that are neither missing nor undefined."""
        expression = unwrap_variable(variable)
        values = evaluate_expression(expression, self._read_input)
        is_missing = np.logical_or.reduce(
            [np.isnan(self._read_input(node)) for node in list_input_nodes(expression)]
        )
        is_undefined = ~np.isfinite(values) & ~is_missing
        if self._strict and is_undefined.any():
            first_location = self._table.locate_row(int(is_undefined.argmax()))
            raise InputError(
                f"The formula term {quote_text(variable.to_text())} is undefined or infinite in "
                f"{pluralize(int(is_undefined.sum()), 'row')} (first on {first_location}). "
                "Change the term so that it is finite on every row, as in log(x + 1)."
            )
        return values, ~(is_missing | is_undefined)

    def _read_input(self, node: SyntaxNode) -> FloatArray:
        if node not in self._inputs:
            if node.kind == "name":
                self._inputs[node] = _read_numeric_column(self._table, node.text)
            else:
                self._inputs[node] = self._evaluate_label_comparison(node)
        return self._inputs[node]

    def _evaluate_label_comparison(self, comparison: SyntaxNode) -> FloatArray:
        """Return 1 where `comparison` is true, 0 where it is false and NaN for missing values."""
        name, label = (child.text for child in comparison.children)
        column = read_categorical(self._table, name, self._normalize_label, [label])
        code = column.find_code(label)
        if code is None and self._strict:
            raise InputError(
                f"The formula tests for {quote_text(label)}, but column {quote_text(name)} has "
                f"the levels {format_list(column.levels)}. Compare it with one of those."
            )
        is_equal = np.zeros(len(column.codes), np.bool_) if code is None else column.codes == code
        is_true = is_equal if comparison.text == "==" else ~is_equal
        return np.where(column.codes < 0, np.nan, is_true)


def _read_numeric_column(table: Table, name: str) -> FloatArray:
    """Read column `name` as float64, with TRUE as 1 and FALSE as 0."""
    if is_text_column(table.get_column(name)) and not is_numeric_column(table, name):
        column = read_categorical(table, name)
        levels = {normalize_label_loose(level) for level in column.levels}
        if levels and levels <= {"true", "false"}:
            return np.where(column.codes < 0, np.nan, column.codes == column.find_code("true"))
    return read_numbers(table, name).values.astype(np.float64, copy=False)
